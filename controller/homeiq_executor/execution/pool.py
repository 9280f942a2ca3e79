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
# Delay refills briefly, so that they do not take CPU from a running request. Each delay is a
# multiple of the time that the last start took, so it scales with the host's speed.
_LONGEST_START_SECONDS = 2.0
_REFILL_DELAY = 0.5
_UNHURRIED_REFILL_DELAY = 3.0  # While every core is busy, and other sandboxes are still ready


class Unavailable(Exception):
    """No sandbox can be made."""


def _now() -> float:
    return asyncio.get_running_loop().time()


def _clock_offset() -> float:
    return time.time() - time.monotonic()


@dataclass(eq=False)
class Member:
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
        self._members: dict[Member, asyncio.Task[None]] = {}
        self._waiters: deque[asyncio.Future[Member | None]] = deque()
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
        return [member.state for member in self._members].count(state)

    def views(self) -> list[SandboxView]:
        now = _now()
        return [
            SandboxView(id=member.id, state=member.state, age_seconds=round(now - member.born, 3))
            for member in self._members
        ]

    def fill(self) -> None:
        self._balance()

    async def wait_until_ready(self) -> None:
        """Return once a sandbox is ready. Even a pool of size 0 starts one for this."""
        if not self.can_serve:
            raise Unavailable
        if not self.count("ready"):
            member = await self._wait()
            if member.state == "busy" and member.sandbox.link.alive:
                member.state = "ready"
                self._hand_out(member)
            else:
                self._retire(member)

    def take_ready(self) -> Member | None:
        for member in self._members:
            if member.state == "ready" and self._is_fit(member):
                member.state = "busy"
                self.hits += 1
                unhurried = self.count("ready") and self.count("busy") >= self._cores
                share = _UNHURRIED_REFILL_DELAY if unhurried else _REFILL_DELAY
                self._delay_starts(share * self._last_start_seconds)
                return member
        return None

    async def take(self) -> tuple[Member, bool]:
        """A busy member, which the caller must pass to `using`, and whether it was a pool hit."""
        if member := self.take_ready():
            return member, True
        if not self.can_serve:
            raise Unavailable
        self.misses += 1
        return await self._wait(), False

    @contextlib.contextmanager
    def using(self, member: Member) -> Iterator[Sandbox]:
        """However the block ends, the sandbox is destroyed."""
        try:
            yield member.sandbox
        finally:
            self._retire(member)

    async def close(self) -> None:
        self._closed = True
        self._fail_waiters()
        if self._pause:
            self._pause.cancel()
        for member, task in self._members.items():
            if member.state == "starting":
                task.cancel()
            self._retire(member)
        await asyncio.gather(*self._members.values(), return_exceptions=True)

    async def _wait(self) -> Member:
        waiter: asyncio.Future[Member | None] = asyncio.get_running_loop().create_future()
        self._waiters.append(waiter)
        self._balance()
        try:
            member = await waiter
        except asyncio.CancelledError:
            if waiter in self._waiters:
                self._waiters.remove(waiter)
            elif not waiter.cancelled() and (member := waiter.result()):
                self._retire(member)
            raise
        if member is None:
            raise Unavailable
        return member

    def _balance(self) -> None:
        """Start sandboxes for the target and for the waiters, within the capacity."""
        failing = self.failures_in_a_row > 0
        if self._closed or (self._pause and (failing or not self._waiters)):
            return
        starting = self.count("starting")
        wanted = max(self.target, len(self._waiters), failing) - self.count("ready") - starting
        room = min(
            self._capacity - len(self._members),
            (1 if failing else self._parallel_starts) - starting,
        )
        for _ in range(min(wanted, room)):
            member = Member(next(self._ids))
            task = self._members[member] = asyncio.create_task(self._run_lifecycle(member))
            task.add_done_callback(lambda _task, member=member: self._forget(member))  # type: ignore[misc]

    def _forget(self, member: Member) -> None:
        del self._members[member]
        if self._pause and not self.failures_in_a_row and not self.count("busy"):
            self._resume()
        self._balance()
        if not (self._members or self.target or self.failures_in_a_row or self._closed):
            self._on_empty()

    def _delay_starts(self, seconds: float) -> None:
        """Pause refills. This never extends a pause, and never shortens a failure's back-off."""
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

    async def _run_lifecycle(self, member: Member) -> None:
        try:
            await self._load_template()
            member.born = _now()
            member.sandbox = await self._start()
        except Exception as error:
            self._start_failed(member, error)
            return
        try:
            if not self._waiters:  # A request that is already waiting gains nothing from a warm-up.
                await self._warm_up(member.sandbox)
            self._offer(member)
            await self._until_spent(member)
        except Exception as error:
            self._start_failed(member, error)
        finally:
            member.state = "stopping"
            await member.sandbox.destroy()

    def _offer(self, member: Member) -> None:
        if not member.sandbox.link.alive:
            raise StartError("A sandbox died as it became ready")
        seconds = _now() - member.born
        self.restore_times.add(seconds)
        self._last_start_seconds = min(seconds, _LONGEST_START_SECONDS)
        self.failures_in_a_row, self.was_ready = 0, True
        member.state = "ready"
        member.sandbox.link.on_activity(lambda: self._lost(member))
        self._hand_out(member)

    def _hand_out(self, member: Member) -> None:
        while self._waiters and member.state == "ready":
            if not (waiter := self._waiters.popleft()).done():
                member.state = "busy"
                waiter.set_result(member)
                self._delay_starts(_REFILL_DELAY * self._last_start_seconds)
        self._balance()

    async def _until_spent(self, member: Member) -> None:
        def expire() -> None:
            if member.state == "ready":
                self._retire(member)

        timer = asyncio.get_running_loop().call_later(_MAX_IDLE_SECONDS, expire)
        try:
            await member.spent.wait()
        finally:
            timer.cancel()

    def _is_fit(self, member: Member) -> bool:
        """A guest's clock was set when it started, and does not follow a step of the host's."""
        if abs(_clock_offset() - member.clock_offset) > _MAX_CLOCK_STEP_SECONDS:
            self._retire(member)
        return member.state == "ready"

    def _retire(self, member: Member) -> None:
        member.state = "stopping"
        member.spent.set()

    def _lost(self, member: Member) -> None:
        if member.state == "ready":
            self.note_failure("A sandbox died while it waited")
            self._retire(member)

    def _start_failed(self, member: Member, error: Exception) -> None:
        member.state = "stopping"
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
