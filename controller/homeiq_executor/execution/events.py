"""What a run yields: output, tool calls and approvals as they happen, and last its result."""

import asyncio
import json
import math
from collections import deque
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator, Sequence
from dataclasses import dataclass

from homeiq_executor.execution.files import File
from homeiq_executor.execution.record import Stream
from homeiq_executor.schemas import Approval, ExecuteReply, Output, Sending, ToolCall

_MOST_UNREAD, _JOINED_CHARS = 256, 4096  # Past so many events, output is joined up to this length.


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
        summary = self.summary.model_copy(update={"files": empty}) if empty else self.summary
        text = summary.model_dump_json().encode()
        # Inside a string a quote is escaped. Only `planned` could hold the same keys, and that
        # comes after `return_value` and before `files`.
        before, _, after = text.partition(b'"return_value":null')
        gaps = after.rsplit(b'"content":""', len(self.files))

        def pieces() -> Iterator[bytes]:
            yield from (before, b'"return_value":', self.value, gaps[0])
            for file, gap in zip(self.files, gaps[1:], strict=True):
                yield b'"content":"'
                yield from file.base64_pieces()
                yield b'"' + gap

        contents = sum(4 * math.ceil(file.size / 3) for file in self.files)
        return len(text) - len(b"null") + len(self.value) + contents, pieces()


Event = Output | Sending | ToolCall | Approval | Result
Emit = Callable[[Event], None]
Events = AsyncGenerator[Event, None]


class EventQueue:
    """A run's unread events. When there are many, output is joined to bound their number."""

    def __init__(self) -> None:
        self._events: deque[Event | None] = deque()
        self._newest: dict[Stream, Output] = {}  # Of the unread output
        self._arrived = asyncio.Event()

    def put(self, event: Event | None) -> None:
        if isinstance(event, Output):
            newest = self._newest.get(event.stream)
            if newest and len(self._events) >= _MOST_UNREAD and len(newest.text) < _JOINED_CHARS:
                newest.text += event.text
                newest.cut = event.cut
                return
            self._newest[event.stream] = event
        self._events.append(event)
        self._arrived.set()

    async def get(self) -> Event | None:
        while not self._events:
            self._arrived.clear()
            await self._arrived.wait()
        event = self._events.popleft()
        if isinstance(event, Output) and self._newest[event.stream] is event:
            del self._newest[event.stream]
        return event


def ignore(_event: Event) -> None:
    """For a reader that wants only the result."""


async def events_of(run: Callable[[Emit], Coroutine[None, None, Result]]) -> Events:
    """A run's events, for a reader that may be slow. Closing the generator ends the run.

    The run is a task of its own, so that its deadline holds meanwhile.
    """
    unread = EventQueue()
    task = asyncio.create_task(run(unread.put))
    task.add_done_callback(lambda _task: unread.put(None))
    try:
        while event := await unread.get():
            yield event
        yield task.result()
    finally:
        if task.cancel():
            await asyncio.wait([task])
