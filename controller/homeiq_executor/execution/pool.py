"""The warm pool. A sandbox goes one way only, and serves at most one run:

    starting -> ready -> busy -> stopping

One task takes each sandbox through all four states, so a cancelled caller cannot leak one.
`_balance` alone decides to start one, and never waits.
"""

import asyncio
import contextlib
import itertools
import logging
import math
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime

from homeiq_executor.execution.samples import Samples
from homeiq_executor.sandbox.base import Sandbox, StartError
from homeiq_executor.schemas import Failure, SandboxState, SandboxView

log = logging.getLogger(__name__)

_GIVE_UP_AFTER = 3  # Failed starts in a row, before callers are told that nothing can run
_BACKOFF_SECONDS = (0.1, 10.0)
# A waiting sandbox is replaced after this long, which bounds the drift of its clock.
_MAX_IDLE_SECONDS = 600.0
_MAX_CLOCK_STEP_SECONDS = 0.5
# Delay refills and teardowns briefly, so that they do not take CPU from a running request. Each
# delay is a share of the time that the last start took, so it scales with the host's speed.
_REFILL_DELAY, _TEARDOWN_DELAY = 0.5, 0.03
_LONGEST_START_SECONDS = 2.0
_REPLY_SECONDS = 0.005  # A fork starts so quickly that its share would end before the reply left.
_UNHURRIED_REFILL_DELAY = 3.0  # While every core runs a request, and others are still ready


class Unavailable(Exception):
    """No sandbox can be made."""


def _now() -> float:
    return asyncio.get_running_loop().time()


def _clock_offset() -> float:
    return time.time() - time.monotonic()


@dataclass(eq=False)
class Slot:
    id: int
    state: SandboxState = "starting"
    born: float = field(default_factory=_now)
    clock_offset: float = field(default_factory=_clock_offset)
    spent: asyncio.Event = field(default_factory=asyncio.Event)
    sandbox: Sandbox = field(init=False)


