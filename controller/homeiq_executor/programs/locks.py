"""One lock for each program, so that each run starts with the previous run's state."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import AsyncIterator
from weakref import WeakValueDictionary

from homeiq_executor.errors import Reason, Refused
from homeiq_executor.settings import Settings


class ProgramLocks:
    """A caller's runs first queue behind each other, so that callers take turns at a program."""

    def __init__(self, settings: Settings) -> None:
        self._most_waiting = settings.max_queued_executions
        self._seconds = settings.queue_timeout
        self._locks: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()
        self._runs: Counter[tuple[str, str]] = Counter()  # That hold or await a program's lock

    @contextlib.asynccontextmanager
    async def holding(self, program: str, caller: str) -> AsyncIterator[None]:
        if self._runs[program, caller] > self._most_waiting:
            raise _busy(f"{self._most_waiting} runs of {program} wait (MAX_QUEUED_EXECUTIONS)")
        self._runs[program, caller] += 1
        try:
            async with contextlib.AsyncExitStack() as held:
                try:
                    async with asyncio.timeout(self._seconds):
                        for key in ((program, caller), program):
                            await held.enter_async_context(
                                self._locks.setdefault(key, asyncio.Lock())
                            )
                except TimeoutError:
                    waited = f"{self._seconds:g} s (QUEUE_TIMEOUT)"
                    raise _busy(f"Earlier runs of {program} did not end within {waited}") from None
                yield
        finally:
            self._runs -= Counter([(program, caller)])  # This also drops a count of zero.


def _busy(message: str) -> Refused:
    return Refused(Reason.BUSY, message, retry_after=1)
