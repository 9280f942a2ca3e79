"""What the integration shows of programs: entities, statistics, the list and Repairs."""

import contextlib
import json
import subprocess

import httpx
import pytest

from homeiq_executor.home.connection import CommandFailed
from tests.home_assistant import integration
from tests.home_assistant.integration import DOMAIN, DRAW, OWN_TOKEN, PICTURE, PNG
from tests.support.service import (
    ADMIN_TOKEN,
    COMMAND,
    ROOT,
    TOKEN,
    Service,
    environment,
    eventually,
)
from tests.support.stub import answering
from tests.support.toolfiles import documented

pytestmark = pytest.mark.home_assistant

FIXES = "/api/repairs/issues/fix"
ENERGY = {"unit": "kWh", "device_class": "energy", "state_class": "total_increasing"}


@pytest.fixture(scope="module")
def executor(home):
    yield from integration.with_executor(home)


@pytest.fixture
def ours(home, executor):
    yield from integration.added(home, executor)


def offered(home):
    form = home.command("get_services")[DOMAIN]["run_program"]
    return form["fields"]["name"]["selector"]["select"]["options"]


def kind(ours, name):
    attributes = ours.entity("sensor", name)["attributes"]
    return tuple(map(attributes.get, ("unit_of_measurement", "device_class", "state_class")))


def test_a_program_is_offered_has_a_button_and_gets_an_image_once_it_draws(home, ours, executor):
    [device] = [
        one
        for one in home.command("config/device_registry/list")
        if one["name"] == "HomeIQ Executor"
    ]
    assert "<title>" in httpx.get(device["configuration_url"], trust_env=False).text
    assert offered(home) == ["my_echo"]
    executor.save_echo("my_new")
    assert ours.echo(5, "my_new")["image"] is None
    assert offered(home) == ["my_echo", "my_new"]
    assert {one for one in ours.registered() if "my_new" in one} == {
        f"sensor.{DOMAIN}_my_new",
        f"sensor.{DOMAIN}_my_new_last_run",
        f"button.{DOMAIN}_run_my_new",
    }
    assert ours.echo(5, "my_new", picture=PICTURE)["image"].endswith(f"image.{DOMAIN}_my_new")
    assert ours.picture("my_new").content == PNG
    ours.press("my_new")
    assert ours.state("sensor", "my_new") == "default"
    with pytest.raises(CommandFailed, match=r"button\.push is not a program's Run button"):
        ours.echo(1, "button.push")


def test_a_failure_is_a_repair_until_a_run_succeeds_or_the_program_changes(ours, executor):
    executor.save("my_bad", "if state.setdefault('a', 1): raise ValueError('`\\n![x](//a/b)')")
    ours.soon(lambda: ours.entity("button", "run_my_bad"))
    with pytest.raises(CommandFailed, match="ValueError"):
        ours.press("my_bad")
    with pytest.raises(CommandFailed):
        ours.echo("fail")
    repairs = ours.repairs()
    assert "`ZeroDivisionError: division by zero`" in repairs["run_failed.my_echo"]
    assert repairs["run_failed.my_bad"].count("`") == 2  # The error stays inside its code span.
    with pytest.raises(CommandFailed, match="not one of its arguments"):
        ours.echo(1, colour="red")
    last = ours.entity("sensor", "my_echo_last_run")
    assert (last["state"], "colour" in last["attributes"]["error"]) == ("refused", True)
    ours.reload()  # A poll must not put the earlier run back.
    assert (ours.state("sensor", "my_echo_last_run"), ours.repairs()) == ("refused", repairs)
    executor.save("my_bad", "1")
    ours.echo(1)
    assert (ours.repairs(), ours.state("sensor", "my_echo_last_run")) == ({}, "succeeded")


