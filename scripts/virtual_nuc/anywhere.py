"""Runs a Python command as root on real Firecracker: here if KVM works, else in the virtual NUC."""

import os
import shlex
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from homeiq_executor.build.cache import Cache
from homeiq_executor.build.images import build_images
from homeiq_executor.checks.kernel import restore_problem
from homeiq_executor.settings import load_settings
from homeiq_launcher import host
from homeiq_launcher.images import Manifest
from virtual_nuc.workbench import CHECKOUT, ENVIRONMENT, ROOT, workbench

_PATIENCE = ("BOOT_TIMEOUT", "START_TIMEOUT")  # Passed on by name, since sudo would drop them


def emulated() -> bool:
    return host.problem() is not None


def product_images(cache: Cache) -> Path:
    """The images in IMAGES_DIR, or else a build: with the test Firecracker if KVM is missing."""
    settings = load_settings()
    if settings.images_dir:
        return settings.images_dir.resolve()
    return build_images(cache, settings, test_firecracker=emulated())


def run_python(
    cache: Cache,
    images: Mapping[str, Path],
    arguments: list[str],
    stdout: int | None = None,
    requirements: tuple[str, ...] = ("run", "test"),
) -> "subprocess.CompletedProcess[bytes]":
    """Run Python as root. IMAGES_DIR names the `product` images, and the others are beside it."""
    if emulated():
        with workbench(cache, images, requirements) as nuc:
            command = f"cd {CHECKOUT} && python3 -u {shlex.join(arguments)}"
            ssh = nuc.ssh(command, ENVIRONMENT)
            return subprocess.run(ssh, stdin=subprocess.DEVNULL, stdout=stdout, check=False)
    if problem := restore_problem(Manifest.read(images["product"]).versions["firecracker"]):
        cache.progress(f"Warning: {problem} Name a later one with FIRECRACKER_DIR.")
    with cache.scratch() as scratch:
        for name, folder in images.items():
            (scratch / name).symlink_to(folder)
        settings = [
            f"IMAGES_DIR={scratch / 'product'}",
            f"PYTHONPATH={ROOT / 'scripts'}",
            "PYTHONDONTWRITEBYTECODE=1",
            "ALLOW_UNSUPPORTED_FIRECRACKER=true",
            *(f"{name}={os.environ[name]}" for name in _PATIENCE if name in os.environ),
        ]
        as_root = ["env"] if os.geteuid() == 0 else ["sudo", "env"]
        direct = [*as_root, *settings, sys.executable, *arguments]
        return subprocess.run(direct, cwd=ROOT, stdout=stdout, check=False)
