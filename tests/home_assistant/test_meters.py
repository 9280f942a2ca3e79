"""Meters that are late, stop, catch up, are renamed or go wrong.

Each is imported into the real Home Assistant. The grid counts 1 kWh an hour, and the panels give
4.8 kWh a day. The relay only swaps the dashboard's settings, which other tests share.
"""

from datetime import datetime, timedelta

import pytest

from tests.home_assistant import household as facts
from tests.home_assistant.calling import TOOLS, answer, error, run
from tests.home_assistant.household import DAY, HOUR
from tests.support.service import ROOT, eventually

pytestmark = pytest.mark.home_assistant

CLASSES = {"kWh": "energy", "m³": "volume"}
JUNE = datetime(2025, 6, 1, tzinfo=facts.ZONE)


def june(day, hour=0):
    return JUNE + timedelta(day - 1, hours=hour)


def hours(start, end):
    return range(int(start.timestamp()), int(end.timestamp()), HOUR)


def grid(_time):
    return 1


def sun(time):
    return 0.6 * (8 <= facts.local(time).hour < 16)


def is_peak(time):
    return 7 <= facts.local(time).hour < 23 and facts.local(time).weekday() < 5


def rows(start, end, use=grid, away=(), catches_up=True):
    """Each hour's start, with the sum up to its end."""
    total, sums = 0, {}
    for time in hours(start, end):
        total += use(time) * (catches_up or time not in away)
        if time not in away and (use is not sun or sun(time)):
            sums[time] = total
    return sums


@pytest.fixture(scope="module", autouse=True)
def meters(home, today):
    first, last, away = june(1), june(13), hours(june(4), june(7))
    faults = {june(3, 14).timestamp(): 9000, june(9, 2).timestamp(): -1400}
    steady = rows(first, last)
    frozen = dict.fromkeys(away, steady[away[0] - HOUR])
    recent = today - timedelta(15)
    long_still, tariffs = hours(june(4), june(44)), hours(june(5), june(9))  # From a Thursday
    peak = [time for time in tariffs if is_peak(time)]
    off_peak = [time for time in tariffs if not is_peak(time)]
    sums = {
        "long_frozen": rows(first, june(47)) | dict.fromkeys(long_still, steady[away[0] - HOUR]),
        "switched_off": rows(first, june(47), lambda time: time not in long_still),
        "peak": {time: total for total, time in enumerate(peak, 1)},
        "off_peak": {time: total for total, time in enumerate(off_peak, 1)},
        "late_peak": {time: total for total, time in enumerate(peak[:20], 1)},
        "grid": steady,
        "solar": rows(first, last, sun),
        "new_solar": rows(june(5), last, sun),
        "failing_solar": rows(first, last, sun, hours(june(5, 13), june(6))),
        "stopped": rows(first, june(10, 6)),
        "successor": rows(june(10, 6), last),
        "away": rows(first, last, away=away),
        "frozen": steady | frozen,
        "lossy": rows(first, last, away=away, catches_up=False),
        "faulty": rows(first, last, lambda time: faults.get(time, 1)),
        "daily": {june(day).timestamp(): 24 * day for day in range(1, 13)},
        "home": rows(june(11), last, lambda _: 2),
        "gas": rows(first, june(3), lambda _: 0.25),
        "late": rows(recent, today - timedelta(hours=18)),
        "stuck": rows(recent, today, lambda time: time < (today - timedelta(hours=18)).timestamp()),
        "recent_solar": rows(recent, today, sun),
    }
    for name, by_hour in sums.items():
        unit = "m³" if name == "gas" else "kWh"
        about = {"statistic_id": f"case:{name}", "source": "case", "name": None, "has_sum": True}
        about |= {"mean_type": 0, "unit_of_measurement": unit, "unit_class": CLASSES[unit]}
        stats = [{"start": facts.local(at).isoformat(), "sum": by_hour[at]} for at in by_hour]
        home.command("recorder/import_statistics", metadata=about, stats=stats)
    query = {"statistic_ids": [about["statistic_id"]], "start_time": recent.isoformat()}
    eventually(lambda: home.command("recorder/statistics_during_period", **query, period="month"))
    yield
    home.command("recorder/clear_statistics", statistic_ids=[f"case:{name}" for name in sums])


@pytest.fixture
def dashboard(relay):
    def put(devices=(), gas_devices=(), **sources):
        """Each source is a type, with the names of its meters."""
        prefs = {
            "energy_sources": [
                {
                    "type": kind,
                    "stat_energy_to" if kind == "home" else "stat_energy_from": f"case:{name}",
                }
                for kind, names in sources.items()
                for name in names.split()
            ],
            "device_consumption": [
                {"stat_consumption": f"case:{name}", "name": name} for name in devices
            ],
            "device_consumption_gas": [
                {"stat_consumption": f"case:{name}", "name": name} for name in gas_devices
            ],
        }
        relay.changes["energy/get_prefs"] = lambda _prefs: prefs

    return put