def test_a_sensor_gives_a_number_with_its_unit_and_statistics(home, ours, executor):
    ours.echo("some text")
    executor.save_echo("my_echo", sensor=ENERGY)
    ours.soon(lambda: kind(ours, "my_echo") == tuple(ENERGY.values()))
    assert ours.state("sensor", "my_echo") == "unknown"
    for value, state in [(0, "0"), ("2.5", "2.5"), (None, "unknown"), ({"value": 3.5}, "3.5")]:
        ours.echo(value)
        assert (ours.state("sensor", "my_echo"), ours.repairs()) == (state, {})
    entity = f"sensor.{DOMAIN}_my_echo"
    listed = home.command("recorder/list_statistic_ids", statistic_type="sum")
    [statistic] = [one for one in listed if one["statistic_id"] == entity]
    assert statistic["statistics_unit_of_measurement"] == "kWh"
    for value in ["on", "nan", True, [1], {"kwh": 1}, "9" * 400]:
        ours.echo(value)
        assert ours.state("sensor", "my_echo") == "unknown", value
        assert list(ours.repairs()) == ["wrong_value.my_echo"]


def test_a_number_is_never_shown_in_another_versions_unit(home, ours, executor):
    executor.save_echo("my_echo", sensor=ENERGY)
    ours.echo(3)
    shown_as = {"options_domain": "sensor", "options": {"unit_of_measurement": "MWh"}}
    home.command("config/entity_registry/update", entity_id=f"sensor.{DOMAIN}_my_echo", **shown_as)
    assert ours.state("sensor", "my_echo") == "0.003"
    executor.save_echo("my_echo", sensor=ENERGY | {"unit": "Wh"})
    ours.soon(lambda: ours.state("sensor", "my_echo") == "unknown")
    ours.echo(3000)
    assert ours.state("sensor", "my_echo") == "0.003"
    executor.save_echo("my_echo")
    ours.echo("text again")
    assert (ours.state("sensor", "my_echo"), kind(ours, "my_echo")) == ("text again", (None,) * 3)
    home.command(
        "config/entity_registry/update",
        entity_id=f"sensor.{DOMAIN}_my_echo",
        **shown_as | {"options": None},
    )


def test_a_sensor_gives_a_time_which_without_an_offset_is_the_houses(ours, executor):
    for device_class, value, state in [
        ("timestamp", "2026-07-01T12:00:00", "2026-07-01T10:00:00+00:00"),
        ("timestamp", {"value": "2026-07-01T12:00:00-01:00"}, "2026-07-01T13:00:00+00:00"),
        ("timestamp", 1700000000, "unknown"),
        ("timestamp", "0001-01-01T00:00:00+05:00", "unknown"),
        ("date", "2026-07-01", "2026-07-01"),
        ("date", "2026-07-01T23:00:00Z", "2026-07-02"),
    ]:
        executor.save_echo("my_echo", sensor={"device_class": device_class})
        ours.echo(value)
        assert ours.state("sensor", "my_echo") == state
        assert list(ours.repairs()) == ["wrong_value.my_echo"] * (state == "unknown")


def test_a_part_of_a_sensor_that_does_not_fit_is_left_out_with_a_repair(ours, executor):
    for sensor, shown, fault in [
        (ENERGY | {"unit": "kwh"}, ("kwh", None, "total_increasing"), "wrong_unit"),
        (ENERGY | {"state_class": "measurement"}, ("kWh", "energy", None), "wrong_state_class"),
        ({"unit": "W", "state_class": "measurement_angle"}, ("W", None, None), "wrong_state_class"),
        ({"unit": "W", "device_class": "powr"}, ("W", None, None), "unknown_device_class"),
        ({"unit": "h", "device_class": "timestamp"}, (None, "timestamp", None), "time_with_unit"),
    ]:
        executor.save_echo("my_echo", sensor=sensor)
        ours.echo(None)
        assert (kind(ours, "my_echo"), list(ours.repairs())) == (shown, [f"{fault}.my_echo"])


