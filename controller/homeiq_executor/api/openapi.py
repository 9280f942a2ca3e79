"""The OpenAPI document, made from the routes and their schemas."""

import re
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

from aiohttp import web
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from homeiq_executor import __version__
from homeiq_executor.api.auth import Who
from homeiq_executor.api.route import ROUTES, Incoming, Route
from homeiq_executor.schemas import Problem

_SCHEMAS = "#/components/schemas/{model}"


@Route("GET", "/openapi.json", "This document", who=Who.ANYONE, reply="application/json")
async def openapi(_incoming: Incoming) -> web.Response:
    # Some clients add a slash to a path, and the document does not list that spelling.
    routes = [route for route, _ in ROUTES if route.path != "/mcp/"]
    return web.json_response(document(routes))


def document(routes: Sequence[Route]) -> dict[str, Any]:
    used = [Problem, *(model for route in routes for model in (route.body, route.reply))]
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
    bodies = dict.fromkeys(route.statuses, route.reply) | dict.fromkeys(route.all_refusals, Problem)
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
    if route.body:
        operation["requestBody"] = {"required": True, "content": _content(route.body)}
    if route.who is not Who.ANYONE:
        operation["security"] = [{"token": []}, {"bearer": []}]
    return operation


def _content(body: type[BaseModel] | str) -> dict[str, object]:
    if isinstance(body, str):
        return {body: {}}
    return {"application/json": {"schema": {"$ref": _SCHEMAS.format(model=body.__name__)}}}
