"""Installs Home Assistant in the cache, with the newer Python that it needs."""

import shutil
import subprocess
from pathlib import Path

import pytest

from homeiq_executor.build.cache import Cache, fingerprint
from homeiq_executor.settings import Settings

PYTHON = "python=3.14.8"
REQUIREMENTS = Path(__file__).with_name("requirements.txt")


def _install(folder):
    if not shutil.which("micromamba"):
        pytest.fail(f"This tier needs micromamba, to install {PYTHON} from conda-forge.")
    create = ["micromamba", "create", "--yes", "--quiet", "--prefix", folder / "python"]
    subprocess.run([*create, "--override-channels", "-c", "conda-forge", PYTHON, "pip"], check=True)
    # Few of its many thousand modules are ever imported, so compiling them all would be waste.
    pip = [folder / "python/bin/python", "-m", "pip", "install", "--quiet", "--no-compile"]
    subprocess.run([*pip, "--no-deps", "--requirement", REQUIREMENTS], check=True)


def python():
    """The interpreter that has Home Assistant."""
    cache = Cache(Settings().cache_dir, print)
    folder = cache.get("home-assistant", fingerprint(PYTHON, REQUIREMENTS), _install)
    return folder / "python/bin/python"
