"""The commands of docs/guide.md as they are printed, with a script in the place of the model.

`scripts/run` stands for the NUC, as the guide's last section has it. The appliance tier deploys.
"""

import re
import shlex
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from homeiq_executor.commands import programfile
from tests.home_assistant.connecting import Folder, Terminal
from tests.home_assistant.phone import Phone
from tests.home_assistant.programs import set_state
from tests.support import docs
from tests.support.service import PATIENCE, ROOT, environment, eventually
from tests.support.terminal import in_a_shell, running
from virtual_nuc.machine import free_port

pytestmark = pytest.mark.home_assistant

WINDOW, THERMOSTAT, DOOR = "binary_sensor.bedroom_window", "climate.thermostat", "lock.front_door"
UNLOCK = f"import home\nawait home.call_service('lock', 'unlock', '{DOOR}')"


@pytest.fixture
def owner(home):
    """An administrator's token and phone. The house is put back afterwards."""
    users = {user["id"] for user in home.command("config/auth/list")}
    states = [home.http.get(f"/api/states/{name}").json() for name in (WINDOW, THERMOSTAT)]
    user, token = home.add_user("householder", admin=True)
    person = home.command("person/create", name="householder", user_id=user)["id"]
    with Phone(home, token, "householders") as phone:
        yield token, phone
    home.command("person/delete", person_id=person)
    for new in {user["id"] for user in home.command("config/auth/list")} - users:
        home.command("config/auth/delete", user_id=new)
    for state in states:
        set_state(home, state["entity_id"], state["state"], **state["attributes"])
    lock(home)


def lock(home):
    home.post("/api/services/lock/lock", entity_id=DOOR)
    eventually(lambda: state_of(home, DOOR) == "locked")


def state_of(home, entity):
    return home.http.get(f"/api/states/{entity}").json()["state"]


def press_enter_throughout(line, folder, token):
    script, *arguments = shlex.split(line.replace("192.168.1.10", "127.0.0.1"))
    with Terminal(Folder(folder), *arguments, command=[ROOT / script]) as terminal:
        terminal.answer("(hidden): ", token)
        for question in ("may approve?", "must ask first", "`inspect`?", "you want?", "Go ahead?"):
            terminal.answer(question)
        assert terminal.status() == 0, terminal.screen


def model_with(printed):
    """Calls an MCP tool, with the address and the header that were printed for Claude Code."""
    *_, url, _, header = shlex.split(re.search("^claude mcp add .*", printed, re.M)[0])

    def call(tool, **arguments):
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
        message["params"] = {"name": tool, "arguments": arguments}
        headers = [header.split(": ")]
        reply = httpx.post(url, json=message, headers=headers, timeout=PATIENCE, trust_env=False)
        assert not reply.json()["result"].get("isError"), reply.text

    return call


def told(phone, words):
    return eventually(lambda: [one for one in phone.received if words in one["message"]], words)[0]


def test_the_guide_leads_from_a_token_to_a_warning_a_chart_and_a_tap(home, owner, tmp_path):
    connect, _, add, admin, chart = (one.text for one in docs.examples("docs/guide.md", "sh"))
    (token, phone), port = owner, free_port()
    url = f"http://127.0.0.1:{port}"
    env = environment("local", SERVICE_PORT=port, POOL_SIZE=1, EXECUTION_TIMEOUT=PATIENCE)
    env |= {"PATH": "/usr/bin:/bin", "APPROVAL_TIMEOUT": str(PATIENCE), "PUBLIC_URL": url}

    def typed(line):
        here = line.removeprefix("ssh -t you@nuc sudo ")
        return in_a_shell(f"source {ROOT}/scripts/activate && {here}", tmp_path, env).decode()

    set_state(home, WINDOW, "off")
    lock(home)
    press_enter_throughout(connect, tmp_path, token)
    assert len(phone.received) == 1

    with running(tmp_path, env), httpx.Client(timeout=PATIENCE, trust_env=False) as console:
        model = model_with(typed(add))
        program = (ROOT / "examples/programs/window_while_heating.py").read_text()
        at_once = program.replace("minutes: 10", "seconds: 1")
        model("propose_program", name="window", **programfile.parse(at_once))
        link = told(phone, "waits for your approval")["data"]["url"]
        assert link == f"{url}/console#programs/window"
        assert console.get(link).status_code == 200

        console.headers["X-Executor-Token"] = typed(admin).strip().partition("=")[2]
        proposal = console.get(f"{url}/programs/window").json()["proposal"]
        approval = {"sha256": proposal["sha256"]}
        console.post(f"{url}/programs/window/approve", json=approval).raise_for_status()
        eventually(lambda: console.get(f"{url}/programs/window").json()["armed"])
        set_state(home, THERMOSTAT, "heat", hvac_action="heating")
        set_state(home, WINDOW, "on", friendly_name="Bedroom window")
        told(phone, "Bedroom window has been open")

        typed(chart)
        picture = home.http.get(told(phone, "kWh")["data"]["image"])
        assert picture.content.startswith(b"\x89PNG\r\n")

        with ThreadPoolExecutor(1) as thread:
            unlocking = thread.submit(model, "execute_python", code=UNLOCK)
            [question] = eventually(lambda: console.get(f"{url}/approvals").json())
            approve = phone.buttons(question)["Approve"]
            assert state_of(home, DOOR) == "locked"
            phone.tap(approve)
            unlocking.result()
        eventually(lambda: state_of(home, DOOR) == "unlocked")
