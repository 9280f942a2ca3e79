"""The host's end of the connection to one guest."""

import asyncio
import os
import socket
import time
from collections.abc import Callable, Iterable
from typing import SupportsIndex

from executor_protocol import frames
from executor_protocol.limits import (
    CHUNK_BYTES,
    MAX_ERROR_CHARS,
    MAX_PICTURE_BYTES,
    MAX_TRACEBACK_CHARS,
    Limits,
)
from executor_protocol.messages import VSOCK_PORT, WAKE, FromGuest, FromHost, Hello, Ready

_CHUNK = 65536
_WORST_ESCAPE = 6  # Bytes of JSON for one control character


def max_frame_bytes(limits: Limits) -> int:
    """The largest frame that an honest guest can send, not counting a call's picture."""
    texts = _WORST_ESCAPE * (MAX_ERROR_CHARS + MAX_TRACEBACK_CHARS)
    output = _WORST_ESCAPE * limits.max_output_bytes
    return max(limits.max_result_bytes, output, CHUNK_BYTES) + texts + 1024


class _Reader(asyncio.StreamReader):
    """Calls `on_activity` as soon as data or EOF arrives, even while no task reads."""

    ended = False
    on_activity: Callable[[], None] | None = None

    def feed_data(self, data: Iterable[SupportsIndex]) -> None:
        super().feed_data(data)
        if self.on_activity:
            self.on_activity()

    def feed_eof(self) -> None:
        super().feed_eof()
        self.ended = True
        if self.on_activity:
            self.on_activity()

    def set_exception(self, _error: BaseException) -> None:
        self.feed_eof()


class Link:
    """Every method raises EOFError once the guest has gone, and may raise `ProtocolError`."""

    def __init__(self, reader: _Reader, writer: asyncio.StreamWriter, max_frame: int) -> None:
        self._reader = reader
        self._writer = writer
        self._decoder = frames.Decoder(max_frame + MAX_PICTURE_BYTES)
        self._max_frame = max_frame

    @classmethod
    async def over(cls, connection: socket.socket, max_frame: int) -> "Link":
        """Take over a connected Unix socket."""
        loop = asyncio.get_running_loop()
        reader = _Reader(limit=_CHUNK)
        transport, protocol = await loop.create_unix_connection(
            lambda: asyncio.StreamReaderProtocol(reader), sock=connection
        )
        return cls(reader, asyncio.StreamWriter(transport, protocol, reader, loop), max_frame)

    @property
    def alive(self) -> bool:
        return not self._reader.ended

    def on_activity(self, callback: Callable[[], None]) -> None:
        """An idle sandbox sends nothing, so any activity means that its worker has died."""
        self._reader.on_activity = callback

    async def open_vsock_port(self) -> None:
        """Ask Firecracker to connect us to the agent."""
        self._writer.write(b"CONNECT %d\n" % VSOCK_PORT)
        if not (await self._reader.readline()).startswith(b"OK "):
            raise EOFError

    async def greet(self) -> None:
        self.send(Hello())
        if frames.expect(await self.receive(), Hello) != Hello():
            raise frames.ProtocolError("the guest image is of another release; build it again")

    def wake(self, *, for_a_command: bool) -> None:
        """Give a restored VM its own time and entropy."""
        self._writer.write(WAKE.pack(time.time(), os.urandom(64), for_a_command))

    async def ready(self) -> None:
        frames.expect(await self.receive(), Ready)

    def send(self, message: FromHost) -> None:
        """Queue a message. If the guest has gone, `receive` will say so."""
        if not self._writer.is_closing():
            self._writer.write(frames.encode(message))

    async def drain(self) -> None:
        try:
            await self._writer.drain()
        except OSError:
            raise EOFError from None

    async def receive(self) -> FromGuest:
        while (frame := self._decoder.next_frame()) is None:
            data = await self._reader.read(_CHUNK)
            if not data:
                raise EOFError
            self._decoder.feed(data)
            if len(data) == _CHUNK:  # Let other tasks run while a guest floods us.
                await asyncio.sleep(0)
        if len(frame) > (most := self._max_frame) and frame.find(b"\0", 0, most) < 0:
            raise frames.ProtocolError(f"a frame is over the limit of {most} bytes")
        return frames.parse_from_guest(frame)

    def close(self) -> None:
        self._reader.on_activity = None
        self._writer.transport.abort()
