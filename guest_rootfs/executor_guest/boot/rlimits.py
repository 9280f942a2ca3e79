"""The RLIMITs and the timer that hold a worker to the host's limits."""

import math
import os
import resource
import signal
import time

from executor_protocol.limits import Limits

MIB = 1024 * 1024
# Opened up once the code has ended, so that a full worker can still report.
RESERVE_MIB = 32
# Room for the warm-up, between the exact timer and the RLIMIT that stands behind it.
_CPU_SLACK_SECONDS = 2


def peak_memory_kb() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def apply(limits: Limits) -> None:
    """Hold the process to what it uses now plus the budget."""
    statm = os.open("/proc/self/statm", os.O_RDONLY)
    pages = [int(field) for field in os.read(statm, 256).split()]
    os.close(statm)
    for which, used in ((resource.RLIMIT_AS, pages[0]), (resource.RLIMIT_DATA, pages[5])):
        soft = used * resource.getpagesize() + limits.memory_mb * MIB
        _lower(which, soft, soft + RESERVE_MIB * MIB)
    seconds = math.ceil(time.process_time() + limits.cpu_seconds) + _CPU_SLACK_SECONDS
    _lower(resource.RLIMIT_CPU, seconds, seconds + 1)
    _lower(resource.RLIMIT_STACK, 8 * MIB, 8 * MIB)
    _lower(resource.RLIMIT_NOFILE, 32, 32)
    for which in (resource.RLIMIT_FSIZE, resource.RLIMIT_NPROC, resource.RLIMIT_CORE):
        _lower(which, 0, 0)


def start_cpu_timer(limits: Limits) -> None:
    """RLIMIT_CPU counts whole seconds. SIGPROF is exact, and ends the process even inside C."""
    signal.setitimer(signal.ITIMER_PROF, limits.cpu_seconds)


def open_reserve() -> None:
    for which in (resource.RLIMIT_AS, resource.RLIMIT_DATA):
        _, hard = resource.getrlimit(which)
        resource.setrlimit(which, (hard, hard))


def _lower(which: int, soft: int, hard: int) -> None:
    _, ceiling = resource.getrlimit(which)
    if ceiling != resource.RLIM_INFINITY:
        soft, hard = min(soft, ceiling), min(hard, ceiling)
    resource.setrlimit(which, (soft, hard))
