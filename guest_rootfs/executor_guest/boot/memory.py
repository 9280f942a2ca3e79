"""The memory limit.

RLIMIT_AS and RLIMIT_DATA refuse any allocation that would pass it. That is not enough for code
that fills memory with small objects: with no byte left, CPython cannot build a traceback, and may
spin or abort. So a timer watches too. Near the limit it allows some slack, and past the limit it
raises MemoryError while that slack is still there.
"""

import os
import resource
import signal
from types import FrameType

from executor_guest.boot.linux import CpuTimer

_MIB = 2**20
_RESERVE = 32 * _MIB  # Allowed once the code has ended, so that a full worker can still reply
_SLACK = 16 * _MIB
_FASTEST_GROWTH = 4096 * _MIB  # In a second. The timer is set for when the limit could be near.
_KINDS = (resource.RLIMIT_AS, resource.RLIMIT_DATA)


def peak_kb() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


class MemoryLimit:
    def __init__(self) -> None:
        """Call this before the system calls are filtered."""
        # ITIMER_VIRTUAL would not do: it ignores the kernel's time, such as for page faults.
        self._timer = CpuTimer(signal.SIGVTALRM)

    def apply(self, megabytes: int) -> None:
        """Limit the process to the memory that it uses now, plus `megabytes`."""
        self._allowed = megabytes * _MIB
        self._statm = os.open("/proc/self/statm", os.O_RDONLY)
        self._idle = self._sizes()
        ceilings = (resource.getrlimit(kind)[1] % 2**64 for kind in _KINDS)  # -1 is no limit.
        self._hard = [
            min(idle + self._allowed + _RESERVE, ceiling)
            for idle, ceiling in zip(self._idle, ceilings, strict=True)
        ]
        self.close_reserve()
        signal.signal(signal.SIGVTALRM, self._look)

    def watch(self) -> None:
        self._timer.set(self._allowed / _FASTEST_GROWTH)

    def open_reserve(self) -> None:
        self._timer.set(0)
        self._permit(self._allowed + _RESERVE)

    def close_reserve(self) -> None:
        self._permit(self._allowed)

    def _sizes(self) -> list[int]:
        pages = os.pread(self._statm, 256, 0).split()
        return [int(pages[field]) * resource.getpagesize() for field in (0, 5)]

    def _permit(self, growth: int) -> None:
        for kind, idle, hard in zip(_KINDS, self._idle, self._hard, strict=True):
            resource.setrlimit(kind, (min(idle + growth, hard), hard))

    def _look(self, _number: int, frame: FrameType | None) -> None:
        used = max(now - idle for now, idle in zip(self._sizes(), self._idle, strict=True))
        near = used > max(self._allowed - _SLACK, self._allowed // 2)
        self._permit(self._allowed + _SLACK * near)
        self._timer.set(max(self._allowed - used, _MIB) / _FASTEST_GROWTH)
        # Never raise inside the agent, which may be halfway through sending a message.
        if used > self._allowed and frame and "executor_" not in frame.f_code.co_filename:
            raise MemoryError
