"""The RLIMITs and timers that hold a worker to the host's limits. `memory` has the other two."""

import math
import resource
import signal
import time

from executor_protocol.limits import Limits

MIB = 1024 * 1024
# Room for the warm-up, between the exact timer and the RLIMIT that stands behind it.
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
    """PID 1 watches a command's memory and processes, so that it can name the limit that was met.

    These stand well behind it. Threads count as processes here, and address space as memory.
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
    """Either signal ends the process, even inside C, and PID 1 then reports its memory.

    Behind them stand RLIMIT_CPU, which counts whole seconds, and the host's own deadline.
    """
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
    set_deadline(seconds)


def set_deadline(seconds: float) -> None:
    """Zero takes it away."""
    signal.setitimer(signal.ITIMER_REAL, seconds)


def _lower(which: int, soft: int, hard: int) -> None:
    _, ceiling = resource.getrlimit(which)
    if ceiling != resource.RLIM_INFINITY:
        soft, hard = min(soft, ceiling), min(hard, ceiling)
    resource.setrlimit(which, (soft, hard))
