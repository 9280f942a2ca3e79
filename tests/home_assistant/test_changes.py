"""A write says what happened: what each entity showed before and after, and if that was asked."""

import json

import pytest

from tests.home_assistant.calling import answer, call, error, run
from tests.home_assistant.instance import URL
from tests.support.service import PATIENCE, Service, eventually
from tests.support.toolfiles import write

pytestmark = [pytest.mark.home_assistant, pytest.mark.usefixtures("untidy")]

# In order. After each call: the state that it leaves (* for any), and `confirmed`.
CALLS = """
light.turn_on 'light.bed_light', brightness_pct=40, color_temp_kelvin=2700 | on True
light.turn_on 'light.bed_light', brightness_step_pct=10, rgb_color=[255, 0, 0] | on True
light.turn_on 'light.bed_light', color_name='blue' | on True
light.turn_on 'light.bed_light', color_name='tomato' | on None
light.turn_on 'light.bed_light', brightness=0 | off True
light.turn_off 'light.bed_light' | off True
light.toggle 'light.bed_light' | on True
homeassistant.toggle 'light.bed_light' | off True
switch.turn_on 'switch.kettle' | on True
switch.toggle 'switch.kettle' | off True
lock.lock 'lock.front_door' | locked True
cover.open_cover 'cover.kitchen_window' | open True
cover.toggle 'cover.kitchen_window' | closed True
cover.stop_cover 'cover.kitchen_window' | closed True
valve.close_valve 'valve.orchard' | closed True
climate.set_temperature 'climate.hvac', temperature=22.5, hvac_mode='heat' | heat True
climate.set_fan_mode 'climate.hvac', fan_mode='on_low' | heat True
climate.turn_off 'climate.hvac' | off True
climate.set_hvac_mode 'climate.hvac', hvac_mode='cool' | cool True
fan.set_percentage 'fan.living_room_fan', percentage=50 | on True
fan.increase_speed 'fan.living_room_fan' | on True
fan.oscillate 'fan.living_room_fan', oscillating=True | on True
fan.set_percentage 'fan.living_room_fan', percentage=0 | off True
media_player.volume_set 'media_player.walkman', volume_level=0.3 | * True
media_player.volume_up 'media_player.walkman' | * True
media_player.volume_mute 'media_player.walkman', is_volume_muted=False | * True
media_player.media_pause 'media_player.walkman' | paused True
media_player.media_play_pause 'media_player.walkman' | playing True
media_player.media_next_track 'media_player.walkman' | playing None
number.set_value 'number.volume', value='17' | * True
select.select_option 'select.speed', option='light_speed' | light_speed True
select.select_next 'select.speed' | * True
text.set_value 'text.text', value='Hello' | Hello True
humidifier.set_humidity 'humidifier.humidifier', humidity=55 | * True
water_heater.set_operation_mode 'water_heater.demo_water_heater', operation_mode='eco' | eco True
button.press 'button.push' | * None
"""


@pytest.fixture(scope="module")
def trusting(home, tmp_path_factory):
    """A service that asks about nothing. Its second entry waits only briefly."""
    entry = {"kind": "home_assistant", "url": URL, "token": "${HA_TOKEN}", "allow": ["*"]}
    tools = {"home": entry | {"timeout": PATIENCE}, "hasty": entry | {"timeout": 1}}
    with Service(
        "local",
        TOOLS_FILE=write(tmp_path_factory.mktemp("tools") / "tools.yaml", {"tools": tools}),
        ENABLE_MCP_NETWORK_TOOLS=True,
        HA_TOKEN=home.token,
        EXECUTION_TIMEOUT=PATIENCE,
        POOL_SIZE=1,
    ) as running:
        yield running


def act(service, text):
    code = f"import home, hasty\nawait {call(text)}"
    return service.run(code, tools=["*", "home.call_service", "hasty.call_service"])


