"""A program's arguments. Each becomes a global, so the code gets only those that were approved."""

import builtins
from typing import Any

from homeiq_executor.tools import arguments as schemas
from homeiq_executor.tools import spelling
from homeiq_executor.tools.arguments import Schema
from homeiq_executor.tools.budget import Budget
from homeiq_executor.tools.failures import CallRefused

_OUR_GLOBALS = (
    "context",
    "state",
    "trigger",
    "wake",
    "tools",
    "ToolError",
    "display",
    "exit",
    "quit",
)


def checked(given: dict[str, Any], schema: Schema, tools: list[str]) -> dict[str, Any]:
    """The arguments under the schema's names, with its defaults. Raises `CallRefused`."""
    budget, rules = Budget(), declared(schema)
    spelling.refuse_repeats(given, schema)
    given = spelling.as_declared(given, schema)
    _refuse_undeclared(given.keys() - rules.keys(), schema, tools)
    defaults = checked_defaults(schema, budget, but=given)
    schemas.check(given, schema, budget)
    if used := {name: value for name, value in defaults.items() if value is not None}:
        schemas.check(used | given, schema, budget)  # One argument's rule may depend on another.
    for name, value in given.items():
        # The schema checks nothing of a choice that does not apply, such as the other of an anyOf.
        if rules.get(name) and not any(
            schemas.fits(value, one, schema, budget) for one in rules[name]
        ):
            raise CallRefused("bad argument {}: it fits none of its rules", name)
    return defaults | given


def _refuse_undeclared(names: set[str], schema: Schema, tools: list[str]) -> None:
    namespaces = {tool.partition(".")[0] for tool in tools}
    for name in sorted(names):
        if name in _OUR_GLOBALS or name in namespaces or hasattr(builtins, name):
            raise CallRefused(
                "'{}' is not one of its arguments, and would replace the code's own `{}`",
                name,
                name,
            )
        if "additionalProperties" not in schema:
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


def declared(root: Schema) -> dict[str, list[Schema]]:
    """The arguments that the schema names, also in its choices and references, with rules."""
    rules: dict[str, list[Schema]] = {}
    waiting, seen = [root], set()
    for part in waiting:
        if isinstance(part, dict) and id(part) not in seen:
            seen.add(id(part))
            for name in part.get("required", ()):
                rules.setdefault(name, [])
            for name, rule in part.get("properties", {}).items():
                rules.setdefault(name, []).append(rule)
            waiting += [one for key in ("allOf", "anyOf", "oneOf") for one in part.get(key, ())]
            waiting += [part[key] for key in ("then", "else") if key in part]
            waiting += part.get("dependentSchemas", {}).values()
            if "$ref" in part:
                waiting.append(schemas.referred(part["$ref"], root))
    return rules
