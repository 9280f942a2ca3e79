"""The tools that read the house as it is now, and what they keep back."""

import json
import time
from datetime import datetime, timedelta

import pytest

from tests.home_assistant import household as facts
from tests.home_assistant.calling import START, answer, column, error, naive, run
from tests.programs.keeping import over_mcp
from tests.support.owner import Owner
from tests.support.service import TOKEN

pytestmark = pytest.mark.home_assistant


def test_the_overview_is_small_and_says_how_far_records_go(whole, home):
    found = answer(whole, "home.overview()")
    assert len(json.dumps(found)) < 5000
    assert (found["time_zone"], found["currency"]) == ("Europe/Berlin", "EUR")
    assert found["areas_by_floor"]["Upstairs"] == facts.FLOORS["Upstairs"]
    assert found["energy"]["grid_import"] == ["sensor.grid_import", "sensor.annex_import"]
    oldest = home.seeded - facts.HISTORY_DAYS * facts.DAY
    assert datetime.fromisoformat(found["history_begins"]).timestamp() == pytest.approx(
        oldest, abs=400
    )
    first = facts.local(facts.first_hour("sensor.grid_import", home.seeded))
    assert found["energy_begins"] == first.isoformat()


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ("domain='binary_sensor', floor='upstairs', search='BED'", ["bedroom_window"]),
        ("area='office', device_class='temperature'", ["buro_temperature"]),
        ("area='Bu\\u0308ro', device_class=['temperature'], floor=None", ["buro_temperature"]),
        (
            "area=['Hall', 'attic'], search='smoke'",
            ["attic_smoke_alarm_battery", "hall_smoke_alarm_battery"],
        ),
        ("label='Night light'", ["bathroom_strip", "hall_strip"]),
        ("search='lounge humidity'", ["living_room_humidity"]),
        ("device_class='vibration'", []),
    ],
)
def test_entities_are_found_as_people_name_things(whole, filters, expected):
    rows = answer(whole, f"home.entities({filters})")
    assert [name.partition(".")[2] for name in column(rows, "entity_id")] == expected


def test_an_entity_has_its_place_and_a_number_or_none(whole):
    rows = {row["device"]: row for row in answer(whole, "home.entities(device_class='battery')")}
    for device, area, percent in facts.BATTERIES:
        assert (rows[device]["area"], rows[device]["value"]) == (area, percent)
    one = answer(whole, "home.state('climate.thermostat')")
    assert (one["floor"], one["attributes"]["hvac_modes"]) == ("Ground floor", ["heat"])


@pytest.mark.parametrize(
    ("call", "said"),
    [
        ("state('sensor.kitchen_temprature')", "the nearest are sensor.kitchen_temperature"),
        ("state('Back door')", "the nearest are binary_sensor.back_door"),
        ("entities(area='Cellar')", "no area 'Cellar'; there are: "),
        ("entities(floor='Loft')", "there are: Ground floor, Upstairs"),
        ("entities(domain='lights')", "is it 'light'?"),
        ("entities(device_class='batteries')", "is it 'battery'?"),
        ("entities(name='lamp')", "search: str"),
        ("entities(area=[])", "bad argument area"),
        ("history('sensor.house_power', date.today() - timedelta(30))", "use statistics()"),
        ("history('sensor.house_power', '2020-01-01', '2020-01-02')", "goes back only to"),
        ("history('sensor.router_signal', date.today() - timedelta(1))", "does not record"),
        ("history('sensor.house_power', 'yesterday')", "bad argument start"),
        ("history('sensor.house_power', date.today() + timedelta(2))", "in the future"),
        (
            "history('climate.thermostat', date.today() - timedelta(1), attributes='hvac')",
            "hvac_action",
        ),
        (
            "logbook(date.today() - timedelta(3), date.today() - timedelta(2), 'switch.washer')",
            "No rows of switch.washer: recording began after this range",
        ),
        ("calendar('2020-01-01', '2020-02-01', 'calendar.school')", "The server did not answer"),
        ("logbook(date.today() - timedelta(30))", "goes back only to"),
        ("logbook(date.today() - timedelta(1), entity_ids='sensor.house_power')", "use history()"),
        ("statistics('light.hall_lamp', '2020-01-01')", "use history()"),
        ("statistics('sensor.grid_imports', '2020-01-01')", "nearest are sensor.grid_import"),
        ("statistics('sensor.gas_meter', '2020-01-01', '2021-01-01')", "the next are from"),
        (
            "statistics('sensor.house_power', date.today() - timedelta(30), period='5minute')",
            "'hour'",
        ),
        ("energy('2020-01-01', '2020-02-01')", "No statistics in this range (the next"),
        ("energy('2020-01-01', '2020-01-01')", "give the next day as the end"),
        ("todo('todo.shoping')", "todo.shopping_list"),
        ("calendar('2020-01-01', '2020-02-01', 'light.hall_lamp')", "no calendar"),
        ("forecast('weather.demo_weather_south', 'hourly')", "has daily"),
    ],
)
def test_what_cannot_be_answered_says_what_to_use(whole, call, said):
    assert said in error(whole, f"home.{call}")


def test_the_calendar_the_list_and_the_forecast(whole, today):
    call = "home.calendar(start, end, entity_ids='calendar.family')"
    rows = answer(whole, call, start=naive(today), end=naive(today + timedelta(7)))
    assert [(row["summary"], row["start"], row["all_day"]) for row in rows] == [
        ("Dentist", (today + timedelta(1, hours=9)).isoformat(), False),
        ("Paper bin", (today + timedelta(2)).isoformat(), True),
        ("Dinner with the neighbours", (today + timedelta(4, hours=19)).isoformat(), False),
    ]
    items = answer(whole, "home.todo('todo.shopping_list')")
    assert facts.SHOPPING.items() <= {
        (one["summary"], one["status"] == "completed") for one in items
    }
    first, *_ = answer(whole, "home.forecast(type='hourly')")
    assert datetime.fromisoformat(first["time"]).utcoffset() == facts.local(time.time()).utcoffset()
    assert (first["temperature_unit"], type(first["temperature"])) == ("°C", float)