class Pool:
    def __init__(
        self,
        load_template: Callable[[], Awaitable[None]],
        start: Callable[[], Awaitable[Sandbox]],
        warm_up: Callable[[Sandbox], Awaitable[None]],
        *,
        target: int,
        capacity: int,
        parallel_starts: int,
        cores: float = math.inf,
        on_empty: Callable[[], None] = lambda: None,
    ) -> None:
        self._load_template = load_template
        self._start = start
        self._warm_up = warm_up
        self.target = target
        self._capacity = capacity
        self._parallel_starts = parallel_starts
        self._cores = cores
        self._on_empty = on_empty  # For a pool of size 0, once its last sandbox is gone
        self._last_start_seconds = 0.0
        self._ids = itertools.count(1)
        self._slots: dict[Slot, asyncio.Task[None]] = {}
        self._waiters: deque[asyncio.Future[Slot | None]] = deque()
        self._pause: asyncio.TimerHandle | None = None
        self._closed = False
        self.was_ready = False
        self.hits = self.misses = self.failures = self.failures_in_a_row = 0
        self.last_failure: Failure | None = None
        self.restore_times = Samples()

    @property
    def can_serve(self) -> bool:
        working = self.failures_in_a_row < _GIVE_UP_AFTER or self.count("ready") > 0
        return working and not self._closed

    def count(self, state: SandboxState) -> int:
        return sum(slot.state == state for slot in self._slots)

    def views(self) -> list[SandboxView]:
        now = _now()
        return [
            SandboxView(id=slot.id, state=slot.state, age_seconds=round(now - slot.born, 3))
            for slot in self._slots
        ]

    def fill(self) -> None:
        self._balance()

    async def wait_until_ready(self) -> None:
        """Return once a sandbox is ready. Even a pool of size 0 starts one for this."""
        if not self.can_serve:
            raise Unavailable
        if not self.count("ready"):
            slot = await self._wait()
            if slot.state == "busy" and slot.sandbox.link.alive:
                slot.state = "ready"
                self._hand_out(slot)
            else:
                self._retire(slot)

    def take_ready(self) -> Slot | None:
        for slot in self._slots:
            if slot.state == "ready" and self._is_fit(slot):
                slot.state = "busy"
                self.hits += 1
                unhurried = self.count("ready") and self.count("busy") >= self._cores
                share = _UNHURRIED_REFILL_DELAY if unhurried else _REFILL_DELAY
                self._delay_starts(share * self._last_start_seconds)
                return slot
        return None

    async def take(self) -> tuple[Slot, bool]:
        """A busy slot, which the caller must pass to `using`, and whether it was waiting."""
        if slot := self.take_ready():
            return slot, True
        if not self.can_serve:
            raise Unavailable
        self.misses += 1
        return await self._wait(), False

    @contextlib.contextmanager
    def using(self, slot: Slot) -> Iterator[Sandbox]:
        """However the block ends, the sandbox is destroyed."""
        try:
            yield slot.sandbox
        finally:
            slot.state = "stopping"
            least = _REPLY_SECONDS if self.target else 0
            delay = 0 if self._waiters else max(least, _TEARDOWN_DELAY * self._last_start_seconds)
            asyncio.get_running_loop().call_later(delay, slot.spent.set)

    async def close(self) -> None:
        self._closed = True
        self._fail_waiters()
        if self._pause:
            self._pause.cancel()
        for slot, task in self._slots.items():
            if slot.state == "starting":
                task.cancel()
            self._retire(slot)
        await asyncio.gather(*self._slots.values(), return_exceptions=True)

    async def _wait(self) -> Slot:
        waiter: asyncio.Future[Slot | None] = asyncio.get_running_loop().create_future()
        self._waiters.append(waiter)
        self._balance()
        try:
            slot = await waiter
        except asyncio.CancelledError:
            if waiter in self._waiters:
                self._waiters.remove(waiter)
            elif not waiter.cancelled() and (slot := waiter.result()):
                self._retire(slot)
            raise
        if slot is None:
            raise Unavailable
        return slot

    def _balance(self) -> None:
        """Start what is wanted, within the bounds."""
        failing = self.failures_in_a_row > 0
        if self._closed or (self._pause and (failing or not self._waiters)):
            return
        starting = self.count("starting")
        wanted = max(self.target, len(self._waiters), failing) - self.count("ready") - starting
        room = min(
            self._capacity - len(self._slots), (1 if failing else self._parallel_starts) - starting
        )
        for _ in range(min(wanted, room)):
            slot = Slot(next(self._ids))
            task = self._slots[slot] = asyncio.create_task(self._run_lifecycle(slot))
            task.add_done_callback(lambda _task, slot=slot: self._forget(slot))  # type: ignore[misc]

    def _forget(self, slot: Slot) -> None:
        del self._slots[slot]
        if self._pause and not self.failures_in_a_row and not self.count("busy"):
            self._resume()
        self._balance()
        if not (self._slots or self.target or self.failures_in_a_row or self._closed):
            self._on_empty()

    def _delay_starts(self, seconds: float) -> None:
        """A delay that has begun is never made longer, and a back-off never shorter."""
        if self._pause and (self.failures_in_a_row or self._pause.when() <= _now() + seconds):
            return
        if self._pause:
            self._pause.cancel()
        self._pause = asyncio.get_running_loop().call_later(seconds, self._resume)

    def _resume(self) -> None:
        if self._pause:
            self._pause.cancel()
        self._pause = None
        self._balance()

    async def _run_lifecycle(self, slot: Slot) -> None:
        try:
            await self._load_template()
            slot.born = _now()
            slot.sandbox = await self._start()
        except Exception as error:
            self._start_failed(slot, error)
            return
        try:
            if not self._waiters:  # Someone who is waiting gains nothing from a warm-up.
                await self._warm_up(slot.sandbox)
            self._offer(slot)
            await self._until_spent(slot)
        except Exception as error:
            self._start_failed(slot, error)
        finally:
            slot.state = "stopping"
            await slot.sandbox.destroy()

    def _offer(self, slot: Slot) -> None:
        if not slot.sandbox.link.alive:
            raise StartError("A sandbox died as it became ready")
        seconds = _now() - slot.born
        self.restore_times.add(seconds)
        self._last_start_seconds = min(seconds, _LONGEST_START_SECONDS)
        self.failures_in_a_row, self.was_ready = 0, True
        slot.state = "ready"
        slot.sandbox.link.on_activity(lambda: self._lost(slot))
        self._hand_out(slot)

    def _hand_out(self, slot: Slot) -> None:
        while self._waiters and slot.state == "ready":
            if not (waiter := self._waiters.popleft()).done():
                slot.state = "busy"
                waiter.set_result(slot)
                self._delay_starts(_REFILL_DELAY * self._last_start_seconds)
        self._balance()

    async def _until_spent(self, slot: Slot) -> None:
        def expire() -> None:
            if slot.state == "ready":
                self._retire(slot)

        timer = asyncio.get_running_loop().call_later(_MAX_IDLE_SECONDS, expire)
        try:
            await slot.spent.wait()
        finally:
            timer.cancel()

    def _is_fit(self, slot: Slot) -> bool:
        """A guest's clock was set when it started, and does not follow a step of the host's."""
        if abs(_clock_offset() - slot.clock_offset) > _MAX_CLOCK_STEP_SECONDS:
            self._retire(slot)
        return slot.state == "ready"

    def _retire(self, slot: Slot) -> None:
        slot.state = "stopping"
        slot.spent.set()

    def _lost(self, slot: Slot) -> None:
        if slot.state == "ready":
            self.note_failure("A sandbox died while it waited")
            self._retire(slot)

    def _start_failed(self, slot: Slot, error: Exception) -> None:
        slot.state = "stopping"
        self.note_failure(str(error) if isinstance(error, StartError) else repr(error))
        self.failures_in_a_row += 1
        if self._pause:
            self._pause.cancel()
            self._pause = None
        shortest, longest = _BACKOFF_SECONDS
        self._delay_starts(min(shortest * 2 ** min(self.failures_in_a_row - 1, 10), longest))
        if self.failures_in_a_row >= _GIVE_UP_AFTER:
            self._fail_waiters()

    def note_failure(self, cause: str) -> None:
        log.warning("%s", cause)
        self.failures += 1
        self.last_failure = Failure(time=datetime.now(UTC).isoformat(), cause=cause)

    def _fail_waiters(self) -> None:
        while self._waiters:
            if not (waiter := self._waiters.popleft()).done():
                waiter.set_result(None)
