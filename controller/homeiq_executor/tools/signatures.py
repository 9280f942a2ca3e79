"""Tools written as Python, which a model reads in fewer tokens than JSON Schema."""

import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Protocol

from homeiq_executor.tools.arguments import Schema, referred
from homeiq_executor.tools.ranking import ranked
from homeiq_executor.tools.spelling import python_names

_MAX_FOUND = 20
_MAX_REPLY_CHARS = 14_000  # Of the tools that a search shows
_MAX_NAMES_CHARS = 1_500  # Of the list of those that it does not show
_MAX_ENTRY_CHARS = 3_000  # Of one tool, unless the query is its name
_MAX_SIGNATURE_CHARS = 1_500
_SEE_MORE = " Search for its name alone to see more."
_MAX_DEPTH = 5  # A schema may refer to itself.
# The levels of detail, tried in order until a signature fits. Each gives the depth of the
# arguments' types, the depth of the answer's type, and the most values shown of an enum.
_DETAIL = ((5, 5, 9999), (5, 3, 9999), (5, 2, 9999), (5, 2, 100), (3, 1, 30), (2, 1, 10), (1, 1, 3))
_TYPES: Mapping[str, str] = MappingProxyType(
    {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
)
_LIMITS = """
    format pattern minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength
    minItems maxItems uniqueItems minProperties maxProperties
""".split()


class Described(Protocol):
    """A tool, or anything else that is called like one."""

    @property
    def description(self) -> str: ...
    @property
    def input(self) -> Schema: ...
    @property
    def output(self) -> Schema | None: ...
    @property
    def effect(self) -> str: ...
    @property
    def asks(self) -> str | None: ...
    @property
    def parameters(self) -> dict[str, Schema]: ...


def signature(name: str, tool: Described, most: int = _MAX_SIGNATURE_CHARS) -> str:
    """Write a signature such as `data.search(entity_id: str, *, limit: int = 100) -> list[dict]`.

    To fit in `most` characters, it first loses type detail, and then its last arguments, which
    `...` replaces.
    """
    for depth, answer_depth, values in _DETAIL:
        parameters = ", ".join(_parameters(tool, _Hints(tool.input, values), depth))
        gives = tool.output and _Hints(tool.output, values).of(tool.output, answer_depth)
        text = f"{name}({parameters})" + (f" -> {gives}" if gives else "")
        if len(text) <= most:
            return text
    if len(parameters) > (room := most - len(name) - len("(, ...)")):
        parameters = parameters[:room].rpartition(", ")[0] + ", ..."
    return f"{name}({parameters})"


def _parameters(tool: Described, hints: "_Hints", depth: int) -> list[str]:
    required, spelt = tool.input.get("required", ()), python_names(tool.input)
    positional: list[str] = []
    named: list[str] = []
    others: list[str] = []
    rules: dict[str, Schema] = {key: {} for key in required} | tool.parameters
    for key, rule in rules.items():
        hint = hints.of(rule, depth)
        if key not in spelt:
            others.append(f"{key!r}: {hint}")
        # After a name that is no Python identifier, the positions would be wrong, so the remaining
        # parameters are shown as keyword-only.
        elif key in required:
            (named if others else positional).append(f"{spelt[key]}: {hint}")
        else:
            default = repr(rule["default"]) if "default" in rule else "..."
            named.append(f"{spelt[key]}: {hint} = {default}")
    parts = [*positional, "*", *named] if named else positional
    if others:
        parts.append(f"**more: {{{', '.join(others)}}}")
    elif isinstance(rest := tool.input.get("additionalProperties"), dict):
        parts.append(f"**more: {hints.of(rest, depth)}")
    return parts


@dataclass
class _Hints:
    """Writes the parts of one schema as Python's type hints."""

    root: Schema
    most_values: int

    def of(self, rule: Any, depth: int) -> str:
        rule = flattened(rule, self.root)
        if "const" in rule or "enum" in rule:
            values = [rule["const"]] if "const" in rule else rule["enum"]
            more = ", ..." if len(values) > self.most_values else ""
            return f"Literal[{', '.join(map(repr, values[: self.most_values]))}{more}]"
        kind = rule.get("type", "")
        if (choices := _choices(rule)) and depth:
            shared = {key: rule[key] for key in rule.keys() - {"anyOf", "oneOf"}}
            hints = (self.of(shared | flattened(one, self.root), depth - 1) for one in choices)
            return " | ".join(dict.fromkeys(hints))
        if isinstance(kind, list):
            return " | ".join(dict.fromkeys(self.of(rule | {"type": one}, depth) for one in kind))
        if rule.get("format") == "binary" and (
            self.root.get("type") == "string" or "x-bytes" in rule
        ):
            return "bytes"
        if kind == "array":
            return f"list[{self.of(rule.get('items'), depth - 1)}]" if depth else "list"
        if kind == "object":
            members = rule.get("properties", {}).items() if depth > 1 else ()
            fields = [f"{key!r}: {self.of(one, depth - 1)}" for key, one in members]
            return f"{{{', '.join(fields)}}}" if fields else "dict"
        return _TYPES.get(kind, "Any")


def _choices(rule: Schema) -> list[Any]:
    return rule.get("anyOf") or rule.get("oneOf") or []


def flattened(rule: Any, root: Schema, depth: int = _MAX_DEPTH) -> Schema:
    """Merge the keywords of the rule's `$ref` and `allOf` into the rule."""
    if not isinstance(rule, dict) or not depth:
        return {}
    inherited = [referred(rule["$ref"], root)] if "$ref" in rule else []
    flat: Schema = {}
    for part in [*inherited, *rule.get("allOf", ())]:
        flat |= flattened(part, root, depth - 1)
    return flat | {key: rule[key] for key in rule if key not in ("$ref", "allOf")}


def search(
    tools: Mapping[str, Described], query: str, others: Mapping[str, str] = MappingProxyType({})
) -> str:
    """The tools that best match these words, as text for a model. No words match every tool.

    `others` has further entries, each a name and its finished text, to be ranked with the tools.
    """
    texts = {name: " ".join([one.description, *one.parameters]) for name, one in tools.items()}
    if not (texts := {**others, **texts}):
        return "This token may call no tools."
    found = ranked({name: texts[name] for name in [*tools, *others]}, query)
    if not found:
        return f"No tool matches. There are: {_names(list(texts))}"
    blocks: dict[str, str] = {}
    room = _MAX_REPLY_CHARS
    for name in found[:_MAX_FOUND]:
        most = _MAX_REPLY_CHARS if name == query.strip() else _MAX_ENTRY_CHARS
        block = _cut(_stub(name, tools[name], most) if name in tools else others[name], most)
        if (room := room - len(block)) < 0:
            break
        blocks[name] = block
    modules = sorted({name.partition(".")[0] for name in blocks if name in tools})
    first = [f"import {', '.join(modules)}"] if modules else []
    rest = found[len(blocks) :]
    last = [f"# Search by name for the others: {_names(rest)}"] if rest else []
    return "\n\n".join([*first, *blocks.values(), *last])


def _names(names: list[str]) -> str:
    more = f" ... ({len(names)} in all)"
    return textwrap.shorten(", ".join(names), _MAX_NAMES_CHARS, placeholder=more)


def _cut(block: str, most: int) -> str:
    if len(block) <= most:
        return block
    remedy = _SEE_MORE if most < _MAX_REPLY_CHARS else ""
    note = f" ...\n    # The rest is left out.{remedy}"
    return block[: most - len(note)].rstrip(" #\n") + note


def _stub(name: str, tool: Described, most: int) -> str:
    warnings = ["This changes the house."] if tool.effect == "write" else []
    if tool.asks:
        when = "Some calls wait" if tool.asks == "sometimes" else "Each call waits"
        warnings.append(f"{when} for the owner's approval. If that is denied, do not ask again.")
    description = tool.description.strip().splitlines()
    # The warnings go before a description that may be cut.
    notes = warnings + description if len(tool.description) > most // 3 else description + warnings
    spelt = python_names(tool.input)
    for key, rule in tool.parameters.items():
        notes += dict.fromkeys(_notes(spelt.get(key, key), rule, tool.input, 3))
    comments = "".join(f"\n    # {note}" for note in notes)
    shown = signature(name, tool, max(most // 2, most - len(comments) - 100))
    if most < _MAX_REPLY_CHARS and shown != signature(name, tool, _MAX_REPLY_CHARS):
        comments += f"\n    # The signature is shortened.{_SEE_MORE}"
    return f"async def {shown}{comments}"


def _notes(path: str, rule: Any, root: Schema, depth: int) -> Iterator[str]:
    """Yield a line with the description and limits of the value, and of each of its members."""
    rule = flattened(rule, root)
    choices = [flattened(one, root) for one in _choices(rule)]
    either = ", or ".join(dict.fromkeys(filter(None, map(_facts, choices))))
    if facts := "; ".join(filter(None, [_facts(rule), either])):
        yield f"{path}: {facts}"
    for one in [rule, *choices] if depth else ():
        if one is not rule and _choices(one):
            yield from _notes(path, {"anyOf": _choices(one)}, root, depth - 1)
        yield from _notes(f"{path}[i]", one.get("items"), root, depth - 1)
        yield from _notes(f"{path}[key]", one.get("additionalProperties"), root, depth - 1)
        for key, member in one.get("properties", {}).items():
            yield from _notes(f"{path}[{key!r}]", member, root, depth - 1)


def _facts(rule: Schema) -> str:
    facts = [
        rule.get("description", "").rstrip(". \n"),
        *(f"{key} {rule[key]}" for key in _LIMITS if key in rule),
    ]
    return " ".join("; ".join(filter(None, facts)).split())