@pytest.mark.parametrize("line", CALLS.strip().splitlines())
def test_what_an_entity_shows_confirms_the_write(trusting, home, line):
    text, _, wanted = line.partition(" | ")
    state, confirmed = wanted.split()
    reply = act(trusting, f"home {text}")
    assert reply["success"], reply["error"]
    [change] = reply["return_value"]["changes"]
    assert (str(change["confirmed"]), reply["notes"]) == (confirmed, [])
    assert state in ("*", change["after"])
    assert state in ("*", home.state(change["entity_id"]))


def test_changes_hold_what_it_takes_to_undo(whole, home):
    home.post("/api/services/light/turn_on", entity_id="light.bed_light", brightness=10)
    got = answer(whole, call("home light.turn_on 'light.bed_light', brightness=200"))
    change = {"entity_id": "light.bed_light", "before": "on", "after": "on", "confirmed": True}
    assert got["changes"] == [change | {"attributes": {"brightness": [10, 200]}}]


def test_a_jam_a_missing_feature_and_a_slow_cover_are_not_confirmed(trusting):
    texts = {
        "lock.lock 'lock.jamming'": "lock.jamming is jammed",
        "light.turn_on 'light.plain_lamp', color_temp_kelvin=2700": "has no color_temp_kelvin",
        "light.turn_on 'light.plain_lamp', color_name='tomato'": "has no hs_color",
        "cover.close_cover 'cover.living_room_window'": "living_room_window is closing",
    }
    calls = ", ".join(call(f"home {text}") for text in texts)
    code = f"import asyncio, home\nawait asyncio.gather({calls})"
    reply = trusting.run(code, tools=["home.call_service"])
    changes = [one["changes"][0] for one in reply["return_value"]]
    assert [one["confirmed"] for one in changes] == [False] * 4
    assert (changes[0]["before"], changes[0]["after"]) == ("unlocked", "jammed")
    assert all(said in " ".join(reply["notes"]) for said in texts.values())


def test_a_plug_that_reports_late_is_waited_for_beyond_the_timeout(trusting):
    eventually(lambda: act(trusting, "hasty switch.turn_off 'switch.kettle'")["success"])
    [change] = act(trusting, "hasty switch.turn_on 'switch.late_plug'")["return_value"]["changes"]
    assert (change["before"], change["after"], change["confirmed"]) == ("off", "on", True)


def test_when_one_of_two_switches_fails_both_are_named(whole, home):
    home.post("/api/services/switch/turn_off", entity_id="switch.kettle")
    said = error(whole, call("home switch.turn_on ['switch.failing_plug', 'switch.kettle']"))
    assert "The plug did not answer. Done: switch.kettle is on (was off)" in said
    assert "Not done: switch.failing_plug is off" in said


def test_a_script_that_outlasts_the_timeout_may_still_be_carried_out(trusting, home):
    eventually(lambda: act(trusting, "hasty switch.turn_off 'switch.kettle'")["success"])
    steps = [{"delay": 2}, {"action": "switch.turn_on", "entity_id": "switch.kettle"}]
    settings = home.folder / "configuration.yaml"
    usual = settings.read_text()
    try:
        settings.write_text(f"{usual}\nscript slow: {json.dumps({'slow': {'sequence': steps}})}\n")
        home.post("/api/services/script/reload")
        reply = act(trusting, "hasty script.slow")
        assert act(trusting, "home switch.turn_off 'switch.strip_2'")["success"]
        eventually(lambda: home.state("switch.kettle") == "on")
    finally:
        settings.write_text(usual)
        home.post("/api/services/script/reload")
        home.command("config/entity_registry/remove", entity_id="script.slow")
    assert "It may still be carried out" in reply["error"]
    assert reply["tool_calls"][0]["ended"] == "unknown"
    assert "there is no action" in act(trusting, "home script.slow")["error"]


def test_a_message_changes_no_entity(whole):
    reply = run(whole, "home.notify('Hi', target='persistent_notification')")
    assert reply["return_value"]["changes"] == []
