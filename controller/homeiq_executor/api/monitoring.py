"""The routes by which an operator watches the service."""

import time
from datetime import UTC, datetime

from aiohttp import web

from homeiq_executor import __version__
from homeiq_executor.api.auth import Who
from homeiq_executor.api.page.view import status_page
from homeiq_executor.api.route import Incoming, Route, Service, problem, reply
from homeiq_executor.errors import Reason, Refused
from homeiq_executor.schemas import Health, HealthStatus, PoolReport, Readiness
from homeiq_executor.telemetry.metrics import MEDIA_TYPE


def current_health(service: Service) -> Health:
    executor = service.executor
    fatal = {
        "The service is stopping": executor.admission.closed,
        "No sandbox can be made": not executor.pool.can_serve,
    }
    audit_trouble = service.telemetry.audit.spool.trouble
    lesser = {
        "The last sandbox failed to start": executor.pool.failures_in_a_row > 0,
        "The last sandbox with packages failed to start": executor.packages_are_failing,
        f"The audit log {audit_trouble}": audit_trouble is not None,
    }
    problems = [text for text, holds in (fatal | lesser).items() if holds]
    programs = service.programs
    parts = (
        service.runs,
        programs and programs.database,
        programs and programs.arming,
        service.phone,
    )
    problems += [part.trouble for part in parts if part and part.trouble]
    status: HealthStatus = "degraded" if problems else "healthy"
    return Health(
        status="unhealthy" if any(fatal.values()) else status,
        service=executor.settings.service_name,
        version=__version__,
        uptime_seconds=round(time.monotonic() - service.started, 3),
        timestamp=datetime.now(UTC).isoformat(),
        mcp_initialized=executor.pool.was_ready,
        isolation=executor.backend.isolation,
        problems=problems,
        questions_waiting=len(executor.approvals.waiting),
    )


@Route("GET", "/health", "Whether code can run", who=Who.ANYONE, reply=Health, statuses=[200, 503])
async def health(incoming: Incoming) -> web.Response:
    report = current_health(incoming.service)
    return reply(report, 503 if report.status == "unhealthy" else 200)


@Route(
    "GET", "/ready", "Whether there is room", who=Who.ANYONE, reply=Readiness, statuses=[200, 503]
)
async def ready(incoming: Incoming) -> web.Response:
    executor = incoming.executor
    admits = (
        executor.admission.has_room(1 + len(executor.broker.catalogue.callers))
        and executor.pool.can_serve
        and not executor.draining
    )
    return reply(Readiness(ready=admits), 200 if admits else 503)


@Route("GET", "/pool", "The warm pool", who=Who.OPERATOR, reply=PoolReport)
async def pool(incoming: Incoming) -> PoolReport:
    return incoming.executor.report()


@Route("GET", "/metrics", "Prometheus metrics", who=Who.ANYONE, reply="text/plain")
async def metrics(incoming: Incoming) -> web.Response:
    telemetry, health = incoming.service.telemetry, current_health(incoming.service)
    text = telemetry.metrics.text(health, incoming.executor.report(), telemetry.audit.spool)
    return web.Response(body=text, headers={"Content-Type": MEDIA_TYPE})


async def _ask_for_a_password(incoming: Incoming, refusal: Refused) -> web.Response:
    response = problem(refusal)
    if refusal.reason is Reason.NO_TOKEN:
        hint = "The password is ADMIN_TOKEN or EXECUTOR_API_TOKEN"
        if "text/html" in incoming.http.headers.get("Accept", ""):
            response = web.Response(status=401, text=f"Reload, and give any user name. {hint}.")
        response.headers["WWW-Authenticate"] = f'Basic realm="{hint}"'
    return response


@Route(
    "GET",
    "/status",
    "The pool and recent runs",
    who=Who.OPERATOR_IN_A_BROWSER,
    reply="text/html",
    refuse=_ask_for_a_password,
)
async def status(incoming: Incoming) -> web.Response:
    service = incoming.service
    return status_page(current_health(service), service.executor.report(), service.telemetry.recent)
