"""Takes secrets out of what an upstream says, in the spellings in which servers echo them."""

import base64
import contextlib
import html
import json
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote, quote_plus

from homeiq_executor.tools.call_context import NestedBytes

MARK = "[redacted]"
# A shorter value, such as a port, turns up in ordinary data by chance.
MIN_SECRET_LENGTH = 6
_ENCODINGS = ("utf-8", "latin-1", "utf-16-le", "utf-16-be")  # Of text that comes as bytes
# An escape of an ASCII character that has a shorter spelling, or of half a surrogate pair
_UNUSUAL_ESCAPE = re.compile(rb"\\(/|u00[0-7]|u[dD][89a-fA-F])")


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

    def may_be_in_foreign(self, text: bytes) -> bool:
        """Like `may_be_in`, for an upstream's JSON, whose escapes could hide a secret."""
        if b"\\" in text:
            ascii_only = all(spelling.isascii() for spelling in self._in_json)
            if _UNUSUAL_ESCAPE.search(text) or not ascii_only:
                return True
        return self.may_be_in(text)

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
