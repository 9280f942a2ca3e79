"""The operator's own packages: wheels for code to import, and Debian's for `command` tools.

Each kind of package produces a lock file, which is stored with the images.
"""

import contextlib
import importlib.metadata
import json
import os
import shlex
import shutil
import sys
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from executor_protocol.templates import PACKAGES
from homeiq_executor.build import debian, rootdisk
from homeiq_executor.build.cache import Cache, fingerprint
from homeiq_executor.build.programs import run, wheels_for
from homeiq_executor.errors import SetupError
from homeiq_launcher.images import sha256

WHEELS_LOCK, DEBIAN_LOCK = "requirements.lock", "debian.lock"

# `--only-binary` does not stop pip from building a path, a URL, or what the file itself calls
# `--no-binary`. Every build needs another process, so pip may start none.
_PIP_THAT_BUILDS_NOTHING = """
import runpy, sys
def refuse(event, _arguments):
    if event == "subprocess.Popen":
        raise PermissionError("only wheels are taken, since a build would run the package's code")
sys.addaudithook(refuse)
runpy.run_module("pip", run_name="__main__")
"""
# Documentation, and the files that mmdebstrap copies from the build machine
_UNWANTED = """
    usr/share/doc usr/share/man usr/share/info usr/share/locale
    etc/apt etc/fstab etc/hostname etc/resolv.conf
""".split()


def add_wheels(cache: Cache, python: Path, ours: Path, requirements: Path) -> Path:
    """Fetch the operator's wheels, and return a folder with their lock file and a `tree`.

    `ours` is the tree of our own packages. `tree` holds only the packages that `ours` lacks.

    `requirements` is resolved on every call, since it may include other files.
    """
    if not requirements.is_file():
        raise SetupError(f"EXTRA_REQUIREMENTS names {requirements}, which is not a file")
    locked = {one.name: one.version for one in importlib.metadata.distributions(path=[str(ours)])}
    cache.progress(f"Packages: fetching the wheels of {requirements.name}")
    with cache.scratch() as scratch:
        constraints, report, fetched = (scratch / name for name in ("ours", "report", "fetched"))
        constraints.write_text("".join(f"{name}=={locked[name]}\n" for name in locked))
        try:
            run(
                *(sys.executable, "-Pc", _PIP_THAT_BUILDS_NOTHING, "install", "--no-compile"),
                *("--disable-pip-version-check", "--target", fetched, "--report", report),
                *("-r", requirements, "-c", constraints),
                *wheels_for(rootdisk.PYTHON_VERSION),
            )
        except SetupError as error:
            raise SetupError(
                f"{requirements} cannot be installed. Each package needs a wheel for Python "
                f"{rootdisk.PYTHON_VERSION} on x86-64 Linux, and must agree with the versions in "
                f"requirements/data.txt. pip said:\n{str(error).partition(chr(10))[2]}"
            ) from None
        installed = json.loads(report.read_text())["install"] if report.exists() else []
        lock = "".join(sorted(map(_locked_line, installed)))

        def build(out: Path) -> None:
            (out / WHEELS_LOCK).write_text(lock)
            (out / "tree").mkdir()
            for one in importlib.metadata.distributions(path=[str(fetched)]):
                if one.name not in locked:
                    for name in _own_files(one, ours):
                        (out / "tree" / name).parent.mkdir(parents=True, exist_ok=True)
                        shutil.copyfile(fetched / name, out / "tree" / name)
            # Ignore compile errors: a wheel may hold an invalid file that is never imported.
            with contextlib.suppress(SetupError):
                rootdisk.byte_compile(python, out / "tree", PACKAGES)

        return cache.get("added-wheels", fingerprint(lock, ours.name), build)


def _locked_line(item: dict[str, Any]) -> str:
    about, source = item["metadata"], item["download_info"]
    which = f" @ {source['url']}" if item["is_direct"] else f"=={about['version']}"
    return f"{about['name']}{which} --hash={source['archive_info']['hash'].replace('=', ':')}\n"


def _own_files(distribution: importlib.metadata.Distribution, ours: Path) -> Iterator[str]:
    """Yield a wheel's files, except its scripts, which sit outside the folder."""
    for path in distribution.files or ():
        if ".." not in path.parts and not path.is_absolute():
            if (ours / path).exists():
                raise SetupError(f"{distribution.name} would replace {path} of our own packages")
            yield str(path)


def check_imports(modules: Collection[str], trees: Collection[Path]) -> None:
    """Check that each module exists. Importing it would run its code on the host."""
    for top in (name.partition(".")[0] for name in modules):
        if not any((tree / top).is_dir() or any(tree.glob(f"{top}.*[yo]")) for tree in trees):
            raise SetupError(
                f"EXTRA_IMPORTS names {top}, which no package in EXTRA_REQUIREMENTS holds. Give "
                "the name that code imports, which may differ from the package's."
            )


def add_debian(cache: Cache, python: Path, packages: Collection[str]) -> Path:
    """Unpack the operator's Debian packages, and return a folder with their lock file and a `tree`.

    They are fetched again whenever the `python` tree is rebuilt.
    """

    def build(out: Path) -> None:
        cache.progress(f"Root disk: fetching {', '.join(packages)}")
        with cache.scratch() as scratch:
            tree, archives = scratch / "tree", scratch / "archives"
            keep = f'--extract-hook=cp -rl "$1/var/cache/apt/archives" {shlex.quote(str(archives))}'
            # libc-bin has the locale C.UTF-8.
            debian.extract(cache, rootdisk.SUITE, ["libc-bin", *packages], tree, keep)
            for path in filter(os.path.lexists, (tree / name for name in _UNWANTED)):
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
            (out / "tree").mkdir()
            for name in ("usr", "etc"):
                (tree / name).rename(out / "tree" / name)
            (out / DEBIAN_LOCK).write_text("".join(map(_deb_line, sorted(archives.glob("*.deb")))))

    key = fingerprint(str(python.stat().st_mtime_ns), *sorted(packages), *_UNWANTED)
    return cache.get("added-debian", key, build)


def _deb_line(archive: Path) -> str:
    name, version, _ = unquote(archive.name).split("_")
    return f"{name}={version} sha256:{sha256(archive)}\n"
