"""The system calls that `os` lacks, and the mounts that both kinds of sandbox make.

conda's Python is built for old systems, so its `os` has no memfd or pidfd.
"""

import ctypes
import os
import struct
import time
from typing import BinaryIO

from executor_protocol.templates import FOLDER, FOLDER_ENTRIES

READ_ONLY, NOSUID, NODEV, NOEXEC = 1, 2, 4, 8
_MFD_CLOEXEC = 1
_PIDFD_SEND_SIGNAL, _PIDFD_OPEN = 424, 434
_LIBC = ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: object) -> int:
    result: int = getattr(_LIBC, name)(*arguments)
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")
    return result


def memory_file() -> BinaryIO:
    return open(call("memfd_create", b"", _MFD_CLOEXEC), "w+b")


def pidfd_open(pid: int) -> int:
    return call("syscall", _PIDFD_OPEN, pid, 0)


def pidfd_send_signal(pidfd: int, number: int) -> None:
    call("syscall", _PIDFD_SEND_SIGNAL, pidfd, number, None, 0)


class CpuTimer:
    """Sends a signal after so much CPU time, the kernel's share included. A child lacks it."""

    def __init__(self, signal_number: int) -> None:
        self._timer = ctypes.c_void_p()
        event = struct.pack("8xi52x", signal_number)
        call("timer_create", time.CLOCK_THREAD_CPUTIME_ID, event, ctypes.byref(self._timer))
        self.set(0)

    def set(self, seconds: float) -> None:
        """Start the timer, or stop it if `seconds` is zero."""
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