def test_triggered_runs_show_with_their_chart_and_a_refused_one_is_a_repair(home, ours, executor):
    def fire(state):
        home.post("/api/states/sensor.doorbell", state=state)

    fire("0")
    code = DRAW + "10 / int(trigger['to_state']['state'])"
    when = [{"trigger": "state", "entity_id": "sensor.doorbell"}]
    schema = {"properties": {"picture": {"default": PICTURE}}}
    executor.save("my_bell", code, input=schema, when=when, sensor={"unit": "W"})
    ours.soon(lambda: ours.state("binary_sensor", "my_bell_triggers") == "on")
    fire("4")
    eventually(lambda: ours.state("image", "my_bell"))  # Nothing asks for this poll.
    assert (ours.state("sensor", "my_bell"), ours.picture("my_bell").content) == ("2.5", PNG)
    last = ours.entity("sensor", "my_bell_last_run")["attributes"]
    assert (last["caller"], last["trigger"]["entity_id"]) == ("trigger", "sensor.doorbell")
    fire("0")
    assert "ZeroDivisionError" in ours.soon(ours.repairs)["run_failed.my_bell"]
    for state in "12":
        fire(state)
    eventually(lambda: executor.summary("my_bell")["last_run"]["result"] == 5)
    fire("3")  # One more than the limit
    ours.soon(lambda: ours.state("sensor", "my_bell_last_run") == "refused")
    assert "MAX_TRIGGERS_PER_MINUTE" in ours.repairs()["run_refused.my_bell"]
    armed = ours.entity("binary_sensor", "my_bell_triggers")
    assert (armed["state"], armed["attributes"]["paused"]) == ("off", True)
    home.http.delete("/api/states/sensor.doorbell")


def test_a_result_that_the_service_leaves_out_is_not_taken_for_none(ours, executor):
    for name in ("my_echo", "my_theirs"):
        executor.save_echo(name)
        ours.echo("ours", name)
    code = "import datetime\ntrigger or wake(datetime.timedelta())\n'x' * 20_000"
    executor.save("my_big", code, when=[{"trigger": "wake"}])
    for name, value in [("my_big", None), ("my_echo", "theirs"), ("my_theirs", "fail")]:
        body = {"arguments": {"value": value} if value else {}}
        executor.service.http.post(f"/programs/{name}/run", json=body).raise_for_status()
    wanted = {"result_omitted.my_big", "others_run_failed.my_theirs"}
    ours.soon(lambda: ours.repairs().keys() == wanted)
    assert ours.entity("sensor", "my_big")["attributes"]["too_long"]
    assert ours.entity("sensor", "my_echo_last_run")["attributes"]["caller"]
    assert ours.state("sensor", "my_echo") == ours.state("sensor", "my_theirs") == "ours"


def test_the_manuals_sensor_gives_the_houses_mean_temperature(ours, executor, tmp_path):
    file = tmp_path / "my_mean.py"
    file.write_text(documented("A number with statistics", "python", "integration.md"))
    command = [*COMMAND, "programs", "save", file, "--url", executor.url]
    env = environment("local", ADMIN_TOKEN=ADMIN_TOKEN, EXECUTOR_API_TOKEN=TOKEN)
    subprocess.run(command, env=env, cwd=tmp_path, check=True)
    mean = ours.act("run_program", name="my_mean")["return_value"]
    assert 10 < float(ours.state("sensor", "my_mean")) == pytest.approx(mean)
    assert kind(ours, "my_mean") == ("°C", "temperature", "measurement")


@contextlib.contextmanager
def on_a_stub(home, health, *listings):
    """The integration on a stub that gives each poll the next listing, and then the last again."""

    def answer(value, status=200):
        return status, {}, json.dumps(value).encode()

    answers = [answer(health), answer({})]  # The form reads /health and /tools.
    for listing in [*listings, *listings[-1:] * 99]:
        is_status = isinstance(listing, int)
        answers += [
            answer(health),
            answer({"detail": "No"}, listing) if is_status else answer(listing),
        ]
    ours = integration.Integration(home)
    with answering(*answers) as (url, _):
        assert ours.add(url, TOKEN)["result"]["state"] == "loaded"
        try:
            yield ours
        finally:
            ours.remove()
    assert ours.repairs() == {}


