"""Faults of Home Assistant and of the apps. `tests/home_assistant` has the real Home Assistant."""

import asyncio
import base64
import contextlib
import json
import re

import pytest
from aiohttp import web
from hypothesis import example, given
from hypothesis import strategies as st

from homeiq_executor.home.phone.notification import Notification
from homeiq_executor.schemas import Approval
from tests.support import catalogue, sandboxes
from tests.support.owner import UNLOCK, Owner, serving, unlocking
from tests.support.service import PATIENCE, eventually

RESIDENT, TOOLS_USER = "a" * 32, "b" * 32
CLAIMS = base64.urlsafe_b64encode(b'{"iss":"c","iat":1,"exp":2}').decode().rstrip("=")
OUR_TOKEN, TOOLS_TOKEN = "for-notifications", f"head.{CLAIMS}.signature"
LOCAL_ONLY = "User cannot authenticate remotely"


def phone(name, manufacturer="Google", version="36"):
    about = {"name": name, "manufacturer": manufacturer, "sw_version": version}
    return {**about, "identifiers": [["mobile_app", name]]}


class Faulty:
    """Home Assistant's WebSocket API, with the faults that a test lists."""

    def __init__(self):
        self.notifications, self.tokens, self.subscribers = asyncio.Queue(), [], []
        self.notify_faults = []  # "hang up" or "not found", for the next notify actions
        self.refused_logins = {}  # By token, the message for each of its next logins
        self.results = {
            "auth/current_user": {"id": TOOLS_USER},
            "config/auth/list": [
                {"id": user, "local_only": user == TOOLS_USER, "is_active": True}
                for user in (RESIDENT, TOOLS_USER)
            ],
            "config/device_registry/list": [phone("A")],
            "system_log/list": [],
            "get_services": {"notify": {"mobile_app_a": {}, "family": {}}},
        }

    async def serve(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"type": "auth_required"})
        self.tokens.append(token := (await socket.receive_json())["access_token"])
        if refusals := self.refused_logins.get(token):
            await socket.send_json({"type": "auth_invalid", "message": refusals.pop()})
            return socket
        await socket.send_json({"type": "auth_ok"})
        async for frame in socket:
            command = json.loads(frame.data)
            answer = {"success": True, "result": self.results.get(command["type"])}
            if command["type"] == "subscribe_events":
                self.subscribers.append(socket)
            elif command["type"] == "call_service":
                if not self.notify_faults:
                    self.notifications.put_nowait(command["service_data"])
                elif self.notify_faults.pop() == "hang up":
                    break
                else:
                    answer = {"success": False, "error": {"code": "not_found", "message": "Absent"}}
            await socket.send_json({"id": command["id"], "type": "result", **answer})
        return socket

    async def notification(self):
        return await asyncio.wait_for(self.notifications.get(), PATIENCE)

    async def tap(self, button, user):
        event = {"data": {"action": button["action"]}, "context": {"user_id": user}}
        await self.subscribers[-1].send_json({"id": 1, "type": "event", "event": event})


@pytest.fixture
def home():
    return Faulty()


@pytest.fixture
async def start(home, aiohttp_server, house, tmp_path):
    app = web.Application()
    app.router.add_get("/api/websocket", home.serve)
    holding = {"home.any": catalogue.http(house.url, headers={"Authorization": TOOLS_TOKEN})}
    settings = {
        "APPROVAL_HA_URL": (await aiohttp_server(app)).make_url("/"),
        "APPROVAL_HA_TOKEN": OUR_TOKEN,
        "APPROVAL_HA_NOTIFY": "mobile_app_a",
        "APPROVAL_HA_USERS": f"{RESIDENT},{TOOLS_USER}",
    }
    return lambda **changes: serving(house, tmp_path, holding, **settings | changes)


def ask(service):
    return contextlib.closing(sandboxes.send_request(service, unlocking("a"), tools=UNLOCK))


async def logged(service, text):
    await asyncio.to_thread(eventually, lambda: text in service.log, text)


@pytest.mark.parametrize("refusals", [[], [LOCAL_ONLY]], ids=["known", "local-only"])
async def test_a_question_is_sent_again_after_a_break_and_only_a_residents_tap_counts(
    home, start, refusals
):
    home.notify_faults = ["not found", "not found", "hang up"]  # As at a restart
    home.refused_logins[TOOLS_TOKEN] = list(refusals)
    with start() as service, ask(service) as connection:
        approve, deny = (await home.notification())["data"]["actions"]
        for user in (None, "c" * 32, TOOLS_USER):
            await home.tap(approve, user)
        await home.tap(deny, RESIDENT)
        assert (await home.notification())["message"] == "clear_notification"
        assert sandboxes.read_reply(connection)[1]["tool_calls"][0]["approval"] == "denied"
        eventually(lambda: service.log.count("A tap was ignored") == 3)
        assert service.log.count("notify.mobile_app_a failed, and will be tried again") == 1
        assert Owner(service).waiting() == []
    assert set(home.tokens) == {OUR_TOKEN, TOOLS_TOKEN}  # And no other tool's secret