def test_a_broken_calendar_costs_only_its_own_events(whole, today):
    reply = run(
        whole, "home.calendar(start, end)", start=naive(today), end=naive(today + timedelta(3))
    )
    assert "Dentist" in column(reply["return_value"], "summary")
    assert reply["notes"][0].endswith("cannot be read now: calendar.school.")


def test_entities_have_their_attributes_device_integration_and_aliases(whole, home):
    home.command(
        "config/entity_registry/update", entity_id="climate.thermostat", aliases=["Toasty"]
    )
    reply = run(whole, "home.entities(search='toasty', attributes=['hvac_modes', 'hvac_mods'])")
    [row] = reply["return_value"]
    entry = home.command("config/entity_registry/get", entity_id="climate.thermostat")
    assert (row["device_id"], row["integration"]) == (entry["device_id"], "seeded_house")
    assert (row["aliases"], row["hvac_modes"], row["hvac_mods"]) == (["Toasty"], ["heat"], None)
    assert "'hvac_mods' now; the nearest are hvac_modes" in reply["notes"][0]
    assert "the nearest are climate.thermostat" in error(whole, "home.state('Toasty')")


def test_two_devices_with_one_name_have_two_ids(whole, home):
    first, second = (
        answer(whole, f"home.state('binary_sensor.{one}')")
        for one in ("attic_window", "bedroom_window")
    )
    change = {"device_id": second["device_id"]}
    home.command("config/device_registry/update", **change, name_by_user=first["device"])
    try:
        rows = answer(whole, "home.entities('binary_sensor')")
    finally:
        home.command("config/device_registry/update", **change, name_by_user=None)
    assert len({row["device_id"] for row in rows if row["device"] == first["device"]}) == 2


def test_a_note_is_given_once_is_kept_and_reaches_a_model_before_the_result(whole):
    code = f"{START}[await home.entities(device_class='vibration') for _ in range(2)]"
    reply = whole.run(code)
    [note] = reply["notes"]
    assert note in reply["stderr"]
    assert Owner(whole).ask("GET", f"/runs/{reply['run_id']}").json()["notes"] == [note]
    _, text = over_mcp(whole, TOKEN, "execute_python", code=code)
    assert text.count("vibration") == 1
    assert text.index("vibration") < text.index("return_value")


def test_a_search_minds_the_marks_that_change_a_word(whole, home):
    names = ["パスタ", "バス停", "강아지", "мой свет", "ёлка", "कमरा", "Θερμοσίφωνας", "🔥 Ofen"]
    found = {
        "バス": ["バス停"],
        "가": [],
        "мои": [],
        "елка": ["ёлка"],
        "कमरा": ["कमरा"],
        "कामर": [],
    }
    found |= {"θερμοσιφωνας": ["Θερμοσίφωνας"], "🔥": ["🔥 Ofen"]}
    for number, name in enumerate(names):
        home.post(
            f"/api/states/sensor.word_{number}", state="1", attributes={"friendly_name": name}
        )
    code = f"{START}{{w: [row['name'] for row in await home.entities(search=w)] for w in words}}"
    try:
        assert whole.value(code, context={"words": list(found)}) == found
    finally:
        for number in range(len(names)):
            home.http.delete(f"/api/states/sensor.word_{number}")


def test_a_picture_arrives_and_its_token_does_not(whole, home):
    code = f"{START}(await home.camera('camera.demo_camera'))[:3].hex()"
    assert whole.value(code) == "ffd8ff"
    states = {one["entity_id"]: one["attributes"] for one in home.command("get_states")}
    with_tokens = [name for name in states if "token=" in json.dumps(states[name])]
    assert {"camera", "media_player"} <= {name.partition(".")[0] for name in with_tokens}
    code = f"{START}[await home.state(name) for name in names]"
    assert "token" not in json.dumps(whole.value(code, context={"names": with_tokens}))


def test_what_is_hidden_is_in_no_answer(whole, today):
    calls = "overview() entities() state('scene.holiday') logbook(start)"
    calls += " energy(start) actions()"
    code = f"{START}[{', '.join(f'await ruled.{call}' for call in calls.split())}]"
    reply = whole.run(code, context={"start": naive(today - timedelta(2))})
    assert reply["success"], reply["error"]
    text = json.dumps(reply["return_value"]) + reply["stderr"]
    for (
        word
    ) in "camera_png device_tracker. box_room_spots hall_lamp annex_i ar_charger todo.shop".split():
        assert word not in text
    day = reply["return_value"][4][0]
    assert (day["grid_import"], day["consumption"], day["cost"]) == (None, None, None)
    assert day["gas"] > 0
    assert "hides a meter behind grid_cost, grid_import" in reply["stderr"]


@pytest.mark.parametrize(
    "call",
    [
        "state(' LIGHT.Hall_Lamp')",
        "history('light.hall_lamp', date.today() - timedelta(1))",
        "logbook(date.today() - timedelta(1), entity_ids='light.hall_lamp')",
        "statistics('sensor.annex_import', date.today() - timedelta(1))",
        "camera('camera.demo_camera_png')",
        "todo('todo.shopping_list')",
    ],
)
def test_what_is_hidden_seems_not_to_exist(whole, call):
    said, _, hint = error(whole, f"ruled.{call}").partition(";")
    assert "there is no" in said
    assert said.split("'")[1].strip().lower() not in hint.replace(",", " ").split()
