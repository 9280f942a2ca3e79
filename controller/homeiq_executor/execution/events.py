"""What a run yields: output and tool calls as they happen, and last its result."""

import contextlib
import json
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import Literal

from homeiq_executor.schemas import ExecuteReply, ToolCall

Stream = Literal["stdout", "stderr"]


@dataclass(frozen=True)
class Output:
    stream: Stream
    text: str


@dataclass(frozen=True)
class Result:
    """The reply. Its value stays as checked JSON, since most readers only pass it on."""

    summary: ExecuteReply  # All but `return_value`
    value: bytes

    def reply(self) -> ExecuteReply:
        return self.summary.model_copy(update={"return_value": json.loads(self.value)})

    def to_json(self) -> bytes:
        # Inside a string a quote is escaped, so this text can only be the field itself.
        before, key, after = (
            self.summary.model_dump_json().encode().partition(b'"return_value":null')
        )
        return b"".join([before, key.removesuffix(b"null"), self.value, after])


Event = Output | ToolCall | Result
Events = AsyncGenerator[Event, None]


async def result_of(events: Events) -> Result:
    """For a reader that wants the reply alone."""
    async with contextlib.aclosing(events):
        async for event in events:
            if isinstance(event, Result):
                return event
    raise AssertionError("a run ends with its result")
