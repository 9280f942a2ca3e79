"""The MCP SDK's server, joined to aiohttp. Importing this is slow.

The SDK speaks ASGI. Each request gets a stateless server of its own, which ends with the request,
so a client that hangs up cancels its run just as it does on /execute.
"""

import asyncio
from collections.abc import MutableMapping
from typing import Any

from aiohttp import web
from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from executor_protocol import frames
from homeiq_executor import __version__
from homeiq_executor.api.mcp import listing, results
from homeiq_executor.api.mcp.exchange import Exchange
from homeiq_executor.errors import Reason, Refused
from homeiq_executor.execution.result import Result

_Event = MutableMapping[str, Any]


async def answer(request: web.Request, exchange: Exchange) -> tuple[int, dict[str, str], bytes]:
    """The reply's status, headers and body."""
    handlers = _Handlers(exchange)
    server = Server(
        "homeiq-executor",
        version=__version__,
        instructions=None
        if exchange.calls_a_tool
        else (await exchange.texts()).instructions or None,
        on_list_tools=handlers.list_tools,
        on_call_tool=handlers.call_tool,
    )
    manager = StreamableHTTPSessionManager(
        server, stateless=True, json_response=True, max_request_body_size=len(exchange.message)
    )
    asgi = _Asgi(request, exchange.message)
    try:
        async with manager.run():
            await manager.handle_request(asgi.scope, asgi.receive, asgi.send)
    finally:
        await handlers.end_run()
    if handlers.failure:
        raise handlers.failure
    return asgi.status, asgi.headers, handlers.large_value.put_back(bytes(asgi.body))


class _Asgi:
    """An ASGI adapter that replays a request's body from memory and buffers the whole reply."""

    def __init__(self, request: web.Request, body: bytes) -> None:
        ours = {
            b"accept": b"application/json, text/event-stream",  # The reply is JSON in any case.
            b"content-type": b"application/json",
            b"content-length": b"%d" % len(body),
        }
        theirs = [(name.lower(), value) for name, value in request.raw_headers]
        self.scope = {
            "type": "http",
            "method": request.method,
            "path": request.path,
            "query_string": b"",
            "headers": [*ours.items(), *(pair for pair in theirs if pair[0] not in ours)],
        }
        self._events: asyncio.Queue[_Event] = asyncio.Queue()
        self._events.put_nowait({"type": "http.request", "body": body})
        self.status = 500
        self.headers: dict[str, str] = {}
        self.body = bytearray()

    async def receive(self) -> _Event:
        """Return the body once, and then block. A client's disconnect arrives as a cancellation."""
        return await self._events.get()

    async def send(self, event: _Event) -> None:
        if event["type"] == "http.response.start":
            self.status = event["status"]
            self.headers = {name.decode(): value.decode() for name, value in event["headers"]}
        else:
            self.body += event.get("body", b"")


class _Handlers:
    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._run: asyncio.Task[Result] | None = None
        self.large_value = results.LargeValue()
        self.failure: Exception | None = None

    async def end_run(self) -> None:
        if self._run and self._run.cancel():
            await asyncio.wait([self._run])

    async def list_tools(self, _context: object, _params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=await listing.tools(self._exchange))

    async def call_tool(
        self, _context: object, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        exchange, arguments = self._exchange, params.arguments or {}
        if params.name not in (names := listing.names(exchange)):
            raise MCPError(types.INVALID_PARAMS, f"The tools are {' and '.join(names)}")
        try:
            if params.name == listing.SEARCH:
                return results.of_text(await exchange.search(arguments))
            if params.name == listing.PROPOSE:
                return results.of_proposal(await exchange.propose_program(arguments))
            run = (
                exchange.run_program(arguments)
                if params.name == listing.RUN
                else exchange.execute()
            )
            # The SDK's cancellation is level-triggered: it is raised again at every await, which
            # would interrupt the run's clean-up and leave its tool calls open. So the run is
            # shielded in its own task, which `end_run` cancels once.
            self._run = asyncio.create_task(run)
            result = self.large_value.take_out(await asyncio.shield(self._run))
            return results.of_run(result, exchange.client)
        except Exception as error:
            if isinstance(error, Refused) and error.reason not in (Reason.BUSY, Reason.UNAVAILABLE):
                # The model can correct this refusal, so it gets a result and no HTTP error.
                exchange.ticket.origin.outcome = "refused"
                return results.of_text(frames.well_formed(error.message), failed=True)
            # Re-raised after the SDK returns, so that our route picks the status and the wording.
            self.failure = error
            return results.of_text("", failed=True)
