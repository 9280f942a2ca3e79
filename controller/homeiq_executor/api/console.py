"""The console's page and modules, and the routes that exist for the console's sake."""

import asyncio
from typing import Literal

from aiohttp import web
from pydantic import BaseModel, Field, RootModel

from homeiq_executor.api.auth import Who
from homeiq_executor.api.page import naming, view
from homeiq_executor.api.page.samples import SampleCall, sample_call
from homeiq_executor.api.route import Incoming, Route
from homeiq_executor.errors import Reason, Refused
from homeiq_executor.execution import intake
from homeiq_executor.schemas import ExecuteRequest
from homeiq_executor.tools.callers import ADMIN


class Code(BaseModel, strict=True):
    code: str


class NamedTool(BaseModel):
    name: str
    effect: Literal["read", "write"]
    named: bool = Field(description="Whether the code names it, outside comments and other text")


class NamedTools(RootModel[list[NamedTool]]):
    pass


class StopRequest(BaseModel, strict=True):
    request_id: str


class Stopped(BaseModel):
    run_ids: list[str] = Field(description="Empty if no such run is under way")


@Route("GET", "/console", "The owner's page", who=Who.ANYONE, reply="text/html")
async def console(incoming: Incoming) -> web.Response:
    return view.console_page(incoming.executor.settings, incoming.executor.imports)


@Route(
    "GET",
    "/console/{digest}/{module}",
    "Its scripts",
    who=Who.ANYONE,
    reply="text/javascript",
    refusals=[404],
)
async def module(incoming: Incoming) -> web.Response:
    parts = incoming.http.match_info
    if parts["digest"] != view.MODULES_DIGEST or not (text := view.MODULES.get(parts["module"])):
        raise Refused(Reason.NOT_FOUND, "The console has no such script")
    headers = {"Cache-Control": "max-age=31536000, immutable", "X-Content-Type-Options": "nosniff"}
    return web.Response(text=text, content_type="text/javascript", headers=headers)


@Route("GET", "/", "Leads to the console", who=Who.ANYONE, reply="text/html", statuses=[302])
@Route("GET", "/console/", "Leads there too", who=Who.ANYONE, reply="text/html", statuses=[302])
async def to_console(incoming: Incoming) -> web.Response:
    """Redirect with a relative URL, so that it also works under a proxy's path prefix."""
    location = "console" if incoming.http.path == "/" else "../console"
    return web.Response(status=302, headers={"Location": location})


@Route(
    "POST",
    "/stop",
    "Cancel a request's run, also a program that has written and so outlives a hang-up",
    who=Who.CALLER_OR_ADMIN,
    body=StopRequest,
    reply=Stopped,
)
async def stop(incoming: Incoming) -> Stopped:
    is_owner = incoming.caller is ADMIN
    runs = [
        run
        for run in incoming.executor.runs.values()
        if run.origin.request_id == incoming.body.request_id
        and (is_owner or run.origin.caller == incoming.caller.name)
        and not run.record().outcome
    ]
    for run in runs:
        run.cancel("the owner stopped it" if is_owner else "its caller stopped it")
    return Stopped(run_ids=[run.id for run in runs])


@Route(
    "GET", "/tools/{name}/sample", "A call to try", who=Who.CALLER, reply=SampleCall, refusals=[404]
)
async def sample(incoming: Incoming) -> SampleCall:
    name = incoming.http.match_info["name"]
    if not (tool := incoming.executor.broker.granted(incoming.caller).get(name)):
        raise Refused(Reason.NOT_FOUND, "This token may call no such tool")
    return await asyncio.to_thread(sample_call, name, tool)


@Route(
    "POST",
    "/tools/named",
    "The tools that a program of this token may list, and which of them this code names",
    who=Who.CALLER_OR_ADMIN,
    body=Code,
    admitted=True,
    reply=NamedTools,
)
async def named(incoming: Incoming) -> NamedTools:
    broker, settings = incoming.executor.broker, incoming.executor.settings
    tools = broker.tools if incoming.caller is ADMIN else broker.granted(incoming.caller)
    request = intake.compact(ExecuteRequest(code=incoming.body.code), settings)
    modules = sorted({name.partition(".")[0] for name in tools})
    names = naming.dotted_names(intake.check_code(request, modules, settings).source)
    return NamedTools(
        [
            NamedTool(name=name, effect=one.effect, named=name in names)
            for name, one in tools.items()
        ]
    )
