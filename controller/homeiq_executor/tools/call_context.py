"""What the broker gives a tool for one call."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from homeiq_executor.schemas import ExecuteReply

Arguments = dict[str, Any]
RunSnippet = Callable[[str, Arguments], Awaitable[ExecuteReply]]


@dataclass(frozen=True)
class CallContext:
    max_bytes: int
    run_snippet: RunSnippet
