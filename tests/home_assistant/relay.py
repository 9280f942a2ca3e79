"""Passes WebSocket messages to the real Home Assistant, and injects faults on the way back."""

import asyncio
import json
import threading

import aiohttp
from aiohttp import web

from tests.home_assistant.instance import URL


class Relay:
    """`changes` maps a command's type to a function of its result. None as a result hangs up."""

    def __init__(self):
        self.changes = {}
        self.passes_logins = False
        self.sent = []
        self.connections = set()
        self._silent = set()
        self._loop = asyncio.new_event_loop()

    def __enter__(self):
        app = web.Application()
        app.router.add_get("/api/websocket", self._serve)
        app.router.add_post("/auth/{step:.*}", self._log_in)
        self._runner = web.AppRunner(app, shutdown_timeout=1)
        self._loop.run_until_complete(self._runner.setup())
        self._loop.run_until_complete(web.TCPSite(self._runner, "127.0.0.1", 0).start())
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()
        return self

    def __exit__(self, *error):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def hang_up(self):
        """End every connection, so that the next call loads the house afresh."""

        async def close():
            await asyncio.gather(*(one.close() for one in self.connections))

        asyncio.run_coroutine_threadsafe(close(), self._loop).result()

    def fall_silent(self):
        """Pass nothing more on the present connections, and leave them open."""
        self._silent |= self.connections

    async def _log_in(self, request):
        if not self.passes_logins:
            raise web.HTTPNotFound
        sent = {"data": await request.read(), "headers": {"Content-Type": request.content_type}}
        async with aiohttp.request("POST", URL + request.path, **sent) as answer:
            return web.json_response(await answer.json(), status=answer.status)

    async def _serve(self, request):
        ours, kinds = web.WebSocketResponse(), {}
        await ours.prepare(request)

        async def pass_back(theirs):
            async for frame in theirs:
                answer = json.loads(frame.data)
                if change := self.changes.get(kinds.pop(answer.get("id"), None)):
                    if (result := change(answer["result"])) is None:
                        break
                    answer["result"] = result
                if ours not in self._silent:
                    await ours.send_json(answer)
            await ours.close()

        async with (
            aiohttp.ClientSession() as session,
            session.ws_connect(f"{URL}/api/websocket", max_msg_size=0) as theirs,
        ):
            passing = asyncio.create_task(pass_back(theirs))
            self.connections.add(ours)
            try:
                async for frame in ours:
                    if ours not in self._silent:
                        self.sent.append(command := json.loads(frame.data))
                        kinds[command.get("id", 0)] = command["type"]
                        await theirs.send_json(command)
            finally:
                self.connections.remove(ours)
                await theirs.close()
                await asyncio.gather(passing, return_exceptions=True)
        return ours
