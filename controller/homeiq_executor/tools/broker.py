"""Decides on each tool call of a run, from the host's own record of that run.

A call passes these in order: the run's count, the grant, the schema, the owner's approval. Then it
is made within its timeout, and what comes back, answer or error, is redacted. Nothing that the
guest says is taken on trust but a name and arguments.
"""

import asyncio
import contextlib
import difflib
import json
import logging
import random
import time
import traceback
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from executor_protocol import frames
from homeiq_executor.offload import offload
from homeiq_executor.schemas import ToolCall
from homeiq_executor.settings import Settings
from homeiq_executor.tools import answers
from homeiq_executor.tools.approvals import MAX_SHOWN_BYTES, Question
from homeiq_executor.tools.budget import Budget
from homeiq_executor.tools.call_context import (
    CallContext,
    Reserve,
    RunCommand,
    RunSnippet,
    Unparsed,
)
from homeiq_executor.tools.callers import Caller, covers
from homeiq_executor.tools.failures import CallRefused, ToolFailure, Transient, too_slow
from homeiq_executor.tools.redaction import Redactor

if TYPE_CHECKING:
    from homeiq_executor.tools.tool import Tool

log = logging.getLogger(__name__)


_BACKOFF_SECONDS = (0.1, 0.4)  # Before the second and the third attempt at a read
_MAX_ERROR_CHARS = 600


@dataclass(frozen=True, repr=False)
class Catalogue:
    """One reading of the tools file. A run keeps the one that it began with."""

    tools: Mapping[str, "Tool"]
    callers: Mapping[str, Caller]  # By token
    redactor: Redactor
    instructions: str = ""  # The owner's own text for the model


class Broker:
    def __init__(self, settings: Settings, catalogue: Catalogue) -> None:
        self.settings = settings
        self.catalogue = catalogue  # A reload replaces it.
        self._sandboxes: tuple[RunSnippet, RunCommand] | None = None

    @property
    def tools(self) -> Mapping[str, "Tool"]:
        return self.catalogue.tools

    @contextlib.asynccontextmanager
    async def running(
        self, run_snippet: RunSnippet, run_command: RunCommand
    ) -> AsyncIterator[None]:
        self._sandboxes = run_snippet, run_command
        try:
            yield
        finally:
            self._sandboxes = None

    def granted(self, caller: Caller) -> dict[str, "Tool"]:
        return {name: tool for name, tool in self.tools.items() if covers(caller.grants, name)}

    def session(self, caller: Caller, requested: Sequence[str] | None) -> "Session":
        return Session(self, self.granted(caller), ["*"] if requested is None else requested)

    def context(self, reserve: Reserve) -> CallContext:
        assert self._sandboxes, "the broker is not running"
        return CallContext(self.settings.max_tool_result_bytes, *self._sandboxes, reserve)

    async def perform(
        self,
        tool: "Tool",
        arguments: dict[str, Any],
        seconds_left: Callable[[], float],
        reserve: Reserve,
        *,
        once: bool,
    ) -> Unparsed:
        """Make a call that has passed its checks."""
        context = self.context(reserve)
        await tool.load()
        try:
            async with asyncio.timeout(tool.call_timeout) as limit:
                for backoff in () if once else _BACKOFF_SECONDS:
                    try:
                        return await tool.call(arguments, context)
                    except Transient as failure:
                        if asked := failure.retry_after or 0:
                            if asked >= seconds_left():
                                raise
                            # The run's time bounds this wait, and the tool's does not.
                            limit.reschedule((limit.when() or 0) + asked)
                    await asyncio.sleep(asked or backoff * random.uniform(0.5, 1.5))
                return await tool.call(arguments, context)
        except TimeoutError:
            raise too_slow(tool.timeout) from None


def reaches(requested: Sequence[str], name: str, tool: "Tool") -> bool:
    """A glob reaches only tools that read. One that writes must be asked for by its name."""
    return name in requested if tool.effect == "write" else covers(requested, name)


async def _wait_for_approval(question: Question, entry: ToolCall) -> None:
    entry.outcome = "refused"  # If the run ends meanwhile, it is certain that nothing was sent.
    await question.ended.wait()
    if question.state in ("approved", "denied", "expired"):
        entry.approval = question.state
    if question.state != "approved":
        raise CallRefused(question.why_not)
    entry.outcome = "cancelled"


