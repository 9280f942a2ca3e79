"""The guest's messages about tool calls: Call, Cancel and Pause, and the host's Answer and Resume.

The owner is asked only when the code waits, has seen every answer so far, and every call that it
waits for needs approval. So calls that are made together are asked together, and code gets the
chance to cancel a call after a sibling has failed.
"""

import asyncio
import contextlib
import logging
from collections.abc import Sequence
from typing import Protocol

from executor_protocol import frames, messages
from executor_protocol.frames import ProtocolError
from executor_protocol.limits import MAX_OPEN_CALLS, Limits
from homeiq_executor.calls.call import Call
from homeiq_executor.calls.session import Session
from homeiq_executor.execution.clock import Clock
from homeiq_executor.execution.memory import Account
from homeiq_executor.sandbox.link import Link
from homeiq_executor.tools.call_context import Binary

log = logging.getLogger(__name__)

_BUFFERED_BYTES = 16_384  # An answer up to this size can wait for a frozen guest in its socket.


class ParentRun(Protocol):
    """The two things that a call needs from its run."""

    async def ask_owner(self, calls: Sequence[Call]) -> None:
        """Returns once each of the calls has ended, and the run may go on."""

    async def record_write(self, call: Call) -> None:
        """Returns once the write may be sent, or raises `CallRefused`."""


class ToolCalls:
    def __init__(
        self,
        link: Link,
        clock: Clock,
        session: Session,
        memory: Account,
        run: ParentRun,
        limits: Limits,
    ) -> None:
        self._link = link
        self._clock = clock
        self._session = session
        self._memory = memory
        self._run = run
        self._limits = limits
        self._large: int | None = None  # The guest's id for its last call with a large picture
        self._unanswered: dict[int, Call] = {}  # By the guest's id for each
        self._tasks: dict[asyncio.Task[None], Call] = {}
        self._unread = asyncio.Semaphore(MAX_OPEN_CALLS)
        self._made = self._answered = self._cancels = 0
        self._pause: asyncio.Task[None] | None = None
        self._last_paused_at = 0  # The calls and answers that the guest had seen by then

    def start(self, message: messages.Call) -> None:
        self._made += 1
        # One call over the limit is let through to the session, which refuses and records it.
        if self._made > self._limits.max_tool_calls + 1:
            raise ProtocolError("it made tool calls past the limit")
        if len(self._unanswered) >= MAX_OPEN_CALLS or message.id in self._unanswered:
            raise ProtocolError("it had too many tool calls open")
        if len(message.arguments) > self._limits.max_result_bytes:
            if self._large in self._unanswered:
                raise ProtocolError("it had two large tool calls open")
            self._large = message.id
        text, has_bytes, data = message.arguments.partition(b"\0")
        if not isinstance(arguments := frames.load_strictly(text), dict):
            raise ProtocolError("a tool call's arguments are not an object")
        if has_bytes:
            if not (name := self._session.grant.takes_bytes_as(message.name)):
                raise ProtocolError("it sent bytes to a tool that takes none")
            arguments[name] = Binary(data, "latin-1")
        call = self._session.begin(message.name, arguments)
        task = asyncio.create_task(self._answer(message.id, call))
        self._tasks[task] = self._unanswered[message.id] = call
        task.add_done_callback(self._tasks.pop)

    def cancel(self, message: messages.Cancel) -> None:
        self._cancels += 1
        if self._cancels > self._made:
            raise ProtocolError("it cancelled more tool calls than it made")
        if call := self._unanswered.get(message.id):  # Or else its answer is on the way.
            call.cancel("the code cancelled it")

    def pause(self, message: messages.Pause) -> None:
        """Reject a Pause if nothing happened since the last one, so a guest cannot flood us."""
        seen = self._made + message.answers
        new = message.answers <= self._answered and seen > self._last_paused_at
        if not new or (self._pause and not self._pause.done()):
            raise ProtocolError("it paused with no new call")
        self._last_paused_at = seen
        self._pause = asyncio.create_task(self._ask_and_resume(message.answers))

    async def close(self) -> None:
        """Stop every call but the approved ones, which go on to their end without the sandbox."""
        self._session.close("the run ended")
        tasks = [task for task, call in self._tasks.items() if not call.outlives_its_run]
        # Drop the pause's task: its traceback would keep the run's data alive.
        pause, self._pause = self._pause, None
        if cancelled := [task for task in [*tasks, pause] if task and task.cancel()]:
            await asyncio.wait(cancelled, timeout=1)

    async def _answer(self, number: int, call: Call) -> None:
        # An answer keeps its place in the semaphore, and its memory, until the guest has read it.
        async with self._unread:
            with self._memory.answer() as held, contextlib.suppress(EOFError):
                value, binary, notes = await self._session.run(
                    call, self._run.record_write, self._clock.left, held.reserve
                )
                held.set(len(value))
                del self._unanswered[number]
                self._answered += 1
                error, refused = call.entry.error, call.state not in ("failed", "unknown")
                self._link.send(
                    messages.Answer(number, error, refused, call.status, binary, list(notes), value)
                )
                del value
                large = held.size > _BUFFERED_BYTES
                with self._clock.thawed() if large else contextlib.nullcontext():
                    await self._link.drain()

    async def _ask_and_resume(self, answers_seen: int) -> None:
        calls = list(self._unanswered.values())
        for call in calls:
            await call.wait_while("new")
        if self._ready_to_ask(calls, answers_seen):
            try:
                with self._clock.frozen():
                    await self._run.ask_owner(calls)
            except Exception:
                log.exception("The owner could not be asked")
                for call in calls:
                    call.cancel("the owner could not be asked; the service's log has the cause")
        self._link.send(messages.Resume(self._clock.left()))

    def _ready_to_ask(self, calls: Sequence[Call], answers_seen: int) -> bool:
        """If not, an answer is on its way, and the guest pauses again once it has seen that."""
        waiting = [call for call in calls if call.state == "checked" and call.why]
        up_to_date = answers_seen == self._answered
        return self._clock.is_running and up_to_date and 0 < len(waiting) == len(calls)
