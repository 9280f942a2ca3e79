"""`automations`, `traces` and `problems`, on the seeded house and on `tangled.yaml`."""

import json
import re
import string
from pathlib import Path

import pytest
import yaml

from tests.home_assistant.manual import ENTRY, documented
from tests.support.service import PATIENCE, Service, eventually
from tests.support.toolfiles import write

pytestmark = pytest.mark.home_assistant

HIDDEN, SHOWN = "light.ceiling_lights", "light.bed_light"
BLUEPRINT = """
blueprint: {name: Tangled, domain: automation, input: {lamp: , word: }}
variables: {greeting: !input word}
triggers: [{trigger: state, entity_id: !input lamp, to: never}]
actions: []
"""
LOGGED = [
    "Cannot reach rtsp://admin:SECRETrtsp@10.0.0.9/live",
    "Refused with headers {'X-Key': 'SECRETheader'}",
    "Secret whereabouts is now SECRETplace",
]


def reload(home):
    for domain in ("input_text", "input_boolean", "shell_command", "script", "automation"):
        home.post(f"/api/services/{domain}/reload")


@pytest.fixture(scope="module")
def tangled(home):
    def registered():
        return {one["entity_id"]: one for one in home.command("config/entity_registry/list")}

    before = registered()
    ids = {"HIDDEN": before[HIDDEN]["id"], "DEVICE": before[HIDDEN]["device_id"]}
    ids |= {"SHOWN": before[SHOWN]["id"], "DEVICE_SHOWN": before[SHOWN]["device_id"]}
    text = string.Template(Path(__file__).with_name("tangled.yaml").read_text()).substitute(ids)
    (package := home.folder / "packages/tangled.yaml").write_text(text)
    (home.folder / "secrets.yaml").write_text("pin: 47111\nword: SECRETword\n")
    (home.folder / "blueprints/automation").mkdir(parents=True, exist_ok=True)
    (home.folder / "blueprints/automation/tangled.yaml").write_text(BLUEPRINT)
    home.post("/api/services/light/turn_off", entity_id=[HIDDEN, SHOWN])
    home.post("/api/states/sensor.tide", state="low")
    diary = {"friendly_name": "Secret whereabouts"}
    home.post("/api/states/sensor.diary", state="SECREThere", attributes=diary)
    reload(home)
    home.post("/api/events/go", pin="47114")
    home.post("/api/states/sensor.tide", state="high")
    home.post("/api/states/sensor.diary", state="SECRETthere", attributes=diary)
    for number, message in enumerate(LOGGED):
        home.post("/api/services/system_log/write", message=message, logger=f"noisy{number}")

    def running():
        runs = home.command("trace/list", domain="automation")
        return [one["item_id"] for one in runs if one["state"] == "running"]

    eventually(lambda: running() == ["busy"], "the end of the runs")
    yield ids
    package.unlink()
    reload(home)
    for name in registered().keys() - before.keys():
        home.command("config/entity_registry/remove", entity_id=name)
    for name in ("sensor.tide", "sensor.diary"):
        home.http.delete(f"/api/states/{name}")
    home.post("/api/services/light/turn_on", entity_id=HIDDEN)


@pytest.fixture(scope="module")
def inspector(home, plain_token, tangled):
    plain = yaml.safe_load(ENTRY.read_text())["tools"]["home"] | {"timeout": PATIENCE}
    hide = ["sensor.diary", HIDDEN]
    tools = {"home": plain | {"inspect": True, "admin_token": home.token, "hide": hide}}
    tools |= {"plain": plain | {"inspect": True}, "usual": plain | {"admin_token": home.token}}
    with Service(
        "local",
        TOOLS_FILE=write(home.folder / "inspecting.yaml", {"tools": tools}),
        ENABLE_MCP_NETWORK_TOOLS=True,
        HA_TOKEN=plain_token,
        EXECUTION_TIMEOUT=PATIENCE,
        POOL_SIZE=1,
    ) as running:
        yield running


