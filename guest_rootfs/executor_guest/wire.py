"""The protocol between the controller and a guest. No I/O happens here.

A frame is a four-byte big-endian length, then that many bytes of UTF-8 JSON: one object, whose
`type` names a row of the tables below and whose other fields are exactly those of the row.

    host                     guest
    hello    ------------>             may be repeated on a new connection
             <------------   hello
    setup    ------------>             once
             <------------   ready
    run      ------------>             rehearsals first, then at most one real run
             <------------   output    any number, until a stream is cut
             <------------   call      at most MAX_OPEN_CALLS without an answer
    answer   ------------>
             <------------   done      or `exit`, from PID 1, if the worker died

The guest believes the host. The host believes nothing: it checks a frame's length before it
buffers the frame, and its depth before it parses it. A peer's fault raises `ProtocolError`.
"""

import json
import math
import re
from collections.abc import Mapping
from types import MappingProxyType, NoneType
from typing import Any

from executor_guest.nesting import measure

VERSION = 1
VSOCK_PORT = 52
MAX_OPEN_CALLS = 8
MAX_VALUE_DEPTH = 64
MAX_ERROR_CHARS = 1_000
MAX_TRACEBACK_CHARS = 8_000

Message = dict[str, Any]
_Fields = Mapping[str, tuple[type, ...]]

_ANY = (NoneType, bool, int, float, str, list, dict)
_TEXT_OR_NULL = (str, NoneType)

FROM_HOST: Mapping[str, _Fields] = MappingProxyType(
    {
        "hello": {"version": (int,)},
        "setup": {"now": (float,), "entropy": (str,), "limits": (dict,)},
        "run": {
            "code": (str,),
            "context": (dict,),
            "rehearsal": (bool,),
            "tools": (list,),
            "tool_modules": (list,),
        },
        "answer": {"id": (int,), "value": _ANY, "error": _TEXT_OR_NULL},
    }
)
FROM_GUEST: Mapping[str, _Fields] = MappingProxyType(
    {
        "hello": {"version": (int,)},
        "ready": {},
        "output": {"stream": (str,), "text": (str,), "cut": (bool,)},
        "call": {"id": (int,), "name": (str,), "arguments": (dict,)},
        "done": {
            "value": _ANY,
            "error_kind": _TEXT_OR_NULL,
            "error": _TEXT_OR_NULL,
            "traceback": _TEXT_OR_NULL,
            "memory_kb": (int,),
        },
        "exit": {"out_of_cpu": (bool,), "status": (int,), "memory_kb": (int,)},
    }
)

_SURROGATE_ESCAPE = re.compile(rb"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")


class ProtocolError(Exception):
    """The peer broke the protocol. The message never quotes what it sent."""


def _finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError("not a finite number")
    return number


_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
_STRICT = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)


def well_formed(text: str) -> str:
    """Replace each lone surrogate, which UTF-8 cannot hold, with U+FFFD."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def dump(value: object) -> bytes:
    """Compact JSON, as size limits count it."""
    return _ENCODER.encode(value).encode("utf-8", "surrogatepass")


def encode(kind: str, /, **fields: object) -> bytes:
    """Make a frame. A field given as bytes is JSON already, and goes in as it is."""
    plain = {name: value for name, value in fields.items() if not isinstance(value, bytes)}
    parts = [dump({"type": kind, **plain})[:-1]]
    for name, value in fields.items():
        if isinstance(value, bytes):
            parts += [b',"%s":' % name.encode(), value]
    parts.append(b"}")
    return b"".join([sum(map(len, parts)).to_bytes(4, "big"), *parts])


class Decoder:
    """Cuts a byte stream into frames."""

    def __init__(self, max_frame_bytes: int = 2**32) -> None:
        self._max_frame_bytes = max_frame_bytes
        self._buffer = bytearray()

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def next_frame(self) -> bytes | None:
        """The next whole frame's JSON, or None if more bytes are needed."""
        if len(self._buffer) < 4:
            return None
        size = int.from_bytes(self._buffer[:4], "big")
        if size > self._max_frame_bytes:
            raise ProtocolError(f"a frame is over the limit of {self._max_frame_bytes} bytes")
        if len(self._buffer) < 4 + size:
            return None
        frame = bytes(memoryview(self._buffer)[4 : 4 + size])
        del self._buffer[: 4 + size]
        return frame


def parse_from_host(frame: bytes) -> Message:
    """Callers' data passes as Python's `json` reads it, with NaN and lone surrogates."""
    return _checked(json.loads(frame.decode("utf-8", "surrogatepass")), FROM_HOST)


def parse_from_guest(frame: bytes) -> Message:
    """Strict JSON only: finite numbers, well-formed text and a bounded depth."""
    deepest = MAX_VALUE_DEPTH + 1
    could_be_deep = frame.count(b"[") + frame.count(b"{") > deepest
    if could_be_deep and measure(frame, most_containers=len(frame)).depth > deepest:
        raise ProtocolError("a frame is nested too deeply")
    try:
        message = _STRICT.decode(frame.decode())
        if _SURROGATE_ESCAPE.search(frame):
            _ENCODER.encode(message).encode()
    except ValueError:
        raise ProtocolError("a frame is not strict JSON") from None
    return _checked(message, FROM_GUEST)


def _checked(message: object, table: Mapping[str, _Fields]) -> Message:
    if not isinstance(message, dict) or not isinstance(message.get("type"), str):
        raise ProtocolError("a frame has no type")
    fields = table.get(message["type"])
    if fields is None:
        raise ProtocolError("a frame has an unknown type")
    if len(message) != len(fields) + 1 or not all(
        name in message and type(message[name]) in types for name, types in fields.items()
    ):
        raise ProtocolError(f"its '{message['type']}' frame has the wrong fields")
    return message
