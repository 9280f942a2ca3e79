"""Holds the current tools file, and makes the calls that have passed their checks."""

import asyncio
import contextlib
import random
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from homeiq_executor.calls.call import Answer
from homeiq_executor.settings import Settings
from homeiq_executor.system.offload import offload
from homeiq_executor.tools import answers
from homeiq_executor.tools.call_context import (
    Arguments,
    CallContext,
    Noted,
    Reserve,
    RunCommand,
    RunSnippet,
    Unparsed,
)
from homeiq_executor.tools.callers import Caller, covers
from homeiq_executor.tools.failures import ToolFailure, Transient, too_slow
from homeiq_executor.tools.redaction import Redactor

if TYPE_CHECKING:
    from homeiq_executor.tools.tool import Tool

_BACKOFF_SECONDS = (0.1, 0.4)  # Before the second and the third attempt at a read


@dataclass(frozen=True, repr=False)
class Catalogue:
    """The contents of the tools file, as loaded at start-up or by a reload."""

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

    def current(self, caller: Caller) -> Caller | None:
        """The caller as the tools file has it now, or None if a reload has removed its token."""
        return self.catalogue.callers.get(caller.token) if caller.token else caller

    def granted(self, caller: Caller) -> dict[str, "Tool"]:
        return {name: tool for name, tool in self.tools.items() if covers(caller.grants, name)}

    def for_a_model(self, caller: Caller) -> dict[str, "Tool"]:
        """Return the tools for a request that a model writes, where the grants replace `tools`."""
        return {
            name: tool for name, tool in self.tools.items() if reaches(caller.grants, name, tool)
        }

    def context(self, reserve: Reserve) -> CallContext:
        assert self._sandboxes, "the broker is not running"
        return CallContext(self.settings.max_tool_result_bytes, *self._sandboxes, reserve)

    async def perform(
        self,
        tool: "Tool",
        arguments: Arguments,
        seconds_left: Callable[[], float],
        reserve: Reserve,
        *,
        once: bool,
    ) -> Unparsed:
        """Make the call within the tool's timeout. Unless `once`, retry a transient failure."""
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
                            # Retry-After counts against the run's timeout, so extend the tool's.
                            limit.reschedule((limit.when() or 0) + asked)
                    await asyncio.sleep(asked or backoff * random.uniform(0.5, 1.5))
                return await tool.call(arguments, context)
        except TimeoutError:
            raise too_slow(tool.timeout) from None

    async def encode(self, unparsed: Unparsed, redactor: Redactor) -> Answer:
        """Parse and redact an answer, in a child process if it is large."""
        max_bytes = self.settings.max_tool_result_bytes

        def encode() -> Answer | None:
            if unparsed.json and answers.can_pass_unchanged(unparsed.json, redactor):
                return None
            value = unparsed.parse()
            value, notes = value if isinstance(value, Noted) else (value, ())
            encoded = answers.encode(value, redactor, max_bytes)
            return Answer(encoded, isinstance(value, bytes), notes)

        try:
            answer = await offload(encode, size=unparsed.size, memory=2**26 + 64 * unparsed.size)
        except MemoryError:
            raise ToolFailure("the answer takes too much memory to read; ask for less") from None
        return answer or Answer(unparsed.json or b"")


def reaches(requested: Sequence[str], name: str, tool: "Tool") -> bool:
    """A glob reaches only tools that read. A tool that writes must be named exactly."""
    return name in requested if tool.effect == "write" else covers(requested, name)
