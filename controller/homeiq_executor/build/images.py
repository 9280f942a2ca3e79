"""Puts the kernel, the two disks and Firecracker together as one folder of images."""

import os
import re
from pathlib import Path

from homeiq_executor.build import additions, binaries, rootdisk
from homeiq_executor.build.cache import Cache, fingerprint
from homeiq_executor.build.kernel import build_kernel
from homeiq_executor.build.packages import build_fonts, build_packages, build_packages_disk
from homeiq_executor.sandbox import agent
from homeiq_executor.settings import Settings
from homeiq_launcher.images import SUPPORTED_FIRECRACKER, Manifest, sha256


def build_images(
    cache: Cache,
    settings: Settings,
    *,
    refresh: bool = False,
    test_firecracker: bool = False,
    firecracker_archive: Path | None = None,
    agent_packages: list[Path] | None = None,
) -> Path:
    """Build what the cache lacks. `refresh` takes Debian's packages afresh, with their fixes."""
    if settings.firecracker_dir:
        version, programs = binaries.take_from(cache, settings.firecracker_dir)
    elif test_firecracker:
        version, programs = binaries.TEST_FIRECRACKER, binaries.fetch_for_tests(cache)
    else:
        version = SUPPORTED_FIRECRACKER
        programs = binaries.fetch_release(cache, firecracker_archive)
    python = rootdisk.build_python(cache, refresh=refresh)
    files = [
        *_root_disk(cache, python, settings, agent_packages or agent.packages()),
        *_packages_disk(cache, python, settings),
        kernel := build_kernel(cache, refresh=refresh),
        programs / "firecracker",
        programs / "jailer",
    ]
    header = re.search(r"Linux/\w+ (\S+) Kernel", kernel.with_name("config").read_text())
    manifest = Manifest(
        versions={
            "firecracker": version,
            "kernel": header[1] if header else "unknown",
            "python": rootdisk.PYTHON_VERSION,
        },
        sha256={file.name: sha256(file) for file in sorted(files, key=lambda file: file.name)},
        packages_from=min(kernel.stat().st_mtime, python.stat().st_mtime),
    )

    def assemble(out: Path) -> None:
        for file in files:
            os.link(file, out / file.name)
        manifest.write(out)

    return cache.get("images", fingerprint(repr(manifest)), assemble)


def _root_disk(cache: Cache, python: Path, settings: Settings, ours: list[Path]) -> list[Path]:
    if not settings.extra_debian_packages:
        return [*rootdisk.build_root_disk(cache, python, ours, None).iterdir()]
    added = additions.add_debian(cache, python, settings.extra_debian_packages)
    disk = rootdisk.build_root_disk(cache, python, ours, added / "tree")
    return [*disk.iterdir(), added / additions.DEBIAN_LOCK]


def _packages_disk(cache: Cache, python: Path, settings: Settings) -> list[Path]:
    trees, locks = [build_packages(cache, python)], []
    if settings.extra_requirements:
        added = additions.add_wheels(cache, python, trees[0], settings.extra_requirements)
        trees.append(added / "tree")
        locks.append(added / additions.WHEELS_LOCK)
    additions.check_imports(settings.extra_imports, trees)
    return [build_packages_disk(cache, [*trees, build_fonts(cache)]), *locks]


def make_current(cache: Cache, images: Path) -> Path:
    """Point the cache's `images` symlink, which `serve` uses by default, at these images."""
    with cache.scratch() as scratch:
        (scratch / "link").symlink_to(images.name)
        return (scratch / "link").replace(cache.root / "images")
