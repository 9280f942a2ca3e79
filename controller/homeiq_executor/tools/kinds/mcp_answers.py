"""What code is given for the result of an upstream MCP tool."""

import base64
import contextlib
import json
from typing import Any

import msgspec
from mcp import types

from homeiq_executor.tools import answers
from homeiq_executor.tools.arguments import Schema
from homeiq_executor.tools.call_context import NestedBytes
from homeiq_executor.tools.failures import ToolFailure

# This cut comes before redaction and could split a secret, so it lies far beyond the part that is
# shown.
_MAX_ERROR_CHARS = 100_000


def parse(result: msgspec.Raw) -> types.CallToolResult:
    """Parse a large result that was hidden from the SDK. Raises `ToolFailure`."""
    try:
        return types.CallToolResult.model_validate(answers.parse(str(result, "utf-8")))
    except ValueError:
        raise ToolFailure("the upstream's answer is not the result of an MCP tool") from None


def value_of(result: types.CallToolResult, output: Schema) -> Any:
    """Convert a result to the shape of the tool's declared `output`. Raises `ToolFailure`."""
    structured = result.structured_content
    texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
    others = [block for block in result.content if not isinstance(block, types.TextContent)]
    if result.is_error:
        said = " ".join(texts).strip() or (
            structured and json.dumps(structured, ensure_ascii=False)
        )
        if not said:
            raise ToolFailure("the upstream reported an error, and gave no reason")
        raise ToolFailure("the upstream said: {}", said[:_MAX_ERROR_CHARS])
    if output.get("format") == "binary":
        files = [content for block in others if (content := _bytes_in(block)) is not None]
        if len(files) != 1:
            raise ToolFailure(f"its `output` is one file, and the upstream sent {len(files)}")
        return files[0]
    if structured is not None:
        return _with_attachments(_unwrapped(structured, output), others, output)
    if output.get("type") == "array":
        return _as_list(result.content, output.get("items"))
    if output.get("type") == "string" and not others:
        return "\n".join(texts)
    values = [_value(block, output) for block in result.content]
    return values[0] if len(values) == 1 else values or None


def _unwrapped(structured: Any, output: Schema) -> Any:
    """Python's MCP servers send whatever is not an object as {"result": ...}."""
    is_wrapped = isinstance(structured, dict) and structured.keys() == {"result"}
    plain = output.get("type") in ("array", "string", "number", "integer", "boolean")
    return structured["result"] if is_wrapped and plain else structured


def _with_attachments(value: Any, blocks: list[Any], output: Schema) -> Any:
    """Add the non-text blocks (pictures, sounds and files) to the structured content `value`.

    Text blocks are left out, since they only repeat the structured content.
    """
    if not (attached := [_value(block, {"format": "binary"}) for block in blocks]):
        return value
    if isinstance(value, list) and output.get("type") == "array":
        return value + attached
    value, key = value if isinstance(value, dict) else {"result": value}, "attachments"
    while key in value:
        key += "_"
    return value | {key: attached}


def _as_list(blocks: list[types.ContentBlock], item: Any) -> list[Any]:
    """Some servers send a block for each item, and others the whole list as JSON in one block."""
    item = item if isinstance(item, dict) else {}
    whole = _value(blocks[0], {}) if len(blocks) == 1 else None
    of_lists = item.get("type") == "array"
    if isinstance(whole, list) and (not of_lists or all(isinstance(one, list) for one in whole)):
        return whole
    return [_value(block, item) for block in blocks]


def _value(block: types.ContentBlock, shape: Schema) -> Any:
    if shape.get("format") == "binary" and (content := _bytes_in(block)) is not None:
        return NestedBytes(content)
    if not isinstance(block, types.TextContent):
        return block.model_dump(mode="json", by_alias=True, exclude_none=True)
    if shape.get("type") in ("number", "integer", "boolean"):
        with contextlib.suppress(ValueError):
            return answers.parse(block.text)
    return block.text if shape.get("type") == "string" else answers.parse_if_json(block.text)


def _bytes_in(block: types.ContentBlock) -> bytes | None:
    match block:
        case types.ImageContent(data=encoded) | types.AudioContent(data=encoded):
            pass
        case types.EmbeddedResource(resource=types.BlobResourceContents(blob=encoded)):
            pass
        case _:
            return None
    try:
        return base64.b64decode(encoded)
    except ValueError:
        raise ToolFailure("the upstream sent a file that is not valid Base64") from None
