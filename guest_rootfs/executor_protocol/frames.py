"""Messages as bytes.

A frame is a four-byte big-endian length and then that many bytes. They start with one line of
UTF-8 JSON: an object with the message's fields, and its name in lower case as `type`. If the
message has a payload, a line feed and the payload follow.
"""

import json
import math
import re
from collections.abc import Mapping
from types import UnionType
from typing import Any, NamedTuple, TypeVar, get_args, get_origin

from executor_protocol.limits import MAX_VALUE_DEPTH
from executor_protocol.messages import FromGuest, FromHost
from executor_protocol.nesting import measure

_Message = TypeVar("_Message", bound=FromHost | FromGuest)

_SURROGATE_ESCAPE = re.compile(rb"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")


class ProtocolError(Exception):
    """The peer broke the protocol. The message never quotes what it sent."""


class _Layout(NamedTuple):
    message: type
    fields: dict[str, tuple[type, ...]]  # The types that each field in the JSON may have
    has_payload: bool


def _layouts(messages: Any) -> dict[str, _Layout]:
    def types(hint: Any) -> tuple[type, ...]:
        return get_args(hint) if isinstance(hint, UnionType) else (get_origin(hint) or hint,)

    layouts = {}
    for message in get_args(messages):
        hints = message.__annotations__
        fields = {name: types(hint) for name, hint in hints.items() if hint is not bytes}
        layouts[message.__name__.lower()] = _Layout(message, fields, len(fields) < len(hints))
    return layouts


def _finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError("not a finite number")
    return number


_FROM_HOST, _FROM_GUEST = _layouts(FromHost), _layouts(FromGuest)
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
_STRICT = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)


def well_formed(text: str) -> str:
    """Replace each lone surrogate, which UTF-8 cannot hold, with U+FFFD."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def dump(value: object) -> bytes:
    """Compact JSON, as size limits count it."""
    return _ENCODER.encode(value).encode("utf-8", "surrogatepass")


def load(text: bytes) -> Any:
    """The host's JSON. Callers' data passes as Python reads it, with NaN and lone surrogates."""
    return json.loads(text.decode("utf-8", "surrogatepass"))


def load_strictly(text: bytes, max_depth: int = MAX_VALUE_DEPTH) -> Any:
    """A guest's JSON: finite numbers, well-formed text and a bounded depth."""
    could_be_deep = text.count(b"[") + text.count(b"{") > max_depth
    if could_be_deep and measure(text, most_containers=len(text)).depth > max_depth:
        raise ProtocolError("a frame is nested too deeply")
    try:
        value = _STRICT.decode(text.decode())
        if _SURROGATE_ESCAPE.search(text):
            _ENCODER.encode(value).encode()
    except ValueError:
        raise ProtocolError("a frame is not strict JSON") from None
    return value


def name_of(message: FromHost | FromGuest) -> str:
    return type(message).__name__.lower()


def encode(message: FromHost | FromGuest) -> bytes:
    fields: dict[str, Any] = {"type": name_of(message), **message._asdict()}
    last: object = (None, *message)[-1]
    payload = [b"\n", fields.popitem()[1]] if isinstance(last, bytes) else []
    parts = [dump(fields), *payload]
    return b"".join([sum(map(len, parts)).to_bytes(4, "big"), *parts])


class Decoder:
    """Cuts a byte stream into frames."""

    def __init__(self, max_frame_bytes: int = 2**32) -> None:
        self._max_frame_bytes = max_frame_bytes
        self._buffer = bytearray()

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def next_frame(self) -> bytes | None:
        """The next whole frame without its length, or None if more bytes are needed."""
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


def parse_from_host(frame: bytes) -> FromHost:
    line, *payload = frame.split(b"\n", 1)
    message: FromHost = _message(load(line), payload, _FROM_HOST)
    return message


def parse_from_guest(frame: bytes) -> FromGuest:
    line, *payload = frame.split(b"\n", 1)
    message: FromGuest = _message(load_strictly(line, max_depth=1), payload, _FROM_GUEST)
    return message


def expect(message: FromHost | FromGuest, kind: type[_Message]) -> _Message:
    if not isinstance(message, kind):
        wanted = kind.__name__.lower()
        raise ProtocolError(f"a '{name_of(message)}' frame came in place of '{wanted}'")
    return message


def _message(fields: object, payload: list[bytes], layouts: Mapping[str, _Layout]) -> Any:
    if not isinstance(fields, dict) or not isinstance(kind := fields.pop("type", None), str):
        raise ProtocolError("a frame has no type")
    if (layout := layouts.get(kind)) is None:
        raise ProtocolError("a frame has an unknown type")
    values = [
        fields[name]
        for name, types in layout.fields.items()
        if name in fields and type(fields[name]) in types
    ]
    if not len(values) == len(fields) == len(layout.fields) or bool(payload) != layout.has_payload:
        raise ProtocolError(f"its '{kind}' frame has the wrong fields")
    return layout.message(*values, *payload)
