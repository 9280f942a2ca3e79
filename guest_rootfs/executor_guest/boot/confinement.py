"""Takes away the worker's privileges, and every system call that Python can do without."""

import ctypes
import errno
import fcntl
import os
import struct
import termios

from executor_guest.boot import linux

NOBODY = 65534
_CAPABILITY_VERSION = 0x20080522

_ALLOWED = """
    read pread64 write close lseek fstat newfstatat stat lstat statx getdents64 readlink access
    getcwd brk mmap munmap mremap mprotect madvise futex getrandom sysinfo sched_yield recvmsg
    clock_gettime clock_getres gettimeofday time clock_nanosleep nanosleep select pselect6
    getpid gettid getuid geteuid getrusage times setitimer timer_settime
    rt_sigaction rt_sigprocmask rt_sigreturn restart_syscall exit exit_group
"""
# For a sandbox with a working folder. All else is mounted read-only, and no link can be made.
_ALLOWED_WITH_FILES = """
    openat fcntl dup dup2 readv writev pwrite64 ftruncate fsync fdatasync msync statfs fstatfs
    mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2 readlinkat faccessat faccessat2
    chmod fchmod fchmodat utimensat umask uname sched_getaffinity getgid getegid getppid
"""
_ALLOW = 0x7FFF0000  # SCMP_ACT_ALLOW
_FAIL = 0x00050000 | errno.EPERM  # SCMP_ACT_ERRNO
_MASKED_EQUAL = 7  # SCMP_CMP_MASKED_EQ
_WRITING = os.O_ACCMODE | os.O_CREAT | os.O_TRUNC
_INT = 0xFFFFFFFF
# A call, then the argument that must have a value under a mask.
_ALLOWED_IF = (
    ("openat", 2, _WRITING, os.O_RDONLY),
    ("prlimit64", 0, _INT, 0),
    ("fcntl", 1, _INT, fcntl.F_GETFD),
    ("fcntl", 1, _INT, fcntl.F_GETFL),
    ("ioctl", 1, _INT, termios.FIOCLEX),  # How Python marks a temporary file close-on-exec
)


class _Comparison(ctypes.Structure):
    _fields_ = (
        ("argument", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("mask", ctypes.c_uint64),
        ("value", ctypes.c_uint64),
    )


def drop_privileges() -> None:
    if os.getuid() == 0:
        os.setgroups([])
        os.setresgid(NOBODY, NOBODY, NOBODY)
        os.setresuid(NOBODY, NOBODY, NOBODY)
    # Inside a user namespace, an ordinary uid can hold capabilities too.
    linux.call("capset", struct.pack("Ii", _CAPABILITY_VERSION, 0), bytes(24))


def filter_system_calls(*, files: bool) -> None:
    """From here on any other call fails with EPERM: no socket, exec, ptrace, thread or fork."""
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(seccomp.seccomp_init(_FAIL))

    def allow(name: str, comparison: _Comparison | None = None) -> None:
        number = seccomp.seccomp_syscall_resolve_name(name.encode())
        count, pointer = (1, ctypes.byref(comparison)) if comparison else (0, None)
        _check(seccomp.seccomp_rule_add_array(context, _ALLOW, number, count, pointer), name)

    always = (_ALLOWED + (_ALLOWED_WITH_FILES if files else "")).split()
    for name in always:
        allow(name)
    for name, argument, mask, value in _ALLOWED_IF:
        if name not in always:
            allow(name, _Comparison(argument, _MASKED_EQUAL, mask, value))
    _check(seccomp.seccomp_load(context), "the filter")
    seccomp.seccomp_release(context)


def _check(status: int, subject: str) -> None:
    if status < 0:
        raise OSError(-status, f"libseccomp refused {subject}: {os.strerror(-status)}")
