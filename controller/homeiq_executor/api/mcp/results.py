"""A run's result as MCP's content blocks. This imports the SDK."""

import base64
import dataclasses
import json
import re
import secrets
from collections.abc import Iterator, Sequence
from types import MappingProxyType
from typing import Any
from urllib.parse import quote

from mcp import types

from homeiq_executor.api.mcp.exchange import Client
from homeiq_executor.execution.files import File
from homeiq_executor.execution.result import Result
from homeiq_executor.home.triggers.words import WAKES
from homeiq_executor.schemas import ExecuteReply, SavedProgram
from homeiq_executor.system.offload import SMALL_BYTES

_FOR_A_MODEL = "stdout error error_kind truncated files files_omitted program dry_run planned note"
_TABLE_CHARS = 80  # A table must save this much, to be worth its own words.
# Clients refuse a result of over a megabyte, and Base64 adds a third.
_PICTURES_BYTES = 700_000
_TEXT_BYTES, _TEXTS_BYTES = 32_000, 64_000  # For each file, and in all
# The magic bytes of the image types that models accept. A file with such an extension but other
# content would make the model's next API request fail.
_PICTURE_STARTS = MappingProxyType(
    {
        "image/png": rb"\x89PNG",
        "image/jpeg": rb"\xff\xd8\xff",
        "image/gif": rb"GIF8",
        "image/webp": rb"RIFF[\0-\xff]{4}WEBP",
    }
)


def of_text(text: str, *, failed: bool = False) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=failed)


def of_proposal(saved: SavedProgram) -> types.CallToolResult:
    triggers = (saved.when_text or "").splitlines()
    if not triggers:
        runs = (
            "Even then nothing will make it run by itself, since it has no `when`: it runs only "
            "when someone calls run_program."
        )
    elif triggers == [WAKES]:
        runs = "Then start it once with run_program: only its own wake() makes it run by itself."
    else:
        runs = f"Then it runs by itself, and needs no automation: {'; '.join(triggers)}."
    note = (
        f"It cannot run until the owner approves it, under Programs in the console. {runs} "
        "Tell them so."
    )
    fields = saved.model_dump() | {"note": note}
    text = types.TextContent(text=json.dumps(fields))
    return types.CallToolResult(content=[text], structured_content=fields)


class LargeValue:
    """Hides a large result from the SDK behind a placeholder.

    The SDK would parse and serialise the result on the event loop.
    """

    def __init__(self) -> None:
        self._stand_in = f'"{secrets.token_hex(16)}"'.encode()
        self._value = b""

    def take_out(self, result: Result) -> Result:
        if len(result.value) <= SMALL_BYTES:
            return result
        self._value = result.value
        return dataclasses.replace(result, value=self._stand_in)

    def put_back(self, body: bytes) -> bytes:
        """Replace the placeholder in the structured content, and its escaped form in the text."""
        if not self._value:
            return body
        body = body.replace(_quoted(self._stand_in), _quoted(self._value))
        return body.replace(self._stand_in, self._value)


def _quoted(text: bytes) -> bytes:
    return json.dumps(text.decode(), ensure_ascii=False).encode()[1:-1]


def of_run(result: Result, client: Client) -> types.CallToolResult:
    """Put the whole reply in the structured content, and a shorter one in the text.

    Client programs read the first. A model reads the text, which omits what it does not need.
    """
    blocks: list[types.ContentBlock] = []
    listed: list[dict[str, Any]] = []
    for file, shown in _shown(result.files, client):
        listed.append({"name": file.name, "media_type": file.media_type, "size": file.size})
        if file.url:
            listed[-1]["url"] = file.url
        if isinstance(shown, str):
            listed[-1]["not_shown"] = shown
        else:
            blocks.append(shown)
    whole = result.summary.model_dump()
    whole |= {"return_value": json.loads(result.value), "files": listed}
    brief = _for_a_model(result.summary, whole)
    if any(file.url for file in result.files):
        brief["run_id"] = whole["run_id"]  # For `files_from`
    has_pictures = any(isinstance(block, types.ImageContent) for block in blocks)
    return types.CallToolResult(
        content=[
            types.TextContent(text=json.dumps(brief, ensure_ascii=False, separators=(",", ":"))),
            *blocks,
        ],
        # Some clients show only the structured content if there is any, and so lose the pictures.
        structured_content=None if has_pictures else whole,
        is_error=not result.summary.success,
        # Tells a run's reply from any other text, and which version of a program ran
        _meta={key: whole[key] for key in ("run_id", "program_sha256") if whole[key]},
    )