@pytest.fixture(scope="module")
def ask(inspector):
    def run(call):
        reply = inspector.run(f"import home\nawait home.{call}")
        assert reply["success"], reply["error"]
        return reply["return_value"], " ".join(reply["notes"])

    return run


@pytest.fixture(scope="module")
def rows(ask):
    return {row["entity_id"]: row for row in ask("automations()")[0]}


def test_they_need_inspect_and_an_administrator(inspector, home):
    before = (home.folder / "output").read_text().count("invalid authentication")
    for call in ("automations()", "traces('secrets')", "problems()"):
        assert "no such tool" in inspector.run(f"import usual\nawait usual.{call}")["error"]
        assert "as `admin_token`" in inspector.run(f"import plain\nawait plain.{call}")["error"]
    assert (home.folder / "output").read_text().count("invalid authentication") == before


def test_why_an_automation_did_not_fire(inspector):
    run, *_ = inspector.value(documented("Why did it not fire?", "python"))
    assert (run["trigger"], run["outcome"]) == ("event 'doorbell_rang'", "stopped")
    assert (run["step"], run["step_config"]["state"]) == ("condition/0", "on")
    assert run["why"].endswith("was not met: binary_sensor.kitchen_window was off.")


def test_a_run_is_followed_through_branches_and_loops(ask):
    [run], _ = ask("traces('automation.nested')")
    assert run["trigger"] == "state of sensor.tide: it went from low to high"
    assert (run["outcome"], run["step"], run["actions"]) == (
        "stopped",
        "action/3",
        ["logbook.log"] * 2,
    )
    assert run["why"].count("The condition") == 3
    for said in (
        "sensor.tide was high",
        "battery was 9.0",
        "had to fail: input_boolean.guest was off",
    ):
        assert said in run["why"]


@pytest.mark.parametrize(
    ("name", "outcomes", "said"),
    [
        ("doorbell_message", ["error"], "notify.mobile_app_old_phone not found"),
        ("By device", ["stopped"], f"{SHOWN} was off"),
        ("bad_variable", ["error"], "division by zero"),
        ("script.look", ["error"], "withheld"),
        ("script.wait", ["error"], "withheld"),
        ("reads_all", ["error"], "withheld"),
        ("timed_out", ["stopped"], "timed out"),
        ("busy", ["skipped", "running"], "mode is single"),
        ("secrets", ["error"], "invalid input '[redacted]'"),
        ("hidden_trigger", ["error"], "withheld"),
        ("hidden_condition", ["stopped"], '"entity_id": "[hidden]"} was not met.'),
    ],
)
def test_how_a_run_ended(ask, name, outcomes, said):
    runs, _ = ask(f"traces({name!r})")
    assert [run["outcome"] for run in runs] == outcomes
    assert said in runs[0]["why"]
    assert ask(f"traces({name!r}, limit=1)")[0] == runs[:1]


def test_a_disabled_condition_is_no_cause_and_an_error_in_one_is(ask):
    [run], _ = ask("traces('no_number')")
    assert (run["step"], "guest" in run["why"]) == ("condition/1", False)
    assert "'low' cannot be processed as a number" in run["why"]


def test_a_condition_on_the_time_says_what_time_it_was(ask):
    [run], _ = ask("traces('never_the_time', limit=1)")
    assert re.search(r"the time was [\d:]{8}\.$", run["why"]), run["why"]


def test_a_devices_action_is_listed(ask):
    assert ask("traces('busy')")[0][1]["actions"] == ["light.turn_off"]


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("automation.without_an_id", "has no `id`"),
        ("turned_off", "is turned off"),
        ("turned_off", "input_boolean.guest is off now"),
        ("broken", "does not run. required key not provided at 'triggers[0].entity_id'"),
        ("cellar_dehumidifier", "does not exist: sensor.cellar_humidity"),
        ("script.arm", "has never been triggered"),
    ],
)
def test_without_a_run_a_note_says_why(ask, name, said):
    runs, notes = ask(f"traces({name!r})")
    assert (runs, said in notes) == ([], True), notes


