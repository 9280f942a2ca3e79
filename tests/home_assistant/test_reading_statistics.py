"""Statistics and energy, against sums that `household.py` computes."""

import re
from datetime import datetime, timedelta
from statistics import fmean

import pytest

from tests.home_assistant import household as facts
from tests.home_assistant.calling import START, TOOLS, answer, column, error, naive, run
from tests.home_assistant.household import counted

pytestmark = pytest.mark.home_assistant


def clock_changes(today):
    """The last two days on which the clocks changed."""
    days = [today - timedelta(n) for n in range(4, 380)]
    return [day for day in days if day.utcoffset() != (day + timedelta(1)).utcoffset()][:2]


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
    assert note.endswith(f"No statistics before {first.isoformat()}: sensor.car_charger_energy.")
    assert reply["return_value"][0]["start"] == first.isoformat()


@pytest.mark.parametrize(
    ("call", "other", "said"),
    [
        ("statistics(ids, start)", "number.temperature_setting", "use history()"),
        ("statistics(ids, start)", "sensor.plug_3_energy", "sensor.freezer_energy"),
        ("history(ids, start)", "sensor.router_signal", "does not record"),
    ],
)
def test_an_id_without_records_costs_only_its_own_rows(whole, today, call, other, said):
    ids, start = [other, "sensor.garden_temperature"], naive(today - timedelta(1))
    reply = run(whole, f"home.{call}", ids=ids, start=start)
    assert {row["name"] for row in reply["return_value"]} == {"Garden climate Temperature"}
    [note] = reply["notes"]
    assert (other in note, said in note) == (True, True)
    assert said in error(whole, f"home.{call}", ids=[other], start=start)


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
    assert re.search("No statistics before .*: sensor.car_charger_energy", reply["stderr"])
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
