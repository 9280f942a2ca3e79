"""GET /health, /ready and /pool"""

import time
from datetime import UTC, datetime

from aiohttp import web

from homeiq_executor import __version__
from homeiq_executor.api.auth import authenticate
from homeiq_executor.api.keys import EXECUTOR, PHONE, PROGRAMS, RUNS, STARTED, TELEMETRY
from homeiq_executor.api.middleware import reply
from homeiq_executor.schemas import Health, HealthStatus, Readiness
from homeiq_executor.tools.callers import OPERATOR


def current_health(app: web.Application) -> Health:
    executor = app[EXECUTOR]
    fatal = {
        "The service is stopping": executor.admission.closed,
        "No sandbox can be made": not executor.pool.can_serve,
    }
    audit_trouble = app[TELEMETRY].audit.spool.trouble
    lesser = {
        "The last sandbox failed to start": executor.pool.failures_in_a_row > 0,
        "The last sandbox with packages failed to start": executor.packages_are_failing,
        f"The audit log {audit_trouble}": audit_trouble is not None,
    }
    problems = [text for text, holds in (fatal | lesser).items() if holds]
    programs = app[PROGRAMS]
    problems += filter(None, [app[RUNS].trouble, programs.database.trouble if programs else None])
    if (phone := app.get(PHONE)) and phone.trouble:
        problems.append(phone.trouble)
    status: HealthStatus = "degraded" if problems else "healthy"
    return Health(
        status="unhealthy" if any(fatal.values()) else status,
        service=executor.settings.service_name,
        version=__version__,
        uptime_seconds=round(time.monotonic() - app[STARTED], 3),
        timestamp=datetime.now(UTC).isoformat(),
        mcp_initialized=executor.pool.was_ready,
        isolation=executor.backend.isolation,
        problems=problems,
        questions_waiting=len(executor.approvals.waiting),
    )


async def health(request: web.Request) -> web.Response:
    report = current_health(request.app)
    return reply(report, 503 if report.status == "unhealthy" else 200)


async def ready(request: web.Request) -> web.Response:
    executor = request.app[EXECUTOR]
    admits = (
        executor.admission.has_room(1 + len(executor.broker.catalogue.callers))
        and executor.pool.can_serve
        and not executor.draining
    )
    return reply(Readiness(ready=admits), 200 if admits else 503)


async def pool(request: web.Request) -> web.Response:
    authenticate(request, only=OPERATOR)
    return reply(request.app[EXECUTOR].report())
