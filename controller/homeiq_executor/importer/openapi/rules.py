"""From a document's schemas to those of a tools file, which have no references.

Leaving a rule out must only make a schema accept more. The upstream still checks its own input.
"""

from typing import Any

from jsonschema import Draft202012Validator

from homeiq_executor.importer.openapi.document import References
from homeiq_executor.tools.arguments import Schema, vet_any_schema

_SHAPE = ("type", "format", "enum", "const")
_LIMITS = """
    description default required pattern minLength maxLength minItems maxItems uniqueItems
    minimum maximum exclusiveMinimum exclusiveMaximum multipleOf
""".split()
_STRUCTURE = "items prefixItems properties additionalProperties allOf anyOf oneOf".split()
# These keywords can allow fields that `properties` lacks. They are dropped, so an object that had
# one must allow additional properties.
_ADD_FIELDS = frozenset(["patternProperties", "dependentSchemas", "then", "else"])
_MAX_PARTS = 500  # Nested references can expand exponentially.
# Marks a field that is never sent in this direction. `_without_hidden` handles the marks last.
_HIDDEN = "readOnly"


def for_input(document: References, rule: Any, notes: list[str]) -> Schema:
    """Convert an argument's schema, and add to `notes` each kind of rule that was left out."""
    converter = _Converter(document, (*_SHAPE, *_LIMITS), "readOnly")
    schema = _without_hidden(converter.convert(rule, levels=6))
    notes += [f"only the upstream checks {what}" for what in sorted(converter.left_out)]
    return schema


def for_output(document: References, rule: Any) -> Schema:
    """Convert an answer's schema to its types alone, three levels deep, for a model to read."""
    converter = _Converter(document, ("type", "enum", "const"), "writeOnly")
    return _without_hidden(converter.convert(rule, levels=3))


class _Converter:
    def __init__(self, document: References, keywords: tuple[str, ...], hiding: str) -> None:
        self._document = document
        self._keywords = keywords
        self._hiding = hiding  # `readOnly` for inputs, `writeOnly` for outputs
        self._parts_left = _MAX_PARTS
        self.left_out: set[str] = set()

    def convert(self, rule: Any, levels: int, enclosing: tuple[str, ...] = ()) -> Schema:
        self._parts_left -= 1
        if isinstance(rule, dict) and isinstance(reference := rule.get("$ref"), str):
            levels = 0 if reference in enclosing else levels
            enclosing = (*enclosing, reference)
        rule = self._document.follow(rule)
        if not isinstance(rule, dict):
            return {"not": {}} if rule is False else {}
        if rule.get(self._hiding) is True:
            return {_HIDDEN: True}
        schema = self._own_keywords(rule)
        if not levels or self._parts_left < 0:
            if rule.keys() & _STRUCTURE:
                self.left_out.add("the innermost parts of a large or recursive argument")
            schema.pop("required", None)  # It may name a hidden field.
            return _or_null(schema) if rule.get("nullable") is True else schema

        def inner(part: Any) -> Schema:
            return self.convert(part, levels - 1, enclosing)

        if first := _listed(rule.get("prefixItems")):
            schema["prefixItems"] = list(map(inner, first))
        if "items" in rule:
            schema["items"] = inner(rule["items"])
        if isinstance(properties := rule.get("properties"), dict):
            fields = {name: inner(field) for name, field in properties.items()}
            schema = {"type": "object", **schema, "properties": fields}
        if (others := rule.keys() & _ADD_FIELDS or rule.get("additionalProperties")) is not None:
            schema["additionalProperties"] = inner(others) if type(others) is dict else bool(others)
        for part in _listed(rule.get("allOf")):
            schema = _merged(schema, self.convert(part, levels, enclosing))
        if choices := _listed(rule.get("anyOf") or rule.get("oneOf")):
            either = _either([self.convert(one, levels, enclosing) for one in choices])
            schema = _merged(either, schema)
        return _or_null(schema) if rule.get("nullable") is True else schema

    def _own_keywords(self, rule: Schema) -> Schema:
        rule = dict(rule)
        # In OpenAPI 3.0, exclusiveMinimum and exclusiveMaximum are booleans, not bounds.
        for bound in ("minimum", "maximum"):
            if rule.get(flag := f"exclusive{bound.title()}") is True:
                rule[flag] = rule.pop(bound, None)
        given = (key for key in self._keywords if rule.get(key) is not None)
        kept = {key: rule[key] for key in given if _can_be_enforced(key, rule[key])}
        for key in rule.keys() & Draft202012Validator.VALIDATORS.keys() - {*kept, *_STRUCTURE}:
            if rule[key] or key.startswith("unevaluated"):
                self.left_out.add(f"a `{key}` rule")
        return kept


def _without_hidden(schema: Schema, inherited: frozenset[str] = frozenset()) -> Schema:
    """Remove the hidden fields from `required`, and from `properties` if the object is open.

    A closed object keeps them listed, since it would otherwise reject them.
    """
    schema, fields = dict(schema), schema.get("properties", {})
    hidden = inherited | {name for name, field in fields.items() if field.get(_HIDDEN)}
    if "required" in schema:
        schema["required"] = [name for name in schema["required"] if name not in hidden]
    if fields:
        is_open = schema.get("additionalProperties", True) is True
        schema["properties"] = {
            name: {_HIDDEN: True} if name in hidden else _without_hidden(field)
            for name, field in fields.items()
            if not (is_open and name in hidden)
        }
    for key in schema.keys() & {"items", "additionalProperties"}:
        schema[key] = _without_hidden(schema[key]) if type(schema[key]) is dict else schema[key]
    for key, shared in (("anyOf", hidden), ("prefixItems", frozenset[str]())):
        if key in schema:
            schema[key] = [_without_hidden(part, shared) for part in schema[key]]
    return schema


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
        fields = merged["properties"] = first["properties"] | second["properties"]
        for name in first["properties"].keys() & second["properties"].keys():
            fields[name] = _merged(first["properties"][name], fields[name])
        merged.pop("additionalProperties", None)
    if True in (first.get("additionalProperties"), second.get("additionalProperties")):
        merged["additionalProperties"] = True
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
