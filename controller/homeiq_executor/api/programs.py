"""The routes of saved programs."""

import asyncio

from aiohttp import web

from homeiq_executor import schemas
from homeiq_executor.api import bodies, execute
from homeiq_executor.api.auth import authenticate
from homeiq_executor.api.errors import HttpError
from homeiq_executor.api.keys import EXECUTOR, PROGRAMS, RECORD
from homeiq_executor.api.middleware import reply
from homeiq_executor.api.openapi import Route
from homeiq_executor.execution import intake
from homeiq_executor.execution.submission import Submission
from homeiq_executor.programs.registry import Programs, version_for
from homeiq_executor.system.offload import SMALL_BYTES
from homeiq_executor.tools.callers import ADMIN, Caller


def _programs(request: web.Request) -> Programs:
    if (programs := request.app[PROGRAMS]) is None:
        raise HttpError(404, "Programs are off: they need STATE_DIR and ADMIN_TOKEN")
    return programs


async def _small_body(request: web.Request, caller: Caller) -> object:
    with request.app[EXECUTOR].memory.account(caller.name) as memory:
        body = await bodies.read_body(request, memory.request)
    if len(body) > SMALL_BYTES:
        raise HttpError(413, f"The body is too large; limit is {SMALL_BYTES} bytes")
    return intake.parse_json(body, context_at_depth=1)[0]


async def list_programs(request: web.Request) -> web.Response:
    caller = authenticate(request, or_admin=True)
    return reply(schemas.ProgramList(await _programs(request).summaries(caller)), private=True)


async def show(request: web.Request) -> web.Response:
    caller = authenticate(request, or_admin=True)
    return reply(await _programs(request).details(request.match_info["name"], caller), private=True)


async def put(request: web.Request) -> web.Response:
    caller = authenticate(request, or_admin=True)
    programs, executor = _programs(request), request.app[EXECUTOR]
    with executor.admitted(caller):
        proposal = intake.validated(schemas.Proposal, await _small_body(request, caller))
        tools = executor.broker.tools if caller is ADMIN else executor.broker.granted(caller)
        saved = await programs.put(request.match_info["name"], proposal, caller, tools)
    return reply(saved, 200 if saved.status == "active" else 202)


async def _decided_hash(request: web.Request) -> str:
    body = await _small_body(request, authenticate(request, only=ADMIN))
    return intake.validated(schemas.ProgramDecision, body).sha256


async def approve(request: web.Request) -> web.Response:
    sha256 = await _decided_hash(request)
    return reply(await _programs(request).approve(request.match_info["name"], sha256))


async def reject(request: web.Request) -> web.Response:
    sha256 = await _decided_hash(request)
    return reply(await _programs(request).reject(request.match_info["name"], sha256))


async def remove(request: web.Request) -> web.Response:
    authenticate(request, only=ADMIN)
    return reply(await _programs(request).remove(request.match_info["name"]))


async def run(request: web.Request) -> web.StreamResponse:
    return await _run(request, authenticate(request), schemas.ProgramRequest)


async def try_out(request: web.Request) -> web.StreamResponse:
    return await _run(request, authenticate(request, only=ADMIN), schemas.ProgramTrial)


async def _run(
    request: web.Request, caller: Caller, shape: type[schemas.ProgramRequest]
) -> web.StreamResponse:
    programs, executor, record = _programs(request), request.app[EXECUTOR], request[RECORD]
    with executor.admitted(caller) as memory:
        body = await bodies.read_body(request, memory.request) or bytearray(b"{}")
        saved = await programs.find(request.match_info["name"], caller)
        record.program = saved.name  # So that the audit log names it if the arguments are refused

        def read() -> tuple[str, intake.Request]:
            asked = intake.validated(shape, intake.parse_json(body, context_at_depth=1)[0])
            version = version_for(saved, getattr(asked, "sha256", None))
            return version.sha256, version.request(asked, executor.settings)

        # Validating the arguments against the program's schema can be slow even for a small body,
        # so it never runs on the event loop.
        with record.timed("check"):
            if len(body) > SMALL_BYTES:
                sha256, parsed = await intake.off_the_loop(read, len(body), executor.settings)
            else:
                sha256, parsed = await asyncio.to_thread(read)
        body.clear()
        program = programs.runnable(saved, sha256, dry_run=parsed.dry_run)
        with executor.submit(Submission(caller, parsed, record, memory, program)) as submitted:
            del parsed
            return await execute.answer(request, submitted)


_ONE, _SAVED = "/programs/{name}", schemas.SavedProgram
_DECISION, _DECIDING = schemas.ProgramDecision, (401, 404, 409, 422, 503)
_RUNNING = (400, 401, 404, 408, 409, 413, 422, 429, 500, 503)
ROUTES: tuple[Route, ...] = (
    Route(
        "GET",
        "/programs",
        list_programs,
        "The programs that this token may run or has proposed",
        schemas.ProgramList,
        refusals=(401, 404, 503),
    ),
    Route("GET", _ONE, show, "A program with its code", schemas.Program, refusals=(401, 404, 503)),
    Route(
        "PUT",
        _ONE,
        put,
        "Propose a version, or as the admin make it active",
        _SAVED,
        request=schemas.Proposal,
        statuses=(200, 202),
        refusals=(400, 401, 403, 404, 409, 413, 422, 429, 503),
    ),
    Route("DELETE", _ONE, remove, "Remove it, as the admin", _SAVED, refusals=(401, 404, 503)),
    Route(
        "POST",
        f"{_ONE}/approve",
        approve,
        "Approve its proposal, as the admin",
        _SAVED,
        request=_DECISION,
        refusals=_DECIDING,
    ),
    Route(
        "POST",
        f"{_ONE}/reject",
        reject,
        "Reject its proposal, as the admin",
        _SAVED,
        request=_DECISION,
        refusals=_DECIDING,
    ),
    Route(
        "POST",
        f"{_ONE}/run",
        run,
        "Run its active version",
        schemas.ExecuteReply,
        request=schemas.ProgramRequest,
        refusals=_RUNNING,
    ),
    Route(
        "POST",
        f"{_ONE}/try",
        try_out,
        "Run its active version or dry-run its proposal, as the admin",
        schemas.ExecuteReply,
        request=schemas.ProgramTrial,
        refusals=_RUNNING,
    ),
)
