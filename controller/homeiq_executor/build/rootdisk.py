"""The guest's read-only root disk: Debian's Python, time zones, the agent, and what was added."""

import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from executor_protocol.templates import FOLDER, PACKAGES
from homeiq_executor.build import debian
from homeiq_executor.build.cache import Cache, fingerprint
from homeiq_executor.build.programs import require, run
from homeiq_executor.sandbox import agent
from homeiq_executor.system import zones
from homeiq_launcher.images import PROGRAMS
from homeiq_launcher.orders import ROOT_DISK

PYTHON_VERSION = "3.13"
SUITE = "trixie"
_PYTHON = f"python{PYTHON_VERSION}"
_PACKAGES = (_PYTHON, "libseccomp2", "libstdc++6")
_STDLIB = f"usr/lib/{_PYTHON}"
_LIBRARIES = "usr/lib/x86_64-linux-gnu"
_KEPT = (f"usr/bin/{_PYTHON}", _STDLIB, _LIBRARIES, "usr/lib64")
_UNUSED = (
    f"{_STDLIB}/test",
    f"{_STDLIB}/pydoc_data",
    f"{_STDLIB}/sitecustomize.py",
    *(f"{_LIBRARIES}/{name}" for name in ("gconv", "perl*", "libdb-*", "libncurses*")),
)


def build_python(cache: Cache, *, refresh: bool = False) -> Path:
    """A byte-compiled tree of Debian's Python. It is the slow part, so it is cached apart."""

    def build(out: Path) -> None:
        with cache.scratch() as scratch:
            cache.progress("Root disk: fetching Debian's Python")
            debian.extract(cache, SUITE, _PACKAGES, scratch / "debian")
            for name in _KEPT:
                (out / name).parent.mkdir(parents=True, exist_ok=True)
                (scratch / "debian" / name).rename(out / name)
        for path in [path for pattern in _UNUSED for path in out.glob(pattern)]:
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()
        for name in ("lib", "lib64"):
            (out / name).symlink_to(f"usr/{name}")
        cache.progress("Root disk: compiling the standard library")
        byte_compile(out, out / _STDLIB, f"/{_STDLIB}")

    key = fingerprint(SUITE, *_PACKAGES, *_KEPT, *_UNUSED)
    return cache.get("python", key, build, refresh=refresh)


def byte_compile(python: Path, folder: Path, shown_as: str) -> None:
    """Byte-compile `folder` with the interpreter in the tree `python`.

    It runs through that tree's own dynamic loader, so it needs neither root nor a chroot.
    `shown_as` is the folder's path in tracebacks.
    """
    libraries = python / _LIBRARIES
    run(
        *(libraries / "ld-linux-x86-64.so.2", "--library-path", libraries),
        *(python / "usr/bin" / _PYTHON, "-ISB", "-m", "compileall", "-q", "-d", shown_as),
        *("-x", "/homeiq_executor/examples/"),  # A program may have `await` at its top level.
        *("--invalidation-mode", "unchecked-hash", folder),
    )


def make_disk(tree: Path, image: Path) -> None:
    """Pack `tree` into an EROFS image in which every file is owned by root and world-readable."""
    require({"mkfs.erofs": "erofs-utils"})
    run("chmod", "-R", "a+rX", tree)
    run("mkfs.erofs", "--all-root", "-x-1", "-T0", image, tree)
    image.chmod(0o644)


def build_root_disk(cache: Cache, python: Path, packages: list[Path], added: Path | None) -> Path:
    """The folder with the disk image, and the list of the programs in it.

    The disk holds the tree `python`, the agent's `packages`, and `added`, which is the tree of the
    operator's Debian packages.
    """

    def build(out: Path) -> None:
        cache.progress("Root disk: adding the agent")
        with cache.scratch() as scratch:
            root = scratch / "root"
            shutil.copytree(python, root, symlinks=True, copy_function=os.link)
            # This comes first, so that an added package cannot bring Debian's own zone rules.
            not_rules = shutil.ignore_patterns("__init__.py", "__pycache__")
            shutil.copytree(zones.RULES, root / "usr/share/zoneinfo", ignore=not_rules)
            if added:
                _add(added, root)
            agent.copy_to(root / _STDLIB, packages)
            for package in packages:
                byte_compile(python, root / _STDLIB / package.name, f"/{_STDLIB}/{package.name}")
            for mount_point in ("/dev", "/proc", FOLDER, PACKAGES):
                Path(f"{root}{mount_point}").mkdir()
            (root / "tmp").symlink_to(FOLDER)
            (root / "init").write_text(f"#!/usr/bin/{_PYTHON} -ISBXutf8\n{agent.ENTRY}\n")
            (root / "init").chmod(0o755)
            make_disk(root, out / ROOT_DISK)
            (out / PROGRAMS).write_text("".join(f"{path}\n" for path in _programs(root)))

    key = fingerprint(
        python.name, str(python.stat().st_mtime_ns), Path(__file__), zones.RULES, *packages
    )
    return cache.get("rootdisk", fingerprint(key, added.parent.name) if added else key, build)


def _add(tree: Path, root: Path) -> None:
    """Copy `tree` into `root`. Files that `root` already has, such as the C library, are kept."""
    for path in sorted(tree.rglob("*")):
        if not os.path.lexists(target := root / path.relative_to(tree)):
            if path.is_dir() and not path.is_symlink():
                target.mkdir()
            else:
                shutil.copy(path, target, follow_symlinks=False)
    for name in ("bin", "sbin"):
        (root / name).symlink_to(f"usr/{name}")


def _programs(root: Path) -> Iterator[str]:
    for path in sorted((root / "usr").rglob("*")):
        if not path.is_dir() and path.lstat().st_mode & stat.S_IXOTH:
            yield f"/{path.relative_to(root)}"
