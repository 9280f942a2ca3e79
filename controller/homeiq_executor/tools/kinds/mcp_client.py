"""One call through the MCP SDK's client, on a connection of its own.

Nothing outlives the call, so an upstream that is down or has restarted fails only that call.
"""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

import httpx2
from mcp import Client, MCPError, types
from mcp.client.streamable_http import streamable_http_client

from homeiq_executor import __version__
from homeiq_executor.system.offload import SMALL_BYTES
from homeiq_executor.tools import addresses
from homeiq_executor.tools.call_context import (
    WIRE_FACTOR,
    Arguments,
    CallContext,
    Reserve,
    Unparsed,
)
from homeiq_executor.tools.connections import refuse_compression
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
    transport = await _Guarded.to(endpoint, context.max_bytes, context.reserve)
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

    listed = await _ask(endpoint, await _Guarded.to(endpoint, max_bytes, None), all_pages)
    return [tool.model_dump(mode="json", by_alias=True, exclude_none=True) for tool in listed]


async def _ask(
    endpoint: Endpoint, transport: "_Guarded", question: Callable[[Client], Awaitable[_Result]]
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


class _Guarded(httpx2.AsyncHTTPTransport):
    """Connects to checked addresses only, and counts what it reads.

    The SDK swallows or rewords errors, so the first cause is kept in `failure`.
    """

    def __init__(
        self, endpoint: Endpoint, checked: list[str], max_bytes: int, reserve: Reserve | None
    ) -> None:
        super().__init__(verify=endpoint.tls, trust_env=False)
        self._host = endpoint.host
        self._checked = checked
        self._max_bytes = max_bytes
        self._reserve = reserve
        self.large = LargeMessages()
        self.read = 0
        self.failure: ToolFailure | None = None

    @classmethod
    async def to(cls, endpoint: Endpoint, max_bytes: int, reserve: Reserve | None) -> "_Guarded":
        checked = await addresses.resolve(endpoint.host, private=endpoint.private)
        return cls(endpoint, checked, max_bytes, reserve)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        self.large.sending(await request.aread())
        try:
            response = await self._send(request)
            refuse_compression(response.headers.get("Content-Encoding"))
        except ToolFailure as failure:
            raise self._note(failure) from None
        status = response.status_code
        if request.method == "POST" and status >= 300 and status not in _NEGOTIATION:
            self._note(bad_status(status, retry_after=response.headers.get("Retry-After", "")))
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        media_type = response.headers.get("Content-Type", "")
        response.stream = _Body(response.stream, self._passed_on(response.stream, media_type))
        return response

    async def _send(self, request: httpx2.Request) -> httpx2.Response:
        """Send to the first of the checked addresses that takes a connection."""
        for address in self._checked:
            pinned = httpx2.Request(
                request.method,
                request.url.copy_with(host=address),
                headers=request.headers,
                stream=request.stream,
                extensions={**request.extensions, "sni_hostname": self._host},
            )
            try:
                return await super().handle_async_request(pinned)
            except httpx2.ConnectError as error:
                if "CERTIFICATE_VERIFY_FAILED" in str(error):
                    raise ToolFailure("the upstream's certificate is not trusted") from None
        raise Transient("the upstream cannot be reached")

    async def _passed_on(
        self, stream: httpx2.AsyncByteStream, media_type: str
    ) -> AsyncIterator[bytes]:
        is_events = media_type.lower().startswith("text/event-stream")
        read = self.large.in_events if is_events else self.large.in_body
        try:
            async for part in read(self._counted(stream)):
                yield part
        except ToolFailure as failure:
            raise self._note(failure) from None

    async def _counted(self, stream: httpx2.AsyncByteStream) -> AsyncIterator[bytes]:
        most = WIRE_FACTOR * self._max_bytes
        async for chunk in stream:
            self.read += len(chunk)
            if self.read > most + _HANDSHAKE_BYTES:
                raise too_large(self._max_bytes)
            if self._reserve and self.read > SMALL_BYTES:
                await self._reserve(most)
            yield chunk

    def _note(self, failure: ToolFailure) -> ToolFailure:
        self.failure = self.failure or failure
        return failure


class _Body(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, parts: AsyncIterator[bytes]) -> None:
        self._stream = stream
        self._parts = parts

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._parts

    async def aclose(self) -> None:
        await self._stream.aclose()
