"""The routes by which a caller finds tools and runs code."""

import asyncio
from dataclasses import replace

from aiohttp import web

from homeiq_executor.api import guide
from homeiq_executor.api.auth import Who
from homeiq_executor.api.replies import Replier
from homeiq_executor.api.route import Incoming, Route
from homeiq_executor.errors import Reason, Refused
from homeiq_executor.schemas import ExecuteReply, ExecuteRequest, Reloaded, ToolList, ToolView
from homeiq_executor.tools.signatures import signature


@Route(
    "POST",
    "/dry-run",
    "As /execute, but writes are planned and not sent",
    who=Who.CALLER,
    body=ExecuteRequest,
    runs_code=True,
    reply=ExecuteReply,
)
@Route(
    "POST",
    "/execute",
    "Run Python in a fresh sandbox. With Accept: application/x-ndjson, the reply is streamed",
    who=Who.CALLER,
    body=ExecuteRequest,
    runs_code=True,
    reply=ExecuteReply,
)
async def execute(incoming: Incoming) -> web.StreamResponse:
    assert incoming.ticket
    request = await incoming.executor.read(incoming.body, incoming.origin)
    if incoming.origin.route == "/dry-run":
        request = replace(request, dry_run=True)
    replier = Replier(incoming.http)
    run = incoming.executor.start(incoming.ticket, request, replier.listener)
    del request, incoming.body  # Only the run keeps the context and the files, while it needs them.
    return await replier.answer(run)


@Route(
    "POST", "/reload", "Read the tools file again", who=Who.ADMIN, reply=Reloaded, refusals=[409]
)
async def reload(incoming: Incoming) -> Reloaded:
    verdict = asyncio.Future[str | None]()
    incoming.service.reloads.put_nowait(verdict)
    if cause := await asyncio.shield(verdict):
        raise Refused(Reason.CONFLICT, f"The tools file was not reloaded: {cause}")
    catalogue = incoming.executor.broker.catalogue
    return Reloaded(tools=len(catalogue.tools), callers=len(catalogue.callers))


@Route("GET", "/tools", "The tools that this token may call", who=Who.CALLER, reply=ToolList)
async def list_tools(incoming: Incoming) -> ToolList:
    views = [
        ToolView(
            name=name,
            description=tool.description,
            effect=tool.effect,
            signature=signature(name, tool),
            input=tool.input,
            output=tool.output,
            approval=tool.asks,
        )
        for name, tool in incoming.executor.broker.granted(incoming.caller).items()
    ]
    return ToolList(tools=views)


@Route("GET", "/prompt", "What to tell a model", who=Who.CALLER, reply="text/plain")
async def paragraph(incoming: Incoming) -> web.Response:
    tools = incoming.executor.broker.granted(incoming.caller)
    return web.Response(text=await guide.whole(incoming.executor, tools))
