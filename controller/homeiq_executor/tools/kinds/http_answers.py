"""What code is given for the body of an HTTP answer."""

import codecs
import json
import re
from typing import Any

from aiohttp import ClientResponse

from homeiq_executor.tools import answers
from homeiq_executor.tools.arguments import Schema
from homeiq_executor.tools.call_context import Unparsed
from homeiq_executor.tools.failures import ToolFailure, bad_status

# These media types are bytes even when they happen to be valid text.
_BINARY = re.compile(
    r"(image|audio|video|font)/(?!.*\+xml$).*|.*/octet-stream"
    r"|application/(x-)?(pdf|zip|gzip|tar|cbor|msgpack|protobuf|vnd\.openxmlformats.*)"
)
_NDJSON = re.compile(r".*[/+](x-)?(ndjson|jsonl|json-?lines)")


def unparsed(response: ClientResponse, body: bytes, output: Schema) -> Unparsed:
    media_type = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    charset = _charset(response)
    return Unparsed(len(body), lambda: _value(body, media_type, charset, output))


def _value(body: bytes, media_type: str, charset: str, output: Schema) -> Any:
    """Decode a body by its media type and the tool's declared `output`. Raises `ToolFailure`."""
    text = _text(body, charset)
    if text is None or output.get("format") == "binary" or (body and _BINARY.fullmatch(media_type)):
        return body
    try:
        if _NDJSON.fullmatch(media_type):
            return answers.parse_lines(text)
        if media_type.endswith("json"):
            if charset == "utf-8" and (as_it_is := answers.verbatim(body)):
                return as_it_is
            return answers.parse(text) if text else None
    except ValueError:
        raise ToolFailure("the upstream's answer is labelled as JSON, and is not") from None
    if "\0" in text and not media_type.startswith("text/"):
        return body
    if output.get("type") == "string":
        return text
    return answers.parse_if_json(text) if text else None


def failure_of(response: ClientResponse, body: bytes) -> ToolFailure:
    text = _text(body, _charset(response))
    # Encode JSON again, so that unusual escapes cannot hide a secret from redaction.
    said = answers.parse_if_json(body.decode(errors="replace") if text is None else text)
    quoted = said if isinstance(said, str) else json.dumps(said, ensure_ascii=False)
    return bad_status(response.status, quoted, response.headers.get("Retry-After", ""))


def _charset(response: ClientResponse) -> str:
    try:
        return codecs.lookup(response.charset or "utf-8").name
    except (LookupError, ValueError):
        return "utf-8"


def _text(body: bytes, charset: str) -> str | None:
    try:
        return body.decode(charset).removeprefix("\ufeff")
    except (UnicodeError, LookupError):
        return None
