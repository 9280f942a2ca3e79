"""Keeps an upstream's large messages away from the MCP SDK.

The SDK would parse them on the event loop, into objects of forty times their size. So a tool's
large result is set aside as bytes, for the broker's child process, and the SDK gets an empty one.
"""

from collections.abc import AsyncIterator

import msgspec

from homeiq_executor.system.offload import SMALL_BYTES
from homeiq_executor.tools.failures import ToolFailure

_MAX_OTHER_BYTES = 2**20  # Of a message that the SDK must read, such as a page of the tools' list
_EMPTY_RESULT = {"content": [], "resultType": "complete"}


class _Envelope(msgspec.Struct):
    """A JSON-RPC message. Decoding it skips the rest, and `result` is a view, not a copy."""

    id: int | str | None = None
    method: str | None = None
    result: msgspec.Raw = msgspec.Raw()


class LargeMessages:
    def __init__(self) -> None:
        self.result: msgspec.Raw | None = None  # Of the tool call, if it was set aside
        self._call_id: int | str | None = None

    def sending(self, body: bytes) -> None:
        if body and (sent := msgspec.json.decode(body, type=_Envelope)).method == "tools/call":
            self._call_id = sent.id

    async def in_body(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        """What the SDK should read of a body that is one message."""
        message = bytearray()
        async for chunk in chunks:
            message += chunk
        yield self._for_the_sdk(message)

    async def in_events(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        """Like `in_body`, for server-sent events. The `data` lines of an event form one message."""
        line, message, after_cr = bytearray(), bytearray(), False
        async for chunk in chunks:
            pieces = (chunk.removeprefix(b"\n") if after_cr else chunk).splitlines(keepends=True)
            after_cr = chunk.endswith(b"\r") if chunk else after_cr
            for piece in pieces:
                line += piece.rstrip(b"\r\n")
                if not piece.endswith((b"\r", b"\n")):
                    continue
                if line.startswith(b"data:"):
                    # Join the lines with spaces, which JSON treats like line breaks.
                    line[:5] = b" " * 5
                    message += line
                elif line:
                    yield _small(line) + b"\n"
                else:
                    data, message = message and self._for_the_sdk(message), bytearray()
                    yield b"data: %s\n\n" % data.strip() if data else b"\n"
                line = bytearray()

    def _for_the_sdk(self, message: bytearray) -> bytes:
        if len(message) <= SMALL_BYTES:
            return bytes(message)
        try:
            envelope = msgspec.json.decode(message, type=_Envelope)
        except (ValueError, RecursionError):
            raise ToolFailure("the upstream sent a large message that is not JSON-RPC") from None
        if envelope.method and envelope.id is None:
            return b""  # Drop a notification, such as a log line: we use none.
        if envelope.result and self._call_id is not None and str(envelope.id) == str(self._call_id):
            self.result = envelope.result
            return msgspec.json.encode(
                {"jsonrpc": "2.0", "id": envelope.id, "result": _EMPTY_RESULT}
            )
        return _small(message)


def _small(message: bytearray) -> bytes:
    if len(message) > _MAX_OTHER_BYTES:
        raise ToolFailure(
            f"the upstream sent over {_MAX_OTHER_BYTES} bytes that are no tool's answer"
        )
    return bytes(message)
