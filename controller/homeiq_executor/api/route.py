"""The one way in. A route's decorator says who may call it, what it takes and what it gives.

From that, `serve` checks the token, admits the request and reads its body, before the handler is
called. The OpenAPI document and CORS come from the same declaration.
"""

import asyncio
import contextlib
import json
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web
from pydantic import BaseModel

from homeiq_executor.api import bodies
from homeiq_executor.api.auth import Tokens, Who
from homeiq_executor.api.server import UNAUTHENTICATED
from homeiq_executor.errors import Reason, Refused, logged_failure
from homeiq_executor.execution import intake
from homeiq_executor.execution.executor import Executor, Ticket
from homeiq_executor.home.phone.notifier import Notifier
from homeiq_executor.programs.registry import Programs
from homeiq_executor.record import Origin
from homeiq_executor.store.runs import RunStore
from homeiq_executor.system.offload import SMALL_BYTES
from homeiq_executor.telemetry.observer import Telemetry
from homeiq_executor.tools.callers import Caller


@dataclass(frozen=True)
class Service:
    """The parts that the routes use."""

    executor: Executor
    tokens: Tokens
    telemetry: Telemetry
    runs: RunStore
    programs: Programs | None
    phone: Notifier | None
    # Requests to reload the tools file. Each future gets None, or why the file was refused.
    reloads: asyncio.Queue[asyncio.Future[str | None]] = field(default_factory=asyncio.Queue)
    started: float = field(default_factory=time.monotonic)


@dataclass
class Incoming:
    """One request, as its handler gets it."""

    http: web.Request
    service: Service
    origin: Origin
    caller: Caller = field(default=Caller(""))  # Nameless where the route needs no token
    ticket: Ticket | None = None  # If the route is `admitted`
    body: Any = None  # The route's `body` model, or the bytes if the route `runs_code`

    @property
    def executor(self) -> Executor:
        return self.service.executor


RouteHandler = Callable[[Incoming], Awaitable[web.StreamResponse | BaseModel]]


async def _as_problem(_incoming: Incoming, refusal: Refused) -> web.Response:
    return problem(refusal)


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    summary: str
    who: Who = field(kw_only=True)
    reply: type[BaseModel] | str = field(kw_only=True)  # A schema, or else a media type
    body: type[BaseModel] | None = None
    admitted: bool = False  # It counts against the caller's rate, and takes a place in the queue.
    runs_code: bool = False  # It is admitted, and the handler parses its body, which may be large.
    statuses: Sequence[int] = (200,)  # Those whose body is `reply`
    refusals: Sequence[int] = ()  # Beside those that follow from the other fields
    refuse: Callable[[Incoming, Refused], Awaitable[web.Response]] = _as_problem

    def __call__(self, handler: RouteHandler) -> RouteHandler:
        ROUTES.append((self, handler))
        return handler

    @property
    def all_refusals(self) -> list[int]:
        statuses = set(self.refusals)
        if self.who is not Who.ANYONE:
            statuses.add(401)
        if self.body:
            statuses |= {400, 408, 413, 422}
        if self.admitted or self.runs_code:
            statuses |= {429, 500, 503}
        return sorted(statuses)


ROUTES: list[tuple[Route, RouteHandler]] = []


async def serve(route: Route, handler: RouteHandler, incoming: Incoming) -> web.StreamResponse:
    try:
        with contextlib.ExitStack() as admission:
            _authenticate(route, incoming)
            url = incoming.http.rel_url
            if url.raw_query_string and any(map(intake.DRY_RUN.search, url.query)):
                raise Refused(
                    Reason.MALFORMED,
                    "`dry_run` is not read from a URL, so nothing was done. Put it in the body",
                )
            if route.admitted or route.runs_code:
                admitted = incoming.executor.admitted(incoming.caller, incoming.origin)
                incoming.ticket = admission.enter_context(admitted)
            incoming.body = await _read_body(route, incoming)
            answer = await handler(incoming)
            return reply(answer) if isinstance(answer, BaseModel) else answer
    except Refused as error:
        refusal = error.with_traceback(None)  # The traceback would keep the body in memory.
    except Exception:
        refusal = logged_failure(incoming.origin.request_id)
    incoming.origin.outcome = "internal_error" if refusal.reason is Reason.FAILED else "refused"
    return await route.refuse(incoming, refusal)


def _authenticate(route: Route, incoming: Incoming) -> None:
    if route.who is not Who.ANYONE:
        incoming.caller = incoming.service.tokens.authenticate(incoming.http.headers, route.who)
        incoming.origin.caller = incoming.caller.name
        incoming.http.app[UNAUTHENTICATED].discard(incoming.http.protocol)


async def _read_body(route: Route, incoming: Incoming) -> object:
    if route.runs_code and incoming.ticket:
        limit = intake.max_body_bytes(incoming.executor.settings)
        return await bodies.read_body(incoming.http, limit, incoming.ticket.memory.request)
    if route.body:
        data = await bodies.read_body(incoming.http, SMALL_BYTES, None)
        return intake.validated(route.body, intake.parse_json(data, context_at_depth=1)[0])
    return None


def reply(model: BaseModel, status: int = 200) -> web.Response:
    body = model.__pydantic_serializer__.to_json(model)
    headers = {"Cache-Control": "no-store"}
    return web.Response(body=body, status=status, headers=headers, content_type="application/json")


def problem(refusal: Refused, **members: object) -> web.Response:
    body = json.dumps({"detail": refusal.detail, **refusal.more, **members}).encode()
    response = web.Response(body=body, status=refusal.reason.value, content_type="application/json")
    if refusal.retry_after:
        response.headers["Retry-After"] = str(refusal.retry_after)
    if refusal.reason is Reason.NO_TOKEN:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response
