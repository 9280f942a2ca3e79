"""A server made with the MCP SDK, standing in for Home Assistant's. Importing this is slow."""

import asyncio
import contextlib
import json
import threading

import uvicorn
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.responses import Response

from tests.support.house import KEY


class Upstream:
    """/api/mcp is the SDK as it comes. /old/mcp turns down the newer protocol, as older ones do."""

    def __init__(self):
        self.calls = []
        self.paths = []
        self.holding, self.released = threading.Event(), threading.Event()
        server = Server("house", on_list_tools=self._list, on_call_tool=self._call)
        self._manager = StreamableHTTPSessionManager(server)

    async def _list(self, context, params):
        later = params and params.cursor
        tool = types.Tool(
            name="intent__HassTurnOn" if later else "Say", input_schema={"type": "object"}
        )
        return types.ListToolsResult(tools=[tool], next_cursor=None if later else "more")

    async def _call(self, context, params):
        self.calls.append((params.name, params.arguments))
        arguments = params.arguments
        if params.name == "intent__HassTurnOn":
            arguments = {"texts": [json.dumps({"turned_on": arguments["name"]})]}
        if arguments.get("hold"):
            self.holding.set()
            try:
                await asyncio.Event().wait()
            finally:
                self.released.set()
        texts = [
            text.replace("KEY", KEY) * arguments.get("times", 1) for text in arguments["texts"]
        ]
        return types.CallToolResult(
            content=[types.TextContent(text=text) for text in texts],
            structured_content=arguments.get("structured"),
            is_error=arguments.get("fail", False),
        )

    async def _app(self, scope, receive, send):
        headers = dict(scope["headers"])
        self.paths.append(path := scope["path"])
        app = self._manager.handle_request
        if headers.get(b"authorization") != f"Bearer {KEY}".encode():
            app = Response(status_code=401)
        elif path == "/moved/mcp":
            app = Response(status_code=307, headers={"Location": "/redirected/mcp"})
        elif path == "/old/mcp" and headers.get(b"mcp-protocol-version", b"") >= b"2026":
            app = Response(status_code=400)
        await app(scope, receive, send)

    @contextlib.contextmanager
    def serving(self, listener):
        config = uvicorn.Config(
            self._app,
            interface="asgi3",
            lifespan="off",
            log_config=None,
            timeout_graceful_shutdown=1,
        )
        server = uvicorn.Server(config)

        async def serve():
            async with self._manager.run():
                await server.serve([listener])

        listener.listen()
        thread = threading.Thread(target=lambda: asyncio.run(serve()), daemon=True)
        thread.start()
        try:
            yield self
        finally:
            server.should_exit = True
            thread.join()
