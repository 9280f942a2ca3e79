"""A Home Assistant that goes away. `tests/home_assistant` has the real one."""

import asyncio
import base64
import json

from aiohttp import web

from tests.approvals.owner import UNLOCK, Owner, serving, unlocking
from tests.support import sandboxes
from tests.support.service import PATIENCE, eventually
from tests.tools import catalogue

RESIDENT, TOOLS_USER = "a" * 32, "b" * 32
CLAIMS = base64.urlsafe_b64encode(b'{"iss":"c","iat":1,"exp":2}').decode().rstrip("=")
TOOLS_TOKEN = f"head.{CLAIMS}.signature"


class Flaky:
    """Hangs up on the first notification, without an answer."""

    def __init__(self):
        self.notifications, self.tokens, self.subscribers = asyncio.Queue(), [], []

    async def serve(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"type": "auth_required"})
        self.tokens.append((await socket.receive_json())["access_token"])
        await socket.send_json({"type": "auth_ok"})
        async for frame in socket:
            command = json.loads(frame.data)
            if command["type"] == "subscribe_events":
                self.subscribers.append(socket)
            elif command["type"] == "call_service":
                if len(self.subscribers) == 1:
                    break
                self.notifications.put_nowait(command["service_data"])
            done = {"type": "result", "success": True, "result": {"id": TOOLS_USER}}
            await socket.send_json({"id": command["id"], **done})
        return socket

    async def tap(self, button, user):
        event = {"data": {"action": button}, "context": {"user_id": user}}
        await self.subscribers[-1].send_json({"id": 1, "type": "event", "event": event})


async def test_a_question_is_sent_again_after_a_break_and_only_a_residents_tap_counts(
    aiohttp_server, house, tmp_path
):
    home, app = Flaky(), web.Application()
    app.router.add_get("/api/websocket", home.serve)
    holding = {"home.any": catalogue.http(house.url, headers={"Authorization": TOOLS_TOKEN})}
    settings = {
        "APPROVAL_HA_URL": (await aiohttp_server(app)).make_url("/"),
        "APPROVAL_HA_TOKEN": "for-notifications",
        "APPROVAL_HA_NOTIFY": "mobile_app_a",
        "APPROVAL_HA_USERS": f"{RESIDENT},{TOOLS_USER}",
    }
    with serving(house, tmp_path, holding, **settings) as service:
        connection = sandboxes.send_request(service, unlocking("a"), tools=UNLOCK)
        async with asyncio.timeout(PATIENCE):
            approve, deny = (await home.notifications.get())["data"]["actions"]
            for user in (None, "c" * 32, TOOLS_USER):
                await home.tap(approve["action"], user)
            await home.tap(deny["action"], RESIDENT)
            assert (await home.notifications.get())["message"] == "clear_notification"
        assert sandboxes.read_reply(connection)[1]["tool_calls"][0]["approval"] == "denied"
        eventually(lambda: service.log.count("A tap was ignored") == 3)
        assert Owner(service).waiting() == []
    assert set(home.tokens) == {"for-notifications", TOOLS_TOKEN}  # And no other tool's secret
