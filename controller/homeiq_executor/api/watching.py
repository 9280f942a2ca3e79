"""The routes by which an operator watches the service."""

from aiohttp import web

from homeiq_executor.api.health import current_health
from homeiq_executor.api.keys import EXECUTOR, TELEMETRY
from homeiq_executor.api.openapi import Route
from homeiq_executor.telemetry.metrics import MEDIA_TYPE


async def metrics(request: web.Request) -> web.Response:
    app = request.app
    telemetry = app[TELEMETRY]
    text = telemetry.metrics.text(
        current_health(app), app[EXECUTOR].report(), telemetry.audit.spool
    )
    return web.Response(body=text, headers={"Content-Type": MEDIA_TYPE})


ROUTES: tuple[Route, ...] = (Route("GET", "/metrics", metrics, "Prometheus metrics", "text/plain"),)
