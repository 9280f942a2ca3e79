"""The entry's tools that read, against sums that `household.py` computes."""

import json
import re
import time
from datetime import datetime, timedelta
from statistics import fmean

import pytest

from tests.home_assistant import household as facts
from tests.home_assistant.calling import START, TOOLS, answer, error, run
from tests.home_assistant.household import counted
from tests.support.service import eventually

pytestmark = pytest.mark.home_assistant


@pytest.fixture(scope="module")
def today(home):
    return facts.local(home.seeded).replace(hour=0, minute=0, second=0, microsecond=0)


def clock_changes(today):
    """The last two days on which the clocks changed."""
    days = [today - timedelta(n) for n in range(4, 380)]
    return [day for day in days if day.utcoffset() != (day + timedelta(1)).utcoffset()][:2]


def naive(moment):
    return moment.replace(tzinfo=None).isoformat()


def column(rows, name):
    return [row[name] for row in rows]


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


def test_history_gives_the_hours_that_the_heating_ran(whole, today):
    start = today - timedelta(7)
    call = "home.history('climate.thermostat', start, end, attributes=['hvac_action'])"
    rows = answer(whole, call, start=naive(start), end=naive(today))
    assert rows[0]["time"] == start.isoformat(timespec="milliseconds")
    assert len(rows) == 7 * 4 + 1
    assert sum(row["seconds"] for row in rows if row["hvac_action"] == "heating") == 7 * 5.5 * 3600
    assert sum(column(rows, "seconds")) == today.timestamp() - start.timestamp()


def test_a_change_at_the_very_start_counts(whole, today):
    times = {"start": naive(today - timedelta(1)), "end": naive(today)}
    rows = answer(whole, "home.history('light.hall_lamp', start, end)", **times)
    assert [(row["time"][11:23], row["state"]) for row in rows] == [
        ("00:00:00.000", "off"),
        ("18:00:00.000", "on"),
    ]
    rows = answer(whole, "home.logbook(start, end, 'light.hall_lamp')", **times)
    assert column(rows, "state") == ["off", "on"]


def test_history_says_when_an_entity_is_newer_than_the_range(whole):
    reply = run(whole, "home.history('switch.washer', date.today() - timedelta(3))")
    assert "switch.washer has no recorded state before" in reply["stderr"]


@pytest.mark.parametrize(
    ("tool", "old", "new", "days_ago"),
    [
        ("history", "light.hall_lamp", "switch.washer", 3),
        ("statistics", "sensor.gas_meter", "sensor.car_charger_energy", 300),
    ],
)
def test_an_id_that_is_newer_than_the_range_costs_only_its_own_rows(
    whole, today, tool, old, new, days_ago
):
    start, end = (naive(today - timedelta(days)) for days in (days_ago, days_ago - 1))
    reply = run(whole, f"home.{tool}([{new!r}, {old!r}], {start!r}, {end!r})")
    ids = {row.get("entity_id") or row["statistic_id"] for row in reply["return_value"]}
    assert (ids, new in reply["stderr"]) == ({old}, True)
    assert new in error(whole, f"home.{tool}({new!r}, {start!r}, {end!r})")


def test_a_state_from_before_the_purge_still_holds(whole, relay, today):
    """The purge takes an entity's last row too, if it has not changed since."""
    then = (today - timedelta(40)).isoformat()
    old = {"entity_id": "lock.shed", "state": "locked", "attributes": {}}
    relay.changes["get_states"] = lambda states: [
        *states,
        old | {"last_changed": then, "last_updated": then},
    ]
    times = {"start": naive(today - timedelta(1)), "end": naive(today)}
    [row] = answer(whole, "relayed.history('lock.shed', start, end)", **times)
    assert (row["state"], row["seconds"]) == (
        "locked",
        today.timestamp() - (today - timedelta(1)).timestamp(),
    )


