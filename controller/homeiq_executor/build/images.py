"""Puts the kernel, the two disks and Firecracker together as one folder of images."""

import os
import re
from pathlib import Path

from homeiq_executor.build import binaries, rootdisk
from homeiq_executor.build.cache import Cache, fingerprint
from homeiq_executor.build.kernel import build_kernel
from homeiq_executor.build.packages import build_packages_disk
from homeiq_executor.sandbox import agent
from homeiq_launcher.images import SUPPORTED_FIRECRACKER, Manifest, sha256


def build_images(
    cache: Cache,
    *,
    refresh: bool = False,
    test_firecracker: bool = False,
    firecracker_archive: Path | None = None,
    agent_packages: list[Path] | None = None,
) -> Path:
    """Build what the cache lacks. `refresh` takes Debian's packages afresh, with their fixes."""
    python = rootdisk.build_python(cache, refresh=refresh)
    disk = rootdisk.build_root_disk(cache, python, agent_packages or agent.packages())
    kernel = build_kernel(cache, refresh=refresh)
    if test_firecracker:
        version, programs = binaries.TEST_FIRECRACKER, binaries.fetch_for_tests(cache)
    else:
        version, programs = (
            SUPPORTED_FIRECRACKER,
            binaries.fetch_release(cache, firecracker_archive),
        )
    packages = build_packages_disk(cache, python)
    files = [kernel, disk, packages, programs / "firecracker", programs / "jailer"]
    header = re.search(r"Linux/\w+ (\S+) Kernel", kernel.with_name("config").read_text())
    manifest = Manifest(
        versions={
            "firecracker": version,
            "kernel": header[1] if header else "unknown",
            "python": rootdisk.PYTHON_VERSION,
        },
        sha256={file.name: sha256(file) for file in files},
        packages_from=min(kernel.stat().st_mtime, python.stat().st_mtime),
    )

    def assemble(out: Path) -> None:
        for file in files:
            os.link(file, out / file.name)
        manifest.write(out)

    return cache.get("images", fingerprint(repr(manifest)), assemble)


def make_current(cache: Cache, images: Path) -> Path:
    """Point the link that `serve` follows by default at these images."""
    with cache.scratch() as scratch:
        (scratch / "link").symlink_to(images.name)
        return (scratch / "link").replace(cache.root / "images")
