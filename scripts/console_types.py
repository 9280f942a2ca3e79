"""Prints the API's schemas as TypeScript, so that `tsc` checks the console against the service."""

import json
from typing import Any

from homeiq_executor.api import app, openapi  # noqa: F401 - importing `app` declares the routes.
from homeiq_executor.api.route import ROUTES

_SIMPLE = {"integer": "number", "number": "number", "string": "string", "boolean": "boolean"}


def type_of(rule: Any) -> str:
    """A reply has every field of its schema, so none is optional."""
    match rule:
        case {"$ref": str(reference)}:
            return reference.rpartition("/")[2]
        case {"enum": values}:
            return " | ".join(map(json.dumps, values))
        case {"anyOf": choices}:
            return " | ".join(map(type_of, choices))
        case {"properties": fields}:
            return f"{{ {'; '.join(f'{name}: {type_of(one)}' for name, one in fields.items())} }}"
        case {"type": "object"}:
            return f"Record<string, {type_of(rule.get('additionalProperties'))}>"
        case {"type": "array"}:
            return f"Array<{type_of(rule.get('items'))}>"
        case {"type": str(kind)}:
            return _SIMPLE.get(kind, "null")
    return "any"


if __name__ == "__main__":
    schemas = openapi.document([route for route, _ in ROUTES])["components"]["schemas"]
    lines = [f"  type {name} = {type_of(rule)};" for name, rule in schemas.items()]
    print("declare namespace Api {", *lines, "}", sep="\n")
