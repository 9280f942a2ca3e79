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
        self.sent = []
        self._loop = asyncio.new_event_loop()

    def __enter__(self):
        app = web.Application()
        app.router.add_get("/api/websocket", self._serve)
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

    async def _serve(self, request):
        ours = web.WebSocketResponse()
        await ours.prepare(request)
        async with (
            aiohttp.ClientSession() as session,
            session.ws_connect(f"{URL}/api/websocket", max_msg_size=0) as theirs,
        ):
            await ours.send_json(await theirs.receive_json())
            async for frame in ours:
                self.sent.append(command := json.loads(frame.data))
                await theirs.send_json(command)
                answer = await theirs.receive_json()
                if change := self.changes.get(command["type"]):
                    if (result := change(answer["result"])) is None:
                        break
                    answer["result"] = result
                await ours.send_json(answer)
        await ours.close()
        return ours