def test_the_logbook_has_changes_and_their_cause(whole, home, today):
    times = {"start": naive(today - timedelta(1)), "end": naive(today)}
    rows = answer(whole, "home.logbook(start, end, 'binary_sensor.back_door')", **times)
    opened = [row["time"][11:16] for row in rows if row["state"] == "on"]
    assert (opened, rows[0]["name"]) == (["07:30", "15:45", "21:10"], "Back door")
    start = facts.local(time.time()).isoformat()
    home.post("/api/services/light/toggle", entity_id="light.garage_strip")
    call = "home.logbook(start, entity_ids=['light.garage_strip'])"
    [row] = eventually(lambda: answer(whole, call, start=start), "the logbook's entry")
    assert row["cause"] == "action light.toggle"


@pytest.mark.parametrize("period", ["hour", "day", "week", "month", "year"])
def test_statistics_cover_exactly_the_range(whole, today, period):
    start, end = today - timedelta(75, hours=-5), today - timedelta(3, hours=-14)
    if period == "year":
        start -= timedelta(640)
    call = "home.statistics(['sensor.gas_meter', 'sensor.garden_temperature'], start, end, period)"
    rows = answer(whole, call, start=naive(start), end=naive(end), period=period)
    gas = [row for row in rows if row["unit"] == "m³"]
    assert [start.isoformat(), *column(gas, "end")] == [*column(gas, "start"), end.isoformat()]
    for row in rows:
        assert row["complete"]
        first, last = map(datetime.fromisoformat, (row["start"], row["end"]))
        if row in gas:
            assert row["change"] == pytest.approx(counted("sensor.gas_meter", first, last))
        else:
            hours = range(int(first.timestamp()), int(last.timestamp()), facts.HOUR)
            means = [facts.reading("sensor.garden_temperature", hour) for hour in hours]
            expected = [fmean(means), min(means) - 0.5, max(means) + 0.5]
            assert [row["mean"], row["min"], row["max"]] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("days_before", [1, 200])
def test_statistics_that_begin_inside_the_range_say_so(whole, home, days_before):
    first = facts.local(facts.first_hour("sensor.car_charger_energy", home.seeded))
    call = (
        "home.statistics(['sensor.car_charger_energy', 'sensor.gas_meter'], start, period='month')"
    )
    reply = run(whole, call, start=naive(first - timedelta(days_before)))
    begins = {row["unit"]: row["data_begins"] for row in reply["return_value"]}
    assert begins == {"Wh": first.isoformat(), "m³": None}
    [note] = reply["stderr"].splitlines()
    assert note.endswith(f"this range before {first.isoformat()}: sensor.car_charger_energy.")
    assert reply["return_value"][0]["start"] == first.isoformat()


def dashboard(start, end):
    def sum_of(*meters):
        scale = {meter: 1000 if facts.METERS[meter][0] == "Wh" else 1 for meter in meters}
        return sum(counted(meter, start, end) / scale[meter] for meter in meters)

    sums = {
        "grid_import": sum_of("sensor.grid_import", "sensor.annex_import"),
        "grid_export": sum_of("sensor.grid_export"),
        "solar": sum_of("sensor.solar_production"),
        "battery_charge": sum_of("sensor.battery_charged"),
        "battery_discharge": sum_of("sensor.battery_discharged"),
        "gas": sum_of("sensor.gas_meter"),
        "water": sum_of("waterworks:meter"),
        "grid_cost": sum_of("sensor.grid_import_cost", "supplier:annex_cost"),
        "export_income": sum_of("supplier:feed_in"),
        "gas_cost": sum_of("supplier:gas_cost"),
        "device:Kitchen": sum_of("sensor.kitchen_circuit_energy"),
        "device:Dishwasher (part of Kitchen)": sum_of("sensor.dishwasher_energy"),
    }
    supplied = sums["grid_import"] + sums["solar"] + sums["battery_discharge"]
    return sums | {
        "consumption": supplied - sums["grid_export"] - sums["battery_charge"],
        "cost": sums["grid_cost"] + sums["gas_cost"] - sums["export_income"],
    }


def assert_is_the_dashboards(row, start, end):
    expected = dashboard(start, end)
    assert (row["start"], row["end"]) == (start.isoformat(), end.isoformat())
    assert (row["complete"], row["missing"]) == (True, [])
    assert {name: row[name] for name in expected} == pytest.approx(expected)


