"""Decides on each tool call of a run, from the host's own record of that run."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from homeiq_executor.schemas import ExecuteReply, ToolCall
from homeiq_executor.tools.callers import Caller

RunSnippet = Callable[[str, dict[str, Any]], Awaitable[ExecuteReply]]


class ToolFailure(Exception):
    """A call was refused or failed. The message goes into the sandbox, so it holds no secret."""


class Session:
    """The tools of one run."""

    def __init__(self) -> None:
        self.names: list[str] = []  # What this run may call
        self.modules: list[str] = []  # What it may import to do so
        self.calls: list[ToolCall] = []

    async def call(self, name: str, _arguments: dict[str, Any]) -> bytes:
        """Return the tool's answer as JSON, or raise `ToolFailure`."""
        self.calls.append(ToolCall(name=name[:200], effect=None, outcome="refused", time=0))
        raise ToolFailure("Tools are switched off on this service")


class Broker:
    def __init__(self) -> None:
        self.callers: dict[str, Caller] = {}  # By token

    @contextlib.asynccontextmanager
    async def running(self, _run_snippet: RunSnippet) -> AsyncIterator[None]:
        yield

    def session(self, _caller: Caller, _requested: list[str] | None) -> Session:
        return Session()
