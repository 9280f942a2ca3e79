"""Parses large JSON in a short-lived child, so that the event loop goes on serving.

A thread would not help, since the parser holds the GIL from start to end. A child's exit also frees
the parsed objects, which can be fifty times the size of their text.
"""

import asyncio
import gc
import os
import pickle
import resource
import signal
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, NoReturn, TypeVar

from executor_guest.boot import linux
from homeiq_executor.system.readiness import readable

SMALL_BYTES = 256 * 1024  # Up to this, parsing takes about as long as forking.
_Result = TypeVar("_Result")
_LOCKS: "weakref.WeakKeyDictionary[object, asyncio.Lock]" = weakref.WeakKeyDictionary()


async def offload(work: Callable[[], _Result], *, size: int, memory: int | None = None) -> _Result:
    """Call `work`, in a forked child if its input of `size` bytes is large.

    `work` must take no lock and have no side effects. Its exception is re-raised, and MemoryError
    is raised if it needs over `memory` bytes, by default enough to parse JSON of that size.
    One child runs at a time.
    """
    if size <= SMALL_BYTES:
        return work()
    async with _LOCKS.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
        with linux.memory_file() as outcome:
            if (child := os.fork()) == 0:
                _work_and_exit(work, outcome, memory or 2**26 + 64 * size)
            if await _exit_status(child):
                raise MemoryError
            outcome.seek(0)
            result: _Result
            result, error = pickle.load(outcome)
    if error:
        raise error
    return result


async def _exit_status(child: int) -> int:
    try:
        process = linux.pidfd_open(child)
        try:
            await readable(process)
        finally:
            os.close(process)
    finally:
        os.kill(child, signal.SIGKILL)  # The child has already exited, unless we were cancelled.
        _, status = os.waitpid(child, 0)
    return status


def _work_and_exit(work: Callable[[], object], outcome: BinaryIO, memory: int) -> NoReturn:
    try:
        gc.disable()
        signal.set_wakeup_fd(-1)
        # Close the inherited descriptors, or a connection that the controller closes would stay
        # open.
        os.closerange(3, outcome.fileno())
        os.closerange(outcome.fileno() + 1, 2**16)
        used = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
        hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
        if hard == resource.RLIM_INFINITY or used + memory < hard:
            resource.setrlimit(resource.RLIMIT_DATA, (used + memory, hard))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        pair: tuple[object, Exception | None]
        try:
            pair = work(), None
        except Exception as error:
            pair = None, error
        pickle.dump(pair, outcome, pickle.HIGHEST_PROTOCOL)
        outcome.flush()
        os._exit(0)
    finally:
        os._exit(1)