def read(service, call, start, end, period="day"):
    """The rows, and the notes as one text."""
    times = {"start": start.isoformat(), "end": end.isoformat(), "period": period}
    reply = run(service, f"{call}start, end, period)", **times)
    assert reply["success"], reply["error"]
    return reply["return_value"], " ".join(reply["notes"])


def energy(service, *when):
    return read(service, "relayed.energy(", *when)


def statistics(service, name, *when):
    return read(service, f"home.statistics('case:{name}', ", *when)


def cells(found, *names):
    return [tuple(row[name] for name in names) for row in found]


@pytest.mark.parametrize("meter", ["late", "stuck"])
def test_a_late_supplier_makes_consumption_unknown(whole, dashboard, today, meter):
    """One has no rows for the last hours, and the other has rows of nothing."""
    dashboard(grid=meter, solar="recent_solar")
    (before, late), notes = energy(whole, today - timedelta(2), today)
    day = len(hours(today - timedelta(2), today - timedelta(1)))
    assert (before["consumption"], before["complete"]) == (pytest.approx(day + 4.8), True)
    assert cells([late], "consumption", "complete", "missing") == [(None, False, [f"case:{meter}"])]
    assert f"after {(today - timedelta(hours=18)).isoformat()}: case:{meter}" in notes


def test_the_weekly_report_says_that_data_is_missing(whole, dashboard):
    dashboard(grid="late", solar="recent_solar")
    code = (ROOT / "examples/programs/weekly_energy.py").read_text()
    code = code.replace("import home", "import relayed as home")
    report = whole.load_packages().value(code, context={"days": 7, "trigger": None}, tools=TOOLS)
    assert report["summary"].startswith("Data is missing for 1 of the last 7 days. On the other 6")
    assert ("%" in report["summary"], report["used_kwh"]) == (False, None)


def test_a_row_ends_where_its_meter_stops(whole, dashboard):
    dashboard(grid="stopped")
    [one], _ = statistics(whole, "stopped", june(1), june(31), "month")
    [other], _ = energy(whole, june(1), june(31), "month")
    assert one["change"] == other["grid_import"] == 9 * 24 + 6
    assert cells([one, other], "end", "complete") == [(june(10, 6).isoformat(), False)] * 2


@pytest.mark.parametrize(
    ("meter", "changes", "whole_days", "whole_span"),
    [
        ("away", [24, None, None, None, 96, 24], [3, 8], True),
        ("frozen", [24, 0, 0, 0, 96, 24], [3, 8], True),
        ("lossy", [24, None, None, None, 24, 24], [3, 7, 8], False),
        ("daily", [24] * 6, [3, 4, 5, 6, 7, 8], True),
        ("failing_solar", [4.8, 4.8, 3.0, 6.6, 4.8, 4.8], [3, 4, 7, 8], True),
    ],
)
def test_a_gap_spoils_just_the_periods_that_it_falsifies(
    whole, meter, changes, whole_days, whole_span
):
    days, notes = statistics(whole, meter, june(3), june(9))
    assert [row["change"] for row in days] == pytest.approx(changes)
    assert [int(row["start"][8:10]) for row in days if row["complete"]] == whole_days
    assert bool(notes) == (len(whole_days) < 6)
    [span], _ = statistics(whole, meter, june(3), june(9), "year")
    assert span["complete"] == whole_span


@pytest.mark.parametrize(("meter", "complete"), [("long_frozen", False), ("switched_off", True)])
def test_a_standstill_is_judged_by_its_end_however_far_off(whole, meter, complete):
    days, _ = statistics(whole, meter, june(5), june(7))
    assert cells(days, "change", "complete") == [(0, complete)] * 2


def test_a_range_inside_a_gap_has_rows_of_none(whole, dashboard):
    dashboard(grid="away")
    days, notes = statistics(whole, "away", june(5), june(7))
    assert cells(days, "change", "complete") == [(None, False)] * 2
    assert f"from {june(4).isoformat()} to {june(7, 1).isoformat()}: case:away" in notes
    days, _ = energy(whole, june(5), june(7))
    assert cells(days, "consumption", "missing") == [(None, ["case:away"])] * 2


def test_two_tariffs_take_turns_from_their_first_day_and_weekend(whole, dashboard):
    dashboard(grid="peak off_peak")
    days, notes = energy(whole, june(5), june(9))
    assert cells(days, "consumption", "complete") == [(24, True)] * 4
    assert "No statistics" not in notes
    dashboard(grid="late_peak off_peak")
    days, _ = energy(whole, june(5), june(8))
    assert [row["consumption"] for row in days] == [24, None, 24]
    assert "case:late_peak" in days[1]["missing"]


