"""Each example runs by its own trigger. Only its time of day, or its minutes, are changed."""

import re
from datetime import datetime, timedelta

import pytest

from homeiq_executor.commands import programfile
from tests.home_assistant import household
from tests.home_assistant.phone import Phone
from tests.home_assistant.programs import arming, removing_programs, set_state, shows
from tests.programs.keeping import put, run, save, shown
from tests.support.service import ROOT, eventually

pytestmark = pytest.mark.home_assistant

FOLDER = ROOT / "examples/programs"


@pytest.fixture(scope="module")
def armed(home, plain_token, tmp_path_factory):
    with arming(home, plain_token, tmp_path_factory.mktemp("examples")) as running:
        yield running


@pytest.fixture
def service(armed):
    with removing_programs(armed):
        yield armed


@pytest.fixture
def phone(home):
    with Phone(home, home.token, "examples") as registered:
        yield registered


@pytest.fixture
def restore(home):
    """Takes entities whose states the test sets, and puts them back afterwards."""
    before = []
    yield lambda *names: before.extend(home.http.get(f"/api/states/{one}").json() for one in names)
    for state in before:
        set_state(home, state["entity_id"], state["state"], **state["attributes"])


def install(service, name, *changes):
    text = (FOLDER / f"{name}.py").read_text()
    for pattern, replacement in changes:
        text, count = re.subn(pattern, replacement, text)
        assert count, pattern
    save(service, name, **programfile.parse(text))
    shows(service, name, armed=True)


def install_for_soon(service, name, change, *more):
    """`change` is a function of the moment. A slow machine gets a later moment."""

    def is_in_time():
        moment = datetime.now(household.ZONE).replace(microsecond=0) + timedelta(seconds=3)
        install(service, name, change(moment), *more)
        return datetime.now(household.ZONE) < moment - timedelta(seconds=0.5)

    eventually(is_in_time)


def weekly(moment):
    return r'at: ".*", weekday: \w+', f'at: "{moment:%T}", weekday: {f"{moment:%a}".lower()}'


def triggered(service, name, after=None):
    """The next triggered run, which must succeed."""

    def found():
        last = shown(service, name)["last_run"]
        return last and last["trigger"] and last["run_id"] != (after or {}).get("run_id") and last

    last = eventually(found, f"a triggered run of {name}")
    assert last["success"], last["error"]
    return last


def test_every_example_can_be_saved_as_it_is(service):
    for file in FOLDER.glob("*.py"):
        response = put(service, file.stem, **programfile.parse(file.read_text()))
        assert response.status_code == 200, response.text
        assert response.json()["when_text"]


def test_the_weekly_chart_reaches_the_phone(service, home, phone):
    install_for_soon(service, "weekly_energy", weekly)
    triggered(service, "weekly_energy")
    pushed = phone.received[-1]
    assert (pushed["title"], "kWh" in pushed["message"]) == ("Weekly energy", True)
    assert home.http.get(pushed["data"]["image"]).content.startswith(b"\x89PNG")


def test_low_batteries_are_named_and_none_is_silence(service, phone):
    install_for_soon(service, "low_batteries", weekly, ('"battery"', '"signal_strength"'))
    last = triggered(service, "low_batteries")
    assert (last["result"]["summary"], phone.received) == ("No battery is low.", [])
    install_for_soon(service, "low_batteries", weekly)
    eventually(lambda: "Hall smoke alarm (9%)" in str(phone.received))


def test_a_phones_battery_is_left_out_and_a_device_is_named_once(service, home, phone):
    def summary(*changes):
        install(service, "low_batteries", *changes)
        return run(service, "low_batteries").json()["return_value"]["summary"]

    for kind, state in (("sensor", 3), ("binary_sensor", True)):
        sensor = {"type": kind, "unique_id": kind, "name": "Cell", "device_class": "battery"}
        data = {"type": "register_sensor", "data": sensor | {"state": state}}
        home.post(f"/api/webhook/{phone._webhook}", **data)
    assert "examples" not in summary()
    assert re.findall(r"examples \(.*?\)", summary(("mobile_app", "none"))) == ["examples (3%)"]


def test_a_device_is_offline_only_at_its_second_check(service, phone):
    install(
        service,
        "newly_offline",
        ("minutes: /15", f"hours: {(datetime.now(household.ZONE).hour + 12) % 24}"),
    )
    for pushes in (0, 1, 1):
        assert run(service, "newly_offline", trigger={"kind": "time_pattern"}).json()["success"]
        assert len(phone.received) == pushes
    assert "Pond pump" in phone.received[0]["message"]


