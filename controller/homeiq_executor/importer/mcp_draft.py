"""A draft from the list of an upstream MCP server's tools."""

import asyncio
import re
from typing import Any

from pydantic import ValidationError

from homeiq_executor.importer.drafts import Draft, Unusable, one_line, unusable
from homeiq_executor.importer.openapi import rules
from homeiq_executor.importer.openapi.document import References
from homeiq_executor.importer.openapi.entries import fields_of, variable, without_default
from homeiq_executor.tools import addresses
from homeiq_executor.tools.arguments import Schema
from homeiq_executor.tools.failures import ToolFailure, too_slow
from homeiq_executor.tools.kinds.mcp import McpTool
from homeiq_executor.tools.redaction import Redactor
from homeiq_executor.tools.tool import CREDENTIAL
from homeiq_executor.tools.variables import Variables

_SECONDS = 60
_MAX_LIST_BYTES = 4 * 2**20
_ADVICE = [
    "A tool is `effect: write` unless the server says that it only reads (readOnlyHint).",
    "That is the server's own word, as are the descriptions: check each before you trust it.",
]


async def draft(url: str, header_lines: list[str], namespace: str) -> Draft:
    """Reads the list, and calls no tool. Raises `Unusable`."""
    headers = _headers(header_lines)
    listed, private = await _listed(url, headers)
    origin = {
        "url": _without_secrets_in_the_query(url, namespace),
        "private": private,
        "headers": {name: _header_value(name, headers[name], namespace) for name in headers},
    }
    made = Draft(namespace, McpTool, _ADVICE)
    for tool in listed:
        notes: list[str] = []
        try:
            made.add([tool["name"], "tool"], _entry(tool, origin, notes), notes)
        except (Unusable, RecursionError) as cause:
            made.leave_out(tool["name"], cause)
    made.require_a_tool("the server lists no tool that can be used")
    return made


def _headers(lines: list[str]) -> dict[str, str]:
    if not all(":" in line for line in lines):
        raise Unusable("write a header as --header 'Name: value'")
    return {name.strip(): value.strip() for name, value in (line.split(":", 1) for line in lines)}


async def _listed(url: str, headers: dict[str, str]) -> tuple[list[dict[str, Any]], bool]:
    """The tools, and whether the server needs `private: true`."""
    fields = {"kind": "mcp", "description": "-", "effect": "read", "tool": "-", "private": True}
    variables = Variables()
    try:
        server = McpTool.model_validate(
            fields | {"url": url, "headers": headers}, context=variables
        )
    except ValidationError as error:
        raise unusable(error) from None
    redactor = Redactor([*variables.used.values(), *server.credentials()])
    await server.load()
    try:
        async with asyncio.timeout(_SECONDS):
            found = await addresses.resolve(server.host, private=True)
            listed = await server.listed(_MAX_LIST_BYTES)
    except TimeoutError:
        raise Unusable(str(too_slow(_SECONDS))) from None
    except ToolFailure as failure:
        hint = "; give its token as --header 'Authorization: Bearer ${TOKEN}'"
        cause = one_line(redactor.text(str(failure)))[:300]
        raise Unusable(cause + hint * (failure.status in (401, 403))) from None
    return redactor.value(listed), any(addresses.objection(one, private=False) for one in found)


def _header_value(name: str, value: str, namespace: str) -> str:
    """Replace a literal credential, such as one that the shell expanded, with a ${VARIABLE}."""
    if "${" in value or not CREDENTIAL.search(name):
        return value
    if name.lower() == "authorization":
        return re.sub(r"\S+$", variable(namespace, "token"), value)
    return variable(namespace, re.sub(r"^[Xx]-", "", name))


def _without_secrets_in_the_query(url: str, namespace: str) -> str:
    def hidden(found: re.Match[str]) -> str:
        secret = CREDENTIAL.search(found[1]) and "${" not in found[2]
        return f"{found[1]}={variable(namespace, found[1])}" if secret else found[0]

    return re.sub(r"(?<=[?&])([^=&]+)=([^&]+)", hidden, url)


def _entry(tool: dict[str, Any], origin: dict[str, Any], notes: list[str]) -> dict[str, Any]:
    reads = tool.get("annotations", {}).get("readOnlyHint") is True
    entry = {
        "kind": "mcp",
        "description": tool.get("description", "").strip() or tool.get("title") or tool["name"],
        "effect": "read" if reads else "write",
        **origin,
        "tool": tool["name"],
        "input": _input(tool["inputSchema"], reads, notes),
        "output": _output(tool.get("outputSchema"), notes),
    }
    return {field: value for field, value in entry.items() if value}


def _input(given: Schema, reads: bool, notes: list[str]) -> Schema:
    rule = rules.for_input(References(given), given, notes)
    fields = {
        name: field if reads else without_default(field) for name, field in fields_of(rule).items()
    }
    kept = {key: rule[key] for key in ("required", "anyOf") if rule.get(key)}
    others = rule.get("additionalProperties", "anyOf" in rule)  # An `anyOf` choice may add fields.
    return {"additionalProperties": others, **kept, **({"properties": fields} if fields else {})}


def _output(given: Schema | None, notes: list[str]) -> Schema | None:
    try:
        shape = rules.for_output(References(given), given)
    except Unusable as cause:
        notes.append(f"`output` is missing, since {cause}")
        return None
    fields = shape.get("properties", {})
    # A Python server wraps a list as {"result": [...]}, and a call unwraps it for such an `output`.
    is_wrapped = fields.keys() == {"result"} and fields["result"].get("type") == "array"
    return fields["result"] if is_wrapped else shape
