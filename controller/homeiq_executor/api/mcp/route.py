"""POST /mcp: the token, the limits and the checks of /execute, and then the SDK."""

import asyncio
import json
from typing import Any

from aiohttp import web

from homeiq_executor.api import bodies
from homeiq_executor.api.auth import authenticate
from homeiq_executor.api.errors import HttpError
from homeiq_executor.api.keys import EXECUTOR, RECORD
from homeiq_executor.api.mcp import progress
from homeiq_executor.api.mcp.clients import Client
from homeiq_executor.api.mcp.exchange import Exchange
from homeiq_executor.api.middleware import allowed_origin
from homeiq_executor.execution.errors import RequestRefused
from homeiq_executor.tools import extras

_PARSE_ERROR, _SERVER_ERROR = -32700, -32000


class Sdk:
    """Imported at the first request, so that a service without MCP clients never pays for it."""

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


async def mcp(request: web.Request) -> web.StreamResponse:
    try:
        return await _answer(request)
    except (HttpError, RequestRefused) as error:
        return _refused(HttpError.of(error))


async def _answer(request: web.Request) -> web.StreamResponse:
    # A browser sends Basic unasked once /status has had it, and names its origin in every POST.
    caller = authenticate(request, basic="Origin" not in request.headers)
    if "Origin" in request.headers and not allowed_origin(request):
        raise HttpError(403, "This origin is not in ALLOWED_ORIGINS")
    executor = request.app[EXECUTOR]
    with executor.admitted(caller) as memory:
        await request.app[SDK].load()
        from homeiq_executor.api.mcp import server

        exchange = Exchange(executor, caller, request[RECORD], Client.of(request.headers))
        await exchange.read(await bodies.read_body(request, memory.request), memory)
        answer = asyncio.create_task(server.answer(request, exchange))
        try:
            either: list[asyncio.Future[Any]] = [answer, exchange.asked]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not answer.done() and (token := progress.token_of(request, exchange)) is not None:
                return await progress.report_until(answer, request, exchange, token)
            status, headers, body = await asyncio.shield(answer)
        finally:
            if answer.cancel():
                await asyncio.wait([answer])
        memory.reply.set(len(body))
        return await bodies.send(request, [body], len(body), headers, status)


def _refused(refusal: HttpError) -> web.Response:
    """The usual `detail`, inside a JSON-RPC error, which is what an MCP client shows."""
    status, code, message = refusal.status, _SERVER_ERROR, refusal.detail
    if isinstance(message, list):
        status, code, message = 400, _PARSE_ERROR, message[0]["msg"]
    error = {"code": code, "message": message}
    return web.Response(
        body=json.dumps({"jsonrpc": "2.0", "id": None, "error": error, "detail": message}).encode(),
        status=status,
        headers=refusal.headers,
        content_type="application/json",
    )
