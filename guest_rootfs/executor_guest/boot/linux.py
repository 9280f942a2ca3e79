"""The system calls that `os` lacks, and the mounts that both kinds of sandbox make."""

import ctypes
import os
import struct
import time

from executor_protocol.templates import FOLDER, FOLDER_ENTRIES

READ_ONLY, NOSUID, NODEV, NOEXEC = 1, 2, 4, 8
_LIBC = ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: object) -> None:
    if getattr(_LIBC, name)(*arguments):
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")


class CpuTimer:
    """Sends a signal after so much CPU time, the kernel's share included. A fork loses it."""

    def __init__(self, signal_number: int) -> None:
        self._timer = ctypes.c_void_p()
        event = struct.pack("8xi52x", signal_number)
        call("timer_create", time.CLOCK_THREAD_CPUTIME_ID, event, ctypes.byref(self._timer))
        self.set(0)

    def set(self, seconds: float) -> None:
        """Zero stops it."""
        once = struct.pack("16xqq", *divmod(int(seconds * 1e9), 10**9))
        call("timer_settime", self._timer, 0, once, None)


def mount(source: str, target: str, kind: str, flags: int, options: str = "") -> None:
    call("mount", source.encode(), target.encode(), kind.encode(), flags, options.encode())


def prepare_mounts(folder_mib: int) -> None:
    """Mount /proc and an empty working folder, and enter that. /proc hides other users."""
    flags = NOSUID | NODEV | NOEXEC
    mount("proc", "/proc", "proc", READ_ONLY | flags, "hidepid=invisible,subset=pid")
    if folder_mib:
        options = f"size={folder_mib}m,nr_inodes={FOLDER_ENTRIES},mode=777"
        mount("tmpfs", FOLDER, "tmpfs", flags, options)
        os.chdir(FOLDER)
