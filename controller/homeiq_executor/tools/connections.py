"""aiohttp sessions for tools, behind the address guard."""

import socket
import ssl

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult

from homeiq_executor import __version__
from homeiq_executor.tools import addresses
from homeiq_executor.tools.failures import ToolFailure, Transient, bad_status

BROKE_OFF = "the upstream broke off, or does not speak HTTP"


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
        raise ToolFailure("the upstream's certificate is not trusted") from None
    except (aiohttp.ClientConnectorError, aiohttp.InvalidURL):
        raise Transient("the upstream cannot be reached") from None
    except (aiohttp.ClientError, OSError):
        raise Transient(BROKE_OFF) from None
    if 300 <= response.status < 400:
        response.close()
        raise bad_status(response.status)
    return response


def guarded_session(
    *, private: bool, tls: ssl.SSLContext, keep_seconds: float | None = None
) -> aiohttp.ClientSession:
    """A session with no proxy, cookies, redirects, retries, decompression or timeout.

    Its requests raise `ToolFailure` until the headers have come. Each has a new connection,
    unless `keep_seconds` says how long an idle one may be reused.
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
        force_close=keep_seconds is None,
        keepalive_timeout=keep_seconds,
    )
    return aiohttp.ClientSession(
        connector=connector,
        middlewares=[_one_attempt],
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        timeout=aiohttp.ClientTimeout(),
        headers={"Accept-Encoding": "identity", "User-Agent": f"homeiq-executor/{__version__}"},
    )
