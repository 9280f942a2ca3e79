"""A connection to Home Assistant's WebSocket API. The tools and the phone both use it.

It never reconnects and never repeats a command: that is for its user to decide.
"""

import asyncio
import contextlib
import itertools
import json
import re
from collections.abc import AsyncIterator, Callable
from typing import Any, Literal

import aiohttp
import msgspec

_ANSWER_SECONDS = 20  # Home Assistant itself waits ten for the push service.
_MAX_MESSAGE_BYTES = 4 * 2**20
_OnEvent = Callable[[dict[str, Any]], None]


class Refused(Exception):
    """Home Assistant answered with an error. The message and the code are its own."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code


class BadToken(Refused):
    """`auth_invalid`: the token is unknown, or its user is disabled or may only log in locally."""


class TooLarge(ConnectionError):
    """A message was over the limit, which ends the connection."""

    size = 0  # Of the message, if it is known


class _Message(msgspec.Struct):
    type: str
    id: int = 0
    result: msgspec.Raw = msgspec.Raw(b"null")  # Left as JSON, since it may be large.
    event: dict[str, Any] = {}
    error: dict[str, Any] | None = None
    message: str = ""


class Connection:
    def __init__(
        self,
        websocket: "aiohttp.ClientWebSocketResponse[Literal[False]]",
        on_event: _OnEvent,
        answer_seconds: float | None,
    ) -> None:
        self._websocket = websocket
        self._on_event = on_event
        self._answer_seconds = answer_seconds
        self._ids = itertools.count(1)
        self._open: dict[int, asyncio.Future[_Message]] = {}
        self._too_large: TooLarge | None = None
        self.reading = asyncio.create_task(self._read())  # The task ends with the connection.

    async def command(self, kind: str, /, **fields: object) -> Any:
        """Give the command's result. Raises `Refused`, or OSError if no answer comes."""
        return json.loads(await self.unparsed(kind, **fields))

    async def unparsed(self, kind: str, /, **fields: object) -> bytes:
        """Like `command`, but the result stays JSON."""
        number, answer = next(self._ids), asyncio.Future[_Message]()
        self._open[number] = answer
        try:
            await self._websocket.send_json({"id": number, "type": kind, **fields})
            either: list[asyncio.Future[Any]] = [answer, self.reading]
            await asyncio.wait(
                either, timeout=self._answer_seconds, return_when=asyncio.FIRST_COMPLETED
            )
        finally:
            self._open.pop(number, None)
        if not answer.done():
            raise self._too_large or ConnectionError(f"no answer came to {kind}")
        if (error := answer.result().error) is not None:
            raise Refused(str(error.get("message")), str(error.get("code")))
        return bytes(answer.result().result)

    async def _read(self) -> None:
        with contextlib.suppress(msgspec.DecodeError):
            while (frame := await self._websocket.receive()).type is aiohttp.WSMsgType.TEXT:
                message = msgspec.json.decode(frame.data, type=_Message)
                if message.type == "event":
                    self._on_event(message.event)
                elif message.type == "result" and message.id in self._open:
                    self._open.pop(message.id).set_result(message)
            if getattr(frame.data, "code", None) == aiohttp.WSCloseCode.MESSAGE_TOO_BIG:
                self._too_large = TooLarge(cause := str(frame.data))
                self._too_large.size = max(map(int, re.findall(r"\d+", cause)), default=0)


async def _refuse_redirects(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp would follow one even for a WebSocket, and the token would go there."""
    response = await send(request)
    if 300 <= response.status < 400:
        response.close()
        raise ConnectionError(f"it answered {response.status}, a redirect, which is not followed")
    return response


@contextlib.asynccontextmanager
async def connected(
    url: str,
    token: str,
    on_event: _OnEvent = lambda _event: None,
    *,
    through: aiohttp.ClientSession | None = None,
    max_bytes: int = _MAX_MESSAGE_BYTES,
    answer_seconds: float | None = _ANSWER_SECONDS,
) -> AsyncIterator[Connection]:
    """Log in at `url`, which ends in /api/websocket. The tools pass a guarded session.

    Raises `BadToken`, or else OSError or `aiohttp.ClientError`, after which a retry is harmless.
    """
    async with contextlib.AsyncExitStack() as stack:
        http = through or await stack.enter_async_context(
            aiohttp.ClientSession(middlewares=[_refuse_redirects])
        )
        async with asyncio.timeout(answer_seconds):
            websocket = await stack.enter_async_context(
                http.ws_connect(
                    url,
                    heartbeat=30,
                    max_msg_size=max_bytes,
                    decode_text=False,
                    timeout=aiohttp.ClientWSTimeout(ws_close=1),
                )
            )
            await _expect(websocket, "auth_required")
            await websocket.send_json({"type": "auth", "access_token": token})
            await _expect(websocket, "auth_ok")
        connection = Connection(websocket, on_event, answer_seconds)
        stack.callback(connection.reading.cancel)
        yield connection


async def _expect(websocket: "aiohttp.ClientWebSocketResponse[Literal[False]]", kind: str) -> None:
    frame = await websocket.receive()
    with contextlib.suppress(msgspec.DecodeError):
        if frame.type is aiohttp.WSMsgType.TEXT:
            message = msgspec.json.decode(frame.data, type=_Message)
            if message.type == kind:
                return
            if message.type == "auth_invalid":
                raise BadToken(message.message, message.type)
    raise ConnectionError("it broke off the login, or is not Home Assistant")
