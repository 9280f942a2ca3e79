"""Checks arguments, which come from hostile code, against the operator's JSON Schema.

By default, jsonschema fetches remote references and can be made to run for hours. Here a `$ref`
must stay inside the schema, each keyword takes linear time, and every step is charged to a
`Budget`. The few keywords that cannot be bounded are refused when the tools file is read.
"""

import functools
import operator
import re
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from itertools import groupby, islice
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, SchemaError, ValidationError, validators
from jsonschema.exceptions import relevance
from pydantic_core import SchemaError as PatternError
from pydantic_core import SchemaValidator, core_schema
from referencing import Registry
from referencing.jsonschema import DRAFT202012

from homeiq_executor.tools.budget import Budget
from homeiq_executor.tools.failures import CallRefused

Schema = dict[str, Any]
_Keyword = Callable[[Any, Any, Any, Any], Iterator[ValidationError]]

# The budget and the root schema of the check in progress, for the keyword functions below
_budget: ContextVar[Budget] = ContextVar("budget")
_root: ContextVar[Schema] = ContextVar("root")
_CHARACTERS_PER_STEP = 200
# jsonschema's messages for these keywords leave out the number.
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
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
    for part in parts(schema):
        _vet_part(part, schema)
    return schema


def parts(schema: Any) -> Iterator[Schema]:
    """The schema, and every schema inside it."""
    if isinstance(schema, dict):
        yield schema
        for child in DRAFT202012.subresources_of(schema):
            yield from parts(child)


def types(rule: Any) -> set[str]:
    """Return the types that a schema names, directly or in its `anyOf` and `oneOf`."""
    if not isinstance(rule, dict):
        return set()
    own = rule.get("type", [])
    choices = [*rule.get("anyOf", ()), *rule.get("oneOf", ())]
    return set([own] if isinstance(own, str) else own).union(*map(types, choices))


def _vet_part(part: Schema, root: Schema) -> None:
    for keyword, instead in _UNSUPPORTED:
        if keyword in part:
            raise ValueError(f"{keyword} is not supported: {instead}")
    for keyword in part.keys() - Draft202012Validator.VALIDATORS.keys() - _ANNOTATIONS:
        if not keyword.startswith("x-"):  # A misspelt keyword would be silently ignored.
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
    if errors := _errors(arguments, schema, schema, budget, most=10):
        where, message = _explained(max(errors, key=relevance))
        if where in schema.get("properties", ()):  # The name is the schema's, and not the code's.
            raise CallRefused(f"bad argument {where}: {{}}", message)
        if where:
            raise CallRefused("bad argument {}: {}", where, message)
        raise CallRefused("bad arguments: {}", message)


def fits(value: Any, part: Schema | bool, root: Schema, budget: Budget) -> bool:
    """Whether a part of the schema `root` accepts the value. Raises if the budget runs out."""
    return not _errors(value, part, root, budget, most=1)


def referred(reference: str, root: Schema) -> Any:
    """Resolve a `$ref` in a schema that has passed `vet_any_schema`."""
    return functools.reduce(operator.getitem, reference.split("/")[1:], root)


def _errors(
    value: Any, part: Schema | bool, root: Schema, budget: Budget, most: int
) -> list[ValidationError]:
    earlier = _budget.set(budget), _root.set(root)
    try:
        return list(islice(_VALIDATOR.evolve(schema=part).iter_errors(value), most))
    except (RecursionError, OverflowError):
        raise CallRefused("the arguments are too deep or too large to check") from None
    finally:
        _budget.reset(earlier[0])
        _root.reset(earlier[1])


def _explained(error: ValidationError) -> tuple[str, str]:
    """Return the path of the bad value, and the cause.

    For `anyOf` and `oneOf`, prefer the causes from the choices that accept the value's type.
    """
    where = error.json_path.removeprefix("$").removeprefix(".")[:100]
    if error.context:
        choices = [list(group) for _, group in groupby(error.context, _choice)]
        of_this_type = [errors for errors in choices if not any(map(_is_of_another_type, errors))]
        causes = [_explained(errors[0]) for errors in (of_this_type or choices)[:3]]
        if len(causes) == 1:
            return causes[0]
        texts = (text if place == where else f"{place}: {text}" for place, text in causes)
        return where, f"it fits none of the choices: {'; '.join(texts)}"
    message = error.message
    if len(message) > 300:  # Keep both ends: the value comes first, and the rule last.
        message = f"{message[:100]} ... {message[-200:]}"
    if error.validator in _COUNTS:
        message += f" ({error.validator} is {error.validator_value})"
    return where, message


def _choice(error: ValidationError) -> list[str | int]:
    return list(islice(error.relative_schema_path, 1))


def _is_of_another_type(error: ValidationError) -> bool:
    return error.validator == "type" and not error.relative_path


def _metered(keyword: _Keyword) -> _Keyword:
    def metered(validator: Any, rule: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
        budget = _budget.get()
        if isinstance(value, str):
            budget.spend(len(value) // _CHARACTERS_PER_STEP)
        budget.spend(1 + (len(value) // 4 if isinstance(value, list | dict) else 0))
        for error in keyword(validator, rule, value, schema) or ():
            budget.spend(1 + len(error.message) // _CHARACTERS_PER_STEP)
            yield error

    return metered


@functools.cache
def _matcher(pattern: str) -> SchemaValidator:
    """Compile a pattern with pydantic's Rust engine, which never backtracks and so avoids ReDoS."""
    return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex"))


def _pattern(_validator: Any, pattern: str, value: Any, _schema: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and not _matcher(pattern).isinstance_python(value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _unique(_validator: Any, wanted: bool, value: Any, _schema: Any) -> Iterator[ValidationError]:
    def identity(item: Any) -> Hashable:
        _budget.get().spend(1)
        if isinstance(item, dict):
            return frozenset((key, identity(member)) for key, member in item.items())
        if isinstance(item, list):
            return tuple(map(identity, item))
        # Hash the text, since hostile code could choose numbers whose hashes collide.
        return repr(int(item) if isinstance(item, float) and item.is_integer() else item)

    if wanted and isinstance(value, list) and len(set(map(identity, value))) < len(value):
        yield ValidationError("the items must be unique")


def _ref(validator: Any, reference: str, value: Any, _schema: Any) -> Iterator[ValidationError]:
    yield from validator.descend(value, referred(reference, _root.get()))


_OWN_KEYWORDS = {"pattern": _pattern, "uniqueItems": _unique, "$ref": _ref}
_KEYWORDS = {**Draft202012Validator.VALIDATORS, **_OWN_KEYWORDS}
# Built once: making a validator and its class costs more than the rest of a tool call.
_VALIDATOR = validators.create(
    meta_schema={}, validators={name: _metered(keyword) for name, keyword in _KEYWORDS.items()}
)({}, registry=Registry())
