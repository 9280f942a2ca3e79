"""Who may run, and when: a rate for each caller, then a bounded queue that callers share."""

import asyncio
import contextlib
import time
from collections import Counter, defaultdict, deque
from collections.abc import AsyncIterator, Iterator

from homeiq_executor.errors import Reason, Refused

_Waiter = asyncio.Future[Refused | None]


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
            raise Refused(Reason.BUSY, f"Rate limit exceeded: {limit}", retry_after=wait)
        recent.append(now)


class Admission:
    """A request holds a queue place from before its body is read, and then waits for a run slot.

    Each caller has queue places of its own, so a stalled upload takes nothing from another caller.
    The run slots and the places in the queue are shared out between callers.
    """

    def __init__(self, concurrency: int, queue_size: int, queue_timeout: float) -> None:
        self._concurrency = concurrency
        self._queue_size = queue_size
        self._queue_timeout = queue_timeout
        self._held: Counter[str] = Counter()
        self._running: Counter[str] = Counter()
        self._last_served: Counter[str] = Counter()
        # In arrival order. A waiter's result is None if it may run, or else why it may not.
        self._queues: defaultdict[str, deque[_Waiter]] = defaultdict(deque)
        self._released: Counter[str] = Counter()  # Runs that have lent out their run slot
        self._returning: deque[tuple[str, _Waiter]] = deque()
        self._emptied = asyncio.Event()
        self.closed = False

    @property
    def queued(self) -> int:
        return sum(map(len, self._queues.values()))

    def has_room(self, callers: int) -> bool:
        """Whether the queue has room, and at least one of the `callers` has a place left."""
        slots = self._concurrency + self._queue_size
        out_of_slots = sum(held >= slots for held in (self._held - self._released).values())
        in_use = self._running.total() + self.queued
        return not self.closed and in_use < slots and out_of_slots < callers

    @contextlib.contextmanager
    def queue_place(self, caller: str) -> Iterator[None]:
        if self.closed:
            raise _stopping()
        if self._held[caller] - self._released[caller] >= self._concurrency + self._queue_size:
            raise self._full()
        self._held[caller] += 1
        try:
            yield
        finally:
            self._held[caller] -= 1
            if self.closed and not self._held.total():
                self._emptied.set()

    async def run_slot(self, caller: str) -> contextlib.AbstractContextManager[None]:
        """Wait for a run slot. Enter the returned context at once; leaving it frees the slot."""
        if self.closed:
            raise _stopping()
        if self._running.total() < self._concurrency:
            self._start(caller)
        else:
            await self._wait(caller)
        return self._holding(caller)

    @contextlib.contextmanager
    def _holding(self, caller: str) -> Iterator[None]:
        try:
            yield
        finally:
            self._pass_on(caller)

    @contextlib.asynccontextmanager
    async def slot_released(self, caller: str) -> AsyncIterator[None]:
        """Release the run slot for this block, and afterwards take the next free slot.

        A run that has begun is never refused, so it goes ahead of the queue.
        """
        waiter = _Waiter()
        self._released[caller] += 1
        self._pass_on(caller)
        try:
            yield
            if self._running.total() >= self._concurrency:
                self._returning.append((caller, waiter))
                await waiter
        finally:
            self._released[caller] -= 1
            if waiter.cancelled() or not waiter.done():
                # Count the run again, even over the limit, since `_holding` will release it.
                self._start(caller)

    async def close(self) -> None:
        """Admit nobody more, refuse those who are queued, and wait for those who are running."""
        self.closed = True
        for queue in self._queues.values():
            while queue:
                _refuse(queue.popleft(), _stopping())
        if self._held.total():
            await self._emptied.wait()

    async def _wait(self, caller: str) -> None:
        waiter: _Waiter = asyncio.get_running_loop().create_future()
        (queue := self._queues[caller]).append(waiter)
        if self.queued > self._queue_size:  # The caller with the most queued loses its newest.
            _refuse(max([queue, *self._queues.values()], key=len).pop(), self._full())
        try:
            async with asyncio.timeout(self._queue_timeout):
                refusal = await waiter
        except (asyncio.CancelledError, TimeoutError) as error:
            if waiter in queue:
                queue.remove(waiter)
            elif not waiter.cancelled() and not waiter.result():  # The slot came at that moment.
                self._pass_on(caller)
            if isinstance(error, TimeoutError):
                late = f"The request waited {self._queue_timeout:g} s in the queue (QUEUE_TIMEOUT)"
                raise Refused(Reason.BUSY, late, retry_after=1) from None
            raise
        if refusal:
            raise refusal

    def _start(self, caller: str) -> None:
        self._running[caller] += 1
        self._last_served[caller] = max(self._last_served.values(), default=0) + 1

    def _pass_on(self, finished: str) -> None:
        """Give a freed slot to the caller with the fewest runs, then the least recently served."""
        self._running[finished] -= 1
        if self._running.total() >= self._concurrency:
            return
        while self._returning:
            caller, waiter = self._returning.popleft()
            if not waiter.done():
                self._start(caller)
                waiter.set_result(None)
                return
        while waiting := [caller for caller, queue in self._queues.items() if queue]:
            caller = min(waiting, key=lambda name: (self._running[name], self._last_served[name]))
            if not (waiter := self._queues[caller].popleft()).done():
                self._start(caller)
                waiter.set_result(None)
                return

    def _full(self) -> Refused:
        full = f"The queue is full: {self._queue_size} requests wait (MAX_QUEUED_EXECUTIONS)"
        return Refused(Reason.BUSY, full, retry_after=1)


def _stopping() -> Refused:
    return Refused(Reason.UNAVAILABLE, "The service is stopping", retry_after=5)


def _refuse(waiter: _Waiter, refusal: Refused) -> None:
    if not waiter.done():
        waiter.set_result(refusal)
