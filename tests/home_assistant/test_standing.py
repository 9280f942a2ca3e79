"""The standing connection: it spares the reloading, and nothing that it keeps goes stale."""

import signal
import socket
from collections import Counter
from datetime import UTC, datetime

import pytest

from tests.home_assistant.calling import START, TOOLS, answer, call, error, planned
from tests.home_assistant.instance import URL
from tests.home_assistant.phone import Phone
from tests.home_assistant.relay import Relay
from tests.support.service import PATIENCE, Service, eventually
from tests.support.toolfiles import write

pytestmark = [pytest.mark.home_assistant, pytest.mark.usefixtures("untidy")]


def serving(folder, token, **entry):
    entry |= {"kind": "home_assistant", "token": "${HA_TOKEN}", "timeout": PATIENCE}
    tools = write(folder / "tools.yaml", {"tools": {"home": entry}})
    settings = {"ENABLE_MCP_NETWORK_TOOLS": True, "POOL_SIZE": 1, "EXECUTION_TIMEOUT": PATIENCE}
    return Service("local", TOOLS_FILE=tools, HA_TOKEN=token, **settings)


def test_many_calls_log_in_and_load_the_house_once(whole, relay):
    code = f"""{START}
for n in range(5):
    await relayed.state('sun.sun')
    await relayed.todo('todo.shopping_list')
    await relayed.call_service('switch', 'toggle', 'switch.kettle')
"""
    whole.value(code, tools=TOOLS)
    sent = Counter(one["type"] for one in relay.sent)
    assert (sent["auth"], sent["get_states"], sent["config/entity_registry/list"]) == (2, 1, 1)


def test_each_change_shows_in_the_next_answer(whole, home):
    def row(name="switch.ember"):
        return answer(whole, f"home.state('{name}')")

    def update(name="switch.ember", **fields):
        home.command("config/entity_registry/update", entity_id=name, **fields)

    device = row()["device_id"]
    home.post("/api/services/switch/turn_on", entity_id="switch.ember")
    assert row()["state"] == "on"
    floor = home.command("config/floor_registry/create", name="Roof")["floor_id"]
    label = home.command("config/label_registry/create", name="Hot")["label_id"]
    area = home.command("config/area_registry/create", name="Deck", floor_id=floor)["area_id"]
    try:
        home.command("config/device_registry/update", device_id=device, area_id=area)
        update(aliases=["Fire"], labels=[label])
        wanted = {"area": "Deck", "floor": "Roof", "aliases": ["Fire"], "labels": ["Hot"]}
        assert wanted.items() <= row().items()
        home.command("config/floor_registry/update", floor_id=floor, name="Top")
        home.command("config/label_registry/update", label_id=label, name="Warm")
        assert {"floor": "Top", "labels": ["Warm"]}.items() <= row().items()
    finally:
        home.command("config/floor_registry/delete", floor_id=floor)
        home.command("config/label_registry/delete", label_id=label)
        home.command("config/area_registry/delete", area_id=area)
    assert {"area": None, "floor": None, "labels": []}.items() <= row().items()
    update(new_entity_id="switch.embers")
    eventually(lambda: home.http.get("/api/states/switch.embers").is_success)
    assert row("switch.embers")["device_id"] == device
    assert "there is no entity" in error(whole, "home.state('switch.ember')")
    update("switch.embers", new_entity_id="switch.ember", aliases=[])


def test_the_rules_and_hide_follow_changes(whole, home):
    text = call("home switch.turn_on 'switch.pro_2'")
    assert not planned(whole, text)["why"]
    home.command("config/entity_registry/update", entity_id="switch.pro_2", aliases=["Gate"])
    try:
        assert "is named like a door" in planned(whole, text)["why"]
    finally:
        home.command("config/entity_registry/update", entity_id="switch.pro_2", aliases=[])
    start = datetime.now(UTC).isoformat()
    home.post("/api/states/binary_sensor.copy", state="on", attributes={"source": "sun.sun"})
    try:
        assert answer(whole, "ruled.state('binary_sensor.copy')")["state"] == "on"
        hidden_source = {"source": "light.hall_lamp"}
        home.post("/api/states/binary_sensor.copy", state="off", attributes=hidden_source)
        assert "there is no entity" in error(whole, "ruled.state('binary_sensor.copy')")
    finally:
        home.http.delete("/api/states/binary_sensor.copy")
    eventually(lambda: "binary_sensor.copy" in str(answer(whole, f"home.logbook('{start}')")))
    assert "binary_sensor.copy" not in str(answer(whole, f"ruled.logbook('{start}')"))


def test_an_action_that_comes_and_goes_is_followed(whole, home):
    assert "notify.mobile_app_c" not in answer(whole, "home.overview()")["notify"]
    with Phone(home, home.token, "c"):
        assert "notify.mobile_app_c" in answer(whole, "home.overview()")["notify"]


def test_a_silently_dead_connection_is_replaced_before_anything_is_told_or_sent(whole, home, relay):
    answer(whole, call("relayed switch.turn_off 'switch.kettle'"))
    relay.fall_silent()
    home.post("/api/services/switch/turn_on", entity_id="switch.kettle")
    [change] = answer(whole, call("relayed switch.toggle 'switch.kettle'"))["changes"]
    assert (change["before"], change["after"]) == ("on", "off")


def test_a_query_that_breaks_its_connection_leaves_the_standing_one(whole, relay):
    relay.changes["logbook/get_events"] = lambda _rows: ["x" * 2**25]
    assert "too large" in error(whole, "relayed.logbook(date.today())")
    assert answer(whole, "relayed.todo('todo.shopping_list')")
    assert [one["type"] for one in relay.sent].count("get_states") == 1


def test_a_user_who_loses_the_right_to_read_or_the_token_gets_nothing(home, tmp_path):
    user, token = home.add_user("tenant", admin=False)
    code = "import home\n(await home.state('sun.sun'))['entity_id']"
    with serving(tmp_path, token, url=URL) as service:
        assert service.value(code) == "sun.sun"
        home.command("config/auth/update", user_id=user, group_ids=[])
        eventually(lambda: "there is no entity" in (service.run(code)["error"] or ""))
        home.command("config/auth/update", user_id=user, group_ids=["system-read-only"])
        eventually(lambda: service.run(code)["success"])
        home.command("config/auth/delete", user_id=user)
        assert "refuses the entry's token" in service.run(code)["error"]


def test_a_reload_and_a_shutdown_close_the_connections(home, tmp_path):
    code = "import home\nlen(await home.todo('todo.shopping_list'))"
    with Relay() as relay:
        with serving(tmp_path, home.token, url=relay.url) as service:
            assert service.value(code)
            earlier = set(relay.connections)
            service.process.send_signal(signal.SIGHUP)
            eventually(lambda: not earlier & relay.connections, "the end of the old connections")
            assert service.value(code)
            assert service.stop() == 0
            assert not [word for word in ("Unclosed", "Traceback") if word in service.log]
        eventually(lambda: not relay.connections)


def test_runs_go_on_beside_a_house_that_never_answers(home, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with serving(tmp_path, home.token, url=url) as service:
            assert "has not yet said the house's zone" in service.run("1")["notes"][0]
            assert service.stop() == 0
            assert "Unclosed" not in service.log
