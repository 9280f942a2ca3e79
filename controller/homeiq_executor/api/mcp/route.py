"""POST /mcp: the token, the limits and the checks of /execute, and then the SDK."""

import asyncio
import contextlib
import json
from typing import Any

from aiohttp import web

from homeiq_executor.api import bodies
from homeiq_executor.api.auth import authenticate
from homeiq_executor.api.errors import HttpError
from homeiq_executor.api.keys import EXECUTOR, PROGRAMS, RECORD
from homeiq_executor.api.mcp import progress
from homeiq_executor.api.mcp.clients import Client
from homeiq_executor.api.mcp.exchange import Exchange
from homeiq_executor.api.mcp.messages import Envelope
from homeiq_executor.api.middleware import allowed_origin, our_failure
from homeiq_executor.execution.errors import RequestRefused
from homeiq_executor.execution.memory import Account
from homeiq_executor.tools import extras
from homeiq_executor.tools.callers import Caller

_PARSE_ERROR, _SERVER_ERROR = -32700, -32000
_UNADMITTED_BYTES, _UNADMITTED_SECONDS = 65_536, 2


class Sdk:
    """Imports the MCP SDK at the first request, so a service without MCP clients never loads it."""

    def __init__(self) -> None:
        self._importing: asyncio.Task[None] | None = None

    async def load(self) -> None:
        if self._importing is None:
            if problem := extras.missing("mcp", "mcp"):
                raise HttpError(501, f"MCP is not available, since {problem}")
            self._importing = asyncio.create_task(
                extras.import_with_mcp("homeiq_executor.api.mcp.server")
            )
        await asyncio.shield(self._importing)


SDK = web.AppKey("mcp_sdk", Sdk)
# The requests in flight, by caller, session and id. Clients that share a token may share an id.
IN_FLIGHT = web.AppKey("mcp_in_flight", dict[Exchange, tuple[str, str, object]])


def set_up(app: web.Application) -> None:
    app[SDK], app[IN_FLIGHT] = Sdk(), {}
    app.router.add_post("/mcp/", mcp)  # Some clients add the slash, and follow no redirect.


async def mcp(request: web.Request) -> web.StreamResponse:
    try:
        # Refuse Basic auth from browsers, to prevent CSRF: after a login to /status, a browser
        # resends those credentials by itself. Every POST from a browser has an Origin header.
        caller = authenticate(request, basic="Origin" not in request.headers)
        if "Origin" in request.headers and not allowed_origin(request):
            raise HttpError(403, "This origin is not in ALLOWED_ORIGINS")
    except HttpError as error:
        return _error(error, None)
    client, exchange = Client.of(request.headers), None
    executor = request.app[EXECUTOR]
    try:
        with executor.admitted(caller) as memory:
            await request.app[SDK].load()
            exchange = Exchange(
                executor, request.app[PROGRAMS], caller, request[RECORD], client, memory
            )
            with contextlib.closing(exchange):
                await exchange.read(await bodies.read_body(request, memory.request))
                return await _answer(request, exchange, memory)
    except (HttpError, RequestRefused) as error:
        refusal = HttpError.of(error)
    except Exception:
        refusal = our_failure(request[RECORD])
    envelope = exchange.envelope if exchange else await _envelope_of_unread(request)
    # A cancellation must get through a full queue and a used-up rate limit.
    if _cancel(request, caller, envelope):
        return web.Response(status=202)
    if not client.token_in_url:
        return _error(refusal, envelope.id)
    request[RECORD].outcome = request[RECORD].outcome or (
        "internal_error" if refusal.status == 500 else "refused"
    )
    return (
        web.Response(status=202) if envelope.is_notification else _error(refusal, envelope.id, 200)
    )


async def _answer(request: web.Request, exchange: Exchange, memory: Account) -> web.StreamResponse:
    from homeiq_executor.api.mcp import server

    if _cancel(request, exchange.caller, exchange.envelope):
        return web.Response(status=202)
    request.app[IN_FLIGHT][exchange] = _key(request, exchange.caller, exchange.envelope.id)
    answer = asyncio.create_task(server.answer(request, exchange))
    try:
        either: list[asyncio.Future[Any]] = [answer, exchange.asked]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not answer.done() and progress.is_wanted(request, exchange):
            return await progress.report_until(answer, request, exchange)
        status, headers, body = await asyncio.shield(answer)
    finally:
        del request.app[IN_FLIGHT][exchange]
        if answer.cancel():
            await asyncio.wait([answer])
    if status >= 400 and exchange.client.token_in_url:
        raise HttpError(status, "This is not a message that the MCP server can take")
    memory.reply.set(len(body))
    return await bodies.send(request, [body], len(body), headers, status)


def _key(request: web.Request, caller: Caller, request_id: object) -> tuple[str, str, object]:
    return caller.name, request.headers.get("Mcp-Session-Id", ""), request_id


def _cancel(request: web.Request, caller: Caller, envelope: Envelope) -> bool:
    """If the message is a cancellation, cancel this caller's matching request and return True."""
    if envelope.cancels is None:
        return False
    for exchange, key in request.app[IN_FLIGHT].items():
        if key == _key(request, caller, envelope.cancels):
            exchange.cancel()
    return True


async def _envelope_of_unread(request: web.Request) -> Envelope:
    """Read the envelope of a request that was not admitted, within tight time and size limits."""
    if 0 < (request.content_length or 0) <= _UNADMITTED_BYTES:
        with contextlib.suppress(Exception):
            async with asyncio.timeout(_UNADMITTED_SECONDS):
                return Envelope.of(json.loads(await request.read()))
    return Envelope()


def _error(refusal: HttpError, request_id: object, status: int | None = None) -> web.Response:
    """Wrap a refusal in a JSON-RPC error, which MCP clients show, and keep the usual `detail`."""
    usual, code, message = refusal.status, _SERVER_ERROR, refusal.detail
    if isinstance(message, list):
        usual, code, message = 400, _PARSE_ERROR, message[0]["msg"]
    error = {"code": code, "message": message}
    body = {"jsonrpc": "2.0", "id": request_id, "error": error, "detail": message}
    return web.Response(
        body=json.dumps(body).encode(),
        status=status or usual,
        headers=refusal.headers,
        content_type="application/json",
    )
