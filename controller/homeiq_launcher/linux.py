"""The few system calls that `os` lacks on Python 3.11."""

import ctypes
import os
from pathlib import Path

CLONE_NEWNS = 0x00020000
CLONE_NEWNET = 0x40000000
MS_RDONLY = 0x1
MS_NOSUID = 0x2
MS_REMOUNT = 0x20
MS_BIND = 0x1000
MS_REC = 0x4000
MS_SLAVE = 0x80000
_MNT_DETACH = 2
_PR_SET_NO_NEW_PRIVS = 38


def _call(name: str, *arguments: object) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments):
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")


def unshare(flags: int) -> None:
    _call("unshare", flags)


def own_mounts() -> None:
    """From here on, what this thread mounts is seen only by itself and its children."""
    unshare(CLONE_NEWNS)
    mount("", Path("/"), "", MS_REC | MS_SLAVE)


def mount(source: str, target: Path, kind: str, flags: int, options: str = "") -> None:
    names = map(os.fsencode, (source, str(target), kind))
    _call("mount", *names, ctypes.c_ulong(flags), options.encode())


def unmount(target: Path) -> None:
    _call("umount2", os.fsencode(target), _MNT_DETACH)


def forbid_new_privileges() -> None:
    _call("prctl", _PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
