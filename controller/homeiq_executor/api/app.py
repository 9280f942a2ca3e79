"""The routes, and the application that serves them."""

import time

from aiohttp import web

from homeiq_executor import schemas
from homeiq_executor.api import (
    admin,
    execute,
    health,
    keys,
    links,
    monitoring,
    openapi,
    programs,
    runs,
    tools,
)
from homeiq_executor.api.auth import TOKENS, Tokens
from homeiq_executor.api.mcp import route as mcp_route
from homeiq_executor.api.middleware import around_request
from homeiq_executor.api.openapi import Route
from homeiq_executor.api.server import UNAUTHENTICATED, UnauthenticatedConnections
from homeiq_executor.execution.executor import Executor
from homeiq_executor.programs.registry import Programs
from homeiq_executor.store.runs import RunStore
from homeiq_executor.telemetry.observer import Telemetry


async def _openapi(_request: web.Request) -> web.Response:
    return web.json_response(openapi.document(ROUTES))


ROUTES: tuple[Route, ...] = (
    Route(
        "POST",
        "/execute",
        execute.execute,
        "Run Python in a fresh sandbox. With Accept: application/x-ndjson, the reply is streamed",
        schemas.ExecuteReply,
        request=schemas.ExecuteRequest,
        refusals=(400, 401, 408, 413, 422, 429, 500, 503),
    ),
    Route(
        "POST",
        "/dry-run",
        execute.dry_run,
        "The same, but writes are planned and not sent",
        schemas.ExecuteReply,
        request=schemas.ExecuteRequest,
        refusals=(400, 401, 408, 413, 422, 429, 500, 503),
    ),
    Route(
        "GET", "/health", health.health, "Whether code can run", schemas.Health, statuses=(200, 503)
    ),
    Route(
        "GET",
        "/ready",
        health.ready,
        "Whether a run would be admitted",
        schemas.Readiness,
        statuses=(200, 503),
    ),
    Route("GET", "/pool", health.pool, "The warm pool", schemas.PoolReport, refusals=(401,)),
    *monitoring.ROUTES,
    *tools.ROUTES,
    *admin.ROUTES,
    *runs.ROUTES,
    *links.ROUTES,
    *programs.ROUTES,
    Route("GET", "/openapi.json", _openapi, "This document", "application/json"),
)


def make_app(
    executor: Executor,
    tokens: Tokens,
    telemetry: Telemetry,
    store: RunStore,
    saved: Programs | None,
) -> web.Application:
    app = web.Application(middlewares=[around_request])
    app[keys.EXECUTOR] = executor
    app[keys.STARTED] = time.monotonic()
    app[keys.TELEMETRY] = telemetry
    app[keys.RUNS] = store
    app[keys.PROGRAMS] = saved
    app[TOKENS] = tokens
    app[UNAUTHENTICATED] = UnauthenticatedConnections()
    app.add_routes(web.route(route.method, route.path, route.handler) for route in ROUTES)
    mcp_route.set_up(app)
    return app
