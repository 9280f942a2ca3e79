"""The tools of one run: what it may call, and the checks and redaction of each call.

A call passes these in order: the run's count, the grant, the schema, the owner's approval. Nothing
that the guest says is trusted but a name and arguments. `call.py` has the states.
"""

import asyncio
import contextlib
import difflib
import json
import logging
import traceback
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any

from executor_protocol import frames
from homeiq_executor.calls.broker import Broker, reaches
from homeiq_executor.calls.call import Answer, Call
from homeiq_executor.schemas import PlannedCall, ToolCall
from homeiq_executor.tools.budget import Budget
from homeiq_executor.tools.call_context import Arguments, Reserve
from homeiq_executor.tools.callers import Caller, covers
from homeiq_executor.tools.failures import CallRefused, ToolFailure, too_slow

if TYPE_CHECKING:
    from homeiq_executor.tools.tool import Plan, Tool

log = logging.getLogger(__name__)

MAX_SHOWN_BYTES = 65_536  # Of the arguments of a call that needs approval
_MAX_ERROR_CHARS = 600
_MAX_NOTE_CHARS = 2000


async def _nothing(_name: str) -> None:
    pass


class Session:
    def __init__(
        self,
        broker: Broker,
        caller: Caller,
        requested: Sequence[str] | None,
        *,
        program: str | None = None,
        dry_run: bool = False,
    ) -> None:
        """For a saved `program`, `requested` is what its owner approved, whoever the caller is."""
        self._broker = broker
        self._catalogue = broker.catalogue
        self._caller = caller
        self._program = program
        self.dry_run = dry_run
        requested = ["*"] if requested is None else requested
        self._granted = broker.granted(Caller("", tuple(requested)) if program else caller)
        self._budget = Budget()
        self._one_command = asyncio.Lock()  # One run must not take all the commands' sandboxes.
        # What this run may call
        self.names = [
            name for name, tool in self._granted.items() if reaches(requested, name, tool)
        ]
        # What it may import. A tool that was not requested is refused at the call, with the remedy.
        modules = {name.partition(".")[0] for name in self._granted}
        self.modules = sorted(modules) if requested else []
        self._open: dict[Call, int] = {}  # Each with its index in `entries`
        self.entries: list[ToolCall] = []  # In the order in which the calls were made
        self.audited: dict[int, dict[str, object]] = {}  # By the call's index in `entries`
        self._planned: dict[int, PlannedCall] = {}
        self._planned_bytes = 0
        self.notes: list[str] = []  # Each once, with its tool's name
        self.causes: dict[int, str] = {}  # Of the errors, by the call's index in `entries`
        self.before_write: Callable[[str], Awaitable[None]] = _nothing
        self.on_entry: Callable[[ToolCall], None] = lambda _entry: None  # As each call ends

    @property
    def offer(self) -> dict[str, Any]:
        """What the guest is told. It needs a granted tool's parameters even to be refused."""
        allowed = set(self.names)
        return {
            name: tool.offer() | {"allowed": name in allowed}
            for name, tool in self._granted.items()
        }

    def takes_bytes_as(self, name: str) -> str | None:
        """The argument that is a command's standard input, if this tool has one."""
        tool = self._granted.get(name)
        argument = tool.offer().get("stdin") if tool else None
        return argument if isinstance(argument, str) else None

    @property
    def planned(self) -> list[PlannedCall]:
        return [self._planned[index] for index in sorted(self._planned)]

    def begin(self, name: str, arguments: Arguments) -> Call:
        """Put a call on record, so that an attempt shows even if it goes no further."""
        call = Call(name[:200], self._granted.get(name), arguments, self)
        self._open[call] = index = len(self.entries)
        self.entries.append(call.entry)
        if call.tool:
            self._audit(call, index, call.tool.as_declared(arguments))
        return call

    async def run(self, call: Call, seconds_left: Callable[[], float], reserve: Reserve) -> Answer:
        return await call.run(
            lambda: self._check(call, self._open[call], reserve),
            lambda: self._send(call, seconds_left, reserve),
        )

    def close(self, because: str) -> list[Call]:
        """Withdraw every call that has not been sent. Returns the approved calls still open."""
        for call in list(self._open):
            call.withdraw(because)
        return [call for call in self._open if call.outlives_its_run]

    def on_end(self, call: Call) -> None:
        index = self._open.pop(call)
        if call.state == "planned":
            self._planned[index] = PlannedCall(
                name=call.name,
                arguments=call.arguments,
                needs_approval=call.needs_approval,
                why=call.why,
            )
        self.on_entry(call.entry)

    def new_notes(self, call: Call) -> list[str]:
        """Add a call's notes to the run's, and return those that the run did not have yet."""
        before = len(self.notes)
        for note in call.notes:
            text = self._catalogue.redactor.text(frames.well_formed(note))[:_MAX_NOTE_CHARS]
            text = f"{call.name}: {text}"
            if text not in self.notes:
                self.notes.append(text)
        return self.notes[before:]

    def why_revoked(self, call: Call) -> str | None:
        """A run keeps the reads that it began with. Other calls need the current file's consent."""
        caller = self._broker.current(self._caller)
        if caller is None or caller.name != self._caller.name:
            return "a reload of the tools file has removed this run's token"
        now = self._broker.tools.get(call.name)
        if not any(tool and (tool.effect == "write" or tool.asks) for tool in (call.tool, now)):
            return None
        if now is not call.tool and now != call.tool:
            return f"a reload of the tools file has {'changed' if now else 'removed'} this tool"
        if self._program:
            granted = covers(caller.programs, self._program)
        elif call.name in self._caller.grants:  # Over MCP, only an exact name grants a write.
            granted = call.name in caller.grants
        else:
            granted = covers(caller.grants, call.name)
        return None if granted else "a reload of the tools file has taken away the grant"

    def explain(self, call: Call, error: Exception) -> str:
        cause = str(error)
        if not isinstance(error, ToolFailure):
            # The message could quote arguments or secrets; the stack frames cannot.
            stack = "".join(traceback.format_tb(error.__traceback__))
            log.error("The tool %s raised %s\n%s", call.name, type(error).__name__, stack)
            cause = "the call failed in the service, whose log has the cause"
        kept = error.cause if isinstance(error, ToolFailure) else cause
        self.causes[self._open[call]] = f"{call.name}: {self._catalogue.redactor.text(kept)}"
        # Redact before cutting, or the cut could leave most of a secret.
        cause = self._catalogue.redactor.text(frames.well_formed(cause))[:_MAX_ERROR_CHARS]
        return f"{call.name}: {' '.join(cause.split())}"

    async def _check(self, call: Call, index: int, reserve: Reserve) -> "Plan":
        tool = self._allowed(call.name, index)
        if reason := self.why_revoked(call):
            raise CallRefused(reason)
        try:
            async with asyncio.timeout(tool.call_timeout):
                plan = await tool.plan(call.arguments, self._budget, self._broker.context(reserve))
        except TimeoutError:
            raise CallRefused(str(too_slow(tool.timeout))) from None
        self._audit(call, index, plan.arguments)
        if plan.why and len(frames.dump(plan.arguments)) > MAX_SHOWN_BYTES:
            raise CallRefused(f"arguments that need approval may take {MAX_SHOWN_BYTES} bytes")
        if self.dry_run and tool.effect == "write":
            self._planned_bytes += len(frames.dump(plan.arguments))
            if self._planned_bytes > (most := self._broker.settings.max_result_bytes):
                raise CallRefused(f"a dry run's writes may take {most:d} bytes (MAX_RESULT_BYTES)")
        return plan

    async def _send(
        self, call: Call, seconds_left: Callable[[], float], reserve: Reserve
    ) -> Answer:
        tool = call.tool
        assert tool
        async with self._one_command if tool.kind == "command" else contextlib.nullcontext():
            if tool.effect == "write":
                await self.before_write(call.name)
            once = call.needs_approval or tool.effect == "write"
            unparsed = await self._broker.perform(
                tool, call.arguments, seconds_left, reserve, once=once
            )
        return await self._broker.encode(unparsed, self._catalogue.redactor)

    def _allowed(self, name: str, index: int) -> "Tool":
        if not self._catalogue.tools:
            raise CallRefused("Tools are switched off on this service")
        if index >= (most := self._broker.settings.max_tool_calls):
            raise CallRefused(f"the limit of {most} tool calls is used up (MAX_TOOL_CALLS)")
        if name in self.names:
            return self._granted[name]
        if name not in self._granted:  # Whether it exists is not this caller's business.
            holder = (
                "was approved with this program" if self._program else "is granted to this token"
            )
            near = difflib.get_close_matches(name, self.names, 1, cutoff=0.6)
            hint = f"; is it {near[0]}?" if near else ""
            raise CallRefused(f"no such tool {holder}{hint}")
        if self._granted[name].effect == "write":
            raise CallRefused(
                "it is a write tool, so the request's `tools` must list its exact name "
                "(in a terminal, --tool; over MCP, the token's grant)"
            )
        raise CallRefused("the request's `tools` leaves it out")

    def _audit(self, call: Call, index: int, arguments: Arguments) -> None:
        if not (tool := call.tool) or not tool.audit:
            return
        kept = {name: arguments[name] for name in tool.audit if name in arguments}
        for name, value in kept.items():
            kept[name] = value = self._catalogue.redactor.value(value)
            if len(text := json.dumps(value)) > tool.max_audited_chars:
                kept[name] = {"cut": text[: tool.max_audited_chars], "characters": len(text)}
        self.audited[index] = call.audited = kept
