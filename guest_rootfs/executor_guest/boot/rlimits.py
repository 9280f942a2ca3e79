"""The RLIMITs and timers that enforce the host's limits. `memory` sets the RLIMITs on memory."""

import math
import resource
import signal
import time

from executor_protocol.limits import Limits

MIB = 1024 * 1024
# RLIMIT_CPU backs up the exact timer, and counts the warm-up too, so it is this much higher.
_CPU_SLACK_SECONDS = 2


def apply(limits: Limits) -> None:
    seconds = math.ceil(time.process_time() + limits.cpu_seconds) + _CPU_SLACK_SECONDS
    _lower(resource.RLIMIT_CPU, seconds, seconds + 1)
    _lower(resource.RLIMIT_STACK, 8 * MIB, 8 * MIB)
    open_files = 128 if limits.folder_mib else 32  # matplotlib holds each font open.
    _lower(resource.RLIMIT_NOFILE, open_files, open_files)
    _lower(resource.RLIMIT_FSIZE, limits.folder_mib * MIB, limits.folder_mib * MIB)
    for which in (resource.RLIMIT_NPROC, resource.RLIMIT_CORE):
        _lower(which, 0, 0)


def apply_to_command(limits: Limits) -> None:
    """Set generous RLIMITs as a backstop. PID 1 enforces the exact limits, and can name them.

    Threads count as processes here, and address space as memory.
    """
    for which, most in (
        (resource.RLIMIT_AS, (limits.memory_mb + 4096) * MIB),
        (resource.RLIMIT_NPROC, 64),
        (resource.RLIMIT_NOFILE, 128),
        (resource.RLIMIT_FSIZE, limits.folder_mib * MIB),
        (resource.RLIMIT_CORE, 0),
    ):
        _lower(which, most, most)


def start_timers(cpu_seconds: float, seconds: float) -> None:
    """Start the CPU and wall-clock timers. Either kills the process, even inside C code.

    RLIMIT_CPU, which counts whole seconds, and the host's own deadline back them up. Only those two
    end C code in a program that has written, since `run/state.py` then catches the signals.
    """
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
    set_deadline(seconds)


def set_deadline(seconds: float) -> None:
    """Set the wall-clock timer, or cancel it if `seconds` is zero."""
    signal.setitimer(signal.ITIMER_REAL, seconds)


def _lower(which: int, soft: int, hard: int) -> None:
    _, ceiling = resource.getrlimit(which)
    if ceiling != resource.RLIM_INFINITY:
        soft, hard = min(soft, ceiling), min(hard, ceiling)
    resource.setrlimit(which, (soft, hard))
