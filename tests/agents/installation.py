"""Installs an agent framework in the cache. Each needs another major version of the MCP SDK."""

import subprocess
import sys
import venv
from pathlib import Path

from homeiq_executor.build.cache import Cache, fingerprint
from homeiq_executor.settings import Settings


def python(framework):
    """The interpreter that has the packages of `<framework>.txt`."""
    requirements = Path(__file__).with_name(f"{framework}.txt")

    def install(folder):
        venv.create(folder, symlinks=True)
        pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--quiet"]
        subprocess.run([*pip, "--no-compile", "--no-deps", "-r", requirements], check=True)

    cache = Cache(Settings().cache_dir, print)
    return cache.get(framework, fingerprint(sys.version, requirements), install) / "bin/python"
