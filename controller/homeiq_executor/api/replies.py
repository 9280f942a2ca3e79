"""A run's reply over HTTP: whole, or as a stream of its events."""

import asyncio
import itertools
from collections import deque
from collections.abc import Iterable, Mapping
from functools import cached_property
from types import MappingProxyType

from aiohttp import web

from homeiq_executor.api import bodies
from homeiq_executor.events import CallChanged, Event, Printed
from homeiq_executor.execution.run import Run
from homeiq_executor.schemas import (
    EVENT_TYPES,
    NDJSON,
    Approval,
    CallProgress,
    Output,
    Sending,
    ToolCall,
)

_MOST_UNREAD, _JOINED_CHARS = 256, 4096  # Past so many lines, output is joined up to this length.
Line = Output | Sending | CallProgress | Approval | ToolCall
_TYPES: Mapping[type, str] = MappingProxyType(
    {Sending: "sending", CallProgress: "call"}
    | {model: name for name, model in EVENT_TYPES.items()}
)


class UnreadLines:
    """A slow reader never holds up the run. When many lines wait, their output is joined."""

    def __init__(self) -> None:
        self._lines: deque[Line | None] = deque()
        self._newest: dict[str, Output] = {}  # Of the unread output, by its stream
        self._arrived = asyncio.Event()

    def put(self, line: Line | None) -> None:
        if isinstance(line, Output):
            newest = self._newest.get(line.stream)
            if newest and len(self._lines) >= _MOST_UNREAD and len(newest.text) < _JOINED_CHARS:
                newest.text += line.text
                newest.cut = line.cut
                return
            self._newest[line.stream] = line
        self._lines.append(line)
        self._arrived.set()

    async def get(self) -> Line | None:
        while not self._lines:
            self._arrived.clear()
            await self._arrived.wait()
        line = self._lines.popleft()
        if isinstance(line, Output) and self._newest[line.stream] is line:
            del self._newest[line.stream]
        return line


class Replier:
    """Start the run with `listener`, and then `answer`."""

    def __init__(self, request: web.Request) -> None:
        self._request = request
        streams = NDJSON in request.headers.get("Accept", "").lower()
        self.listener = self._listen if streams else None

    @cached_property
    def _unread(self) -> UnreadLines:
        return UnreadLines()

    def _listen(self, event: Event) -> None:
        match event:
            case Printed(stream, text, cut):
                self._unread.put(Output(stream=stream, text=text, cut=cut))
            case CallChanged(number=number, audited=audited) if "calls" in self._request.query:
                known = dict(event.entry) | dict(event.facts)
                self._unread.put(CallProgress(**known, number=number, arguments=audited))
            case CallChanged(state="asked", question=Approval() as question):
                self._unread.put(question)
            case CallChanged(state="sent", entry=ToolCall(effect="write", name=name)):
                if "sending" in self._request.query:
                    self._unread.put(Sending(name=name))
            case CallChanged(entry=entry) if entry.ended:
                self._unread.put(entry)

    async def answer(self, run: Run) -> web.StreamResponse:
        if self.listener:
            return await self._stream(run)
        size, pieces = (await run.result()).as_json()
        phases = run.origin.phases.items()
        timings = ", ".join(f"{phase};dur={seconds * 1000:.3f}" for phase, seconds in phases)
        headers = {"Content-Type": "application/json", "Server-Timing": timings}
        return await bodies.send(self._request, pieces, size, headers)

    async def _stream(self, run: Run) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": NDJSON, **bodies.AS_IT_HAPPENS})
        running = asyncio.create_task(run.result())
        running.add_done_callback(lambda _task: self._unread.put(None))
        try:
            if not (line := await self._unread.get()):
                running.result()  # No line has gone out, so a refusal can have its own status.
            async with bodies.streaming(self._request, response):
                while line:
                    await bodies.write(
                        response, _typed(_TYPES[type(line)], [line.model_dump_json().encode()])
                    )
                    line = await self._unread.get()
                await bodies.write(response, _typed("reply", running.result().as_json()[1]))
        finally:
            if running.cancel():
                await asyncio.wait([running])
        return response


def _typed(name: str, json_pieces: Iterable[bytes]) -> Iterable[bytes]:
    """One line: a JSON object's own fields, after its `type`."""
    pieces = iter(json_pieces)
    start = f'{{"type":"{name}",'.encode() + next(pieces)[1:]
    return map(_on_one_line, itertools.chain([start], pieces, [b"\n"]))


def _on_one_line(piece: bytes) -> bytes:
    """JSON need not escape these characters, and readers such as httpx take them for line ends."""
    for character in "\x85\u2028\u2029":
        piece = piece.replace(character.encode(), b"\\u%04x" % ord(character))
    return piece
