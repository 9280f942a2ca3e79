"""The routes that only ADMIN_TOKEN opens."""

import pydantic
from aiohttp import web

from homeiq_executor.api.auth import authenticate
from homeiq_executor.api.errors import HttpError
from homeiq_executor.api.keys import EXECUTOR
from homeiq_executor.api.middleware import reply
from homeiq_executor.api.openapi import Route
from homeiq_executor.schemas import ApprovalList, Decision, EndedApprovalList
from homeiq_executor.tools.callers import ADMIN


async def approvals(request: web.Request) -> web.Response:
    authenticate(request, only=ADMIN)
    waiting = request.app[EXECUTOR].approvals.waiting.values()
    return reply(ApprovalList([call.shown for call in waiting]), private=True)


async def decide(request: web.Request) -> web.Response:
    authenticate(request, only=ADMIN)
    try:
        decision = Decision.model_validate_json(await request.read())
    except pydantic.ValidationError:
        raise HttpError(422, 'The body must be {"approve": true} or {"approve": false}') from None
    approvals, question_id = request.app[EXECUTOR].approvals, request.match_info["id"]
    if approvals.decide(question_id, approve=decision.approve, by="admin"):
        return reply(decision)
    for ended in approvals.ended(question_id):
        detail = f"No such call waits: its question has ended as {ended.state}"
        raise HttpError(404, detail, state=ended.state, by=ended.by)
    raise HttpError(404, "No such call waits: it may have been decided, expired or withdrawn")


async def ended_approvals(request: web.Request) -> web.Response:
    authenticate(request, only=ADMIN)
    return reply(EndedApprovalList(request.app[EXECUTOR].approvals.ended()), private=True)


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
        "GET",
        "/approvals/ended",
        ended_approvals,
        "What became of the latest questions, for the admin",
        EndedApprovalList,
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
)
