"""The routes of saved programs."""

import functools

from aiohttp import web

from homeiq_executor import schemas
from homeiq_executor.api.auth import Who
from homeiq_executor.api.replies import Replier
from homeiq_executor.api.route import Incoming, Route, reply
from homeiq_executor.errors import Reason, Refused
from homeiq_executor.programs.registry import Programs
from homeiq_executor.programs.running import run_program
from homeiq_executor.schemas import SavedProgram
from homeiq_executor.tools.callers import ADMIN

_ONE = "/programs/{name}"
_Route = functools.partial(Route, refusals=[404, 409, 503])
_Deciding = functools.partial(_Route, body=schemas.ProgramDecision, reply=SavedProgram)
_Running = functools.partial(_Route, runs_code=True, reply=schemas.ExecuteReply)


def _programs(incoming: Incoming) -> Programs:
    if incoming.service.programs is None:
        why = "they need STATE_DIR and ADMIN_TOKEN, and stay off once scripts/deploy has moved them"
        raise Refused(Reason.NOT_FOUND, f"Programs are off: {why}")
    return incoming.service.programs


def _name(incoming: Incoming) -> str:
    return incoming.http.match_info["name"]


@_Route(
    "GET",
    "/programs",
    "The programs that this token may run or has proposed",
    who=Who.CALLER_OR_ADMIN,
    reply=schemas.ProgramList,
)
async def list_programs(incoming: Incoming) -> schemas.ProgramList:
    return schemas.ProgramList(
        await _programs(incoming).summaries(incoming.caller, incoming.origin.url)
    )


@_Route("GET", _ONE, "A program with its code", who=Who.CALLER_OR_ADMIN, reply=schemas.Program)
async def show(incoming: Incoming) -> schemas.Program:
    return await _details(incoming)


async def _details(incoming: Incoming) -> schemas.Program:
    return await _programs(incoming).details(_name(incoming), incoming.caller, incoming.origin.url)


@Route(
    "PUT",
    _ONE,
    "Propose a version, or as the admin make it active",
    who=Who.CALLER_OR_ADMIN,
    body=schemas.Proposal,
    admitted=True,
    reply=SavedProgram,
    statuses=[200, 202],
    refusals=[403, 404, 409],
)
async def put(incoming: Incoming) -> web.Response:
    caller, broker = incoming.caller, incoming.executor.broker
    tools = broker.tools if caller is ADMIN else broker.granted(caller)
    saved = await _programs(incoming).put(_name(incoming), incoming.body, caller, tools)
    return reply(saved, 200 if saved.status == "active" else 202)


@_Route("DELETE", _ONE, "Remove it", who=Who.ADMIN, reply=SavedProgram)
async def remove(incoming: Incoming) -> SavedProgram:
    return await _programs(incoming).remove(_name(incoming))


@_Deciding(
    "POST", f"{_ONE}/approve", "Approve its proposal", who=Who.ADMIN, body=schemas.ProgramApproval
)
async def approve(incoming: Incoming) -> SavedProgram:
    shown: schemas.ProgramApproval = incoming.body
    return await _programs(incoming).approve(_name(incoming), shown.sha256, shown.writes)


@_Deciding("POST", f"{_ONE}/reject", "Reject its proposal", who=Who.ADMIN)
async def reject(incoming: Incoming) -> SavedProgram:
    return await _programs(incoming).reject(_name(incoming), incoming.body.sha256)


@_Route("POST", f"{_ONE}/pause", "Disarm its triggers", who=Who.ADMIN, reply=schemas.Program)
async def pause(incoming: Incoming) -> schemas.Program:
    await _programs(incoming).pause(_name(incoming))
    return await _details(incoming)


@_Route("POST", f"{_ONE}/resume", "Arm them again", who=Who.ADMIN, reply=schemas.Program)
async def resume(incoming: Incoming) -> schemas.Program:
    await _programs(incoming).resume(_name(incoming))
    return await _details(incoming)


@_Running(
    "POST",
    f"{_ONE}/try",
    "Run its active version, or dry-run its proposal",
    who=Who.ADMIN,
    body=schemas.ProgramTrial,
)
@_Running(
    "POST", f"{_ONE}/run", "Run its active version", who=Who.CALLER, body=schemas.ProgramRequest
)
async def run(incoming: Incoming) -> web.StreamResponse:
    assert incoming.ticket
    replier, body = Replier(incoming.http), incoming.body or b"{}"
    started = await run_program(
        _programs(incoming), incoming.ticket, _name(incoming), body, replier.listener
    )
    del body, incoming.body  # Only the run keeps the arguments and the files, while it needs them.
    return await replier.answer(started)
