"""What the broker gives a tool for one call, and what it may get back."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from homeiq_executor.schemas import ExecuteReply
from homeiq_executor.system.offload import SMALL_BYTES

# The most bytes that a call may read, as a multiple of the limit on its answer. MCP sends an answer
# twice: as structured content, and escaped as text.
WIRE_FACTOR = 3

Arguments = dict[str, Any]
# Runs code with a context. Returns the reply without its value, and the value as JSON.
RunSnippet = Callable[[str, Arguments], Awaitable[tuple[ExecuteReply, bytes]]]
# Takes argv, stdin, a timeout, and a callback that reserves memory before output is read. Returns
# the exit code, stdout and stderr, or raises `ToolFailure`.
RunCommand = Callable[[list[str], bytes, float, "Reserve"], Awaitable[tuple[int, bytes, bytes]]]
Reserve = Callable[[int], Awaitable[None]]


class Binary(str):
    """An argument that came as bytes. Schemas and approvals see each byte as one character."""


class NestedBytes:
    """Bytes inside an answer's list or dict. The code gets `bytes` in their place."""

    def __init__(self, content: bytes) -> None:
        self.content = content


@dataclass(frozen=True)
class CallContext:
    max_bytes: int
    run_snippet: RunSnippet
    run_command: RunCommand
    reserve: Reserve | None = None
    # Takes what a write did to each entity, for the run's record
    report_changes: Callable[[list[dict[str, Any]]], None] = lambda _changes: None
    attachment: bytes = b""  # Of the call's plan
    allow: Sequence[str] = ()  # A saved program's: what the owner let it do in the house unasked

    async def make_room(self, read: int, *, most: int | None = None) -> None:
        """Call this with the number of bytes read so far, while reading an answer.

        Once the answer is large, this waits to reserve memory for the largest possible answer, all
        at once, since partial reservations could deadlock.
        """
        if self.reserve and read > SMALL_BYTES:
            await self.reserve(most or self.max_bytes)


class Noted(NamedTuple):
    """An answer's value, with what the code's author should know about it."""

    value: Any
    notes: Sequence[str]


@dataclass(frozen=True)
class Unparsed:
    """An answer as it came. The broker calls `parse`, in a child process if the answer is large."""

    size: int
    parse: Callable[[], Any]  # Gives a JSON value or bytes, which may be `Noted`
