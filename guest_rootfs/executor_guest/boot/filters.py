"""The system calls that a worker and a command may make, compiled for seccomp."""

import ctypes
import errno
import fcntl
import os
import termios
from collections.abc import Iterable

from executor_guest.boot import linux
from executor_guest.policy.imports import Level

_ALLOWED = """
    read pread64 write close lseek fstat newfstatat stat lstat statx getdents64 readlink access
    getcwd brk mmap munmap mremap mprotect madvise futex getrandom sysinfo sched_yield recvmsg
    clock_gettime clock_getres gettimeofday time clock_nanosleep nanosleep select pselect6
    getpid gettid getuid geteuid getrusage times setitimer timer_settime
    rt_sigaction rt_sigprocmask rt_sigreturn restart_syscall exit exit_group
"""
# For a sandbox with a working folder. Everything else is mounted read-only.
_ALLOWED_WITH_FILES = """
    openat fcntl dup dup2 readv writev pwrite64 ftruncate fsync fdatasync msync statfs fstatfs
    mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2 readlinkat faccessat faccessat2
    chmod fchmod fchmodat utimensat umask uname sched_getaffinity getgid getegid getppid
"""
# For the full level: what `os` and `shutil` need for plain work on the working folder
_ALLOWED_AT_FULL = """
    chdir fchdir link linkat symlink symlinkat truncate flock listxattr llistxattr flistxattr
"""
# What a command needs beyond a worker with files. It still gets no socket, mount, namespace,
# ptrace or shared memory.
_ALLOWED_IN_COMMANDS = """
    execve fork vfork wait4 waitid kill tgkill setpgid getpgid getpgrp setsid pipe pipe2 dup3
    open close_range chdir fchdir flock fadvise64 poll ppoll epoll_create1 epoll_ctl epoll_wait
    epoll_pwait eventfd2 arch_prctl set_tid_address set_robust_list rseq getgroups getresuid
    getresgid getrlimit getpriority alarm pause sigaltstack rt_sigsuspend rt_sigtimedwait
    timer_create timer_delete
"""
_ALLOW = 0x7FFF0000  # SCMP_ACT_ALLOW
_FAIL = 0x00050000  # SCMP_ACT_ERRNO
_MASKED_EQUAL = 7  # SCMP_CMP_MASKED_EQ
_WRITING = os.O_ACCMODE | os.O_CREAT | os.O_TRUNC
_NEW_NAMESPACES = 0x7E020000
_INT = 0xFFFFFFFF
# A call, then the argument that must have a value under a mask.
_Condition = tuple[str, int, int, int]
_ALLOWED_IF = (
    ("openat", 2, _WRITING, os.O_RDONLY),
    ("prlimit64", 0, _INT, 0),
    ("fcntl", 1, _INT, fcntl.F_GETFD),
    ("fcntl", 1, _INT, fcntl.F_GETFL),
    ("ioctl", 1, _INT, termios.FIOCLEX),  # How Python marks a temporary file close-on-exec
)
_ALLOWED_IN_COMMANDS_IF = (
    ("clone", 0, _NEW_NAMESPACES, 0),
    *(("ioctl", 1, _INT, known) for known in (termios.TCGETS, termios.FIONREAD, termios.FIONBIO)),
)


class _Comparison(ctypes.Structure):
    _fields_ = (
        ("argument", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("mask", ctypes.c_uint64),
        ("value", ctypes.c_uint64),
    )


def for_worker(level: Level) -> bytes:
    """Any other call fails with EPERM: no socket, exec, ptrace, thread or fork."""
    more = {
        Level.STRICT: "",
        Level.DEFAULT: _ALLOWED_WITH_FILES,
        Level.FULL: _ALLOWED_WITH_FILES + _ALLOWED_AT_FULL,
    }
    return _compile(_ALLOWED + more[level], _ALLOWED_IF, errno.EPERM)


def for_command() -> bytes:
    """Any other call fails with ENOSYS, which makes programs fall back on an older call."""
    names = _ALLOWED + _ALLOWED_WITH_FILES + _ALLOWED_IN_COMMANDS
    return _compile(names, _ALLOWED_IF + _ALLOWED_IN_COMMANDS_IF, errno.ENOSYS)


def _compile(names: str, conditions: Iterable[_Condition], otherwise: int) -> bytes:
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(seccomp.seccomp_init(_FAIL | otherwise))

    def allow(name: str, comparison: _Comparison | None = None) -> None:
        number = seccomp.seccomp_syscall_resolve_name(name.encode())
        count, pointer = (1, ctypes.byref(comparison)) if comparison else (0, None)
        _check(seccomp.seccomp_rule_add_array(context, _ALLOW, number, count, pointer), name)

    for name in (always := names.split()):
        allow(name)
    for name, argument, mask, value in conditions:
        if name not in always:
            allow(name, _Comparison(argument, _MASKED_EQUAL, mask, value))
    with linux.memory_file() as program:
        _check(seccomp.seccomp_export_bpf(context, program.fileno()), "the filter")
        seccomp.seccomp_release(context)
        program.seek(0)
        return program.read()


def _check(status: int, subject: str) -> None:
    if status < 0:
        raise OSError(-status, f"libseccomp refused {subject}: {os.strerror(-status)}")
