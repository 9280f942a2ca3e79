"""The application. Every request gets an id, CORS headers and a record here."""

import asyncio
import functools
import os
import re

from aiohttp import web
from aiohttp.typedefs import Handler

# Importing these modules declares their routes.
from homeiq_executor.api import (  # noqa: F401
    approvals,
    console,
    execute,
    links,
    monitoring,
    openapi,
    programs,
    runs,
)
from homeiq_executor.api.mcp import endpoint
from homeiq_executor.api.route import ROUTES, Incoming, Route, RouteHandler, Service, problem, serve
from homeiq_executor.api.server import UNAUTHENTICATED, UnauthenticatedConnections
from homeiq_executor.errors import Reason, Refused
from homeiq_executor.events import Finished
from homeiq_executor.record import Origin, Record

_SERVICE = web.AppKey("service", Service)
_INCOMING = web.RequestKey("incoming", Incoming)
_ID = web.RequestKey("id", str)
_REQUEST_ID = re.compile(r"[A-Za-z0-9._-]{1,64}")
_ALLOWED_HEADERS = (
    "Authorization, Content-Type, X-Executor-Token, X-Request-ID, "
    "MCP-Protocol-Version, Mcp-Method, Mcp-Name"
)


def make_app(service: Service) -> web.Application:
    app = web.Application(middlewares=[_around_request])
    app[_SERVICE] = service
    app[UNAUTHENTICATED] = UnauthenticatedConnections()
    app.add_routes(
        web.route(route.method, route.path, functools.partial(_serve, route, handler))
        for route, handler in ROUTES
    )
    app.on_response_prepare.append(_add_usual_headers)
    endpoint.set_up(app)
    return app


async def _serve(route: Route, handler: RouteHandler, request: web.Request) -> web.StreamResponse:
    return await serve(route, handler, request[_INCOMING])


@web.middleware
async def _around_request(request: web.Request, handler: Handler) -> web.StreamResponse:
    offered, resource = request.headers.get("X-Request-ID", ""), request.match_info.route.resource
    # Only the caller's own links are made from the scheme, so a proxy's header can be believed.
    scheme = "https" if request.headers.get("X-Forwarded-Proto") == "https" else request.scheme
    origin = Origin(
        request_id=offered if _REQUEST_ID.fullmatch(offered) else os.urandom(16).hex(),
        source=request.remote or "unknown",
        route=resource.canonical if resource else "unmatched",
        method=request.method,
        url=f"{scheme}://{request.host}",
    )
    request[_ID] = origin.request_id
    incoming = request[_INCOMING] = Incoming(request, request.app[_SERVICE], origin)
    try:
        if unmatched := request.match_info.http_exception:
            response: web.StreamResponse = _without_a_route(request, unmatched)
        else:
            response = await handler(request)
        origin.status = response.status
        return response
    except asyncio.CancelledError:
        origin.outcome = "abandoned"
        raise
    finally:
        del request[_INCOMING]  # The two refer to each other, which would keep the body in memory.
        if not (incoming.ticket and incoming.ticket.run):  # A run reports its own end.
            finished = Finished(Record(origin, origin.seconds(), origin.outcome))
            # aiohttp writes the reply before it next yields to the loop, so this comes after.
            asyncio.get_running_loop().call_soon(incoming.executor.events.emit, finished)


def _without_a_route(request: web.Request, error: web.HTTPException) -> web.Response:
    """Answer a CORS preflight with the path's own methods, or else give aiohttp's 404 or 405."""
    methods = error.headers.get("Allow")
    if request.method == "OPTIONS" and "Access-Control-Request-Method" in request.headers:
        if not _allowed_origin(request):
            return problem(Refused(Reason.INVALID, "This origin is not in ALLOWED_ORIGINS"))
        if methods:
            allowed = {
                "Allow-Methods": methods.replace(",", ", "),
                "Allow-Headers": _ALLOWED_HEADERS,
                "Max-Age": "600",
            }
            return web.Response(
                headers={f"Access-Control-{name}": value for name, value in allowed.items()}
            )
    headers = {"Allow": methods} if methods else None
    return web.json_response({"detail": error.reason}, status=error.status, headers=headers)


async def _add_usual_headers(request: web.Request, response: web.StreamResponse) -> None:
    if request_id := request.get(_ID):
        response.headers["X-Request-ID"] = request_id
    response.headers["Vary"] = "Origin"
    if allowed := _allowed_origin(request):
        response.headers["Access-Control-Allow-Origin"] = allowed
        response.headers["Access-Control-Expose-Headers"] = "X-Request-ID, Retry-After"


def _allowed_origin(request: web.Request) -> str | None:
    origin = request.headers.get("Origin")
    return origin if origin in request.app[_SERVICE].executor.settings.allowed_origins else None
