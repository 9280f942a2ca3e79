"""History and the logbook, against what `household.py` recorded."""

import time
from datetime import datetime, timedelta

import pytest

from tests.home_assistant import household as facts
from tests.home_assistant.calling import START, answer, column, error, naive, run
from tests.support.service import eventually

pytestmark = pytest.mark.home_assistant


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


def test_a_sensor_in_the_logbooks_list_costs_only_its_own_rows(whole, today):
    ids, start = ["sensor.house_power", "binary_sensor.back_door"], naive(today - timedelta(1))
    reply = run(whole, "home.logbook(start, entity_ids=ids)", ids=ids, start=start)
    assert {row["entity_id"] for row in reply["return_value"]} == {ids[1]}
    assert reply["notes"] == [f"home.logbook: The logbook leaves out {ids[0]}; use history()."]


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