def test_years_of_empty_hours_are_too_much(whole):
    names = [f"case:{name}" for name in "grid solar stopped away frozen lossy faulty daily".split()]
    assert "times too large" in error(whole, f"home.statistics({names}, '2025-06-01')")


def test_a_year_is_added_up_here_since_older_versions_have_no_such_period(whole, relay):
    [row], _ = read(whole, "relayed.statistics('case:grid', ", june(2), june(4), "year")
    periods = {one.get("period") for one in relay.sent}
    assert (row["change"], "hour" in periods, "year" in periods) == (48, True, False)


def test_a_night_is_no_lack(whole):
    found, notes = statistics(whole, "solar", june(3), june(3, 9), "hour")
    assert (cells(found, "change", "complete"), notes) == ([(0, True)] * 8 + [(0.6, True)], "")


def test_a_meter_that_is_gone_is_named(whole, dashboard):
    dashboard(grid="grid", solar="renamed")
    found, notes = energy(whole, june(2), june(3))
    assert cells(found, "consumption", "missing") == [(None, ["case:renamed"])]
    assert "gone, or was renamed: case:renamed" in notes


def test_a_replaced_meter_and_its_successor_are_one(whole, dashboard):
    dashboard(grid="stopped successor")
    for day in (2, 10, 12):
        found, notes = energy(whole, june(day), june(day + 1))
        assert cells(found, "consumption", "complete") == [(24, True)]
        assert "No statistics" not in notes


def test_panels_count_as_nothing_until_they_begin(whole, dashboard):
    dashboard(grid="grid", solar="new_solar")
    found, _ = energy(whole, june(4), june(6))
    assert cells(found, "solar", "consumption", "complete") == [(None, 24, True), (4.8, 28.8, True)]


def test_a_device_with_a_gap_is_unknown_and_spoils_nothing_else(whole, dashboard):
    dashboard(grid="grid", devices=["away"])
    found, _ = energy(whole, june(7), june(9))
    assert cells(found, "device:away", "consumption", "complete") == [
        (None, 24, True),
        (24, 24, True),
    ]


def test_a_spike_is_counted_and_its_hour_is_named(whole, dashboard):
    dashboard(grid="faulty")
    [row], notes = energy(whole, june(2), june(12), "month")
    assert row["consumption"] == 238 + 9000 - 1400
    assert f"9,000 at {june(3, 14).isoformat()}, -1,400 at {june(9, 2).isoformat()}" in notes


def test_a_whole_home_meter_counts_only_where_it_covers(whole, dashboard):
    dashboard(grid="grid", home="home")
    days, _ = energy(whole, june(10), june(12))
    assert cells(days, "consumption", "complete") == [(24, True), (48, True)]
    span, _ = energy(whole, june(2), june(12), "month")
    assert cells(span, "consumption", "complete") == [(240, True)]


def test_gas_keeps_its_unit_beside_a_device_in_kwh(whole, dashboard):
    dashboard(gas="gas", gas_devices=["grid"])
    found, _ = energy(whole, june(2), june(3))
    assert cells(found, "gas", "gas_unit", "gas_device:grid [kWh]") == [(6, "m³", 24)]
    dashboard(gas="gas grid", solar="solar")
    found, notes = energy(whole, june(2), june(3))
    assert (found[0]["gas"], "case:grid counts kWh" in notes) == (None, True)


def test_the_seeded_house_says_what_it_lacks(whole, today):
    found, notes = read(whole, "home.energy(", today - timedelta(28), today)
    assert cells(found[-1:], "water", "missing") == [(None, ["waterworks:meter"])]
    assert all(row["consumption"] and row["cost"] for row in found)
    assert [row["device:Washer"] for row in found].count(None) == 8
    assert "sensor.plug_3_energy, for 'device:Freezer'. Try sensor.freezer_energy." in notes


def test_the_oldest_five_minutes_do_not_hold_the_meters_whole_sum(whole, home):
    """Home Assistant takes the change of a row that has none before it from zero."""
    start = facts.local(home.seeded - facts.HISTORY_DAYS * DAY + 600)
    call = "home.statistics('sensor.grid_import', start, end, '5minute')"
    found = answer(
        whole, call, start=start.isoformat(), end=(start + timedelta(hours=3)).isoformat()
    )
    known = [row for row in found if row["change"] is not None]
    assert len(known) > 20
    for row in known:
        hour = datetime.fromisoformat(row["start"]).replace(minute=0)
        expected = facts.counted("sensor.grid_import", hour, hour + timedelta(hours=1)) / 12
        assert (row["change"], row["complete"]) == (pytest.approx(expected), True)
