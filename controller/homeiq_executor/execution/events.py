"""What a run yields: output and tool calls as they happen, and last its result."""

import contextlib
import json
import math
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from homeiq_executor.execution.files import File
from homeiq_executor.schemas import ExecuteReply, ToolCall

Stream = Literal["stdout", "stderr"]


@dataclass(frozen=True)
class Output:
    stream: Stream
    text: str


@dataclass(frozen=True)
class Result:
    """The reply. Its large parts stay as bytes, since most readers only pass them on."""

    summary: ExecuteReply  # All but `return_value` and `files`
    value: bytes  # JSON that has been checked
    files: Sequence[File] = ()

    def reply(self) -> ExecuteReply:
        files = [file.to_schema() for file in self.files]
        return self.summary.model_copy(
            update={"return_value": json.loads(self.value), "files": files}
        )

    def as_json(self) -> tuple[int, Iterator[bytes]]:
        """The length of `reply` as JSON, and that text in pieces, so that no file is held twice."""
        empty = [file.to_schema(with_content=False) for file in self.files]
        text = self.summary.model_copy(update={"files": empty}).model_dump_json().encode()
        # Inside a string a quote is escaped, so these texts can only be the fields themselves.
        before, _, after = text.partition(b'"return_value":null')
        gaps = after.split(b'"content":""')

        def pieces() -> Iterator[bytes]:
            yield from (before, b'"return_value":', self.value, gaps[0])
            for file, gap in zip(self.files, gaps[1:], strict=True):
                yield b'"content":"'
                yield from file.base64_pieces()
                yield b'"' + gap

        contents = sum(4 * math.ceil(file.size / 3) for file in self.files)
        return len(text) - len(b"null") + len(self.value) + contents, pieces()


Event = Output | ToolCall | Result
Emit = Callable[[Event], None]
Events = AsyncGenerator[Event, None]


async def result_of(events: Events) -> Result:
    """For a reader that wants the reply alone."""
    async with contextlib.aclosing(events):
        async for event in events:
            if isinstance(event, Result):
                return event
    raise AssertionError("a run ends with its result")
