"""POST /mcp: the limits and the checks of /execute, and then the SDK."""

import asyncio
import contextlib
import functools
import itertools
import json
from typing import Any

from aiohttp import web

from homeiq_executor.api import bodies
from homeiq_executor.api.auth import Who
from homeiq_executor.api.mcp.exchange import Client, Exchange
from homeiq_executor.api.mcp.messages import Envelope
from homeiq_executor.api.route import Incoming, Route, problem
from homeiq_executor.errors import Reason, Refused
from homeiq_executor.tools import extras

_PARSE_ERROR, _SERVER_ERROR = -32700, -32000
_UNADMITTED_BYTES, _UNADMITTED_SECONDS = 65_536, 2
_PROGRESS_SECONDS = 5
# The requests in flight, by caller, session and id. Clients that share a token may share an id.
IN_FLIGHT = web.AppKey("mcp_in_flight", dict[Exchange, tuple[str, str, object]])
_ENVELOPE = web.RequestKey("mcp_envelope", Envelope)


def set_up(app: web.Application) -> None:
    app[IN_FLIGHT] = {}


async def _refuse(incoming: Incoming, refusal: Refused) -> web.Response:
    """Wrap a refusal in a JSON-RPC error, which MCP clients show, and keep the usual `detail`."""
    is_authorised = refusal.reason not in (Reason.NO_TOKEN, Reason.FORBIDDEN)
    envelope = Envelope()
    if is_authorised:
        envelope = incoming.http.get(_ENVELOPE) or await _envelope_of_unread(incoming.http)
    hides_errors = is_authorised and Client.of(incoming.http.headers).token_in_url
    # A cancellation must get through a full queue and a used-up rate limit.
    if _cancel(incoming, envelope) or (hides_errors and envelope.is_notification):
        return web.Response(status=202)
    error = {"code": _PARSE_ERROR if refusal.fields else _SERVER_ERROR, "message": refusal.message}
    response = problem(refusal, jsonrpc="2.0", id=envelope.id, error=error, detail=refusal.message)
    if hides_errors or refusal.fields:
        response.set_status(200 if hides_errors else 400)
    return response


_Mcp = functools.partial(
    Route,
    summary="MCP over Streamable HTTP: running code, searching tools, and programs",
    runs_code=True,
    reply="application/json",
    refusals=[400, 403, 408, 413, 501],
    refuse=_refuse,
)


@_Mcp("POST", "/mcp/", who=Who.MCP_CALLER)  # Some clients add the slash, and follow no redirect.
@_Mcp("POST", "/mcp", who=Who.MCP_CALLER)
async def mcp(incoming: Incoming) -> web.StreamResponse:
    request = incoming.http
    if request.headers.get("Origin") not in (None, *incoming.executor.settings.allowed_origins):
        raise Refused(Reason.FORBIDDEN, "This origin is not in ALLOWED_ORIGINS")
    exchange = Exchange(incoming)
    await exchange.read(incoming.body)
    del incoming.body
    request[_ENVELOPE] = exchange.envelope
    if _cancel(incoming, exchange.envelope):
        return web.Response(status=202)
    request.app[IN_FLIGHT][exchange] = _key(incoming, exchange.envelope.id)
    try:
        return await _answer(request, exchange)
    finally:
        del request.app[IN_FLIGHT][exchange]


async def _answer(request: web.Request, exchange: Exchange) -> web.StreamResponse:
    """Reply with plain JSON, or with a stream of progress while the run waits for approval."""
    if lacking := extras.missing("mcp", "mcp"):
        raise Refused(Reason.NOT_INSTALLED, f"MCP is not available, since {lacking}")
    # Imported only now, so that a service without MCP clients never loads the SDK.
    await extras.import_with_mcp("homeiq_executor.api.mcp.server")
    from homeiq_executor.api.mcp import server

    answer = asyncio.create_task(server.answer(request, exchange))
    try:
        either: list[asyncio.Future[Any]] = [answer, exchange.asked]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        takes_a_stream = "text/event-stream" in request.headers.get("Accept", "")
        if not answer.done() and takes_a_stream and exchange.envelope.progress_token is not None:
            return await _report_progress(answer, request, exchange)
        status, headers, body = await asyncio.shield(answer)
    finally:
        if answer.cancel():
            await asyncio.wait([answer])
    if status >= 400 and exchange.client.token_in_url:
        raise Refused(Reason.INVALID, "This is not a message that the MCP server can take")
    exchange.ticket.memory.reply.set(len(body))
    return await bodies.send(request, [body], len(body), headers, status)


async def _report_progress(
    answer: asyncio.Task[tuple[int, dict[str, str], bytes]],
    request: web.Request,
    exchange: Exchange,
) -> web.StreamResponse:
    """Send progress as server-sent events, which keep the client waiting, and then the answer."""
    token, run = exchange.envelope.progress_token, exchange.ticket.run
    assert run
    headers = {"Content-Type": "text/event-stream", **bodies.AS_IT_HAPPENS}
    response = web.StreamResponse(headers=headers)

    async def send(message: bytes) -> None:
        await bodies.write(response, [b"event: message\ndata: ", message, b"\n\n"])

    async with bodies.streaming(request, response):
        for count in itertools.count(1):
            waiting = exchange.executor.approvals.waiting.values()
            tools = ", ".join(one.tool for one in waiting if one.run_id == run.id)
            message = f"Waiting for the owner to approve {tools}" if tools else "Running"
            params = {"progressToken": token, "progress": count, "message": message}
            note = {"jsonrpc": "2.0", "method": "notifications/progress", "params": params}
            await send(json.dumps(note).encode())
            if (await asyncio.wait([answer], timeout=_PROGRESS_SECONDS))[0]:
                break
        await send(answer.result()[2])
    return response


def _key(incoming: Incoming, request_id: object) -> tuple[str, str, object]:
    return incoming.caller.name, incoming.http.headers.get("Mcp-Session-Id", ""), request_id


def _cancel(incoming: Incoming, envelope: Envelope) -> bool:
    """If the message is a cancellation, cancel this caller's matching request and return True."""
    if envelope.cancels is None:
        return False
    for exchange, key in incoming.http.app[IN_FLIGHT].items():
        if key == _key(incoming, envelope.cancels):
            exchange.cancel()
    return True


async def _envelope_of_unread(request: web.Request) -> Envelope:
    """Read the envelope of a request that was not admitted, within tight time and size limits."""
    if 0 < (request.content_length or 0) <= _UNADMITTED_BYTES:
        with contextlib.suppress(Exception):
            async with asyncio.timeout(_UNADMITTED_SECONDS):
                return Envelope.of(json.loads(await request.read()))
    return Envelope()
