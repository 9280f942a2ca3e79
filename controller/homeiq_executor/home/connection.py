"""A connection to Home Assistant's WebSocket API. The tools and the phone both use it.

It never reconnects and never repeats a command: that is for its user to decide.
"""

import asyncio
import contextlib
import itertools
import re
from collections.abc import AsyncIterator, Callable
from typing import Any, Literal

import aiohttp
import msgspec

_ANSWER_SECONDS = 20  # Home Assistant itself waits ten for the push service.
_MAX_MESSAGE_BYTES = 4 * 2**20
_OnEvent = Callable[[dict[str, Any]], None]


class CommandFailed(Exception):
    """Home Assistant answered with an error. The message and the code are its own."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code


class BadToken(CommandFailed):
    """`auth_invalid`: the token is unknown, or its user is disabled or may only log in locally."""

    @property
    def is_unknown(self) -> bool:
        """Whether it belongs to no user. Home Assistant has no code for this, only a sentence."""
        return "Invalid access token" in str(self)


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
        closing: contextlib.AsyncExitStack,
    ) -> None:
        self.has_answered_all = True  # False once a command was given up, whose answer may yet come
        self._closing = closing
        self._subscribers: dict[int, _OnEvent] = {}
        self._websocket = websocket
        self._on_event = on_event
        self._answer_seconds = answer_seconds
        self._ids = itertools.count(1)
        self._open: dict[int, asyncio.Future[_Message | None]] = {}
        self._too_large: TooLarge | None = None
        self.reading = asyncio.create_task(self._read())  # The task ends with the connection.

    async def aclose(self) -> None:
        self.reading.cancel()
        await self._closing.aclose()

    async def command(self, kind: str, /, **fields: object) -> Any:
        """Give the command's result. Raises `CommandFailed`, or OSError if no answer comes."""
        return msgspec.json.decode(await self.unparsed(kind, **fields))

    async def unparsed(self, kind: str, /, **fields: object) -> bytes:
        """Like `command`, but the result stays JSON."""
        return await self._ask(next(self._ids), kind, fields)

    async def subscribe(self, kind: str, on_event: _OnEvent, /, **fields: object) -> int:
        """Give the subscription's id. An event that Home Assistant cannot encode comes as `{}`."""
        self._subscribers[number := next(self._ids)] = on_event
        try:
            await self._ask(number, kind, fields)
        except CommandFailed:
            del self._subscribers[number]
            raise
        return number

    async def unsubscribe(self, subscription: int) -> None:
        await self.command("unsubscribe_events", subscription=subscription)
        del self._subscribers[subscription]

    async def _ask(self, number: int, kind: str, fields: dict[str, object]) -> bytes:
        self._open[number] = answer = asyncio.Future[_Message | None]()
        message = None
        try:
            if not self.reading.done():
                await self._websocket.send_json({"id": number, "type": kind, **fields})
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(self._answer_seconds):
                        message = await answer
        finally:
            self._open.pop(number, None)
            self.has_answered_all &= message is not None
        if message is None:
            raise self._too_large or ConnectionError(f"no answer came to {kind}")
        if message.error is not None:
            raise CommandFailed(str(message.error.get("message")), str(message.error.get("code")))
        return bytes(message.result)

    async def _read(self) -> None:
        try:
            with contextlib.suppress(msgspec.DecodeError):
                while (frame := await self._websocket.receive()).type is aiohttp.WSMsgType.TEXT:
                    self._deliver(msgspec.json.decode(frame.data, type=_Message))
                    del frame  # It may be large, and the next one may be long in coming.
                if getattr(frame.data, "code", None) == aiohttp.WSCloseCode.MESSAGE_TOO_BIG:
                    self._too_large = TooLarge(cause := str(frame.data))
                    self._too_large.size = max(map(int, re.findall(r"\d+", cause)), default=0)
        finally:
            for answer in self._open.values():
                if not answer.done():
                    answer.set_result(None)

    def _deliver(self, message: _Message) -> None:
        if message.type != "event" and (answer := self._open.pop(message.id, None)):
            if not answer.done():
                answer.set_result(message)
        elif message.id in self._subscribers:
            self._subscribers[message.id](message.event)
        elif message.type == "event":
            self._on_event(message.event)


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
    url: str, token: str, on_event: _OnEvent = lambda _event: None, **limits: Any
) -> AsyncIterator[Connection]:
    """Like `log_in`, for the length of a block."""
    async with contextlib.aclosing(await log_in(url, token, on_event, **limits)) as connection:
        yield connection


async def log_in(
    url: str,
    token: str,
    on_event: _OnEvent = lambda _event: None,
    *,
    http: aiohttp.ClientSession | None = None,
    max_bytes: int = _MAX_MESSAGE_BYTES,
    answer_seconds: float | None = _ANSWER_SECONDS,
) -> Connection:
    """`url` ends in /api/websocket. The tools pass a guarded `http`, which the connection closes.

    Raises `BadToken`, or else OSError or `aiohttp.ClientError`, after which a retry is harmless.
    """
    async with contextlib.AsyncExitStack() as stack:
        http = await stack.enter_async_context(
            http or aiohttp.ClientSession(middlewares=[_refuse_redirects])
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
        return Connection(websocket, on_event, answer_seconds, stack.pop_all())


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
