"""Progress notifications while a run waits for approval, which keep a client from giving up.

A reply is plain JSON unless its run waits for approval and the client asked for progress. The reply
is then a stream of server-sent events.
"""

import asyncio
import itertools
import json

from aiohttp import web

from homeiq_executor.api import bodies
from homeiq_executor.api.mcp.exchange import Exchange

_EVERY_SECONDS = 5
Answer = tuple[int, dict[str, str], bytes]


def is_wanted(request: web.Request, exchange: Exchange) -> bool:
    takes_a_stream = "text/event-stream" in request.headers.get("Accept", "")
    return takes_a_stream and exchange.envelope.progress_token is not None


async def report_until(
    answer: asyncio.Task[Answer], request: web.Request, exchange: Exchange
) -> web.StreamResponse:
    token = exchange.envelope.progress_token
    headers = {"Content-Type": "text/event-stream", **bodies.AS_IT_HAPPENS}
    response = web.StreamResponse(headers=headers)
    run = exchange.ticket.run
    assert run
    async with bodies.streaming(request, response):
        for count in itertools.count(1):
            waiting = exchange.executor.approvals.waiting.values()
            tools = ", ".join(one.tool for one in waiting if one.run_id == run.id)
            message = f"Waiting for the owner to approve {tools}" if tools else "Running"
            params = {"progressToken": token, "progress": count, "message": message}
            note = {"jsonrpc": "2.0", "method": "notifications/progress", "params": params}
            await _send(response, json.dumps(note).encode())
            if (await asyncio.wait([answer], timeout=_EVERY_SECONDS))[0]:
                break
        await _send(response, answer.result()[2])
    return response


async def _send(response: web.StreamResponse, message: bytes) -> None:
    await bodies.write(response, [b"event: message\ndata: ", message, b"\n\n"])
