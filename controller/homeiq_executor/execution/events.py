"""What a run yields: output and tool calls as they happen, and last its result."""

import contextlib
import json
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

    def json_pieces(self) -> Iterator[bytes]:
        """`reply` as JSON, in pieces, so that no file is ever held twice."""
        head = self.summary.model_dump_json(exclude={"files"}).encode().removesuffix(b"}")
        # Inside a string a quote is escaped, so this text can only be the field itself.
        head = head.replace(b'"return_value":null', b'"return_value":' + self.value, 1)
        yield head + b',"files":['
        for position, file in enumerate(self.files):
            about = file.to_schema(with_content=False).model_dump_json().encode()
            yield (b"," if position else b"") + about.removesuffix(b'"}')
            yield from file.base64_pieces()
            yield b'"}'
        yield b"]}"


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
