"""The routes by which a caller finds and uses tools."""

from aiohttp import web

from homeiq_executor import prompt
from homeiq_executor.api.auth import authenticate
from homeiq_executor.api.guide import guide
from homeiq_executor.api.keys import EXECUTOR
from homeiq_executor.api.mcp import route
from homeiq_executor.api.middleware import reply
from homeiq_executor.api.openapi import Route
from homeiq_executor.execution import timezones
from homeiq_executor.schemas import ToolList, ToolView
from homeiq_executor.tools.signatures import signature


async def list_tools(request: web.Request) -> web.Response:
    granted = request.app[EXECUTOR].broker.granted(authenticate(request))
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
        for name, tool in granted.items()
    ]
    return reply(ToolList(tools=views))


async def paragraph(request: web.Request) -> web.Response:
    executor = request.app[EXECUTOR]
    tools = executor.broker.granted(authenticate(request))
    instructions = executor.broker.catalogue.instructions
    zone = await timezones.current(executor.settings, executor.broker.tools)
    about_tools = await guide(zone, tools, instructions, finder="GET /tools")
    return web.Response(text=f"{prompt.paragraph(executor.imports)}\n\n{about_tools}")


ROUTES: tuple[Route, ...] = (
    Route(
        "GET", "/tools", list_tools, "The tools that this token may call", ToolList, refusals=(401,)
    ),
    Route("GET", "/prompt", paragraph, "What to tell a model", "text/plain", refusals=(401,)),
    Route(
        "POST",
        "/mcp",
        route.mcp,
        "MCP over Streamable HTTP: running code, searching tools, and programs",
        "application/json",
        refusals=(400, 401, 403, 408, 413, 429, 500, 501, 503),
    ),
)