async def test_a_local_only_user_is_named_and_the_next_question_logs_in_again(home, start):
    home.refused_logins[OUR_TOKEN] = [LOCAL_ONLY]
    with start() as service:
        await logged(service, f"refuses APPROVAL_HA_TOKEN: {LOCAL_ONLY}")
        assert home.tokens == [OUR_TOKEN]
        with ask(service):
            assert (await home.notification())["message"].startswith("door.unlock\n")


async def test_each_phone_is_told_to_unlock_in_its_own_way_and_android_gets_a_timeout(home, start):
    home.results["config/device_registry/list"] = [
        phone("Søren’s iPhone", "Apple", "26.1"),
        phone("Pixel 7"),
        phone("Телефон", version="30"),
        {"name": "Pixel 7", "manufacturer": "Apple", "identifiers": [["other", "1"]]},
    ]
    actions = "mobile_app_sorens_iphone,mobile_app_pixel_7,mobile_app_telefon,family"
    with start(APPROVAL_HA_NOTIFY=actions) as service, ask(service):
        sent = [(await home.notification())["data"] for _ in range(4)]
        await logged(service, "'Телефон' is older than Android 12")
        await logged(service, "gets no Approve button; list each phone's own: notify.family")
    unlock = [
        {one["title"]: one.get("authenticationRequired") for one in data["actions"]}
        for data in sent
    ]
    android = {"Approve": "true", "Deny": None}
    assert unlock == [{"Approve": True, "Deny": None}, android, android, {"Deny": None}]
    assert all(0 < data["timeout"] <= PATIENCE for data in sent)


def shown(arguments, public_url=None, **more):
    fields = {"id": "1", "tool": "t", "caller": "assist", "request_id": "r", **more}
    approval = Approval(**fields, arguments=arguments, expires="2030-01-01T00:00:00+00:00")
    return Notification(approval, public_url).showing("android")


def test_a_notification_opens_its_question_where_the_public_address_is_known():
    data = shown({}, "https://nuc.example/executor")["data"]
    assert data["url"] == data["clickAction"] == "https://nuc.example/executor/console#approvals/1"
    assert not {"url", "clickAction"} & shown({})["data"].keys()


def message(arguments):
    return shown(arguments)["message"]


async def test_health_follows_a_fault_until_it_is_mended(home, start):
    def health():
        return service.http.get("/health").json()

    actions, home.results["get_services"] = home.results["get_services"], {}
    with start(APPROVAL_HA_USERS=RESIDENT) as service:
        await asyncio.to_thread(eventually, lambda: "APPROVAL_HA_NOTIFY" in str(health()))
        home.results["get_services"] = actions
        with ask(service):
            await asyncio.to_thread(eventually, lambda: health()["status"] == "healthy")


def test_the_reason_comes_last_and_is_escaped_too():
    text = shown({"a": 1}, why="<b> asks.")["message"]
    assert text == "t\na: 1\n\\u003cb\\u003e asks."


def test_the_title_names_the_program():
    assert shown({}, program="night")["title"] == "Approve a call of the program night for assist?"


TRICKY = st.lists(st.sampled_from([*'\\nr:| "<&\n\r1+é', "100", "lock"]), max_size=8).map("".join)


@given(TRICKY, TRICKY)
@example("a:lock", "\n\\n :boy|hidden  text: :100:")
def test_android_finds_nothing_to_change_and_the_text_is_still_the_exact_json(name, value):
    _, line = message({name: value}).split("\n")
    assert not re.search(r"\\[nr]|:(?!\d\d:)[^:\s|\\\"]+[:|]|[<&]|  ", line)
    assert any(
        as_read(line[:cut], line[cut + 1 :]) == (name, value)
        for cut in range(len(line))
        if line[cut] == ":"
    )


def as_read(name, value):
    with contextlib.suppress(ValueError):
        return json.loads(f'"{name}"'), json.loads(value)


def test_a_time_and_an_address_stay_readable():
    arguments = {"at": "2030-01-01T07:30:00+01:00", "url": "http://nas:8080/a"}
    assert message(arguments) == 't\nat: "2030-01-01T07:30:00+01:00"\nurl: "http://nas:8080/a"'
