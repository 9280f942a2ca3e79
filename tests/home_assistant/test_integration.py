"""custom_components/homeiq_executor, in the real Home Assistant."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
import yaml

from homeiq_executor.home.connection import CommandFailed
from homeiq_executor.settings import Settings
from tests.home_assistant import installation, integration
from tests.home_assistant.instance import URL
from tests.home_assistant.integration import (
    DOMAIN,
    DRAW,
    FLOWS,
    OWN_TOKEN,
    PICTURE,
    PNG,
    TEXTS,
    Integration,
)
from tests.home_assistant.phone import Phone
from tests.support.owner import Owner, sent
from tests.support.service import ADMIN_TOKEN, ROOT, TOKEN, eventually
from tests.support.stub import answering, nobody_listening
from tests.support.toolfiles import documented, write

pytestmark = pytest.mark.home_assistant


@pytest.fixture(scope="module")
def executor(home):
    yield from integration.with_executor(home)


@pytest.fixture
def ours(home, executor):
    yield from integration.added(home, executor)


def test_its_types_hold_against_home_assistants():
    cache = Settings().cache_dir / "home-assistant-mypy"
    options = ["--config-file=", "--strict", "--python-version=3.14", f"--cache-dir={cache}"]
    command = [sys.executable, "-m", "mypy", *options, "--python-executable", installation.python()]
    subprocess.run([*command, "-p", DOMAIN], cwd=ROOT / "custom_components", check=True)


def test_the_form_names_each_mistake_and_takes_an_address_as_it_is_typed(home, executor):
    form = f"{FLOWS}/{home.post(FLOWS, handler=DOMAIN)['flow_id']}"
    with nobody_listening() as nobody, answering((200, {}, b"{}")) as (other, _):
        for url, token, error in [
            (nobody, TOKEN, "cannot_connect"),
            (other, TOKEN, "not_an_executor"),
            (URL, TOKEN, "not_an_executor"),
            (executor.url, "wrong", "invalid_auth"),
            (executor.url, "wröng", "invalid_auth"),
            (executor.url, ADMIN_TOKEN, "invalid_auth"),
            (executor.url.replace("//", f"//a:{TOKEN}@"), TOKEN, "invalid_url"),
            ("127.0.0.1:port", TOKEN, "invalid_url"),
        ]:
            assert home.post(form, url=url, token=token)["errors"] == {"base": error}, url
            assert error in TEXTS["config"]["error"]
    typed = f" {executor.url.removeprefix('http://')}/console/ "
    assert home.post(form, url=typed, token=f"{TOKEN}\n")["result"]["state"] == "loaded"
    Integration(home).remove()


def test_a_program_fills_its_sensor_and_its_image(ours):
    assert ours.entity("sensor", "not_granted") is None
    assert ours.entity("sensor", "health")["state"] == "healthy"
    response = ours.echo({"summary": "Küche: 3 kWh", "exact": str(2**70)}, picture=PICTURE)
    assert response["image"] == f"/api/image_proxy/image.{DOMAIN}_my_echo"
    assert PICTURE[:100] not in json.dumps(response)
    sensor = ours.entity("sensor", "my_echo")
    assert sensor["state"] == response["text"] == "Küche: 3 kWh"
    assert sensor["attributes"]["result"] == response["return_value"]
    picture = ours.picture("my_echo")
    assert (picture.content, picture.headers["Content-Type"]) == (PNG, "image/png")
    assert ours.echo(1)["image"] is None  # The chart of an earlier run is not this run's.


def test_each_kind_of_result_becomes_a_state(ours):
    for value, state in [(21.5, "21.5"), (0, "0"), ([1], "printed"), ("é" * 300, "é" * 254 + "…")]:
        ours.echo(value)
        sensor = ours.entity("sensor", "my_echo")
        assert (sensor["state"], sensor["attributes"]["result"]) == (state, value)
    assert ours.echo("x" * 20_000)["return_value"] == "x" * 20_000
    attributes = ours.entity("sensor", "my_echo")["attributes"]
    assert (attributes["result"], attributes["too_long"]) == (None, True)
    assert ours.act("execute", code="[2**70]")["return_value"] == [str(2**70)]


def test_a_failed_run_shows_its_line_in_the_trace_and_leaves_the_last_result(ours):
    ours.echo("good")
    data = {"name": "my_echo", "arguments": {"value": "fail"}}
    action = {"action": f"{DOMAIN}.run_program", "data": data}
    error = ours.run_automation("failing", triggers=[], actions=[action])["error"]
    assert ("line 5" in error, error.endswith("ZeroDivisionError: division by zero")) == (
        True,
        True,
    )
    sensor = ours.entity("sensor", "my_echo")
    assert (sensor["state"], sensor["attributes"]["error"][:4]) == ("good", "Zero")
    with pytest.raises(CommandFailed, match=r"refused: Import of 'os' is not permitted \(line 1\)"):
        ours.act("execute", code="import os")
    with pytest.raises(CommandFailed, match=r"refused: .*not_granted"):
        ours.echo(1, "not_granted")


def test_the_manuals_action_takes_a_templates_text_as_data(ours):
    actions = yaml.safe_load(documented("Actions", "yaml", "integration.md"))
    for room, left in [("hall", ["Attic"]), ("\"]; 1 / 0  # '", ["Hall", "Attic"])]:
        name = f"templated_{len(left)}"
        trace = ours.run_automation(name, triggers=[], variables={"room": room}, actions=actions)
        assert trace["trace"]["action/0"][0]["changed_variables"]["run"]["return_value"] == left


def test_only_an_administrator_executes_and_anyone_runs_a_program(home, ours):
    headers = {"Authorization": f"Bearer {home.add_user('lodger', admin=False)[1]}"}

    def status(action, **data):
        path = f"/api/services/{DOMAIN}/{action}"
        return home.http.post(path, json=data, headers=headers).status_code

    assert status("execute", code="1") == 401
    assert status("run_program", name="my_echo", arguments={"value": 1}) == 200


def test_a_dry_run_sends_nothing_and_changes_no_entity(ours, executor):
    code = "tools['house.write'].run('echo', 'only-planned')"
    response = ours.act("execute", code=code, tools="house.write", dry_run=True)
    assert [call["name"] for call in response["planned"]] == ["house.write"]
    assert not executor.house.asked("only-planned")
    ours.act("run_program", name="my_echo", arguments={"value": 1}, dry_run=True)
    assert ours.state("sensor", "my_echo") == ours.state("sensor", "my_echo_last_run") == "unknown"


def test_an_agent_gets_the_tools_and_the_prompt_once(ours, executor):
    tools = {tool["name"]: tool for tool in ours.as_agent("tools/list")["tools"]}
    assert set(tools) == {"execute_python", "search_tools", "run_program", "propose_program"}
    assert tools["execute_python"]["inputSchema"]["required"] == ["code"]
    [prompt] = ours.as_agent("prompts/get", name="HomeIQ Executor")["messages"]
    assert f"{prompt}{tools}".count("Limits: ") == 1
    assert "25 seconds" not in str(prompt)
    assert "house.do(" in ours.told("search_tools", query="house")[0]["text"]


def test_an_agent_is_told_the_room_of_the_speaker_and_of_no_other(home, ours):
    def prompt(device):
        meta = {"io.home-assistant/device_id": device}
        return str(ours.as_agent("prompts/get", name="HomeIQ Executor", _meta=meta)["messages"])

    devices = {one["area_id"]: one["id"] for one in home.command("config/device_registry/list")}
    assert 'in the area "Kitchen", on the floor "Ground floor"' in prompt(devices["kitchen"])
    assert "speaking in" not in prompt(devices[None]) + prompt("no-such-device")


def test_an_agent_gets_each_result_once_and_a_picture_as_an_address(ours):
    code = DRAW + "open('a.txt', 'w').write('in the file')\n'the ' + 'result'"
    told, failed = ours.told("execute_python", code=code, context={"picture": PICTURE})
    text = json.dumps(told)
    assert (failed, text.count("the result"), text.count("in the file")) == (False, 1, 1)
    assert len(text) < 2000
    assert httpx.get(URL + told["picture"]["address"], trust_env=False).content == PNG
    assert ours.picture("assist").content == PNG
    told, failed = ours.told("execute_python", code="n / 0", context={"json": '{"n": 1}'})
    assert (failed, told["error"]) == (True, "ZeroDivisionError: division by zero")


def test_an_agent_proposes_a_program_and_runs_it_once_it_is_approved(ours, executor):
    assert not ours.told("propose_program", name="my_sum", code="40 + 2", description="Sum")[1]
    assert ours.told("run_program", name="my_sum")[1]
    ours.reload()
    assert ours.entity("sensor", "my_sum") is None
    executor.admin.approve_program("my_sum", executor.admin.program("my_sum").proposal.sha256)
    assert ours.told("run_program", name="my_sum", dry_run=True)[0]["dry_run"]
    assert ours.entity("sensor", "my_sum") is None
    assert ours.told("run_program", name="my_sum")[0]["return_value"] == 42
    assert ours.entity("sensor", "my_sum")["state"] == "42"


def test_an_agents_write_must_be_named_in_the_grant_and_may_wait_for_the_owner(ours, executor):
    assert ours.told("execute_python", code="tools['house.write'].run('echo', 'by-glob')")[1]
    assert not executor.house.asked("by-glob")
    owner = Owner(executor.service)
    with ThreadPoolExecutor(1) as thread:
        answer = thread.submit(ours.told, "execute_python", code="tools['door.unlock'].run('back')")
        [question] = owner.wait_for(1)
        ours.poll()
        eventually(lambda: ours.entity("sensor", "questions_waiting")["state"] == "1")
        owner.decide(question)
    assert (answer.result()[1], len(sent(executor.house, "back"))) == (False, 1)


def test_the_owners_no_is_no_repair(ours, executor):
    executor.save("my_door", "tools['door.unlock'].run('side')", tools=["door.unlock"])
    owner = Owner(executor.service)
    with ThreadPoolExecutor(1) as thread:
        answer = thread.submit(ours.act, "run_program", name="my_door")
        owner.decide(*owner.wait_for(1), False)
    assert isinstance(answer.exception(), CommandFailed)
    assert (ours.state("sensor", "my_door_last_run"), ours.repairs()) == ("failed", {})
    with ThreadPoolExecutor(1) as thread:  # And in another caller's run, which comes by a poll
        thread.submit(executor.service.http.post, "/programs/my_door/run", json={})
        owner.decide(*owner.wait_for(1), False)
    ours.soon(lambda: ours.entity("sensor", "my_door_last_run")["attributes"]["caller"])
    assert ours.repairs() == {}


def test_the_blueprint_sends_text_as_it_is_and_tells_of_a_failure(home, ours):
    with Phone(home, home.token, "blueprints") as phone:
        for number, value in enumerate(["{{ '{{ 1 + 1 }}' }} kWh", 42, "fail"]):
            program = f"button.{DOMAIN}_run_my_echo" if number else "my_echo"
            inputs = {"program": program, "arguments": {"value": value}, "phone": phone.device}
            blueprint = {"path": f"{DOMAIN}/chart_to_phone.yaml", "input": inputs}
            trace = ours.run_automation(f"to_phone_{number}", use_blueprint=blueprint)
    assert [(one["message"], one.get("data", {})) for one in phone.received] == [
        ("{{ 1 + 1 }} kWh", {}),
        ("42", {}),
        ("The program failed. This automation's trace says why.", {}),
    ]
    assert {one["title"] for one in phone.received} == {"My echo"}
    assert "ZeroDivisionError" in trace["trace"]["action/0"][0]["error"]


def test_a_token_that_stops_working_asks_for_a_new_one(home, ours, executor):
    tools = executor.service.settings["TOOLS_FILE"]
    before, new = tools.read_text(), "house-Zp8Tr4Ks6Hd1Fy"

    def change(content, token):
        write(tools, content)
        executor.service.process.send_signal(1)
        eventually(lambda: executor.service.client(token).get("/tools").is_success)

    change(before.replace(OWN_TOKEN, new), new)
    with pytest.raises(CommandFailed, match="refuses the token"):
        ours.echo(1)
    progress = "config_entries/flow/progress"
    eventually(lambda: [one for one in home.command(progress) if one["handler"] == DOMAIN])
    ours.reload()  # A poll asks for a token too.
    [flow] = eventually(lambda: [one for one in home.command(progress) if one["handler"] == DOMAIN])
    assert OWN_TOKEN not in home.http.get(form := f"{FLOWS}/{flow['flow_id']}").text
    assert home.post(form, url=executor.url, token=new)["reason"] == "reauth_successful"
    eventually(lambda: ours.entry["state"] == "loaded")
    assert ours.echo(1)["return_value"] == 1
    change(before, OWN_TOKEN)
    assert ours.reconfigure(url=executor.url, token=new)["errors"] == {"base": "invalid_auth"}
    assert ours.reconfigure(url=executor.url, token=TOKEN)["reason"] == "reconfigure_successful"
    eventually(lambda: ours.entity("sensor", "not_granted"))


def test_diagnostics_hold_no_secret_and_unloading_takes_everything_away(home, ours):
    entry = ours.entry["entry_id"]
    report = home.http.get(f"/api/diagnostics/config_entry/{entry}")
    assert ("my_echo" in report.json()["data"]["programs"], OWN_TOKEN in report.text) == (
        True,
        False,
    )
    home.command("config_entries/disable", entry_id=entry, disabled_by="user")
    assert home.http.post(f"/api/mcp/{DOMAIN}", json={}).status_code == 404
    assert (ours.entity("sensor", "health") or {"state": "unavailable"})["state"] == "unavailable"
    with pytest.raises(CommandFailed):
        ours.echo(1)
    home.command("config_entries/disable", entry_id=entry, disabled_by=None)
    assert ours.echo(1)["return_value"] == 1


def test_what_the_release_stored_opens_whole_even_if_the_service_starts_later(home, executor):
    stored = json.loads((ROOT / "tests/released/stored/integration-3a5db4e.json").read_text())
    stored["core.config_entries"]["entries"][0]["data"]["url"] = executor.url
    results = stored.pop(f"{DOMAIN}.results")
    executor.admin.remove_program("my_echo")  # With its last run
    for name in ("my_echo", "my_plain"):
        executor.save_echo(name)
    executor.service.stop()
    with home.stopped():
        (home.folder / f".storage/{DOMAIN}.results").write_text(json.dumps(results))
        for name, lists in stored.items():
            store = json.loads((path := home.folder / ".storage" / name).read_text())
            for key, rows in lists.items():
                store["data"][key] += rows
            path.write_text(json.dumps(store))
    ours = Integration(home)
    assert ours.entry["state"] == "setup_retry"
    executor.start()
    ours.reload()
    before = {one["entity_id"] for one in stored["core.entity_registry"]["entities"]}
    assert before - ours.registered() == {"image.renamed"}  # Its program has never drawn.
    for entity, program in [
        (f"sensor.{DOMAIN}_my_echo", "my_echo"),
        ("sensor.renamed", "my_plain"),
    ]:
        sensor, kept = home.http.get(f"/api/states/{entity}").json(), results["data"][program]
        assert sensor["state"] == kept["attributes"]["text"]
        assert sensor["attributes"].items() >= kept["attributes"].items()
    assert (ours.picture("my_echo").content, ours.repairs()) == (b"\x89PNG\r\n\x1a\nreleased", {})
    assert ours.echo(1, "my_plain", picture=PICTURE)["image"] == "/api/image_proxy/image.renamed"
    ours.remove()
    assert not (home.folder / f".storage/{DOMAIN}.results").exists()


def test_an_older_home_assistant_is_told_so(home, tmp_path):
    """The real one, with an older version's number. `home` puts it in the network namespace."""
    shutil.copytree(ROOT / "custom_components", tmp_path / "custom_components")
    command = [installation.python(), "-I", Path(__file__).with_name("as_older.py"), tmp_path]
    said = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    needed = json.loads((ROOT / "hacs.json").read_text())["homeassistant"].removesuffix(".0")
    assert said["form"] == ["unsupported_version", {"needed": needed, "found": "2026.11.3"}]
    assert f"needs Home Assistant {needed} or later, and this is 2026.11.3" in said["entry"]
    assert not {"actions", "assist", "issues"} & set(said["imported"])
