"""The REST API as `http` tools, in examples/home-assistant.yaml, against the real thing."""

import pytest

from tests.home_assistant.manual import EXAMPLE, documented
from tests.support import catalogue
from tests.support.calling import audit_line
from tests.support.service import Service, eventually
from tests.support.toolfiles import check_connect, write

pytestmark = pytest.mark.home_assistant

SENSOR = "sensor.shed_temperature"
READINGS = ["19.5", "unavailable", "22.25", "21"]
WRITE = ["home.*", "home.call_service"]
LAST_HOUR = """
import home
from datetime import UTC, datetime, timedelta
end = datetime.now(UTC)
start = end - timedelta(hours=1)
"""


@pytest.fixture(scope="module")
def readings(home):
    attributes = {
        "device_class": "temperature",
        "friendly_name": "Shed Temperature",
        "unit_of_measurement": "°C",
    }
    for state in READINGS:
        home.post(f"/api/states/{SENSOR}", state=state, attributes=attributes)

    def recorded():
        lists = home.http.get("/api/history/period", params={"filter_entity_id": SENSOR}).json()
        return lists and len(lists[0]) == len(READINGS)

    eventually(recorded, "the recorder's commit")


@pytest.fixture(scope="module")
def service(home, tmp_path_factory):
    tools = write(tmp_path_factory.mktemp("tools") / "tools.yaml", EXAMPLE.read_text())
    settings = {"TOOLS_FILE": tools, "ENABLE_MCP_NETWORK_TOOLS": True, "HA_TOKEN": home.token}
    with Service("local", **settings) as running:
        yield running


def test_history_has_every_entity_of_a_list(service, readings):
    code = LAST_HOUR + f"await home.history(['{SENSOR}', 'sensor.outside_humidity'], start, end)"
    states = {rows[0]["entity_id"]: [row["state"] for row in rows] for rows in service.value(code)}
    assert (states[SENSOR], states["sensor.outside_humidity"][-1]) == (READINGS, "54")


def test_a_light_switches_and_both_logs_say_which(service, home):
    home.post("/api/services/light/turn_off", entity_id="light.bed_light")
    code = """import home
await home.call_service("light", "turn_on", "light.bed_light", brightness_pct=40)
(await home.state("light.bed_light"))["state"]
"""
    reply = service.run(code, tools=WRITE)
    assert (reply["return_value"], home.state("light.bed_light")) == ("on", "on")
    assert audit_line(service, reply["request_id"])["tool_calls"][0]["arguments"] == {
        "domain": "light",
        "service": "turn_on",
        "entity_id": "light.bed_light",
    }
    code = LAST_HOUR + "await home.logbook(start, end, entity=['light.bed_light', 'fan.absent'])"

    def last_if_on():
        return [entry for entry in service.value(code)[-1:] if entry["state"] == "on"]

    [entry] = eventually(last_if_on, "the logbook's entry")
    assert entry["entity_id"] == "light.bed_light"
    assert {"when", "name"} <= entry.keys()


def test_a_forgotten_await_fails_and_a_lock_is_out_of_reach(service, home):
    home.post("/api/services/lock/lock", entity_id="lock.front_door")  # A phone may have opened it.
    eventually(lambda: home.state("lock.front_door") == "locked")
    home.post("/api/services/light/turn_on", entity_id="light.kitchen_lights")
    code = "import home\nhome.call_service('light', 'turn_off', 'light.kitchen_lights')"
    assert "line 2 was never awaited" in service.run(code, tools=WRITE)["error"]
    code = "tools['home.call_service'].run('lock', 'unlock', 'lock.front_door')"
    assert "bad argument" in service.run(code, tools=WRITE)["error"]
    assert (home.state("light.kitchen_lights"), home.state("lock.front_door")) == ("on", "locked")


def test_a_template_is_always_text(service):
    code = "[tools['home.template'].run(one, variables={'n': 6}) for one in ('{{n}}', '{{[n]}}')]"
    assert service.value(code) == ["6", "[6]"]


def test_a_camera_picture_arrives_unaltered(service, home):
    camera = "camera.demo_camera"
    got = bytes.fromhex(service.value(f"tools['home.camera'].run('{camera}').hex()"))
    # The demo camera shows four pictures in turn.
    assert got in [home.http.get(f"/api/camera_proxy/{camera}").content for _ in range(4)]
    assert got.startswith(b"\xff\xd8\xff")


def test_check_connect_passes_and_names_a_wrong_token(home, tmp_path):
    tools = catalogue.tools_in(EXAMPLE.read_text(), {})
    tools |= catalogue.tools_in(documented("mcp", "yaml", page="tools-file.md"), {})
    home.serve_mcp()
    status, found = check_connect(tmp_path, tools, HA_TOKEN=home.token)
    assert status == 0, found
    assert found["home.turn_on"] == ("ok", "the server lists intent__HassTurnOn")
    status, found = check_connect(tmp_path, tools, HA_TOKEN="not-the-token")
    assert status == 1
    assert all("answered 401" in found[name][1] for name in ("home.states", "home.turn_on"))
