"""A run's time. It stands still while the owner is asked, and so does the sandbox."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence

from executor_protocol import messages
from executor_protocol.frames import ProtocolError
from homeiq_executor.sandbox.base import Sandbox
from homeiq_executor.tools.approvals import Question

# Returns once each question has ended, and the run may go on.
AskOwner = Callable[[Sequence[Question]], Awaitable[None]]
Checked = asyncio.Future[Question | None]


class Clock:
    """The owner is asked only once the guest says that it waits.

    So calls that are made together are asked together, and code that never waits asks nobody.
    """

    def __init__(self, sandbox: Sandbox, seconds: float, ask_owner: AskOwner) -> None:
        self._sandbox = sandbox
        self._ask_owner = ask_owner
        self._now = asyncio.get_running_loop().time
        self._seconds = seconds
        self._zero = self._now()
        self._stopped_at: float | None = None
        self._timeout = asyncio.timeout(seconds)
        self._since_last_pause: list[Checked] = []
        self._pause: asyncio.Task[None] | None = None

    def used(self) -> float:
        return (self._stopped_at or self._now()) - self._zero

    def left(self) -> float:
        return max(0.0, self._seconds - self.used())

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Raises TimeoutError once the time is used up. Leaving it withdraws any question."""
        async with self._timeout:
            try:
                yield
            finally:
                # Kept, a cancelled task would hold the run's data until the next collection.
                pause, self._pause = self._pause, None
                if pause and pause.cancel():
                    await asyncio.wait([pause])

    def expect_call(self) -> Checked:
        """Once the call has been checked, set this to its question, or to None."""
        self._since_last_pause.append(checked := Checked())
        return checked

    def pause(self) -> None:
        """Needs a new call each time, so that the number of pauses is bounded too."""
        if not self._since_last_pause or (self._pause and not self._pause.done()):
            raise ProtocolError("it paused with no new call")
        calls, self._since_last_pause = self._since_last_pause, []
        self._pause = asyncio.create_task(self._ask_and_resume(calls))

    async def _ask_and_resume(self, calls: list[Checked]) -> None:
        await asyncio.wait(calls)
        questions = [question for call in calls if (question := call.result())]
        if questions and not self._timeout.expired():
            self._sandbox.set_frozen(frozen=True)
            self._stopped_at = self._now()
            self._timeout.reschedule(None)
            await self._ask_owner(questions)
            self._zero, self._stopped_at = self._now() - self.used(), None
            self._timeout.reschedule(self._zero + self._seconds)
            self._sandbox.set_frozen(frozen=False)
        self._sandbox.link.send(messages.Resume(self.left()))