class Session:
    """The tools of one run."""

    def __init__(
        self, broker: Broker, granted: Mapping[str, "Tool"], requested: Sequence[str]
    ) -> None:
        self._broker = broker
        self._catalogue = broker.catalogue
        self._granted = granted
        self._budget = Budget()
        self._one_command = asyncio.Lock()  # So that one run cannot hold every sandbox for them
        # What this run may call
        self.names = [name for name, tool in granted.items() if reaches(requested, name, tool)]
        # What it may import. A tool that was not asked for is refused at the call, with the remedy.
        self.modules = sorted({name.partition(".")[0] for name in granted}) if requested else []
        self.calls: list[ToolCall] = []  # In the order in which they were made
        self.audited: dict[int, dict[str, object]] = {}  # By the call's place in `calls`

    @property
    def offer(self) -> dict[str, Any]:
        """What the guest is told of the tools that it may call."""
        return {name: self._granted[name].offer() for name in self.names}

    async def call(
        self,
        name: str,
        arguments: dict[str, Any],
        *,
        seconds_left: Callable[[], float],
        reserve: Reserve,
        on_checked: Callable[[Question | None], None],
        on_end: Callable[[ToolCall], None],
    ) -> tuple[bytes, bool]:
        """Return the answer and whether it is binary rather than JSON, or raise `ToolFailure`.

        If it needs approval, `on_checked` gets a question, and the call waits until that has ended.
        """
        name, tool = name[:200], self._granted.get(name)
        # It stands as cancelled until it ends in some other way.
        entry = ToolCall(
            name=name, effect=tool.effect if tool else None, outcome="cancelled", time=0
        )
        place = len(self.calls)
        self.calls.append(entry)
        began = time.monotonic()
        try:
            if tool and tool.audit:  # First, so that a refused attempt is on record too.
                self.audited[place] = self._for_the_log(tool, tool.defaults | arguments)
            tool = self._allowed(name)
            context = self._broker.context(reserve)
            arguments, asks = await tool.plan(arguments, self._budget, context)
            if tool.audit:
                self.audited[place] = self._for_the_log(tool, arguments)
            if asks and len(frames.dump(arguments)) > MAX_SHOWN_BYTES:
                raise CallRefused(f"arguments that need approval may take {MAX_SHOWN_BYTES} bytes")
            question = Question(name, arguments, self.audited.get(place)) if asks else None
            on_checked(question)
            if question:
                await _wait_for_approval(question, entry)
            once = asks or tool.effect == "write"
            async with self._one_command if tool.kind == "command" else contextlib.nullcontext():
                unparsed = await self._broker.perform(
                    tool, arguments, seconds_left, reserve, once=once
                )
            answer = await self._encoded(unparsed)
            entry.outcome = "ok"
        except Exception as error:
            entry.outcome = "refused" if isinstance(error, CallRefused) else "error"
            raise self._for_the_sandbox(name, error) from None
        finally:
            entry.time = round(time.monotonic() - began, 6)
            on_end(entry)
        return answer

    async def _encoded(self, unparsed: Unparsed) -> tuple[bytes, bool]:
        max_bytes = self._broker.settings.max_tool_result_bytes

        def encode() -> tuple[bytes, bool]:
            value = unparsed.parse()
            encoded = answers.encode(value, self._catalogue.redactor, max_bytes)
            return encoded, isinstance(value, bytes)

        try:
            return await offload(encode, size=unparsed.size, memory=2**26 + 64 * unparsed.size)
        except MemoryError:
            raise ToolFailure("the answer takes too much memory to read; ask for less") from None

    def _allowed(self, name: str) -> "Tool":
        if not self._catalogue.tools:
            raise CallRefused("Tools are switched off on this service")
        if len(self.calls) > (most := self._broker.settings.max_tool_calls):
            raise CallRefused(f"the limit of {most} tool calls is used up (MAX_TOOL_CALLS)")
        if name in self.names:
            return self._granted[name]
        if name not in self._granted:  # Whether it exists is not this caller's business.
            near = difflib.get_close_matches(name, self.names, 1, cutoff=0.8)
            hint = f"; is it {near[0]}?" if near else ""
            raise CallRefused(f"no such tool is granted to this token{hint}")
        if self._granted[name].effect == "write":
            raise CallRefused(
                "it is a write tool, so the request's `tools` must list its exact name "
                "(over MCP, the token's grant must)"
            )
        raise CallRefused("the request's `tools` leaves it out")

    def _for_the_log(self, tool: "Tool", arguments: dict[str, Any]) -> dict[str, object]:
        kept = {name: arguments[name] for name in tool.audit if name in arguments}
        for name, value in kept.items():
            kept[name] = value = self._catalogue.redactor.value(value)
            if len(text := json.dumps(value)) > tool.max_audited_chars:
                kept[name] = {"cut": text[: tool.max_audited_chars], "characters": len(text)}
        return kept

    def _for_the_sandbox(self, name: str, error: Exception) -> ToolFailure:
        cause = str(error)
        if not isinstance(error, ToolFailure):
            # The message could quote arguments or secrets; the frames cannot.
            stack = "".join(traceback.format_tb(error.__traceback__))
            log.error("The tool %s raised %s\n%s", name, type(error).__name__, stack)
            cause = "the call failed in the service, whose log has the cause"
        # Redact before cutting, or the cut could leave most of a secret.
        cause = self._catalogue.redactor.text(frames.well_formed(cause))[:_MAX_ERROR_CHARS]
        return ToolFailure(f"{name}: {' '.join(cause.split())}")
