"""Approvals through the real mobile_app integration, with a stand-in for the push relay."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
import yaml

from tests.home_assistant.instance import URL
from tests.home_assistant.phone import Phone
from tests.support import catalogue, sandboxes
from tests.support.house import House
from tests.support.owner import UNLOCK, Owner, sent, serving, unlocking
from tests.support.service import PATIENCE, environment, eventually
from tests.support.toolfiles import documented

pytestmark = pytest.mark.home_assistant

TAP = "/api/events/mobile_app_notification_action"


@pytest.fixture(scope="module")
def house(home):
    with House() as running:  # Inside Home Assistant's namespace
        yield running


@pytest.fixture(scope="module")
def users(home):
    names = ("resident", "visitor", "executor")
    return {
        name: SimpleNamespace(**dict(zip(("id", "token"), home.add_user(name), strict=True)))
        for name in names
    }


@pytest.fixture(scope="module")
def phone(home, users):
    with Phone(home, users["resident"].token, "pixel") as registered:
        yield registered


@pytest.fixture(scope="module")
def start(users, phone, house, tmp_path_factory):
    """The tools act as `executor`, who is wrongly listed among those who may approve."""
    fire = catalogue.http(URL + TAP, method="POST", headers={"Authorization": "Bearer ${HA_TOKEN}"})
    lock = documented("Asking before a call", "yaml", "approvals.md")
    tools = {"home.fire": fire, **yaml.safe_load(lock)["tools"]}

    def started(**changes):
        settings = {
            "HA_TOKEN": users["executor"].token,
            "APPROVAL_HA_URL": URL,
            "APPROVAL_HA_TOKEN": users["executor"].token,
            "APPROVAL_HA_NOTIFY": "notify.mobile_app_sold, notify.mobile_app_pixel",
            "APPROVAL_HA_USERS": f"{users['resident'].id}, {users['executor'].id}",
        }
        return serving(house, tmp_path_factory.mktemp("tools"), tools, **settings | changes)

    return started


@pytest.fixture(scope="module")
def asking(start):
    with start() as service:
        yield service


@pytest.fixture
def owner(asking):
    return Owner(asking)


def trouble(service):
    return " ".join(service.http.get("/health").json()["problems"])


def command(service, folder, *words, **changes):
    """The exit status, and the lines about the phone, with the service's settings."""
    settings = {name: str(value) for name, value in service.settings.items()} | changes
    done = subprocess.run(
        [sys.executable, "-m", "homeiq_executor", *words],
        env=environment("local", **settings),
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        check=False,
    )
    return done.returncode, [line for line in done.stdout.splitlines() if "phone" in line]


def test_health_doctor_and_check_name_what_cannot_work(asking, users, tmp_path):
    said = eventually(lambda: trouble(asking))
    assert asking.http.get("/health").json()["status"] == "degraded"
    assert "A tool holds the token" in said
    assert "an action that Home Assistant lacks" in said
    assert not any(name in said for name in (users["executor"].id, "sold"))
    for words in (["doctor"], ["tools", "check", "--connect"]):
        status, [held, lacking] = command(asking, tmp_path, *words)
        assert (status, held[:4], lacking[:4]) == (1, "fail", "fail")
        assert held.endswith(users["executor"].id)
        assert lacking.endswith("notify.mobile_app_sold")


def test_check_names_each_wrong_setting(asking, users, plain_token, closed_socket, tmp_path):
    right = {"APPROVAL_HA_NOTIFY": "mobile_app_pixel", "APPROVAL_HA_USERS": users["resident"].id}
    down = f"http://127.0.0.1:{closed_socket.getsockname()[1]}"
    for wrong, said in (
        ({}, "are right"),
        ({"APPROVAL_HA_TOKEN": "wrong-token"}, "refuses APPROVAL_HA_TOKEN"),
        ({"APPROVAL_HA_TOKEN": plain_token}, "must be an administrator's"),
        ({"APPROVAL_HA_USERS": "0" * 32}, "unknown or disabled"),
        ({"APPROVAL_HA_URL": down}, "cannot be reached"),
    ):
        _, [line] = command(asking, tmp_path, "tools", "check", "--connect", **right | wrong)
        assert line.startswith("fail" if wrong else "ok")
        assert said in line