def _for_a_model(reply: ExecuteReply, whole: dict[str, Any]) -> dict[str, Any]:
    """Say each thing once, with the notes before the result, and only count the good reads."""
    stderr, error = reply.stderr, reply.error or ""
    for note in reply.notes:
        stderr = stderr.replace(f"Note from {note}\n", "")
    calls = [
        call.model_dump(
            include={"name", "ended", "approval", "error"},
            exclude={"error"} if call.error and call.error in error else None,
            exclude_none=True,
        )
        for call in reply.tool_calls
        if (call.effect, call.ended, call.approval) != ("read", "answered", None)
    ]
    frames = (reply.traceback or "").rstrip().removesuffix(error)
    more = {
        **{key: whole[key] for key in _FOR_A_MODEL.split()},
        "stderr": stderr,
        "traceback": frames.removeprefix("Traceback (most recent call last):").strip(),
        "reads": len(reply.tool_calls) - len(calls),
        "tool_calls": calls,
    }
    value, printed = whole["return_value"], reply.stdout.removesuffix("\n")
    if value is not None and printed and printed in (str(value), json.dumps(value)):
        more["stdout"] = ""
    by_tool: dict[str, str] = {}
    for note in reply.notes:
        tool, _, said = note.partition(": ")
        by_tool[tool] = f"{by_tool[tool]} {said}" if tool in by_tool else note
    notes = {"notes": list(by_tool.values())} if by_tool else {}
    # Home Assistant's sensors are filled from the text of a saved program's reply.
    shown = value if reply.program else _with_tables(value)
    brief = {"success": reply.success, **notes, "return_value": shown}
    return brief | {key: value for key, value in more.items() if value}


def _with_tables(value: Any) -> Any:
    """Write each list of alike dicts with its keys once, where that is shorter."""
    if isinstance(value, dict):
        return {key: _with_tables(item) for key, item in value.items()}
    if not isinstance(value, list):
        return value
    if not all(isinstance(row, dict) and row.keys() == value[0].keys() for row in value):
        return list(map(_with_tables, value))
    if len(value) < 2 or (len(value) - 1) * len(str(list(value[0]))) < _TABLE_CHARS:
        return list(map(_with_tables, value))
    keys = [key for key in value[0] if len({repr(row[key]) for row in value}) > 1]  # As 1 == True
    same = {key: cell for key, cell in value[0].items() if key not in keys}
    table = {"keys": keys, "values": [[row[key] for key in keys] for row in value]}
    return {"list_of_dicts": ({"each_has": same} if same else {}) | table}


def _shown(
    files: Sequence[File], client: Client
) -> Iterator[tuple[File, types.ContentBlock | str]]:
    """Yield each file with its content block, or with the reason why it is not shown."""
    pictures_left, texts_left = _PICTURES_BYTES, _TEXTS_BYTES
    for file in files:
        if start := _PICTURE_STARTS.get(file.media_type):
            if not re.match(start, file.data):
                yield file, "its content is not what its name says"
            elif not client.sees_pictures:
                yield file, "this client cannot show pictures"
            elif file.size > pictures_left:
                yield file, f"pictures may take {_PICTURES_BYTES} bytes in all; make it smaller"
            else:
                pictures_left -= file.size
                data = base64.b64encode(file.data).decode()
                yield file, types.ImageContent(data=data, mime_type=file.media_type)
        elif file.size <= min(_TEXT_BYTES, texts_left) and (text := _text(file)) is not None:
            texts_left -= file.size
            resource = types.TextResourceContents(
                uri=f"file:///{quote(file.name)}", mime_type=file.media_type, text=text
            )
            yield file, types.EmbeddedResource(resource=resource)
        else:
            limits = f"{_TEXT_BYTES} bytes each and {_TEXTS_BYTES} in all"
            yield file, f"only pictures come back, and UTF-8 text of {limits}"


def _text(file: File) -> str | None:
    try:
        return None if 0 in file.data else file.data.decode()
    except UnicodeDecodeError:
        return None