def test_energy_is_the_dashboards_across_both_clock_changes(whole, today):
    hours = []
    for day in clock_changes(today):
        times = {"start": f"{day:%F}", "end": f"{day + timedelta(1):%F}"}
        [row] = answer(whole, "home.energy(start, end)", **times)
        assert_is_the_dashboards(row, day, day + timedelta(1))
        assert (row["gas_unit"], row["water_unit"], row["water_cost"]) == ("m³", "L", None)
        hours.append(len(answer(whole, "home.energy(start, end, period='hour')", **times)))
    assert sorted(hours) == [23, 25]


def test_energy_by_month_adds_no_month_at_the_end(whole, today):
    end = (today - timedelta(4)).replace(day=1)
    start = end.replace(year=end.year - 1)
    reply = run(whole, "home.energy(start, end, 'month')", start=f"{start:%F}", end=f"{end:%F}")
    rows = reply["return_value"]
    assert len(rows) == 12
    assert_is_the_dashboards(rows[-1], (end - timedelta(1)).replace(day=1), end)
    assert (rows[0]["device:Car charger energy"], rows[0]["data_begins"]) == (None, None)
    assert re.search("in this range before .*: sensor.car_charger_energy", reply["stderr"])
    assert "Costs leave out waterworks:meter" in reply["stderr"]


def test_energy_reads_older_and_newer_layouts(whole, relay, today):
    def changed(prefs):
        main, annex, solar, _, *rest = prefs["energy_sources"]
        flow_from = [
            {key: one[key] for key in ("stat_energy_from", "stat_cost")} for one in (main, annex)
        ]
        flow_to = [{key: main[key] for key in ("stat_energy_to", "stat_compensation")}]
        grid = {"type": "grid", "flow_from": flow_from, "flow_to": flow_to}
        battery = {
            "type": "battery",
            "stat_energy_from_solar": "sensor.battery_charged",
            "stat_energy_to_home": "sensor.battery_discharged",
        }
        return prefs | {"energy_sources": [grid, solar, battery, *rest]}

    relay.changes["energy/get_prefs"] = changed
    start = today - timedelta(4)
    row, *_ = answer(whole, "relayed.energy(start, end)", start=naive(start), end=naive(today))
    assert_is_the_dashboards(row, start, start + timedelta(1))


@pytest.mark.parametrize(
    ("call", "days", "rows_a_day"),
    [
        ("history('sensor.house_power', start, end)", 7, 8640),
        ("history(sensors, start, end)", 10, 20 * 288),
        ("statistics(sensors, start, end, period='5minute')", 10, 20 * 288),
        ("statistics(meters, start, end, period='hour')", 731, 5 * 24),
        ("energy(start, end, period='hour')", 731, 24),
    ],
)
def test_large_answers_fit_the_default_limits_as_a_frame(whole, home, call, days, rows_a_day):
    end = home.seeded // facts.HOUR * facts.HOUR
    context = {
        "start": facts.local(end - days * facts.DAY).isoformat(),
        "end": facts.local(end).isoformat(),
        "sensors": list(facts.CLIMATE_SENSORS),
        "meters": list(facts.METERS)[:5],
    }
    code = f"""{START}import pandas as pd
rows = await home.{call}
frame = pd.DataFrame(rows)
frame['at'] = pd.to_datetime(frame.get('time', frame.get('start')), utc=True)
len(frame.set_index('at').sort_index())
"""
    assert whole.load_packages().value(code, context=context, tools=TOOLS) == days * rows_a_day


def test_too_much_says_how_much_less_to_ask_for(whole, today):
    call = "home.statistics(meters, start, end)"
    context = {"meters": list(facts.METERS)[:10], "end": naive(today)}
    said = error(whole, call, start=naive(today - timedelta(700)), **context)
    percent = int(said.partition("at most ")[2].partition("%")[0])
    context["start"] = naive(today - timedelta(7 * percent))
    assert whole.value(f"{START}len(await {call})", context=context) > 80_000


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