@pytest.mark.parametrize(
    ("entity", "expected"),
    [
        (
            "light.garden_lamp",
            {"automation.garden_light_when_the_doorbell_rings": ["area Garden"]}
            | {"automation.dry_the_cellar": ["name"], "scene.arrival": ["name"]},
        ),
        (
            "light.attic_spots",
            {"automation.from_a_blueprint": ["name"]}
            | {"automation.by_device": ["group light.landing_lights"]},
        ),
        (SHOWN, {"automation.by_device": ["name"], "automation.busy": ["name"]}),
        ("switch.dehumidifier", {"automation.dry_the_cellar": ["name"]}),
        ("sensor.garden_temperature", {}),
    ],
)
def test_what_uses_an_entity(ask, entity, expected):
    found, _ = ask(f"automations(entity_id={entity!r})")
    assert {row["entity_id"]: row["uses_by"] for row in found} == expected


def test_which_name_entities_that_are_gone(rows):
    assert rows["automation.dry_the_cellar"]["missing"] == [
        "sensor.cellar_humidity",
        "switch.dehumidifier",
    ]
    assert rows["automation.without_an_id"]["missing"] == ["script.long_gone", "vacuum.gone"]
    for name in ("secrets", "nested", "by_device", "hidden_trigger", "hidden_condition"):
        assert rows[f"automation.{name}"]["missing"] == []


def test_an_ordinary_config_is_whole(rows, home):
    for name in ("nested", "back_door_left_open", "dry_the_cellar", "without_an_id"):
        own = home.command("automation/config", entity_id=f"automation.{name}")["config"]
        assert rows[f"automation.{name}"]["config"] == own
    assert rows["scene.arrival"]["config"] == {
        "entities": ["light.garden_lamp", "switch.gate_relay"]
    }


def test_a_scene_from_the_editor_has_its_states(ask, home):
    lamp = {"light.attic_lamp": {"state": "on", "brightness": 40}}
    home.post("/api/config/scene/config/1", name="Reading", entities=lamp | {HIDDEN: "on"})
    try:
        eventually(lambda: home.http.get("/api/states/scene.reading").is_success)
        [row], _ = ask("automations(search='reading')")
    finally:
        home.http.delete("/api/config/scene/config/1")
    assert row["config"] == {"id": "1", "name": "Reading", "entities": lamp}


def test_what_has_been_failing(ask):
    found = {(one["kind"], one["source"]): one["message"] for one in ask("problems()")[0]}
    pool = "Pool is in setup_error: 403 from https://pool.example/[redacted]"
    assert found["integration", "pool_cloud"] == pool
    assert "old_phone not found" in found["run", "automation.tell_me_when_the_doorbell_rings"]
    assert "Broken" in found["repair", "automation.broken"]
    assert found["log", "noisy0"] == "Cannot reach rtsp://[redacted]@10.0.0.9/[redacted]"
    assert ("log", "noisy2") not in found


def test_no_secret_and_nothing_hidden_is_in_any_answer(ask, rows, tangled):
    answers = [rows, ask("problems()")]
    answers += [ask(f"traces({name!r})") for name in rows if not name.startswith("scene.")]
    text = json.dumps(answers, indent=1)
    unwanted = ["SECRET", r"(?<![\w.])4711\d?\b", "diary", "whereabouts", HIDDEN]
    unwanted += [tangled["HIDDEN"], tangled["DEVICE"]]
    assert re.findall(f".*(?:{'|'.join(unwanted)}).*", text) == []


def test_a_search_finds_no_secret_and_a_hidden_entity_does_not_exist(ask, inspector):
    assert ask("automations(search='SECREThook')")[0] == []
    assert [one["name"] for one in ask("automations(search='webhook')")[0]] == ["Secrets"]
    for name in ("sensor.diary", "sensor.dairy"):
        reply = inspector.run(f"import home\nawait home.automations(entity_id={name!r})")
        assert f"there is no entity '{name}'" in reply["error"]
