"""aiohttp sessions for tools, behind the address guard."""

import asyncio
import contextlib
import contextvars
import socket
import ssl
from collections.abc import AsyncGenerator

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from aiohttp.http import HttpProcessingError

from homeiq_executor import __version__
from homeiq_executor.tools import addresses
from homeiq_executor.tools.call_context import CallContext
from homeiq_executor.tools.failures import ToolFailure, Transient, bad_status, too_large

_BROKE_OFF = "the upstream broke off, or does not speak HTTP"
IDLE_SECONDS = 2  # Below a server's usual keep-alive timeout, which is often 5 seconds
_MAX_HEADER_BYTES = 65_536
# By event loop, `private` and TLS context: a session, and the task that will close it
_pooled: dict[object, tuple[aiohttp.ClientSession, asyncio.Task[None]]] = {}


class _GuardedResolver(AbstractResolver):
    def __init__(self, private: bool) -> None:
        self._private = private

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_UNSPEC
    ) -> list[ResolveResult]:
        return [
            ResolveResult(hostname=host, host=address, port=port, family=family, proto=0, flags=0)
            for address in await addresses.resolve(host, private=self._private)
        ]

    async def close(self) -> None:
        pass


async def _one_attempt(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Raise `ToolFailure` where aiohttp would try again, follow a redirect or name the address.

    aiohttp sends a GET, PUT or DELETE a second time if the connection drops, and `ws_connect`
    follows redirects. Neither has a setting, and both stop at an exception that is not aiohttp's.
    """
    try:
        response = await send(request)
    except aiohttp.ClientConnectorCertificateError:
        raise ToolFailure("the upstream's certificate is not trusted", unsent=True) from None
    except (aiohttp.ClientConnectorError, aiohttp.InvalidURL):
        raise Transient("the upstream cannot be reached", unsent=True) from None
    except (aiohttp.ClientError, OSError):
        raise Transient(_BROKE_OFF, unanswered=True) from None
    if 300 <= response.status < 400:
        response.close()
        raise bad_status(response.status)
    return response


def guarded_session(
    *, private: bool, tls: ssl.SSLContext, idle_seconds: float | None = None
) -> aiohttp.ClientSession:
    """A session with no proxy, cookies, redirects, retries, decompression or timeout.

    Its requests raise `ToolFailure` until the headers have come. Each has a new connection,
    unless `idle_seconds` says how long an idle one may be reused.
    """

    def guarded_socket(target: aiohttp.AddrInfoType) -> socket.socket:
        """aiohttp does not show a numeric host to the resolver, so check again here."""
        family, kind, protocol, _, address = target
        addresses.require_allowed(str(address[0]), private=private)
        return socket.socket(family, kind, protocol)

    connector = aiohttp.TCPConnector(
        resolver=_GuardedResolver(private),
        socket_factory=guarded_socket,
        use_dns_cache=False,
        ssl=tls,
        limit=0,  # The broker limits the calls.
        force_close=idle_seconds is None,
        keepalive_timeout=idle_seconds,
    )
    return aiohttp.ClientSession(
        connector=connector,
        middlewares=[_one_attempt],
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        timeout=aiohttp.ClientTimeout(),
        max_field_size=_MAX_HEADER_BYTES,
        skip_auto_headers=["Content-Type"],
        headers={"Accept-Encoding": "identity", "User-Agent": f"homeiq-executor/{__version__}"},
    )


def pooled_session(*, private: bool, tls: ssl.SSLContext) -> aiohttp.ClientSession:
    """A shared guarded session that reuses its connections. Do not close it.

    Use it only for a request that may be repeated. The upstream may close an idle connection just
    as a request goes out, and nobody can then tell whether the request arrived.
    """
    if (key := (asyncio.get_running_loop(), private, tls)) not in _pooled:
        session = guarded_session(private=private, tls=tls, idle_seconds=IDLE_SECONDS)

        async def close_when_the_loop_ends() -> None:
            try:
                await asyncio.Future[None]()
            finally:
                del _pooled[key]
                await session.close()

        closing = asyncio.create_task(close_when_the_loop_ends(), context=contextvars.Context())
        _pooled[key] = session, closing
    return _pooled[key][0]


async def read_body(response: aiohttp.ClientResponse, context: CallContext) -> bytearray:
    """The whole body, within the call's limit and the memory budget. Raises `ToolFailure`."""
    body = bytearray()
    async with contextlib.aclosing(chunks(response)) as parts:
        async for chunk in parts:
            body += chunk
            if len(body) > context.max_bytes:
                raise too_large(context.max_bytes)
            await context.make_room(len(body))
    return body


async def chunks(response: aiohttp.ClientResponse) -> AsyncGenerator[bytes, None]:
    """The body as it arrives. Raises `ToolFailure`."""
    # A compressed answer could expand far beyond the size limit.
    if response.headers.get("Content-Encoding", "").lower() not in ("", "identity"):
        raise ToolFailure("the upstream compressed its answer, though it was asked not to")
    try:
        _acknowledge(response)
        async for chunk in response.content.iter_any():
            yield chunk
    except (aiohttp.ClientError, HttpProcessingError, OSError):
        raise Transient(_BROKE_OFF, unanswered=True) from None


def _acknowledge(response: aiohttp.ClientResponse) -> None:
    """Send the ACK for the response's headers at once.

    On a reused connection Linux delays an ACK by 40 ms. A server that uses Nagle's algorithm, as
    Python's http.server does, holds back the body until that ACK arrives.
    """
    transport = response.connection and response.connection.transport
    if transport and (connected := transport.get_extra_info("socket")):
        with contextlib.suppress(OSError):
            connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
