"""The tool calls of one run. Nothing that the guest says is trusted but a name and arguments."""

import asyncio
import contextlib
import logging
import traceback
from collections.abc import Awaitable, Callable
from dataclasses import replace

from executor_protocol import frames
from homeiq_executor.calls import sending
from homeiq_executor.calls.call import Call, not_made
from homeiq_executor.calls.grant import Grant
from homeiq_executor.calls.sending import Answer
from homeiq_executor.events import Emit
from homeiq_executor.schemas import PlannedCall
from homeiq_executor.settings import Settings
from homeiq_executor.tools.budget import Budget
from homeiq_executor.tools.call_context import Arguments, CallContext, Reserve
from homeiq_executor.tools.failures import CallRefused, ToolFailure, too_slow
from homeiq_executor.tools.tool import Plan, Tool

log = logging.getLogger(__name__)

MAX_SHOWN_BYTES = 65_536  # Of the arguments of a call that needs approval
_MAX_NOTE_CHARS = 2000
# Puts the run on the disk before a write is sent, or raises `CallRefused`.
RecordWrite = Callable[[Call], Awaitable[None]]


class Session:
    def __init__(
        self, grant: Grant, settings: Settings, context: CallContext, emit: Emit, *, dry_run: bool
    ) -> None:
        self.grant = grant
        self.calls: list[Call] = []  # In the order in which they were made
        self.notes: list[str] = []  # Each once, after its tool's name
        self._settings = settings
        self._context = context
        self._emit = emit
        self._dry_run = dry_run
        self._budget = Budget()
        self._one_command = asyncio.Lock()  # One run must not take all the commands' sandboxes.
        self._planned_bytes = 0

    @property
    def planned(self) -> list[PlannedCall]:
        return [
            PlannedCall(
                name=call.name,
                arguments=call.arguments,
                needs_approval=bool(call.why),
                why=call.why,
            )
            for call in self.calls
            if call.state == "planned"
        ]

    @property
    def writes_sent(self) -> list[Call]:
        return [call for call in self.calls if call.writes and call.may_have_arrived]

    def begin(self, name: str, arguments: Arguments) -> Call:
        self.calls.append(
            call := Call(len(self.calls), name[:200], arguments, self.grant, self._emit)
        )
        return call

    def close(self, because: str) -> list[Call]:
        """Cancel every call that has not been sent. Returns the approved calls still open."""
        for call in self.calls:
            call.cancel(because)
        return [call for call in self.calls if call.outlives_its_run]

    async def run(
        self,
        call: Call,
        record_write: RecordWrite,
        seconds_left: Callable[[], float],
        reserve: Reserve,
    ) -> Answer:
        """A call's life. Afterwards it has ended, and has either an error or this answer.

        The code, the owner or a reload can end the call during any wait before it is sent.
        """
        context = replace(self._context, reserve=reserve, report_changes=call.keep_changes)
        plan, went_out = Plan({}), False
        try:
            if call.ended:
                return Answer()
            tool, plan = await self._plan(call, context)
            call.checked(plan)
            if self._dry_run and call.writes and not call.ended:
                call.move("planned")
                return self._with_new_notes(call, plan, Answer())
            if plan.why:  # `ToolCalls` asks the owner, once the code has nothing else to do.
                await call.wait_while("checked", "asked")
            call.withdraw_if_revoked()
            if call.ended:
                return Answer()
            call.move("sent")
            context = replace(context, attachment=plan.attachment)
            async with self._one_command if tool.kind == "command" else contextlib.nullcontext():
                if call.writes:
                    await record_write(call)
                went_out, once = True, call.writes or bool(plan.why)
                unparsed = await sending.send(
                    tool, plan.arguments, context, seconds_left, once=once
                )
            answer = await sending.encode(unparsed, self.grant.redactor, context.max_bytes)
            call.move("answered")
            return self._with_new_notes(call, plan, answer)
        except asyncio.CancelledError:
            if went_out:
                call.move("unknown")
            elif call.state in ("approved", "sent"):  # Only a shutdown cancels an approved call.
                call.move("cancelled", not_made("the run ended"))
            call.cancel("the run ended")
            raise
        except Exception as error:
            if not call.ended:
                call.fail(error if isinstance(error, ToolFailure) else _our_fault(call, error))
            self._with_new_notes(call, plan, Answer())  # The plan's notes may explain the failure.
            return Answer()

    async def _plan(self, call: Call, context: CallContext) -> tuple[Tool, Plan]:
        """Check the run's count, the grant, the arguments and their size. Raises `ToolFailure`."""
        if call in self.calls[(most := self._settings.max_tool_calls) :]:
            raise CallRefused(f"the limit of {most} tool calls is used up (MAX_TOOL_CALLS)")
        tool = self.grant.require(call.name)
        try:
            async with asyncio.timeout(tool.call_timeout):
                plan = await tool.plan(call.arguments, self._budget, context)
        except TimeoutError:
            raise CallRefused(too_slow(tool.timeout).cause) from None
        if plan.why and len(frames.dump(plan.arguments)) > MAX_SHOWN_BYTES:
            raise CallRefused(f"arguments that need approval may take {MAX_SHOWN_BYTES} bytes")
        if self._dry_run and call.writes:
            self._planned_bytes += len(frames.dump(plan.arguments))
            if self._planned_bytes > (most := self._settings.max_result_bytes):
                raise CallRefused(f"a dry run's writes may take {most:d} bytes (MAX_RESULT_BYTES)")
        return tool, plan

    def _with_new_notes(self, call: Call, plan: Plan, answer: Answer) -> Answer:
        """Add the call's notes to the run's. The answer keeps those that the run did not have."""
        known = len(self.notes)
        for note in (*plan.notes, *answer.notes):
            text = self.grant.redactor.text(frames.well_formed(note))[:_MAX_NOTE_CHARS]
            if (line := f"{call.name}: {text}") not in self.notes:
                self.notes.append(line)
        return answer._replace(notes=self.notes[known:])


def _our_fault(call: Call, error: Exception) -> ToolFailure:
    # The error's message could quote arguments or secrets. Its stack frames cannot.
    stack = "".join(traceback.format_tb(error.__traceback__))
    log.error("The tool %s raised %s\n%s", call.name, type(error).__name__, stack)
    return ToolFailure("the call failed in the service, whose log has the cause")