@pytest.fixture
def set_state(home):
    """Sets the state of `sensor.made_up`, or with None removes it. Each waits for the recorder."""
    path = "/api/states/sensor.made_up"

    def rows():
        query = {
            "entity_ids": ["sensor.made_up"],
            "start_time": start,
            "significant_changes_only": False,
        }
        return home.command("history/history_during_period", **query).get("sensor.made_up", [])

    def set_to(state, **attributes):
        before = len(rows())
        if state is None:
            home.http.delete(path).raise_for_status()
        else:
            home.post(path, state=state, attributes=attributes)
        eventually(lambda: len(rows()) > before, "the recorder")

    start = facts.local(time.time()).isoformat()
    yield set_to
    home.http.delete(path)


def test_history_follows_a_unit_that_changes_and_an_entity_that_comes_back(whole, set_state):
    for state, unit in ("1400", "W"), ("1.4", "kW"), (None, None), ("1.4", "kW"), ("900", "W"):
        set_state(state, unit_of_measurement=unit)
    reply = run(whole, "home.history('sensor.made_up')")
    assert [(row["state"], row["unit"]) for row in reply["return_value"][-5:]] == [
        ("1400", "W"),
        ("1.4", "kW"),
        ("unavailable", "kW"),
        ("1.4", "kW"),
        ("900", "W"),
    ]
    assert "The unit of sensor.made_up changed" in " ".join(reply["notes"])


def test_a_long_history_follows_a_unit_that_changed_and_changed_back(whole, home, today):
    name = "sensor.house_power"

    def show_in(unit):
        options = {"options_domain": "sensor", "options": {"unit_of_measurement": unit}}
        home.command("config/entity_registry/update", entity_id=name, **options)

    code = f"""{START}import itertools
rows = await home.history('{name}', start)
[next(same)['value'] for _, same in itertools.groupby(rows, lambda row: row['unit'])]"""
    start = today - timedelta(5)
    asked = {"start_time": facts.local(time.time()).isoformat(), "entity_ids": [name]}

    def last_unit():
        rows = home.command("history/history_during_period", **asked)[name]
        return rows[-1]["a"]["unit_of_measurement"]

    for unit in ("kW", "W"):
        show_in(unit)
        eventually(lambda unit=unit: last_unit() == unit, "the recorder")
    first, between, last = whole.value(code, context={"start": naive(start)})
    assert (first, between) == (facts.power(start.timestamp()), pytest.approx(last / 1000))


def test_history_without_a_start_is_all_that_is_kept(whole, home):
    rows = answer(whole, "home.history('binary_sensor.back_door')")
    oldest = home.seeded - facts.HISTORY_DAYS * facts.DAY
    assert datetime.fromisoformat(rows[0]["time"]).timestamp() == pytest.approx(oldest, abs=400)


def test_times_in_states_and_attributes_have_the_houses_offset(whole, set_state):
    set_state("2026-07-01T10:00:00+00:00", device_class="timestamp", due="2026-01-05T23:30:00Z")
    one = answer(whole, "home.state('sensor.made_up')")
    last = answer(whole, "home.history('sensor.made_up')")[-1]
    assert one["state"] == last["state"] == "2026-07-01T12:00:00+02:00"
    assert one["attributes"]["due"] == "2026-01-06T00:30:00+01:00"


def test_a_restart_is_not_taken_for_a_change(whole, home):
    home.post("/api/services/light/toggle", entity_id="light.attic_strip")
    assert answer(whole, "home.state('light.attic_strip')")["changed_at_restart"] is False
    assert answer(whole, "home.state('binary_sensor.attic_window')")["changed_at_restart"] is True


def test_a_sensor_that_changes_by_itself_did_not_change_at_the_restart(whole, home):
    """The zone counts its people, and no user causes its change."""
    path, call = "/api/states/person.made_up", "home.state('zone.home')"
    before = answer(whole, call)["state"]
    home.post(path, state="home", attributes={"in_zones": ["zone.home"]})
    try:
        eventually(lambda: home.state("zone.home") != before, "the zone's count")
        assert answer(whole, call)["changed_at_restart"] is False
    finally:
        home.http.delete(path)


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