def test_the_released_services_answers_work_and_its_troubles_are_repairs(home, executor):
    stored = json.loads((ROOT / "tests/released/stored/answers-3a5db4e.json").read_text())
    program = stored["programs"]["daily_plug"] | {"status": "stopped", "problem": "a tool is gone"}
    health = executor.service.http.get("/health").json() | {"problems": ["The disk is full"]}
    with on_a_stub(home, health, [program]) as ours:
        assert ours.repairs().keys() == {"old_service", "service_problems", "stopped.daily_plug"}
        assert "a tool is gone" in ours.repairs()["stopped.daily_plug"]
        assert ours.state("sensor", "daily_plug") == "unknown"


@pytest.mark.parametrize(("status", "repairs"), [(404, ["missing_programs"]), (503, [])])
def test_programs_are_missing_if_they_are_off_but_not_if_they_cannot_be_read(
    home, executor, status, repairs
):
    health = executor.service.http.get("/health").json() | {"problems": []}
    with on_a_stub(home, health, [executor.summary("my_echo")], status) as ours:
        ours.reload()
        assert (ours.entry["state"], list(ours.repairs())) == ("loaded", repairs)
        assert ours.state("sensor", "my_echo") == "unavailable"


def test_a_trigger_whose_entity_is_gone_is_a_repair(home, executor):
    health = executor.service.http.get("/health").json()
    gone = {"when": [{"trigger": "state"}], "armed": False, "why_not_armed": "light.a is gone"}
    with on_a_stub(home, health, [executor.summary("my_echo") | gone]) as ours:
        assert "light.a is gone" in ours.repairs()["not_armed.my_echo"]
        assert ours.state("binary_sensor", "my_echo_triggers") == "off"


def test_entities_go_unavailable_with_the_service_and_come_back_as_they_were(home, ours, executor):
    ours.echo("kept", picture=PICTURE)
    before = {entity: home.state(entity) for entity in ours.registered()}
    executor.service.stop()
    ours.soon(lambda: {home.state(entity) for entity in before} == {"unavailable"})
    assert ours.as_agent("tools/list")["tools"] == []
    with pytest.raises(CommandFailed, match="cannot be reached, so nothing ran"):
        ours.echo(1)
    executor.start()
    ours.soon(lambda: {entity: home.state(entity) for entity in before} == before)
    ours.reload()
    assert {entity: home.state(entity) for entity in before} == before
    assert ours.picture("my_echo").content == PNG


def test_only_the_owner_deletes_what_a_service_no_longer_lists(home, ours, executor):
    executor.save_echo("my_old")
    for name in ("my_echo", "my_old"):
        ours.echo("kept", name, picture=PICTURE)
    before = ours.registered()
    with Service("local", ADMIN_TOKEN=ADMIN_TOKEN, STATE_DIR="state", POOL_SIZE=0) as empty:
        ours.reconfigure(url=empty.url, token=TOKEN)
        assert "my_echo, my_old" in eventually(ours.repairs)["missing_programs"]
        assert (ours.registered(), ours.state("sensor", "my_echo")) == (before, "unavailable")
        fix = home.post(FIXES, handler=DOMAIN, issue_id="missing_programs")
        ours.reconfigure(url=executor.url, token=OWN_TOKEN)
        eventually(lambda: ours.state("sensor", "my_old") == "kept" and not ours.repairs())
    executor.admin.remove_program("my_old")
    ours.soon(lambda: ours.state("sensor", "my_old") == "unavailable")
    home.post(f"{FIXES}/{fix['flow_id']}")  # The dialog still names both.
    assert ours.registered() == {entity for entity in before if "my_old" not in entity}
    assert (ours.state("sensor", "my_echo"), ours.picture("my_echo").content) == ("kept", PNG)
    executor.save_echo("my_old")
    ours.soon(lambda: ours.state("sensor", "my_old") == "unknown")
    assert (ours.entity("image", "my_old"), ours.repairs()) == (None, {})
