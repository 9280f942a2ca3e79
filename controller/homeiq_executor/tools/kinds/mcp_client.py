"""One call through the MCP SDK's client, on a connection of its own.

Nothing outlives the call, so an upstream that is down or has restarted fails only that call.
"""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

import httpx2
from mcp import Client, MCPError, types
from mcp.client.streamable_http import streamable_http_client

from homeiq_executor import __version__
from homeiq_executor.tools import addresses, answers
from homeiq_executor.tools.call_context import WIRE_FACTOR, Arguments, CallContext, Unparsed
from homeiq_executor.tools.connections import refuse_compression
from homeiq_executor.tools.endpoint import Endpoint
from homeiq_executor.tools.failures import ToolFailure, Transient, bad_status, too_large

_HANDSHAKE_BYTES = 65_536
# A server uses these to turn down a protocol version or a stream, and the SDK then adapts.
_NEGOTIATION = (400, 404, 405, 406)
_Result = TypeVar("_Result")


async def call_upstream(
    endpoint: Endpoint, name: str, arguments: Arguments, context: CallContext
) -> Unparsed:
    result, size = await _ask(endpoint, context, lambda client: client.call_tool(name, arguments))
    return Unparsed(size, lambda: _value(result))


async def upstream_tools(endpoint: Endpoint, context: CallContext) -> list[str]:
    async def names(client: Client) -> list[str]:
        pages = [await client.list_tools()]
        while cursor := pages[-1].next_cursor:
            pages.append(await client.list_tools(cursor=cursor))
        return [tool.name for page in pages for tool in page.tools]

    return (await _ask(endpoint, context, names))[0]


async def _ask(
    endpoint: Endpoint, context: CallContext, question: Callable[[Client], Awaitable[_Result]]
) -> tuple[_Result, int]:
    """The answer, and the bytes that it took."""
    checked = await addresses.resolve(endpoint.host, private=endpoint.private)
    transport = _Guarded(endpoint, checked, context)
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
        if result is None:  # Otherwise only the goodbye failed.
            raise transport.failure or _explained(error) from None
    return result, transport.read


def _explained(error: BaseException) -> ToolFailure:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, MCPError) and error.code != types.CONNECTION_CLOSED:
        return ToolFailure(f"the upstream said: {error.message}")
    return Transient("the upstream broke off, or does not speak MCP")


def _value(result: types.CallToolResult) -> Any:
    texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
    if result.is_error:
        raise ToolFailure(f"the upstream said: {' '.join(texts)}")
    if result.structured_content is not None:
        return result.structured_content
    values = [
        answers.parse_if_json(block.text)
        if isinstance(block, types.TextContent)
        else block.model_dump(mode="json", by_alias=True, exclude_none=True)
        for block in result.content
    ]
    return values[0] if len(values) == 1 else values or None


class _Guarded(httpx2.AsyncHTTPTransport):
    """Connects to checked addresses only, and counts what it reads.

    The SDK swallows or rewords errors, so the first cause is kept in `failure`.
    """

    def __init__(self, endpoint: Endpoint, checked: list[str], context: CallContext) -> None:
        super().__init__(verify=endpoint.tls, trust_env=False)
        self._host = endpoint.host
        self._checked = checked
        self._context = context
        self.read = 0
        self.failure: ToolFailure | None = None

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        try:
            response = await self._send(request)
            refuse_compression(response.headers.get("Content-Encoding"))
        except ToolFailure as failure:
            raise self._note(failure) from None
        status = response.status_code
        if request.method == "POST" and status >= 300 and status not in _NEGOTIATION:
            self._note(bad_status(status, retry_after=response.headers.get("Retry-After", "")))
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _Counted(response.stream, self)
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

    async def count(self, chunk: bytes) -> None:
        self.read += len(chunk)
        most = WIRE_FACTOR * self._context.max_bytes
        if self.read > most + _HANDSHAKE_BYTES:
            raise self._note(too_large(self._context.max_bytes))
        await self._context.make_room(self.read, most=most)

    def _note(self, failure: ToolFailure) -> ToolFailure:
        self.failure = self.failure or failure
        return failure


class _Counted(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, transport: _Guarded) -> None:
        self._stream = stream
        self._transport = transport

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._stream:
            await self._transport.count(chunk)
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
