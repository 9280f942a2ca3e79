"""A program's arguments. Each becomes a global, so the code gets only those that were approved."""

import builtins
from collections.abc import Iterator
from typing import Any, Protocol

from homeiq_executor.errors import bad_field
from homeiq_executor.tools import arguments as schemas
from homeiq_executor.tools import spelling
from homeiq_executor.tools.arguments import Schema
from homeiq_executor.tools.budget import Budget
from homeiq_executor.tools.failures import CallRefused

_OUR_GLOBALS = ("context", "state", "trigger", "tools", "ToolError", "display", "exit", "quit")


class _Described(Protocol):
    input: Schema
    tools: list[str]
    signature: str


def checked(given: dict[str, Any], version: _Described) -> dict[str, Any]:
    """The arguments under the schema's names, with its defaults. Raises `Refused`."""
    schema, budget = version.input, Budget()
    try:
        spelling.refuse_repeats(given, schema)
        given = spelling.as_declared(given, schema)
        _refuse_undeclared(given.keys() - set(declared_names(schema)), version)
        schemas.check(given, schema, budget)
        defaults = checked_defaults(schema, budget, but=given)
    except CallRefused as refusal:
        raise bad_field("arguments", f"{refusal}. It takes {version.signature}") from None
    return defaults | given


def _refuse_undeclared(names: set[str], version: _Described) -> None:
    namespaces = {tool.partition(".")[0] for tool in version.tools}
    for name in sorted(names):
        if name in _OUR_GLOBALS or name in namespaces or hasattr(builtins, name):
            raise CallRefused(
                "'{}' is not one of its arguments, and would replace the code's own `{}`",
                name,
                name,
            )
        if "additionalProperties" not in version.input:
            raise CallRefused("'{}' is not one of its arguments", name[:100])


def checked_defaults(schema: Schema, budget: Budget, but: dict[str, Any]) -> dict[str, Any]:
    """The defaults of the arguments that `but` lacks. Raises `CallRefused` if one breaks its rule.

    A default of null is Python's way to mark an optional argument, and passes whatever its type.
    """
    defaults = {}
    for name, rule in schema.get("properties", {}).items():
        if isinstance(rule, dict) and "default" in rule and name not in but:
            defaults[name] = value = rule["default"]
            if value is not None and not schemas.fits(value, rule, schema, budget):
                raise CallRefused(
                    "the default of `{}`, {}, breaks that argument's own rule",
                    name[:100],
                    repr(value)[:100],
                )
    return defaults


def declared_names(root: Schema) -> Iterator[str]:
    """The arguments that the schema names, at its top or in a part that applies there."""
    waiting, seen = [root], set()
    for part in waiting:
        if isinstance(part, dict) and id(part) not in seen:
            seen.add(id(part))
            yield from (*part.get("properties", ()), *part.get("required", ()))
            waiting += [one for key in ("allOf", "anyOf", "oneOf") for one in part.get(key, ())]
            waiting += [part[key] for key in ("then", "else") if key in part]
            waiting += part.get("dependentSchemas", {}).values()
            if "$ref" in part:
                waiting.append(schemas.referred(part["$ref"], root))
