"""Tools written as Python, which a model reads in fewer tokens than JSON Schema."""

import keyword
import re
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from homeiq_executor.tools.tool import Tool

_MAX_FOUND = 20
_MAX_DEPTH = 5  # A schema may refer to itself.
_TYPES: Mapping[str, str] = MappingProxyType(
    {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
)
_NOTED = "format pattern minimum maximum minLength maxLength minItems maxItems".split()


def signature(name: str, tool: "Tool") -> str:
    """Such as `data.search(entity_id: str, *, limit: int = 100) -> list[dict]`."""
    required = tool.input.get("required", ())
    positional: list[str] = []
    named: list[str] = []
    others: list[str] = []
    rules: dict[str, dict[str, Any]] = {key: {} for key in required} | tool.parameters
    for key, rule in rules.items():
        hint = _annotation(rule, tool.input, _MAX_DEPTH)
        if not key.isidentifier() or keyword.iskeyword(key):
            others.append(f"{key!r}: {hint}")
        elif key in required:  # After one that Python cannot spell, the positions would mislead.
            (named if others else positional).append(f"{key}: {hint}")
        else:
            named.append(f"{key}: {hint} = {repr(rule['default']) if 'default' in rule else '...'}")
    parts = [*positional, "*", *named] if named else positional
    if others:
        parts.append(f"**more: {{{', '.join(others)}}}")
    elif isinstance(rest := tool.input.get("additionalProperties"), dict):
        parts.append(f"**more: {_annotation(rest, tool.input, _MAX_DEPTH)}")
    gives = f" -> {_annotation(tool.output, tool.output, _MAX_DEPTH)}" if tool.output else ""
    return f"{name}({', '.join(parts)}){gives}"


def _annotation(rule: Any, root: dict[str, Any], depth: int) -> str:
    if not isinstance(rule, dict) or not depth:
        return "Any"
    if "$ref" in rule:
        target = root
        for step in rule["$ref"].split("/")[1:]:
            target = target[step]
        return _annotation(target, root, depth - 1)
    if "const" in rule or "enum" in rule:
        return f"Literal{[rule['const']] if 'const' in rule else rule['enum']!r}"
    kind = rule.get("type", "")
    choices = [rule | {"type": one} for one in kind] if isinstance(kind, list) else None
    if choices := choices or rule.get("anyOf") or rule.get("oneOf"):
        return " | ".join(dict.fromkeys(_annotation(one, root, depth - 1) for one in choices))
    if rule.get("format") == "binary" and root.get("type") == "string":
        return "bytes"
    if kind == "array":
        return f"list[{_annotation(rule.get('items'), root, depth - 1)}]"
    if kind == "object":
        members = rule.get("properties", {}).items()
        fields = [f"{key!r}: {_annotation(one, root, depth - 1)}" for key, one in members]
        return f"{{{', '.join(fields)}}}" if fields else "dict"
    return _TYPES.get(kind, "Any")


def search(tools: Mapping[str, "Tool"], query: str) -> str:
    """The tools that best match these words, as text for a model. No words match every tool."""
    if not tools:
        return "This token may call no tools."
    words = set(re.findall(r"[^\W_]+", query[:500].lower()))

    def score(name: str) -> int:
        about = " ".join([tools[name].description, *tools[name].parameters]).lower()
        stems = (word.removesuffix("s") or word for word in words)
        return sum(2 * (stem in name.lower()) + (stem in about) for stem in stems)

    found = sorted((name for name in tools if not words or score(name)), key=score, reverse=True)
    if not found:
        return f"No tool matches. There are: {', '.join(tools)}"
    shown, rest = found[:_MAX_FOUND], found[_MAX_FOUND:]
    blocks = ["import " + ", ".join(sorted({name.partition(".")[0] for name in shown}))]
    blocks += ["\n".join(_stub(name, tools[name])) for name in shown]
    if rest:
        blocks.append(f"# Search by name for the others: {', '.join(rest)}")
    return "\n\n".join(blocks)


def _stub(name: str, tool: "Tool") -> Iterator[str]:
    yield f"async def {signature(name, tool)}"
    notes = tool.description.strip().splitlines()
    if tool.effect == "write":
        notes.append("This changes the house.")
    if tool.approval:
        when = "Some calls wait" if tool.approval.unless else "Each call waits"
        notes.append(f"{when} for the owner's approval. If that is denied, do not ask again.")
    for key, rule in tool.parameters.items():
        facts = [" ".join(rule.get("description", "").split())]
        facts += [f"{word} {rule[word]}" for word in _NOTED if word in rule]
        if any(facts):
            notes.append(f"{key}: {'; '.join(filter(None, facts))}")
    yield from (f"    # {note}" for note in notes)
