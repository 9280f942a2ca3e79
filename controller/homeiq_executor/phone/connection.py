"""A connection to Home Assistant's WebSocket API."""

import asyncio
import contextlib
import itertools
from collections.abc import AsyncIterator, Callable
from typing import Any

import aiohttp

_ANSWER_SECONDS = 20  # Home Assistant itself waits ten for the push service.
_Message = dict[str, Any]


class Refused(Exception):
    """Home Assistant said no. The message is its own."""


class BadToken(Refused):
    pass


class Connection:
    def __init__(
        self, socket: aiohttp.ClientWebSocketResponse, on_event: Callable[[_Message], None]
    ) -> None:
        self._socket = socket
        self._on_event = on_event
        self._ids = itertools.count(1)
        self._open: dict[int, asyncio.Future[_Message]] = {}
        self.reading = asyncio.create_task(self._read())  # It ends with the connection.

    async def command(self, kind: str, **fields: object) -> Any:
        """Raises `Refused`, or OSError if no answer comes."""
        number, answer = next(self._ids), asyncio.Future[_Message]()
        self._open[number] = answer
        try:
            await self._socket.send_json({"id": number, "type": kind, **fields})
            either: list[asyncio.Future[Any]] = [answer, self.reading]
            await asyncio.wait(either, timeout=_ANSWER_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        finally:
            del self._open[number]
        if not answer.done():
            raise ConnectionError(f"no answer came to {kind}")
        if not answer.result()["success"]:
            raise Refused(answer.result()["error"]["message"])
        return answer.result()["result"]

    async def _read(self) -> None:
        async for frame in self._socket:
            if frame.type is not aiohttp.WSMsgType.TEXT:
                return
            message = frame.json()
            if message["type"] == "event":
                self._on_event(message["event"])
            elif message["type"] == "result" and message["id"] in self._open:
                self._open[message["id"]].set_result(message)


@contextlib.asynccontextmanager
async def connected(
    url: str, token: str, on_event: Callable[[_Message], None] = lambda _event: None
) -> AsyncIterator[Connection]:
    async with contextlib.AsyncExitStack() as stack:
        session = await stack.enter_async_context(aiohttp.ClientSession())
        async with asyncio.timeout(_ANSWER_SECONDS):
            socket = await stack.enter_async_context(session.ws_connect(url, heartbeat=30))
            await socket.receive_json()
            await socket.send_json({"type": "auth", "access_token": token})
            if (await socket.receive_json())["type"] != "auth_ok":
                raise BadToken("it does not know the token")
        connection = Connection(socket, on_event)
        stack.callback(connection.reading.cancel)
        yield connection
