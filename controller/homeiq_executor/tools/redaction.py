"""Takes secrets out of what an upstream says, in the spellings in which servers echo them."""

import base64
import contextlib
import functools
import html
import json
import re
from collections.abc import Callable, Collection, Iterable
from typing import Any
from urllib.parse import quote, quote_plus

from homeiq_executor.tools.call_context import NestedBytes

MARK = "[redacted]"
# A shorter value, such as a port, turns up in ordinary data by chance.
MIN_SECRET_LENGTH = 6
_ENCODINGS = ("utf-8", "latin-1", "utf-16-le", "utf-16-be")  # Of text that comes as bytes
# The names under which locks, alarms and their integrations take a code
_CODE_NAME = re.compile(r"(\w+_)?((user|pass|pin|access|lock)?code|pin|password)", re.I)
_NOT_A_SECRET = re.compile(r"(area|color|country|error|key|language|postal|status|zip)_code", re.I)
_MAX_CODE_CHARS = 64  # Anything longer is no lock's code, and the owner should see it.


def _spellings(secret: str) -> set[str]:
    escaped = json.dumps(secret)[1:-1]
    return {
        secret,
        escaped,
        json.dumps(escaped)[1:-1],  # JSON quoted inside JSON, in an error's text
        escaped.replace("/", "\\/"),
        json.dumps(secret, ensure_ascii=False)[1:-1],
        repr(secret)[1:-1],
        quote(secret),
        quote(secret, safe=""),
        quote_plus(secret),
        html.escape(secret),
        base64.b64encode(secret.encode()).decode().rstrip("="),
    }


def _as_bytes(text: str) -> list[tuple[bytes, bytes]]:
    """Return the text and MARK in each encoding, so that redacted bytes can still be decoded."""
    pairs = []
    for encoding in _ENCODINGS:
        with contextlib.suppress(UnicodeEncodeError):
            pairs.append((text.encode(encoding), MARK.encode(encoding)))
    return pairs


def without_codes(value: Any, found: set[str], name: str = "") -> Any:
    """Mask what is given under a name such as `code` or `pin`, and add each such value to `found`.

    This goes by the name and never by the value, so code cannot hide another argument with it.
    """
    if isinstance(value, dict):
        return {key: without_codes(member, found, key) for key, member in value.items()}
    if isinstance(value, list):
        return [without_codes(item, found, name) for item in value]
    is_code = _CODE_NAME.fullmatch(name) and not _NOT_A_SECRET.fullmatch(name)
    if is_code and type(value) in (str, int, float) and 0 < len(str(value)) <= _MAX_CODE_CHARS:
        found.add(str(value))
        return MARK
    return value


def masking(codes: Collection[str]) -> Callable[[str], str]:
    """A function that masks each code in a text, plain or as JSON, but not inside a longer one.

    Codes are short, so unlike a token they also occur by chance within other numbers and words.
    """
    if not codes:
        return str
    spellings = {
        text for code in codes for text in (code, json.dumps(code)[1:-1], repr(code)[1:-1])
    }
    choices = [
        rf"(?<!\d){text}(?!\d)"
        if text.isdecimal()
        else rf"(?:(?<!\w)|(?<=\\[nrt])){re.escape(text)}(?!\w)"
        for text in sorted(spellings, key=len, reverse=True)
    ]
    return functools.partial(re.compile("|".join(choices)).sub, MARK)


def in_prose(value: Any, mask: Callable[[str], str]) -> Any:
    """Mask within each text that has a space, so an id cannot be hidden by calling it a code."""
    if isinstance(value, dict):
        return {key: in_prose(member, mask) for key, member in value.items()}
    if isinstance(value, list):
        return [in_prose(item, mask) for item in value]
    return mask(value) if isinstance(value, str) and len(value.split()) > 1 else value


class Redactor:
    def __init__(self, secrets: Iterable[str]) -> None:
        spellings = {
            spelling
            for secret in secrets
            if len(secret) >= MIN_SECRET_LENGTH
            for spelling in _spellings(secret)
        }
        longest_first = sorted(spellings, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")
        self._in_json = [json.dumps(text, ensure_ascii=False)[1:-1].encode() for text in spellings]
        self._in_bytes = [pair for text in longest_first for pair in _as_bytes(text)]

    def may_be_in(self, encoded: bytes) -> bool:
        """Quickly search JSON that we encoded for secrets. With no hit, `value` can be skipped."""
        return any(spelling in encoded for spelling in self._in_json)

    def text(self, text: str) -> str:
        return self._pattern.sub(MARK, text)

    def binary(self, data: bytes) -> bytes:
        for spelling, mark in self._in_bytes:
            data = data.replace(spelling, mark)
        return data

    def value(self, value: Any) -> Any:
        """Raises TypeError for a type that it cannot look into, so that no secret slips through."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value]
        if isinstance(value, dict):
            return {self.value(key): self.value(item) for key, item in value.items()}
        if isinstance(value, NestedBytes):
            return NestedBytes(self.binary(value.content))
        if value is None or isinstance(value, int | float):
            return MARK if self._pattern.fullmatch(str(value)) else value
        raise TypeError(f"a {type(value).__name__} cannot be redacted")
