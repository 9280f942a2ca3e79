"""What every request goes through: an id, a record, CORS, and errors that give nothing away."""

import asyncio
import json
import logging
import os
import re
import time

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel

from homeiq_executor.api.errors import HttpError
from homeiq_executor.api.keys import EXECUTOR, RECORD
from homeiq_executor.execution.errors import RequestRefused
from homeiq_executor.execution.record import Record

log = logging.getLogger(__name__)

_REQUEST_ID = re.compile(r"[A-Za-z0-9._-]{1,64}")
_OUR_HEADERS = "Authorization, Content-Type, X-Executor-Token, X-Request-ID"
_MCP_HEADERS = "MCP-Protocol-Version, Mcp-Method, Mcp-Name"
_PREFLIGHT = (
    ("Access-Control-Allow-Methods", "GET, POST"),
    ("Access-Control-Allow-Headers", f"{_OUR_HEADERS}, {_MCP_HEADERS}"),
    ("Access-Control-Max-Age", "600"),
)


def reply(model: BaseModel, status: int = 200, *, private: bool = False) -> web.Response:
    body = model.__pydantic_serializer__.to_json(model)
    headers = {"Cache-Control": "no-store"} if private else None
    return web.Response(body=body, status=status, headers=headers, content_type="application/json")


def problem(
    status: int, detail: object, headers: dict[str, str] | None = None, **more: object
) -> web.Response:
    body = json.dumps({"detail": detail, **more}).encode()
    return web.Response(body=body, status=status, headers=headers, content_type="application/json")


@web.middleware
async def around_request(request: web.Request, handler: Handler) -> web.StreamResponse:
    offered = request.headers.get("X-Request-ID", "")
    resource = request.match_info.route.resource
    record = request[RECORD] = Record(
        request_id=offered if _REQUEST_ID.fullmatch(offered) else os.urandom(16).hex(),
        source=request.remote or "unknown",
        route=resource.canonical if resource else "unmatched",
        method=request.method,
        origin=f"{_scheme(request)}://{request.host}",
    )
    began = time.perf_counter()
    try:
        response = await _answer(request, handler, record)
    except asyncio.CancelledError:
        record.outcome = record.outcome or "abandoned"
        raise
    finally:
        record.seconds = time.perf_counter() - began
        if record.run_id is None:  # A run hands in its own record, once its calls have ended.
            # aiohttp writes the reply before it next yields to the loop, so this comes after.
            asyncio.get_running_loop().call_soon(request.app[EXECUTOR].on_record, record)
    record.status = response.status
    if not response.prepared:
        add_usual_headers(request, response)
    return response


def _scheme(request: web.Request) -> str:
    """Only the caller's own links are made from this, so a proxy's header can be believed."""
    return "https" if request.headers.get("X-Forwarded-Proto") == "https" else request.scheme


def add_usual_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers["X-Request-ID"] = request[RECORD].request_id
    response.headers["Vary"] = "Origin"
    if origin := allowed_origin(request):
        response.headers["Access-Control-Allow-Origin"] = origin
        response.headers["Access-Control-Expose-Headers"] = "X-Request-ID, Retry-After"


def allowed_origin(request: web.Request) -> str | None:
    origin = request.headers.get("Origin")
    return origin if origin in request.app[EXECUTOR].settings.allowed_origins else None


async def _answer(request: web.Request, handler: Handler, record: Record) -> web.StreamResponse:
    if request.method == "OPTIONS" and "Access-Control-Request-Method" in request.headers:
        if allowed_origin(request):
            return web.Response(headers=_PREFLIGHT)
        return problem(400, "This origin is not in ALLOWED_ORIGINS")
    try:
        return await handler(request)
    except (HttpError, RequestRefused) as raised:
        refusal = HttpError.of(raised)
        return problem(refusal.status, refusal.detail, refusal.headers, **refusal.more)
    except web.HTTPException as error:
        allow = error.headers.get("Allow")
        return problem(error.status, error.reason, {"Allow": allow} if allow else None)
    except Exception:
        return problem(500, our_failure(record).detail)


def our_failure(record: Record) -> HttpError:
    """Log the current exception, and return a 500 that reveals none of its details."""
    log.exception("Request %s failed", record.request_id)
    return HttpError(
        500, f"The service failed. Its log has the cause under request {record.request_id}"
    )
