"""Takes away a process's privileges, and the system calls that it can do without."""

import ctypes
import os
import struct

from executor_guest.boot import linux

NOBODY = 65534
_CAPABILITY_VERSION = 0x20080522
_PR_SET_DUMPABLE, _PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS = 4, 22, 38
_SECCOMP_MODE_FILTER = 2
_INSTRUCTION_BYTES = 8


class _Program(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


def drop_privileges(uid: int = NOBODY) -> None:
    if os.getuid() == 0:
        os.setgroups([])
        os.setresgid(uid, uid, uid)
        os.setresuid(uid, uid, uid)
    # Inside a user namespace, an ordinary uid can hold capabilities too.
    linux.call("capset", struct.pack("Ii", _CAPABILITY_VERSION, 0), bytes(24))


def keep_others_out() -> None:
    """Close this process's memory and descriptors to other processes with the same uid."""
    linux.call("prctl", _PR_SET_DUMPABLE, 0, 0, 0, 0)


def filter_system_calls(instructions: bytes) -> None:
    """Load a seccomp program from `filters`. It cannot be removed again."""
    program = _Program(len(instructions) // _INSTRUCTION_BYTES, instructions)
    linux.call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    linux.call("prctl", _PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, ctypes.byref(program), 0, 0)
