"""The rules and `hide` in a house with odd devices, groups, helpers and people."""

import json
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from homeiq_executor.home.derived import hidden
from tests.home_assistant.calling import answer, call, error, planned, run
from tests.home_assistant.instance import URL
from tests.support.service import PATIENCE, environment, eventually
from tests.support.toolfiles import write

pytestmark = [pytest.mark.home_assistant, pytest.mark.usefixtures("untidy")]

PLAIN = "outdoor_lights kettle strip_2 pro_2 garage_freezer late_plug"
ASKED = """
home switch.turn_on 'switch.evacuation' | switch.evacuation is a feature of the unifi_access
home switch.turn_off 'switch.privacy' | switch.privacy is a feature of the tuya
home switch.turn_on 'switch.ember' | switch.ember is not known to be a plain plug
home switch.turn_on 'switch.boost' | switch.boost is not known to be a plain plug
home switch.turn_on 'switch.led' | switch.led is a setting
home switch.turn_off 'switch.yale_auto' | switch.yale_auto is part of a device that locks
home switch.toggle 'switch.uni' | switch.uni is part of a device that locks
home switch.turn_on 'switch.desk_lamp' | switch.desk_lamp runs a command
home switch.turn_on 'switch.garage_door_opener' | switch.garage_door_opener is named like a door
home switch.turn_on 'switch.sonoff_7' | switch.sonoff_7 is named like a door
home cover.open_cover 'cover.garage_door_2' | cover.garage_door_2 is named like a door
home cover.toggle 'cover.somfy_3' | cover.somfy_3 is named like a door
home switch.turn_on area='Attic' | switch.evacuation is
home switch.turn_on floor='Upstairs' | switch.evacuation is
home switch.turn_on 'all' | more to approve).
home homeassistant.turn_on area='Attic' | switch.evacuation is
ruled homeassistant.toggle 'switch.evacuation' | switch.evacuation is
ruled scene.apply entities={'switch.evacuation': 'on'} | The data names switch.evacuation
ruled script.flip 'switch.ember' | The data names switch.ember
"""


@pytest.fixture(scope="module")
def add_helper(home):
    """Fills in a helper's forms, and gives its entity's id."""
    entries = []

    def add(handler, *forms):
        flows = "/api/config/config_entries/flow"
        step = home.post(flows, handler=handler)
        for form in forms:
            step = home.post(f"{flows}/{step['flow_id']}", **form)
        entries.append(key := step["result"]["entry_id"])

        def made():
            registry = home.command("config/entity_registry/list")
            return [one["entity_id"] for one in registry if one["config_entry_id"] == key]

        return eventually(made)[0]

    yield add
    for key in reversed(entries):
        home.http.delete(f"/api/config/config_entries/entry/{key}").raise_for_status()


def test_plugs_relays_and_blinds_run_unasked(whole):
    switches = [f"switch.{name}" for name in PLAIN.split()]
    for text in (f"switch.turn_on {switches}", "cover.open_cover 'cover.patio'"):
        plan = planned(whole, call(f"home {text}"))
        assert (plan["needs_approval"], plan["why"]) == (False, None)


@pytest.mark.parametrize("line", ASKED.strip().splitlines())
def test_anything_else_asks_and_says_why(whole, line):
    text, _, said = line.partition(" | ")
    plan = planned(whole, call(text))
    assert plan["needs_approval"]
    assert said in plan["why"]


def test_a_group_or_a_twin_is_no_way_round_the_rules(whole, add_helper):
    members = {"name": "Both", "entities": ["switch.kettle", "switch.ember"]}
    group = add_helper("group", {"next_step_id": "switch"}, members)
    assert "switch.ember" in planned(whole, call(f"home switch.turn_on '{group}'"))["why"]
    lamp = add_helper("switch_as_x", {"entity_id": "switch.privacy", "target_domain": "light"})
    assert "as switch.privacy" in planned(whole, call(f"home light.turn_on '{lamp}'"))["why"]
    add_helper("switch_as_x", {"entity_id": "switch.pro_1", "target_domain": "lock"})
    assert "as lock." in planned(whole, call("home switch.turn_on 'switch.pro_1'"))["why"]
    assert planned(whole, call("home switch.turn_on 'switch.pro_2'"))["why"] is None


def test_check_connect_lists_all_that_runs_unasked(home, tmp_path):
    entry = {"kind": "home_assistant", "url": URL, "token": "${HA_TOKEN}"}
    path = write(tmp_path / "tools.yaml", {"tools": {"home": entry | {"hide": ["switch.washer"]}}})
    done = subprocess.run(
        [sys.executable, "-m", "homeiq_executor", "tools", "check", "--connect", path],
        env=environment("local", HA_TOKEN=home.token),
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        check=True,
    )
    listed = set(done.stdout.partition("without asking")[2].split())
    assert {"cover.patio", *(f"switch.{name}" for name in PLAIN.split())} <= listed
    assert not listed & {"switch.ember", "cover.garage_door_2", "switch.washer"}


def test_what_is_derived_from_a_hidden_entity_is_hidden(whole, home, add_helper):
    start = datetime.now(UTC).isoformat()
    home.post("/api/states/device_tracker.ada", state="home")
    person = home.command("person/create", name="Ada", device_trackers=["device_tracker.ada"])
    home.post("/api/services/group/set", object_id="family", entities=["person.ada"])
    meter = {"name": "Daily", "source": "sensor.annex_import", "cycle": "daily", "tariffs": []}
    daily = add_helper("utility_meter", meter)
    high = add_helper("threshold", {"name": "High", "entity_id": daily, "upper": 1})
    home.post("/api/states/device_tracker.ada", state="not_home")
    derived = {"person.ada", "group.family", "zone.home", "light.landing_lights", daily, high}
    try:
        assert derived <= {row["entity_id"] for row in answer(whole, "home.entities()")}
        eventually(lambda: "group.family" in str(answer(whole, f"home.logbook('{start}')")))
        for text in ("entities()", "overview()", f"logbook('{start}')"):
            shown = json.dumps(answer(whole, f"ruled.{text}"))
            assert not [name for name in derived if name in shown]
        for text in ("state('person.ada')", f"history('zone.home', '{start}')"):
            assert "there is no entity" in error(whole, f"ruled.{text}")
        assert answer(whole, "ruled.state('sensor.grid_import_cost')")
    finally:
        home.post("/api/services/group/remove", object_id="family")
        home.command("person/delete", person_id=person["id"])
        home.http.delete("/api/states/device_tracker.ada")


def test_a_hidden_meter_hides_its_cost_sensor(home):
    registry = {one["entity_id"]: one for one in home.command("config/entity_registry/list")}
    found = hidden(["sensor.grid_import"], home.command("get_states"), registry, {})
    assert found == {"sensor.grid_import", "sensor.grid_import_cost"}


def test_a_note_counts_what_a_floor_cannot_reach(whole):
    [no_area, no_floor] = run(whole, call("home light.turn_off floor='Upstairs'"))["notes"]
    assert "with no area: " in no_area
    assert "8 with an area that is on no floor: light.garage_ceiling" in no_floor


@pytest.mark.parametrize(
    "code", [call("home light.turn_off area='Office'"), "home.entities('light', area='Office')"]
)
def test_a_note_first_names_what_is_called_like_the_area_and_has_none(whole, code):
    [note] = run(whole, code)["notes"]
    assert "with no area: light.office_rgbw_lights, " in note
