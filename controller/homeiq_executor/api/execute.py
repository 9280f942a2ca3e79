"""POST /execute"""

import contextlib
import functools
import itertools
from collections.abc import Iterable

from aiohttp import web

from homeiq_executor.api import bodies
from homeiq_executor.api.auth import authenticate
from homeiq_executor.api.keys import EXECUTOR, RECORD
from homeiq_executor.execution.events import Event, Events, Result, events_of
from homeiq_executor.schemas import EVENT_TYPES, NDJSON


async def execute(request: web.Request) -> web.StreamResponse:
    caller = authenticate(request)
    executor, record = request.app[EXECUTOR], request[RECORD]
    with executor.admitted(caller) as memory:
        parsed = await executor.read(await bodies.read_body(request, memory.request), record)
        job = executor.prepare(parsed, caller, record, memory)
        del parsed
        if NDJSON in request.headers.get("Accept", "").lower():
            return await _stream(request, events_of(functools.partial(executor.run, job, record)))
        result = await executor.run(job, record)
        del job  # With its context and files
        memory.request.set(0)
        timings = (f"{phase};dur={seconds * 1000:.3f}" for phase, seconds in record.phases.items())
        headers = {"Content-Type": "application/json", "Server-Timing": ", ".join(timings)}
        size, pieces = result.as_json()
        return await bodies.send(request, pieces, size, headers)


async def _stream(request: web.Request, events: Events) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": NDJSON, **bodies.AS_IT_HAPPENS})
    async with contextlib.aclosing(events):
        first = await anext(events)  # Until then a refusal can still have its own status.
        async with bodies.streaming(request, response):
            await bodies.write(response, _line(first))
            async for event in events:
                await bodies.write(response, _line(event))
    return response


def _line(event: Event) -> Iterable[bytes]:
    """The event's own fields, after its `type`."""
    if isinstance(event, Result):
        _, pieces = event.as_json()
        name = "reply"
    else:
        pieces = iter([event.model_dump_json().encode()])
        name = next(name for name, model in EVENT_TYPES.items() if isinstance(event, model))
    start = f'{{"type":"{name}",'.encode() + next(pieces)[1:]
    return map(_on_one_line, itertools.chain([start], pieces, [b"\n"]))


def _on_one_line(piece: bytes) -> bytes:
    """JSON lets these stand unescaped, and readers such as httpx take them for line ends."""
    for character in "\x85\u2028\u2029":
        piece = piece.replace(character.encode(), b"\\u%04x" % ord(character))
    return piece
