"""One call through the MCP SDK's client, on a connection of its own.

Nothing outlives the call, so an upstream that is down or has restarted fails only that call.
"""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

import aiohttp
import httpx2
from mcp import Client, MCPError, types
from mcp.client.streamable_http import streamable_http_client
from yarl import URL

from homeiq_executor import __version__
from homeiq_executor.system.offload import SMALL_BYTES
from homeiq_executor.tools import connections
from homeiq_executor.tools.call_context import (
    WIRE_FACTOR,
    Arguments,
    CallContext,
    Reserve,
    Unparsed,
)
from homeiq_executor.tools.endpoint import Endpoint
from homeiq_executor.tools.failures import ToolFailure, Transient, bad_status, too_large
from homeiq_executor.tools.kinds import mcp_answers
from homeiq_executor.tools.kinds.mcp_messages import LargeMessages

_HANDSHAKE_BYTES = 65_536
# A server uses these statuses to turn down a protocol version or a stream, and the SDK then adapts.
_NEGOTIATION = (400, 404, 405, 406)
_Result = TypeVar("_Result")


async def call_upstream(
    endpoint: Endpoint, name: str, arguments: Arguments, context: CallContext
) -> Unparsed:
    transport = _Transport(endpoint, context.max_bytes, context.reserve)
    result = await _ask(endpoint, transport, lambda client: client.call_tool(name, arguments))
    # Move the result out of the transport, which the SDK's reference cycles keep alive until the
    # next garbage collection.
    large, transport.large.result = transport.large.result, None
    output = endpoint.output or {}
    return Unparsed(
        transport.read,
        lambda: mcp_answers.value_of(result if large is None else mcp_answers.parse(large), output),
    )


async def upstream_tools(endpoint: Endpoint, max_bytes: int) -> list[dict[str, Any]]:
    """The server's whole list, with the protocol's own field names."""

    async def all_pages(client: Client) -> list[types.Tool]:
        pages = [await client.list_tools()]
        while cursor := pages[-1].next_cursor:
            if any(page.next_cursor == cursor for page in pages[:-1]):
                raise ToolFailure("the server's list of tools has no last page")
            pages.append(await client.list_tools(cursor=cursor))
        return [tool for page in pages for tool in page.tools]

    listed = await _ask(endpoint, _Transport(endpoint, max_bytes, None), all_pages)
    return [tool.model_dump(mode="json", by_alias=True, exclude_none=True) for tool in listed]


async def _ask(
    endpoint: Endpoint, transport: "_Transport", question: Callable[[Client], Awaitable[_Result]]
) -> _Result:
    headers = {**endpoint.headers, "Accept-Encoding": "identity"}
    result = None
    try:
        async with (
            httpx2.AsyncClient(
                transport=transport, headers=headers, timeout=None, trust_env=False, max_redirects=0
            ) as http,
            Client(
                streamable_http_client(endpoint.url, http_client=http, max_sse_event_size=None),
                client_info=types.Implementation(name="homeiq-executor", version=__version__),
                validate_tool_results=False,
                cache=None,
            ) as client,
        ):
            result = await question(client)
    except Exception as error:
        if result is None:  # Otherwise only closing the session failed.
            raise transport.failure or _explained(error) from None
    return result


def _explained(error: BaseException) -> ToolFailure:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ToolFailure):
        return error
    if isinstance(error, MCPError) and error.code != types.CONNECTION_CLOSED:
        return ToolFailure("the upstream said: {}", error.message)
    return Transient("the upstream broke off, or does not speak MCP", unanswered=True)


class _Transport(httpx2.AsyncBaseTransport):
    """Sends the SDK's requests through a guarded session, and counts what it reads.

    The SDK swallows or rewords errors, so the first cause is kept in `failure`.
    """

    def __init__(self, endpoint: Endpoint, max_bytes: int, reserve: Reserve | None) -> None:
        self._session = connections.guarded_session(
            private=endpoint.private, tls=endpoint.tls, idle_seconds=connections.IDLE_SECONDS
        )
        self._responses = contextlib.ExitStack()
        self._max_bytes = max_bytes
        self._reserve = reserve
        self.large = LargeMessages()
        self.read = 0
        self.failure: ToolFailure | None = None

    async def aclose(self) -> None:
        self._responses.close()
        await self._session.close()

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        self.large.sending(body := await request.aread())
        url, headers = URL(str(request.url), encoded=True), request.headers.multi_items()
        try:
            response = await self._session.request(request.method, url, headers=headers, data=body)
        except ToolFailure as failure:
            # Only a POST carries the call. The SDK does without a stream that it cannot open.
            raise (self._note(failure) if request.method == "POST" else failure) from None
        self._responses.callback(response.close)
        status = response.status
        if request.method == "POST" and status >= 300 and status not in _NEGOTIATION:
            self._note(bad_status(status, retry_after=response.headers.get("Retry-After", "")))
        return httpx2.Response(status, headers=response.raw_headers, content=self._body(response))

    async def _body(self, response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
        is_events = response.content_type == "text/event-stream"
        read = self.large.in_events if is_events else self.large.in_body
        try:
            async for part in read(self._counted(response)):
                yield part
        except ToolFailure as failure:
            raise self._note(failure) from None

    async def _counted(self, response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
        most = WIRE_FACTOR * self._max_bytes
        async for chunk in connections.chunks(response):
            self.read += len(chunk)
            if self.read > most + _HANDSHAKE_BYTES:
                raise too_large(self._max_bytes)
            if self._reserve and self.read > SMALL_BYTES:
                await self._reserve(most)
            yield chunk

    def _note(self, failure: ToolFailure) -> ToolFailure:
        self.failure = self.failure or failure
        return failure
