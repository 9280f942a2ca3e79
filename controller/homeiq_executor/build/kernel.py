"""The guest kernel: Debian's source, `tinyconfig` and our fragment."""

import os
from pathlib import Path

from homeiq_executor.build import debian
from homeiq_executor.build.cache import Cache, fingerprint
from homeiq_executor.build.programs import require, run, shipped
from homeiq_executor.errors import SetupError

# Firecracker 1.12 corrupts the vsock data of guests from 6.17 on.
_SUITE, _SOURCE = "bookworm", "linux-source-6.1"
_BUILD_NEEDS = {
    "gcc": "gcc",
    "make": "make",
    "flex": "flex",
    "bison": "bison",
    "bc": "bc",
    "xz": "xz-utils",
    "/usr/include/stdio.h": "libc6-dev",
    "/usr/include/libelf.h": "libelf-dev",
}


def build_kernel(cache: Cache, *, refresh: bool = False) -> Path:
    """Return the path of `vmlinux`, building it unless the cache has it."""
    options = _options(shipped("kernel/guest.config"))
    key = fingerprint(_SUITE, _SOURCE, *options)
    folder = cache.get("kernel", key, lambda out: _build(cache, options, out), refresh=refresh)
    return folder / "vmlinux"


def _options(config: Path) -> list[str]:
    return [
        line
        for line in config.read_text().splitlines()
        if line.startswith(("CONFIG_", "# CONFIG_"))
    ]


def _build(cache: Cache, options: list[str], out: Path) -> None:
    require(_BUILD_NEEDS)
    with cache.scratch() as scratch:
        cache.progress("Kernel: fetching Debian's source")
        debian.extract(cache, _SUITE, (_SOURCE,), scratch / "debian")
        cache.progress("Kernel: unpacking")
        run("tar", "-xf", scratch / "debian/usr/src" / f"{_SOURCE}.tar.xz", cwd=scratch)
        tree = scratch / _SOURCE
        _configure(tree, options)
        cache.progress("Kernel: compiling, which takes some minutes")
        run(
            "make",
            f"-j{os.cpu_count() or 1}",
            "KBUILD_BUILD_USER=homeiq",
            "KBUILD_BUILD_HOST=executor",
            "vmlinux",
            cwd=tree,
            on_line=lambda line: cache.progress(f"Kernel: compiling\t{line}"),
        )
        run("strip", "-o", out / "vmlinux", tree / "vmlinux")
        (tree / ".config").rename(out / "config")


def _configure(tree: Path, options: list[str]) -> None:
    run("make", "tinyconfig", cwd=tree)
    with (tree / ".config").open("a") as config:
        config.write("\n".join(options) + "\n")
    run("make", "olddefconfig", cwd=tree)
    final = set(_options(tree / ".config"))
    lost = [
        option
        for option in options
        if (f"{option.split()[1]}=y" in final if option.startswith("#") else option not in final)
    ]
    if lost:
        raise SetupError(f"The kernel's configuration dropped these options: {', '.join(lost)}")
