"""Parses an upstream's answer within limits, and encodes it for the sandbox without secrets."""

import base64
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec
import pydantic_core

from executor_protocol import frames, nesting
from executor_protocol.limits import MAX_VALUE_DEPTH
from executor_protocol.messages import BYTES_KEY
from homeiq_executor.system.offload import SMALL_BYTES
from homeiq_executor.tools.call_context import NestedBytes
from homeiq_executor.tools.failures import ToolFailure, too_large
from homeiq_executor.tools.redaction import Redactor

_MAX_CONTAINERS = 500_000  # Two bytes of JSON, `[]`, take over fifty bytes of memory.
_DIGITS_ALIKE = bytes.maketrans(b"123456789E", b"000000000e")


@dataclass(frozen=True)
class Verbatim:
    """Valid JSON with no unusual escape, so that a search of the text finds any secret."""

    text: bytes


def verbatim(body: bytes) -> Verbatim | None:
    """Check a large body without parsing it, if it can go to the sandbox as it is."""
    if len(body) <= SMALL_BYTES or b"\\" in body:
        return None
    shapes = body.translate(_DIGITS_ALIKE, b"+")
    if b"0e000" in shapes or b"0" * 200 in shapes:  # A number may be too large for a float.
        return None
    _refuse_if_vast(body)
    try:
        msgspec.json.decode(body, type=msgspec.Raw)
    except msgspec.DecodeError:
        return None
    return Verbatim(bytes(body))


def parse(text: str) -> Any:
    """Raises ValueError if it is not JSON."""
    _refuse_if_vast(text.encode(errors="replace"))
    return json.loads(text)


def parse_lines(text: str) -> list[Any]:
    """NDJSON. Raises ValueError if a line is not JSON."""
    _refuse_if_vast(f"[{text}]".encode(errors="replace"))
    return [json.loads(line) for line in text.split("\n") if line.strip()]


def _refuse_if_vast(text: bytes) -> None:
    depth, containers = nesting.measure(text, most_containers=_MAX_CONTAINERS)
    if depth > MAX_VALUE_DEPTH:
        raise ToolFailure(f"the answer is nested over {MAX_VALUE_DEPTH} levels deep")
    if containers > _MAX_CONTAINERS:
        raise ToolFailure(
            f"the answer has {containers} arrays and objects, and the limit is {_MAX_CONTAINERS}; "
            "ask for less in each call, such as a shorter time or one page"
        )


def parse_if_json(text: str) -> Any:
    """Parse untyped text only if it is a JSON array or object, since `42` may be a name."""
    try:
        return parse(text) if text.lstrip().startswith(("[", "{")) else text
    except ValueError:
        return text


def encode(value: Any, redactor: Redactor, max_bytes: int) -> bytes:
    """Encode an answer with its secrets redacted: `bytes` stay raw, and all else is strict JSON."""

    def marked(nested: NestedBytes) -> dict[str, str]:
        return {BYTES_KEY: base64.b64encode(redactor.binary(nested.content)).decode()}

    if isinstance(value, bytes):
        encoded = redactor.binary(value)
    elif isinstance(value, Verbatim):
        if redactor.may_be_in(encoded := value.text):
            return encode(json.loads(encoded), redactor, max_bytes)
    elif redactor.may_be_in(encoded := _dump(value, marked)):
        encoded = _dump(redactor.value(value), marked)
    if len(encoded) > max_bytes:
        raise too_large(max_bytes)
    return encoded


def _dump(value: Any, fallback: Callable[[Any], object]) -> bytes:
    try:
        return pydantic_core.to_json(value, inf_nan_mode="null", fallback=fallback)
    except (pydantic_core.PydanticSerializationError, UnicodeError):  # A lone surrogate
        text = json.dumps(value, ensure_ascii=False, default=fallback)
        return pydantic_core.to_json(json.loads(frames.well_formed(text)), inf_nan_mode="null")
