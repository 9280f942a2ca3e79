"""Builds the latest release's bundle from git's history, with that commit's own build code."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.released.owner import LATEST
from tests.support.service import ROOT

# `homeiq-executor bundle`, but for the packages' disk. No test imports a package on that release,
# and the emulator would take minutes to unpack the disk.
_BUNDLE = """
import os
from homeiq_executor import cli
from homeiq_executor.build import images

def empty_disk(cache, python, settings):
    folder = cache.get("packages", "none", lambda out: (out / "packages.erofs").write_text("none"))
    return [folder / "packages.erofs"]

assert cli.__file__.startswith(os.getcwd()), cli.__file__
images._packages_disk = empty_disk
cli.main()
"""


def released_bundle(folder):
    tree = folder / LATEST.commit
    tree.mkdir()
    archive = subprocess.run(
        ["git", "-C", ROOT, "archive", LATEST.commit], stdout=subprocess.PIPE, check=False
    )
    if archive.returncode:
        pytest.fail(f"This tier needs a clone with commit {LATEST}. Run: git fetch --unshallow")
    subprocess.run(["tar", "-x", "-C", tree], input=archive.stdout, check=True)
    printed = subprocess.check_output(
        [sys.executable, "-c", _BUNDLE, "bundle", "--test-firecracker"],
        cwd=tree,
        env=os.environ | {"PYTHONPATH": f"{tree}/controller:{tree}/guest_rootfs"},
        text=True,
    )
    return Path(printed.strip())
