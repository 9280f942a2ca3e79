"""The routes that only ADMIN_TOKEN opens."""

import pydantic
from aiohttp import web

from homeiq_executor.api.auth import authenticate
from homeiq_executor.api.errors import HttpError
from homeiq_executor.api.keys import EXECUTOR, TELEMETRY
from homeiq_executor.api.middleware import reply
from homeiq_executor.api.openapi import Route
from homeiq_executor.schemas import ApprovalList, Decision
from homeiq_executor.telemetry.history import PastRuns
from homeiq_executor.tools.callers import ADMIN


def _unstored(response: web.Response) -> web.Response:
    response.headers["Cache-Control"] = "no-store"
    return response


async def approvals(request: web.Request) -> web.Response:
    authenticate(request, only=ADMIN)
    waiting = request.app[EXECUTOR].approvals.waiting.values()
    return _unstored(reply(ApprovalList([question.shown for question in waiting])))


async def decide(request: web.Request) -> web.Response:
    authenticate(request, only=ADMIN)
    try:
        decision = Decision.model_validate_json(await request.read())
    except pydantic.ValidationError:
        raise HttpError(422, 'The body must be {"approve": true} or {"approve": false}') from None
    desk = request.app[EXECUTOR].approvals
    if not desk.decide(request.match_info["id"], approve=decision.approve, by="admin"):
        raise HttpError(404, "No such call waits: it may have been decided, expired or withdrawn")
    return reply(decision)


async def runs(request: web.Request) -> web.Response:
    authenticate(request, only=ADMIN)
    history = request.app[TELEMETRY].history
    if not history.most_runs:
        raise HttpError(404, "Runs are not kept, since RUN_HISTORY is 0")
    return _unstored(web.Response(body=history.as_json(), content_type="application/json"))


ROUTES: tuple[Route, ...] = (
    Route(
        "GET",
        "/approvals",
        approvals,
        "The calls that wait, for the admin",
        ApprovalList,
        refusals=(401,),
    ),
    Route(
        "POST",
        "/approvals/{id}",
        decide,
        "Approve or deny a call, as the admin",
        Decision,
        request=Decision,
        refusals=(401, 404, 422),
    ),
    Route("GET", "/runs", runs, "The latest runs, for the admin", PastRuns, refusals=(401, 404)),
)
