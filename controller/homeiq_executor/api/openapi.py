"""The OpenAPI document, made from the routes and their schemas."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from aiohttp.typedefs import Handler
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from homeiq_executor import __version__
from homeiq_executor.schemas import Problem

_SCHEMAS = "#/components/schemas/{model}"


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    handler: Handler
    summary: str
    reply: type[BaseModel] | str  # A schema, or the media type of a reply that has none
    request: type[BaseModel] | None = None
    statuses: tuple[int, ...] = (200,)  # The statuses whose body is `reply`
    # The statuses whose body is a `Problem`. Listing 401 marks the route as needing a token.
    refusals: tuple[int, ...] = ()


def document(routes: Sequence[Route]) -> dict[str, Any]:
    used = [Problem, *(model for route in routes for model in (route.request, route.reply))]
    models = dict.fromkeys(model for model in used if isinstance(model, type))
    _, schemas = models_json_schema(
        [(model, "validation") for model in models], ref_template=_SCHEMAS
    )
    paths: dict[str, dict[str, object]] = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route)
    return {
        "openapi": "3.1.0",
        "info": {"title": "homeiq-executor", "version": __version__},
        "paths": paths,
        "components": {
            "schemas": schemas["$defs"],
            "securitySchemes": {
                "token": {"type": "apiKey", "in": "header", "name": "X-Executor-Token"},
                "bearer": {"type": "http", "scheme": "bearer"},
            },
        },
    }


def _operation(route: Route) -> dict[str, object]:
    bodies = dict.fromkeys(route.statuses, route.reply) | dict.fromkeys(route.refusals, Problem)
    operation: dict[str, object] = {
        "summary": route.summary,
        "responses": {
            str(status): {"description": HTTPStatus(status).phrase, "content": _content(body)}
            for status, body in bodies.items()
        },
    }
    if names := re.findall(r"\{(\w+)\}", route.path):
        operation["parameters"] = [
            {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
            for name in names
        ]
    if route.request:
        operation["requestBody"] = {"required": True, "content": _content(route.request)}
    if HTTPStatus.UNAUTHORIZED in route.refusals:
        operation["security"] = [{"token": []}, {"bearer": []}]
    return operation


def _content(body: type[BaseModel] | str) -> dict[str, object]:
    if isinstance(body, str):
        return {body: {}}
    return {"application/json": {"schema": {"$ref": _SCHEMAS.format(model=body.__name__)}}}
