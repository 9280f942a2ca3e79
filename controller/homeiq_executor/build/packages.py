"""The guest's second disk: the packages that code may import, from locked wheels, and fonts."""

import os
import shutil
from pathlib import Path

from executor_protocol.templates import PACKAGES
from homeiq_executor.build import debian, rootdisk
from homeiq_executor.build.cache import Cache, fingerprint
from homeiq_executor.build.programs import install_wheels, shipped
from homeiq_launcher.orders import PACKAGES_DISK

_UNUSED = ("bin", "share", "**/tests", "**/*.pyi", "**/*.pyx", "**/*.pxd", "**/*.h", "**/*.a")
_FONTS = ("fonts-wqy-microhei", "fonts-symbola")  # Chinese, Japanese and Korean; emoji


def build_packages(cache: Cache, python: Path) -> Path:
    """Return a byte-compiled tree of the packages in requirements/data.txt."""
    lock = shipped("requirements/data.txt")

    def build(tree: Path) -> None:
        cache.progress("Packages: fetching the wheels")
        install_wheels(lock, rootdisk.PYTHON_VERSION, tree)
        for pattern in _UNUSED:
            for path in list(tree.glob(pattern)):
                # numpy.testing imports from a folder of this name.
                if path != tree / "numpy/_core/tests":
                    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        cache.progress("Packages: compiling")
        rootdisk.byte_compile(python, tree, PACKAGES)

    return cache.get("packages-tree", fingerprint(rootdisk.PYTHON_VERSION, lock, *_UNUSED), build)


def build_fonts(cache: Cache) -> Path:
    """A tree with the fonts that matplotlib falls back on, and their licences."""

    def build(tree: Path) -> None:
        cache.progress("Packages: fetching the fonts")
        with cache.scratch() as scratch:
            debian.extract(cache, rootdisk.SUITE, _FONTS, scratch / "debian")
            share = scratch / "debian/usr/share"
            (share / "fonts").rename(tree / "fonts")
            for name in _FONTS:
                (share / "doc" / name / "copyright").rename(tree / "fonts" / f"{name}.copyright")

    return cache.get("fonts", fingerprint(rootdisk.SUITE, *_FONTS), build)


def build_packages_disk(cache: Cache, trees: list[Path]) -> Path:
    """Merge these trees, which must be in the cache, into one disk image and return its path."""

    def build(out: Path) -> None:
        with cache.scratch() as joined:
            for tree in trees:
                shutil.copytree(tree, joined, copy_function=os.link, dirs_exist_ok=True)
            rootdisk.make_disk(joined, out / PACKAGES_DISK)

    key = fingerprint(*(str(tree.relative_to(cache.root)) for tree in trees))
    return cache.get("packages", key, build) / PACKAGES_DISK
