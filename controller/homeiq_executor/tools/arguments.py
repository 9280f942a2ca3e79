"""Checks arguments, which come from hostile code, against the operator's JSON Schema.

Left alone, jsonschema fetches references and can be made to run for hours. Here a reference stays
inside the schema, each keyword costs time in proportion to its input, and all are paid from a
budget. The few keywords that cannot be held to that are refused when the file is read.
"""

import functools
import re
from collections.abc import Callable, Hashable, Iterator
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, SchemaError, ValidationError, validators
from jsonschema.exceptions import best_match
from pydantic_core import SchemaError as PatternError
from pydantic_core import SchemaValidator, core_schema
from referencing import Registry
from referencing.jsonschema import DRAFT202012

from homeiq_executor.tools.budget import Budget
from homeiq_executor.tools.failures import CallRefused

Schema = dict[str, Any]
_Keyword = Callable[[Any, Any, Any, Any], Iterator[ValidationError]]

_CHARACTERS_PER_STEP = 200
_LOCAL_REFERENCE = re.compile(r"#(?:/(\$defs|definitions)/([\w.-]+))?")
_UNSUPPORTED = (
    ("patternProperties", "use propertyNames with additionalProperties"),
    ("unevaluatedProperties", "use additionalProperties"),
    ("unevaluatedItems", "use items"),
    ("$dynamicRef", "use $ref"),
    ("$id", "leave it out"),
    ("$schema", "leave it out"),
)
_ANNOTATIONS = frozenset(
    "$comment $defs definitions title description default examples deprecated readOnly writeOnly "
    "contentEncoding contentMediaType then else minContains maxContains".split()
)


def vet_schema(schema: Schema) -> Schema:
    """The schema as it will be used. Raises ValueError if it cannot be enforced as written."""
    schema = vet_any_schema({"type": "object"} | schema)
    if schema["type"] != "object":
        raise ValueError("arguments are passed by name, so the type must be 'object'")
    return schema


def vet_any_schema(schema: Schema) -> Schema:
    schema = {key: schema[key] for key in schema if key != "$schema"}
    try:
        Draft202012Validator.check_schema(schema, format_checker=FormatChecker(()))
    except SchemaError as error:
        raise ValueError(f"not a JSON Schema at {error.json_path}: {error.message}") from None
    for part in _parts(schema):
        _vet_part(part, schema)
    return schema


def _parts(schema: Any) -> Iterator[Schema]:
    if isinstance(schema, dict):
        yield schema
        for child in DRAFT202012.subresources_of(schema):
            yield from _parts(child)


def _vet_part(part: Schema, root: Schema) -> None:
    for keyword, instead in _UNSUPPORTED:
        if keyword in part:
            raise ValueError(f"{keyword} is not supported: {instead}")
    for keyword in part.keys() - Draft202012Validator.VALIDATORS.keys() - _ANNOTATIONS:
        if not keyword.startswith("x-"):  # A misspelt limit would be no limit.
            raise ValueError(f"'{keyword}' is not a keyword of JSON Schema 2020-12")
    if "$ref" in part:
        found = _LOCAL_REFERENCE.fullmatch(part["$ref"])
        if not found or (found[1] and found[2] not in root.get(found[1], ())):
            raise ValueError("a $ref must be '#', or '#/$defs/NAME' for a NAME in this schema")
    if "pattern" in part:
        try:
            _matcher(part["pattern"])
        except PatternError:
            raise ValueError(
                f"the pattern '{part['pattern']}' is not a regular expression, or it uses "
                "look-around or back-references, which are not supported"
            ) from None


def check(arguments: dict[str, Any], schema: Schema, budget: Budget) -> None:
    """Raises `CallRefused`, with a cause that the author of the code can act on."""
    keywords: dict[str, _Keyword] = {
        **Draft202012Validator.VALIDATORS,
        "pattern": _pattern,
        "uniqueItems": functools.partial(_unique_items, budget),
    }
    metered = validators.create(
        meta_schema={},
        validators={name: _metered(keyword, budget) for name, keyword in keywords.items()},
    )
    try:
        errors = metered(schema, registry=Registry()).iter_errors(arguments)
        error = best_match(islice(errors, 10))
    except (RecursionError, OverflowError):
        raise CallRefused("the arguments are too deep or too large to check") from None
    if error:
        message = error.message
        if len(message) > 300:  # It opens with the value, and closes with the rule.
            message = f"{message[:100]} ... {message[-200:]}"
        where = error.json_path.removeprefix("$").removeprefix(".")[:100]
        raise CallRefused(
            f"bad argument {where}: {message}" if where else f"bad arguments: {message}"
        )


def _metered(keyword: _Keyword, budget: Budget) -> _Keyword:
    def metered(validator: Any, rule: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
        if isinstance(value, str):
            budget.spend(len(value) // _CHARACTERS_PER_STEP)
        budget.spend(1 + (len(value) // 4 if isinstance(value, list | dict) else 0))
        for error in keyword(validator, rule, value, schema) or ():
            budget.spend(1 + len(error.message) // _CHARACTERS_PER_STEP)
            yield error

    return metered


@functools.cache
def _matcher(pattern: str) -> SchemaValidator:
    """Rust's engine, which pydantic carries, does not backtrack."""
    return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex"))


def _pattern(_validator: Any, pattern: str, value: Any, _schema: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and not _matcher(pattern).isinstance_python(value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _unique_items(
    budget: Budget, _validator: Any, wanted: bool, value: Any, _schema: Any
) -> Iterator[ValidationError]:
    def identity(item: Any) -> Hashable:
        budget.spend(1)
        if isinstance(item, dict):
            return frozenset((key, identity(member)) for key, member in item.items())
        if isinstance(item, list):
            return tuple(map(identity, item))
        # As text, since numbers can be chosen so that their hashes collide.
        return repr(int(item) if isinstance(item, float) and item.is_integer() else item)

    if wanted and isinstance(value, list) and len(set(map(identity, value))) < len(value):
        yield ValidationError("the items must be unique")
