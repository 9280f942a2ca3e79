"""POST /execute and /dry-run, and a run's reply over HTTP."""

import contextlib
import itertools
from collections.abc import Iterable
from dataclasses import replace

from aiohttp import web

from homeiq_executor.api import bodies
from homeiq_executor.api.auth import authenticate
from homeiq_executor.api.keys import EXECUTOR, RECORD
from homeiq_executor.execution.events import Event, Events, Result
from homeiq_executor.execution.run import Run
from homeiq_executor.execution.submission import Submission
from homeiq_executor.schemas import EVENT_TYPES, NDJSON, Sending

_TYPES: dict[type, str] = {Sending: "sending"} | {
    model: name for name, model in EVENT_TYPES.items()
}


async def execute(request: web.Request, *, dry_run: bool = False) -> web.StreamResponse:
    caller = authenticate(request)
    executor, record = request.app[EXECUTOR], request[RECORD]
    with executor.admitted(caller) as memory:
        parsed = await executor.read(await bodies.read_body(request, memory.request), record)
        if dry_run:
            parsed = replace(parsed, dry_run=True)
        with executor.submit(Submission(caller, parsed, record, memory)) as run:
            del parsed  # A slow reader of the reply must not keep the context and the files alive.
            return await answer(request, run)


async def dry_run(request: web.Request) -> web.StreamResponse:
    return await execute(request, dry_run=True)


async def answer(request: web.Request, run: Run) -> web.StreamResponse:
    """Run it, and send the reply whole or as a stream of events."""
    if NDJSON in request.headers.get("Accept", "").lower():
        return await _stream(request, run.events())
    size, pieces = (await run.result()).as_json()
    timings = (f"{phase};dur={seconds * 1000:.3f}" for phase, seconds in run.record.phases.items())
    headers = {"Content-Type": "application/json", "Server-Timing": ", ".join(timings)}
    return await bodies.send(request, pieces, size, headers)


async def _stream(request: web.Request, events: Events) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": NDJSON, **bodies.AS_IT_HAPPENS})
    async with contextlib.aclosing(events):
        first = await anext(events)  # Until then a refusal can still have its own status.
        async with bodies.streaming(request, response):
            event: Event | None = first
            while event:
                if "sending" in request.query or not isinstance(event, Sending):
                    await bodies.write(response, _line(event))
                event = await anext(events, None)
    return response


def _line(event: Event) -> Iterable[bytes]:
    """The event's own fields, after its `type`."""
    if isinstance(event, Result):
        _, pieces = event.as_json()
        name = "reply"
    else:
        pieces = iter([event.model_dump_json().encode()])
        name = _TYPES[type(event)]
    start = f'{{"type":"{name}",'.encode() + next(pieces)[1:]
    return map(_on_one_line, itertools.chain([start], pieces, [b"\n"]))


def _on_one_line(piece: bytes) -> bytes:
    """JSON lets these stand unescaped, and readers such as httpx take them for line ends."""
    for character in "\x85\u2028\u2029":
        piece = piece.replace(character.encode(), b"\\u%04x" % ord(character))
    return piece
