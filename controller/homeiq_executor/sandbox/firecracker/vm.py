"""One microVM as the controller holds it: a connection to the launcher and some descriptors."""

import asyncio
import contextlib
import json
import logging
import os
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from pathlib import Path
from typing import Any

from homeiq_executor.sandbox.console import Console
from homeiq_executor.sandbox.firecracker.api import Api
from homeiq_executor.sandbox.link import Link
from homeiq_executor.system.readiness import readable
from homeiq_launcher import orders
from homeiq_launcher.orders import Order, OrderError

log = logging.getLogger(__name__)

_DESTROY_SECONDS = 15


class Vm:
    link: Link

    def __init__(self, launcher: Path) -> None:
        self._launcher = launcher
        self._resources = contextlib.ExitStack()
        kind = socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK
        self._connection = self._resources.enter_context(socket.socket(socket.AF_UNIX, kind))
        self._console: Console | None = None
        self._sockets = -1
        self._running = False

    async def describe_launcher(self) -> dict[str, Any]:
        self._connection.connect(str(self._launcher))
        return (await self._order(Order.DESCRIBE))[0]

    async def launch(self, order: Order) -> None:
        """Have the launcher start a jailed Firecracker process."""
        self._connection.connect(str(self._launcher))
        _, (self._sockets, console) = await self._order(order)
        self._running = True
        self._resources.callback(os.close, self._sockets)
        self._console = Console(console)
        self._resources.callback(self._console.close)

    @property
    def exited(self) -> bool:
        return self._console is not None and self._console.ended

    async def until_listening(self) -> None:
        for pause in self._pauses():
            # The socket's file exists before it listens, so wait for a connection.
            with contextlib.suppress(FileNotFoundError, ConnectionError):
                self._connect(orders.API_SOCKET).close()
                return
            await asyncio.sleep(pause)

    @contextlib.asynccontextmanager
    async def api(self) -> AsyncIterator[Api]:
        await self.until_listening()
        with self._socket_path(orders.API_SOCKET) as path:
            async with Api(path) as api:
                yield api

    async def connect(
        self, max_frame: int, patience: float, opening: Callable[[Link], Awaitable[None]]
    ) -> None:
        """Connect until the agent gets through `opening`.

        A guest that is still booting refuses, and the first connection after a restore is lost.
        """
        for pause in self._pauses():
            self.link = await Link.over(self._connect(orders.VSOCK_SOCKET), max_frame)
            with contextlib.ExitStack() as failed, contextlib.suppress(EOFError, TimeoutError):
                failed.callback(self.link.close)
                async with asyncio.timeout(patience):
                    await self.link.open_vsock_port()
                await opening(self.link)
                self._resources.push(failed.pop_all())
                return
            await asyncio.sleep(pause)

    async def seal(self) -> None:
        self._running = False
        await self._order(Order.SEAL)

    def set_frozen(self, *, frozen: bool) -> None:
        with contextlib.suppress(ConnectionError):  # Then the VM has gone with its launcher.
            self._connection.send((Order.FREEZE if frozen else Order.THAW).value)

    def explain(self, cause: str) -> str:
        return self._console.explain(cause) if self._console else cause

    async def destroy(self) -> None:
        with self._resources:  # Closing the connection ends the VM in any case.
            if self._running:
                self._running = False
                try:
                    async with asyncio.timeout(_DESTROY_SECONDS):
                        await self._order(Order.DESTROY)
                except (OrderError, OSError) as error:
                    log.warning("The launcher did not confirm the end of a VM: %r", error)

    def _pauses(self) -> Iterator[float]:
        pause, began = 0.001, time.monotonic()
        while not self.exited:
            yield pause
            pause = min(1.5 * pause, max(0.05, (time.monotonic() - began) / 100))
        raise ConnectionAbortedError("Firecracker exited")

    @contextlib.contextmanager
    def _socket_path(self, name: str) -> Iterator[str]:
        """A short path to a socket in the jail, found without following a link."""
        descriptor = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=self._sockets)
        try:
            yield f"/proc/self/fd/{descriptor}"
        finally:
            os.close(descriptor)

    def _connect(self, name: str) -> socket.socket:
        with self._socket_path(name) as path, contextlib.ExitStack() as failed:
            kind = socket.SOCK_STREAM | socket.SOCK_NONBLOCK
            connection = failed.enter_context(socket.socket(socket.AF_UNIX, kind))
            connection.connect(path)
            failed.pop_all()
        return connection

    async def _order(self, order: Order) -> tuple[dict[str, Any], list[int]]:
        self._connection.send(order.value)
        await readable(self._connection.fileno())
        data, descriptors, _, _ = socket.recv_fds(self._connection, orders.MAX_BYTES, 2)
        reply = json.loads(data or '{"error": "the launcher hung up"}')
        if "error" in reply:
            raise OrderError(reply["error"])
        return reply, descriptors
