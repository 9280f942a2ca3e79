"""From a document's schemas to those of a tools file, which have no references.

Whatever is left out only makes a schema accept more, and the upstream still checks its own input.
"""

from typing import Any

from homeiq_executor.tools.arguments import Schema, vet_any_schema
from homeiq_executor.tools.openapi.document import Document

_SHAPE = ("type", "format", "enum", "const")
_LIMITS = """
    description default required pattern minLength maxLength minItems maxItems uniqueItems
    minimum maximum exclusiveMinimum exclusiveMaximum multipleOf
""".split()
_MAX_PARTS = 500  # References to references multiply.


def for_input(document: Document, rule: Any) -> Schema:
    return _Converter(document, (*_SHAPE, *_LIMITS), "readOnly").convert(rule, levels=6)


def for_output(document: Document, rule: Any) -> Schema:
    """The shape alone, and not deep: it is there for a model to read."""
    return _Converter(document, ("type", "enum", "const"), "writeOnly").convert(rule, levels=3)


class _Converter:
    def __init__(self, document: Document, keywords: tuple[str, ...], hidden: str) -> None:
        self._document = document
        self._keywords = keywords
        self._hidden = hidden  # The flag of a property that never travels in this direction
        self._parts_left = _MAX_PARTS

    def convert(self, rule: Any, levels: int, enclosing: tuple[str, ...] = ()) -> Schema:
        self._parts_left -= 1
        if isinstance(rule, dict) and isinstance(reference := rule.get("$ref"), str):
            levels = 0 if reference in enclosing else levels
            enclosing = (*enclosing, reference)
        rule = self._document.follow(rule)
        if not isinstance(rule, dict) or self._parts_left < 0:
            return {}
        schema = self._own_keywords(rule)
        if not levels:
            return {key: schema[key] for key in schema if key != "required"}

        def inner(part: Any) -> Schema:
            return self.convert(part, levels - 1, enclosing)

        if "items" in rule:
            schema["items"] = inner(rule["items"])
        if isinstance(properties := rule.get("properties"), dict):
            hidden = [name for name in properties if self._is_hidden(properties[name])]
            shown = {name: inner(properties[name]) for name in properties if name not in hidden}
            schema = {"type": "object", **schema, "properties": shown}
            if "required" in schema:
                schema["required"] = [name for name in schema["required"] if name not in hidden]
        if (others := rule.get("additionalProperties")) is not None:
            schema["additionalProperties"] = others if isinstance(others, bool) else inner(others)
        for part in _listed(rule.get("allOf")):
            schema = _merged(schema, self.convert(part, levels, enclosing))
        if choices := _listed(rule.get("anyOf") or rule.get("oneOf")):
            schema = _either([self.convert(one, levels, enclosing) for one in choices]) | schema
        return _or_null(schema) if rule.get("nullable") is True else schema

    def _own_keywords(self, rule: Schema) -> Schema:
        rule = dict(rule)
        for bound in ("minimum", "maximum"):  # OpenAPI 3.0 makes these flags.
            if rule.get(flag := f"exclusive{bound.title()}") is True:
                rule[flag] = rule.pop(bound, None)
        kept = (key for key in self._keywords if rule.get(key) is not None)
        return {key: rule[key] for key in kept if _can_be_enforced(key, rule[key])}

    def _is_hidden(self, rule: Any) -> bool:
        rule = self._document.follow(rule)
        return isinstance(rule, dict) and rule.get(self._hidden) is True


def _can_be_enforced(keyword: str, value: Any) -> bool:
    try:
        vet_any_schema({keyword: value})
    except ValueError:
        return False
    return True


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _merged(first: Schema, second: Schema) -> Schema:
    merged = first | second
    if "properties" in first and "properties" in second:
        merged["properties"] = first["properties"] | second["properties"]
        merged.pop("additionalProperties", None)
    if "required" in merged:
        names = [*first.get("required", ()), *second.get("required", ())]
        merged["required"] = list(dict.fromkeys(names))
    return merged


def _either(choices: list[Schema]) -> Schema:
    others = [choice for choice in choices if choice != {"type": "null"}]
    if len(others) != 1:
        return {"anyOf": choices}
    return others[0] if len(choices) == 1 else _or_null(others[0])


def _or_null(schema: Schema) -> Schema:
    if "anyOf" in schema or "const" in schema:
        return {"anyOf": [schema, {"type": "null"}]}
    schema = dict(schema)
    if kind := schema.get("type"):
        kinds = kind if isinstance(kind, list) else [kind]
        schema["type"] = list(dict.fromkeys([*kinds, "null"]))
    if None not in schema.get("enum", [None]):
        schema["enum"] = [*schema["enum"], None]
    return schema
