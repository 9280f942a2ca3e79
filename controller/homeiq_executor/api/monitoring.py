"""The routes by which an operator watches the service."""

from aiohttp import web

from homeiq_executor.api.auth import authenticate
from homeiq_executor.api.errors import HttpError
from homeiq_executor.api.health import current_health
from homeiq_executor.api.keys import EXECUTOR, TELEMETRY
from homeiq_executor.api.middleware import problem
from homeiq_executor.api.openapi import Route
from homeiq_executor.api.page.view import console_page, status_page
from homeiq_executor.telemetry.metrics import MEDIA_TYPE
from homeiq_executor.tools.callers import OPERATOR


async def metrics(request: web.Request) -> web.Response:
    app = request.app
    telemetry = app[TELEMETRY]
    text = telemetry.metrics.text(
        current_health(app), app[EXECUTOR].report(), telemetry.audit.spool
    )
    return web.Response(body=text, headers={"Content-Type": MEDIA_TYPE})


async def status(request: web.Request) -> web.Response:
    try:
        authenticate(request, only=OPERATOR, basic=True)
    except HttpError as error:
        challenge = {"WWW-Authenticate": 'Basic realm="The password is EXECUTOR_API_TOKEN"'}
        return problem(error.status, error.detail, challenge)
    app = request.app
    return status_page(current_health(app), app[EXECUTOR].report(), app[TELEMETRY].recent)


async def console(request: web.Request) -> web.Response:
    executor = request.app[EXECUTOR]
    return console_page(executor.settings, executor.imports)


async def to_console(request: web.Request) -> web.Response:
    """Redirect with a relative URL, so that it also works under a proxy's path prefix."""
    location = "console" if request.path == "/" else "../console"
    return web.Response(status=302, headers={"Location": location})


ROUTES: tuple[Route, ...] = (
    Route("GET", "/metrics", metrics, "Prometheus metrics", "text/plain"),
    Route("GET", "/status", status, "The pool and recent runs", "text/html", refusals=(401,)),
    Route("GET", "/console", console, "Try code, and decide approvals", "text/html"),
    Route("GET", "/console/", to_console, "Leads to the console", "text/html", statuses=(302,)),
    Route("GET", "/", to_console, "Leads to the console", "text/html", statuses=(302,)),
)
