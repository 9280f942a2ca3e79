"""What the broker gives a tool for one call, and what it may get back."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from executor_protocol.messages import Command
from homeiq_executor.schemas import ExecuteReply
from homeiq_executor.system.offload import SMALL_BYTES

# The most that a call reads, as a multiple of its answer. MCP sends one twice, once escaped.
WIRE_FACTOR = 3

Arguments = dict[str, Any]
# Gives the reply without its value, and the value as JSON.
RunSnippet = Callable[[str, Arguments], Awaitable[tuple[ExecuteReply, bytes]]]
# Takes the command, its seconds, and what to await before so many bytes are read. Gives the exit
# code and both outputs, or raises `ToolFailure`.
RunCommand = Callable[[Command, float, "Reserve"], Awaitable[tuple[int, bytes, bytes]]]
Reserve = Callable[[int], Awaitable[None]]


class Binary(str):
    """An argument that came as bytes. Schemas and approvals see each byte as one character."""


@dataclass(frozen=True)
class CallContext:
    max_bytes: int
    run_snippet: RunSnippet
    run_command: RunCommand
    reserve: Reserve | None = None

    async def make_room(self, read: int, *, most: int | None = None) -> None:
        """Call this as an answer is read. Once it is large, this waits for memory for all of it."""
        if self.reserve and read > SMALL_BYTES:
            await self.reserve(most or self.max_bytes)


@dataclass(frozen=True)
class Unparsed:
    """An answer as it came. The broker calls `parse`, in a child process if the answer is large."""

    size: int
    parse: Callable[[], Any]
