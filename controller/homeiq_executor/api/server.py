"""The listening socket, and a bound on connections that have shown no token."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator

from aiohttp import web

from homeiq_executor.errors import SetupError

_MAX_UNAUTHENTICATED = 512


class UnauthenticatedConnections:
    """Connections that have shown no token. When there are too many, the oldest makes room."""

    def __init__(self) -> None:
        self._oldest_first: dict[object, None] = {}

    def add(self, connection: web.RequestHandler) -> web.RequestHandler:
        self._oldest_first[connection] = None
        if len(self._oldest_first) > _MAX_UNAUTHENTICATED:
            oldest = next(iter(self._oldest_first))
            self.discard(oldest)
            if transport := getattr(oldest, "transport", None):
                transport.abort()
        return connection

    def discard(self, connection: object) -> None:
        self._oldest_first.pop(connection, None)


UNAUTHENTICATED = web.AppKey("unauthenticated", UnauthenticatedConnections)


@contextlib.asynccontextmanager
async def listening(app: web.Application, host: str, port: int) -> AsyncIterator[str]:
    """Serve the application, and yield its URL."""
    runner = web.AppRunner(
        app,
        handler_cancellation=True,  # A caller who hangs up frees its queue slot and its sandbox.
        access_log=None,
        auto_decompress=False,
        max_headers=64,
        keepalive_timeout=75,
        shutdown_timeout=2,
    )
    await runner.setup()
    handlers, unauthenticated = runner.server, app[UNAUTHENTICATED]
    assert handlers is not None
    try:
        try:
            server = await asyncio.get_running_loop().create_server(
                lambda: unauthenticated.add(handlers()), host, port, backlog=128
            )
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise SetupError(
                f"Cannot listen on {host}:{port}: {cause}. Stop what uses the port, or change "
                "SERVICE_HOST or SERVICE_PORT."
            ) from None
        with contextlib.closing(server):
            bound = server.sockets[0].getsockname()[1]
            yield f"http://[{host}]:{bound}" if ":" in host else f"http://{host}:{bound}"
    finally:
        await runner.cleanup()
