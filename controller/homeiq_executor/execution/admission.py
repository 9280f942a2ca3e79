"""Who may run, and when: a rate for each caller, then a bounded queue served in arrival order."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import AsyncIterator, Iterator

from homeiq_executor.execution.errors import Reason, RequestRefused, stopping


class RateLimiter:
    """At most so many requests from one caller in any 60 seconds."""

    def __init__(self, per_minute: int) -> None:
        self._per_minute = per_minute
        self._recent: dict[str, deque[float]] = {}

    def count(self, caller: str) -> None:
        if not self._per_minute:
            return
        now = time.monotonic()
        recent = self._recent.setdefault(caller, deque(maxlen=self._per_minute))
        if len(recent) == self._per_minute and (wait := recent[0] + 60 - now) > 0:
            limit = f"{self._per_minute} requests a minute (RATE_LIMIT_PER_MINUTE)"
            raise RequestRefused(Reason.BUSY, f"Rate limit exceeded: {limit}", retry_after=wait)
        recent.append(now)


class Admission:
    """A request holds a queue slot from before its body is read, and then waits for a run slot."""

    def __init__(self, concurrency: int, queue_size: int, queue_timeout: float) -> None:
        self._queue_slots = concurrency + queue_size
        self._queue_size = queue_size
        self._queue_timeout = queue_timeout
        self._held = 0
        self._free_run_slots = concurrency
        self._queue: deque[asyncio.Future[bool]] = deque()
        self._emptied = asyncio.Event()
        self.closed = False

    @property
    def queued(self) -> int:
        return len(self._queue)

    @property
    def has_room(self) -> bool:
        return not self.closed and self._held < self._queue_slots

    @contextlib.contextmanager
    def queue_slot(self) -> Iterator[None]:
        if self.closed:
            raise stopping()
        if not self.has_room:
            full = f"The queue is full: {self._queue_size} requests wait (MAX_QUEUED_EXECUTIONS)"
            raise RequestRefused(Reason.BUSY, full, retry_after=1)
        self._held += 1
        try:
            yield
        finally:
            self._held -= 1
            if self.closed and not self._held:
                self._emptied.set()

    @contextlib.asynccontextmanager
    async def run_slot(self) -> AsyncIterator[None]:
        if self.closed:
            raise stopping()
        if self._free_run_slots:
            self._free_run_slots -= 1
        else:
            await self._wait()
        try:
            yield
        finally:
            self._pass_run_slot()

    async def close(self) -> None:
        """Admit nobody more, send the queue away, and wait for those who are running."""
        self.closed = True
        while self._queue:
            if not (waiter := self._queue.popleft()).done():
                waiter.set_result(False)
        if self._held:
            await self._emptied.wait()

    async def _wait(self) -> None:
        waiter: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._queue.append(waiter)
        try:
            async with asyncio.timeout(self._queue_timeout):
                admitted = await waiter
        except (asyncio.CancelledError, TimeoutError) as error:
            if waiter in self._queue:
                self._queue.remove(waiter)
            elif not waiter.cancelled() and waiter.result():  # The slot came at the same moment.
                self._pass_run_slot()
            if isinstance(error, TimeoutError):
                late = f"The request waited {self._queue_timeout:g} s in the queue (QUEUE_TIMEOUT)"
                raise RequestRefused(Reason.BUSY, late, retry_after=1) from None
            raise
        if not admitted:
            raise stopping()

    def _pass_run_slot(self) -> None:
        while self._queue:
            if not (waiter := self._queue.popleft()).done():
                waiter.set_result(True)
                return
        self._free_run_slots += 1