def test_a_tap_unlocks_the_door_once_and_names_who_tapped(asking, owner, phone, home, users):
    code = 'import home\nawait home.door("unlock", "lock.front_door")'
    with owner.asked_by(code, tools=["home.door"]) as (reply, question):
        shown = phone.notification(question)
        assert (
            shown["message"]
            == 'home.door\nservice: "unlock"\nentity_id: "lock.front_door"\n' + question["why"]
        )
        unlock = [action.get("authenticationRequired") for action in shown["data"]["actions"]]
        assert unlock == ["true", None]
        assert home.state("lock.front_door") == "locked"
        for title in ("Approve", "Approve", "Deny"):
            phone.tap(phone.buttons(question)[title])
        [call] = reply.result()["tool_calls"]
    assert (call["outcome"], call["approval"]) == ("ok", "approved")
    eventually(lambda: home.state("lock.front_door") == "unlocked")
    assert phone.was_cleared(question)
    assert asking.stdout.count(f'"by":"home-assistant:{users["resident"].id}"') == 1
    assert "notify.mobile_app_sold" in asking.log
    assert "executor_phone_connected 1.0" in asking.http.get("/metrics").text


def test_a_tap_denies_and_a_used_button_does_nothing_for_the_next_question(owner, phone, house):
    used = []
    for _ in range(2):
        with owner.asked_by(unlocking("tapped-no")) as (reply, question):
            used.append(phone.buttons(question))
            for button in (used[0]["Approve"], used[1]["Deny"]) if used[1:] else [used[0]["Deny"]]:
                phone.tap(button)
            assert reply.result()["tool_calls"][0]["approval"] == "denied"
    assert not sent(house, "tapped-no")


def test_neither_another_user_nor_code_can_tap_even_with_the_buttons_id(
    asking, owner, phone, home, users, house
):
    with owner.asked_by(unlocking("forged")) as (reply, question):
        buttons = phone.buttons(question)
        visitor = {"Authorization": f"Bearer {users['visitor'].token}"}
        home.http.post(TAP, json={"action": buttons["Approve"]}, headers=visitor).raise_for_status()
        eventually(lambda: "APPROVAL_HA_USERS lacks its user" in asking.log)
        forgery = {"action": buttons["Approve"], "context": {"user_id": users["resident"].id}}
        assert (
            "fired"
            in asking.value("tools['home.fire'].run(**tap)", context={"tap": forgery})["message"]
        )
        eventually(lambda: "a tap was ignored: a tool holds a token" in asking.log.lower())
        assert owner.waiting() == [question]
        phone.tap(buttons["Deny"])
        assert reply.result()["tool_calls"][0]["approval"] == "denied"
    assert not sent(house, "forged")
    assert buttons["Approve"] not in asking.stdout + asking.log + str(reply.result())


def test_a_decision_made_elsewhere_withdraws_the_notification(owner, phone):
    with owner.asked_by(unlocking("<font color=white>")) as (_, question):
        assert r'"\u003cfont color=white\u003e"' in phone.notification(question)["message"]
        owner.decide(question)
    assert phone.was_cleared(question)


def test_what_a_phone_cannot_show_whole_cannot_be_approved_there(owner, phone):
    with owner.asked_by(unlocking("x" * 600)) as (_, question):
        assert list(phone.buttons(question)) == ["Deny"]


def test_a_stop_withdraws_the_notification(start, phone):
    with start() as service, sandboxes.send_request(service, unlocking("a"), tools=UNLOCK):
        [question] = Owner(service).wait_for(1)
        phone.notification(question)
        assert service.stop() == 0
    assert phone.was_cleared(question)


def test_a_wrong_token_is_named_and_the_admin_can_still_decide(start):
    with start(APPROVAL_HA_TOKEN="wrong-token") as service:
        eventually(lambda: "Home Assistant refuses APPROVAL_HA_TOKEN" in trouble(service))
        with (owner := Owner(service)).asked_by(unlocking("a")) as (reply, question):
            owner.decide(question)
    assert reply.result()["success"]


def test_a_push_that_the_relay_refuses_is_logged_and_sent_again(start, home, users):
    with (
        Phone(home, users["resident"].token, "iphone", "Apple", failures=2) as iphone,
        start(APPROVAL_HA_NOTIFY="mobile_app_iphone") as service,
        Owner(service).asked_by(unlocking("a")) as (reply, question),
    ):
        [delivered] = eventually(lambda: iphone.pushed(question)[2:], "the third push")
        assert "notify.mobile_app_iphone failed, and will be tried again" in service.log
        assert delivered["data"]["actions"][0]["authenticationRequired"] is True
        iphone.tap(iphone.buttons(question)["Approve"])
        assert reply.result()["success"]