def test_an_open_window_is_told_of_once_when_the_heating_runs(service, home, phone, restore):
    name, window = "window_while_heating", "binary_sensor.bedroom_window"
    restore(window, "climate.thermostat")
    set_state(home, window, "off")
    set_state(home, "climate.thermostat", "heat", hvac_action="idle")
    install(service, name, ("minutes: 10", "milliseconds: 100"), ("minutes >= 10", "minutes >= 0"))
    set_state(home, window, "on", friendly_name="Bedroom window")
    last = triggered(service, name)
    assert not phone.received
    for _ in range(2):
        for action in ("idle", "heating"):
            set_state(home, "climate.thermostat", "heat", hvac_action=action)
        last = triggered(service, name, last)
    assert [one["message"][:28] for one in phone.received] == ["Bedroom window has been open"]


def test_the_scene_is_set_at_sunset_without_a_question(service, home):
    def sunset(moment):
        setting = home.http.get("/api/states/sun.sun").json()["attributes"]["next_setting"]
        seconds = (moment - datetime.fromisoformat(setting)).total_seconds()
        return "event: sunset", f"event: sunset, offset: {seconds}"

    home.post("/api/services/light/turn_off", entity_id="light.living_room_lamp")
    install_for_soon(service, "lights_at_sunset", sunset)
    assert triggered(service, "lights_at_sunset")["trigger"]["kind"] == "sun"
    assert home.state("light.living_room_lamp") == "on"
    home.post("/api/services/light/turn_off", entity_id="light.living_room_lamp")
    home.post("/api/services/light/turn_on", entity_id="light.living_room_ceiling")


def test_only_a_wash_that_started_has_finished(service, home, phone, restore):
    restore("sensor.washer_power")
    install(service, "washer_finished", (r"minutes: \d", "milliseconds: 100"))
    last = None
    for watts, pushes in ((10, 0), (1, 0), (1800, 0), (2, 1)):
        set_state(home, "sensor.washer_power", str(watts))
        last = last if watts == 10 else triggered(service, "washer_finished", last)
        assert len(phone.received) == pushes


def test_the_light_goes_off_later_unless_it_is_off_by_then(service, home):
    name, light = "off_after_20_minutes", {"entity_id": "light.bathroom_ceiling"}
    home.post("/api/services/light/turn_off", **light)
    install(service, name)
    home.post("/api/services/light/turn_on", **light)
    last = triggered(service, name)
    wake = datetime.fromisoformat(shown(service, name)["next_wake"])
    assert round((wake - datetime.fromisoformat(last["time"])) / timedelta(minutes=10)) == 2
    home.post("/api/services/light/turn_off", **light)
    shows(service, name, next_wake=None)
    install(service, name, ("minutes=20", "seconds=0.1"))
    home.post("/api/services/light/turn_on", **light)
    eventually(lambda: home.state(light["entity_id"]) == "off")
    install(service, name)
    home.post("/api/services/light/turn_on", **light)


def test_the_boiler_runs_in_the_cheapest_hours(service, home, restore):
    name, now = "cheapest_hours", datetime.now(household.ZONE)
    restore("sensor.spot_price")
    home.post("/api/services/switch/turn_off", entity_id="switch.boiler")
    # At midnight the whole day is to come, whenever this test runs.
    prices = [0.3] * 96
    prices[50:62] = [0.1] * 12
    prices[10] = -0.5
    set_state(home, "sensor.spot_price", "0.3", today=prices)
    midnight = r"now = .*", "now = datetime.now().replace(hour=0, minute=5).timestamp()"
    install(service, name, midnight)
    planned = run(service, name, dry_run=True).json()
    is_usual_day = now.replace(hour=0).utcoffset() == now.replace(hour=23).utcoffset()
    assert planned["return_value"] == "From 12:30" or not is_usual_day
    # Now by its own triggers, with a start that is a moment away
    soon = (r"if to_come := .*", "if True:"), (r"min\(to_come.*", "now + 0.2")
    install_for_soon(service, name, lambda moment: ("00:05", f"{moment:%T}"), *soon)
    eventually(lambda: home.state("switch.boiler") == "on")
    eventually(lambda: shown(service, name)["state"].get("is_on"))
    program = shown(service, name)
    end = datetime.fromisoformat(program["next_wake"]).timestamp()
    assert end - program["state"]["start"] == pytest.approx(3 * 3600)
    install(service, name, ("HOURS = 3", "HOURS = 0"))
    assert run(service, name, trigger={"kind": "wake"}).json()["success"]
    assert home.state("switch.boiler") == "off"
    home.post("/api/services/switch/turn_on", entity_id="switch.boiler")
