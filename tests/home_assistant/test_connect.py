"""`homeiq-executor connect` with the real Home Assistant."""

import json
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx
import pytest

from homeiq_executor.settings import DEPLOYED_FILE
from tests.home_assistant.connecting import Folder, Terminal
from tests.home_assistant.instance import URL, _command
from tests.home_assistant.phone import Phone
from tests.support.service import ON_STUB_NETWORK, PATIENCE, ROOT, environment, eventually
from tests.support.terminal import running
from tests.support.toolfiles import write
from virtual_nuc.machine import free_port

pytestmark = pytest.mark.home_assistant

CTRL_C = "\x03"
OURS = ["HomeIQ executor", "HomeIQ executor admin"]
OWNERS_TOOLS = """\
# Küche und Garten
tools:
    garden.rain:   # From the neighbour's gauge
        kind: python
        description: Rain
        effect: read
        code: "0"

callers:
    guest: {token: "${HA_TOKEN}", tools: []}
"""
OWNERS_ENV = (
    "# Mine\nHA_TOKEN='guest-Pm6Tq3Xv8Bz5Rn'\nexport ENABLE_MCP_NETWORK_TOOLS=false  # Off\n"
)


def users(home):
    return {user["id"]: user for user in home.command("config/auth/list")}


def names(home):
    return sorted(user["name"] for user in users(home).values() if "HomeIQ" in user["name"])


def whose(token):
    user = _command(token, "auth/current_user")
    return user["name"], user["is_admin"]


@pytest.fixture(scope="module")
def people(home):
    """Anna is an administrator, and Ben is not. Each has a phone; the tablet is nobody's."""
    found = {}
    for name in ("anna", "ben", "kiosk"):
        user, token = home.add_user(name, admin=name == "anna")
        found[name] = SimpleNamespace(id=user, token=token)
    persons = [
        home.command("person/create", name=name, user_id=found[name].id)["id"]
        for name in ("anna", "ben")
    ]
    with (
        Phone(home, found["anna"].token, "zenfone") as found["anna"].phone,
        Phone(home, found["ben"].token, "iphone", "Apple") as found["ben"].phone,
        Phone(home, found["kiosk"].token, "tablet"),
    ):
        yield SimpleNamespace(**found)
    for person in persons:
        home.command("person/delete", person_id=person)
    for user in found.values():
        home.command("config/auth/delete", user_id=user.id)


@pytest.fixture
def folder(home, people, tmp_path):
    before = users(home)
    people.anna.phone.received.clear()
    people.ben.phone.received.clear()
    yield Folder(tmp_path)
    for user in users(home).keys() - before.keys():
        home.command("config/auth/delete", user_id=user)


def test_the_two_scripts_lead_from_a_token_to_a_chart_and_a_tap_that_counts(home, people, folder):
    anna, port = people.anna, free_port()
    env = environment("local", SERVICE_PORT=port, POOL_SIZE=1, EXECUTION_TIMEOUT=PATIENCE)
    env |= {"PATH": "/usr/bin:/bin", "APPROVAL_TIMEOUT": str(PATIENCE)}
    printed = subprocess.check_output(
        [ROOT / "scripts/connect", "127.0.0.1:8123/lovelace/0?edit=1#top", "--token-stdin"],
        input=f" Bearer {anna.token[:70]}\r\n  {anna.token[70:]} \n",
        cwd=folder.path,
        env=env,
        text=True,
    )
    saved = folder.env
    assert folder.tools["home"] == {
        "kind": "home_assistant",
        "url": URL,
        "token": "${HA_TOKEN}",
        "admin_token": "${HA_ADMIN_TOKEN}",
    }
    assert whose(saved["HA_TOKEN"]) == (OURS[0], False)
    assert whose(saved["HA_ADMIN_TOKEN"]) == (OURS[1], True)
    assert not any(one["credentials"] for one in users(home).values() if one["name"] in OURS)
    assert not any(anna.token[-43:].encode() in content for content in folder.files().values())
    tokens = [anna.token, *(value for name, value in saved.items() if "TOKEN" in name)]
    assert not any(token[-20:] in printed for token in tokens)
    assert ("You can delete it" in printed, "your attention" in printed) == (True, False)
    assert stat.S_IMODE((folder.path / ".env").stat().st_mode) == 0o600
    assert [push["title"] for push in anna.phone.received] == ["HomeIQ executor is connected"]
    assert not people.ben.phone.received
    anna.phone.received.clear()

    caller, admin = (
        {"X-Executor-Token": saved[name]} for name in ("EXECUTOR_API_TOKEN", "ADMIN_TOKEN")
    )
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=PATIENCE, trust_env=False)
    with running(folder.path, env), client as http, ThreadPoolExecutor(1) as thread:

        def armed():
            return {
                one["name"]: one["armed"] for one in http.get("/programs", headers=admin).json()
            }

        assert list(armed()) == ["low_batteries", "weekly_energy"]
        eventually(lambda: all(armed().values()), "the triggers")
        monday = {"trigger": {"kind": "time"}}
        chart = http.post("/programs/weekly_energy/run", json=monday, headers=caller).json()
        assert chart["success"], chart
        assert anna.phone.received.pop()["data"]["image"].endswith(".png")

        code = "import home\nawait home.call_service('script', 'turn_on', 'script.good_night')"
        body = {"code": code, "tools": ["home.call_service"]}
        reply = thread.submit(http.post, "/execute", json=body, headers=caller)
        [question] = eventually(lambda: http.get("/approvals", headers=admin).json())
        anna.phone.tap(anna.phone.buttons(question)["Approve"])
        assert reply.result().json()["tool_calls"][0]["approval"] == "approved"
        assert http.get("/health").json()["status"] == "healthy"
        assert "Nothing was changed" in folder.connect(URL)  # While the service has the programs
        assert "Stop scripts/run" in folder.connect("--undo", status=3)

    deciding = [sys.executable, "-m", "moving", "decide", "you@nuc", "--with-house"]
    env["PYTHONPATH"] = str(ROOT / "scripts")
    assert subprocess.check_output(deciding, cwd=folder.path, env=env) == b"take\n"


def test_the_questions_at_a_terminal_and_a_second_run_that_keeps_the_answers(home, people, folder):
    anna, ben = people.anna, people.ben
    with Terminal(folder) as terminal:
        terminal.answer("as your browser shows it: ", "127.0.0.1")
        terminal.answer("(hidden): ", anna.token[:90])
        terminal.wait_for("no whole token")
        terminal.answer("(hidden): ", anna.token)
        terminal.wait_for("whose these phones are: tablet")
        bens = terminal.number_of("iphone (ben)")
        terminal.answer("Which may approve?", "99")
        terminal.answer("Which may approve?", bens)
        terminal.answer("Which must ask first", terminal.number_of("(switch.boiler)"))
        terminal.answer("Allow `inspect`?", "y")
        terminal.answer("Which do you want?", terminal.number_of("low_batteries"))
        terminal.wait_for("add the user 'HomeIQ executor'")
        terminal.wait_for("Go ahead?")
        assert (folder.files(), names(home), ben.phone.received) == ({}, [], [])
        terminal.type("\n")
        assert terminal.status() == 0, terminal.screen
    assert "eyJ" not in terminal.screen.replace("starts with eyJ", "")
    assert "switch.gate_relay" not in terminal.screen  # It asks already.
    entry, saved = folder.tools["home"], folder.env
    assert (entry["url"], entry["ask"], entry["inspect"]) == (URL, ["switch.boiler"], True)
    assert saved["APPROVAL_HA_NOTIFY"] == "notify.mobile_app_iphone"
    assert saved["APPROVAL_HA_USERS"] == ben.id
    assert (len(ben.phone.received), anna.phone.received) == (1, [])

    folder.replace("tools.yaml", "    inspect: true\n", "    hide: [camera.*]  # Private\n")
    folder.replace(".env", ben.id, f"{ben.id},{people.kiosk.id}")
    folder.replace(".env", URL, "http://localhost:8123")
    before = folder.files(), users(home)
    assert "Nothing was changed" in folder.connect(f"{URL}/", token=anna.token)
    assert (folder.files(), users(home), len(ben.phone.received)) == (*before, 1)

    with Terminal(folder) as terminal:  # It needs no token to add a phone.
        terminal.answer("Which may approve?", "all")
        terminal.answer("Allow `inspect`?")
        terminal.wait_for("weekly_energy")
        terminal.answer("Which do you want?")
        terminal.answer("Go ahead?")
        assert terminal.status() == 0, terminal.screen
    assert {anna.id, ben.id} <= set(folder.env["APPROVAL_HA_USERS"].split(","))
    assert (len(anna.phone.received), len(ben.phone.received)) == (1, 1)
    assert folder.files()["tools.yaml"] == before[0]["tools.yaml"]


def test_undo_gives_back_the_owners_files_and_spares_a_user_of_the_same_name(home, people, folder):
    home.command("config/auth/create", name=OURS[0], group_ids=["system-users"])
    for name, text in {"tools.yaml": OWNERS_TOOLS, ".env": OWNERS_ENV}.items():
        write(folder.path / name, "").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    before = folder.files(), users(home)
    folder.connect(URL, token=people.anna.token.encode("utf-16"))
    assert whose(folder.env["HA_TOKEN_2"]) == ("HomeIQ executor 2", False)
    assert folder.tools["home"]["token"] == "${HA_TOKEN_2}"
    assert folder.env["ENABLE_MCP_NETWORK_TOOLS"] == "true"
    assert set(before[0]["tools.yaml"].splitlines(True)) < set(
        folder.files()["tools.yaml"].splitlines(True)
    )

    assert "administrator" in folder.connect("--undo", token=people.ben.token, status=3)
    folder.connect("--undo", token=people.anna.token)
    assert (folder.files(), users(home)) == before
    assert "has made nothing" in folder.connect("--undo")


def test_an_entry_with_the_owners_own_token_gets_new_users_and_keeps_its_rules(
    home, people, folder
):
    write(folder.path / "tools.yaml", (ROOT / "examples/home.yaml").read_text())
    folder.replace("tools.yaml", "# ask:", "ask:")
    write(folder.path / ".env", f"HA_TOKEN={home.token}\nAUDIT_LOG=audit.log\n")
    before = folder.files()
    folder.connect(token=people.anna.token)
    assert whose(folder.env["HA_TOKEN_2"]) == (OURS[0], False)
    assert folder.tools["home"]["ask"] == ["switch.boiler"]
    assert "remain" in folder.connect("--undo")  # Without a token
    after = folder.files()
    audited = [json.loads(line)["action"] for line in after.pop("audit.log").splitlines()]
    assert audited == ["saved", "saved", "removed", "removed"]
    assert (after, names(home)) == (before, OURS)


def test_it_says_when_another_tool_has_the_token_of_the_user_who_approves(people, folder):
    token = people.anna.token
    tool = {"kind": "http", "private": True, "effect": "read", "description": "The configuration"}
    tool |= {"url": f"{URL}/api/config", "headers": {"Authorization": "Bearer ${MINE}"}}
    write(folder.path / "tools.yaml", {"tools": {"old.config": tool}})
    write(folder.path / ".env", f"MINE={token}\n")
    printed = folder.connect(URL, token=token)
    assert ("You can delete it" in printed, "taps are therefore ignored" in printed) == (
        False,
        True,
    )


def test_undo_keeps_tools_that_the_owner_has_commented_out(people, folder):
    folder.connect(URL, token=people.ben.token)
    with (folder.path / "tools.yaml").open("a") as file:
        file.write("  # garden.rain: {kind: python}\n")
    folder.connect("--undo")
    assert folder.files() == {"tools.yaml": b"tools:\n  # garden.rain: {kind: python}\n"}


def test_after_a_deployment_it_says_how_a_change_reaches_the_nuc(people, folder):
    nuc = {"target": "you@nuc", "address": "0.0.0.0", "port": 8030, "tokens": {}}
    (folder.path / DEPLOYED_FILE).write_text(json.dumps(nuc | {"programs_arrived": True}))
    assert folder.connect(URL, token=people.ben.token).endswith("scripts/deploy you@nuc -K\n")
    assert folder.connect("--undo").endswith("scripts/deploy you@nuc -K --without-house\n")


def test_a_plain_users_token_sets_up_what_it_can_and_an_administrators_adds_the_rest(
    home, people, folder
):
    printed = folder.connect(URL, token=people.ben.token)
    assert "Missing:" in printed
    assert "approvals on a phone" in printed
    assert "admin_token" not in folder.tools["home"]
    assert (folder.env["HA_TOKEN"], names(home)) == (people.ben.token, [])
    assert "Nothing was changed" in folder.connect(URL, token=people.ben.token)

    folder.connect(token=people.anna.token)
    assert whose(folder.env["HA_TOKEN"]) == (OURS[0], False)
    assert folder.env["APPROVAL_HA_USERS"] == people.anna.id
    assert ".state/programs.db" in folder.files()
    folder.connect("--undo", token=people.anna.token)
    assert (list(folder.path.iterdir()), names(home)) == ([], [])


def test_a_house_that_moved_or_lost_a_user_is_mended_and_a_second_one_needs_a_name(
    home, people, folder, relay
):
    token = people.anna.token
    folder.connect("http://homeassistant.local:8123", token=token, command=ON_STUB_NETWORK)
    assert folder.tools["home"]["url"] == URL
    first = folder.files()

    relay.changes["config/auth/list"] = lambda found: [one for one in found if one["is_owner"]]
    assert "--name" in folder.connect(relay.url, token=token, status=3)
    assert {one["access_token"] for one in relay.sent if one["type"] == "auth"} == {token}
    assert folder.files() == first
    folder.connect("localhost:8123", "--name", "cabin", token=token)
    assert folder.tools["cabin"]["admin_token"] == "${HA_CABIN_ADMIN_TOKEN}"
    assert folder.env["APPROVAL_HA_URL"] == URL
    folder.connect("--undo", "--name", "cabin", token=token)
    assert (folder.files(), names(home)) == (first, OURS)

    folder.connect("localhost:8123", token=token)
    assert folder.tools["home"]["url"] == folder.env["APPROVAL_HA_URL"] == "http://localhost:8123"
    [admin] = [one for one, user in users(home).items() if user["name"] == OURS[1]]
    home.command("config/auth/delete", user_id=admin)
    folder.connect(token=token)
    assert (whose(folder.env["APPROVAL_HA_TOKEN"]), names(home)) == ((OURS[1], True), OURS)

    variables = folder.env.keys()
    for name in ("tools.yaml", ".env"):  # The owner starts afresh.
        (folder.path / name).unlink()
    folder.connect(URL, token=token)
    assert (folder.env.keys(), names(home)) == (variables, OURS)


def test_a_house_without_meters_or_a_working_push_is_connected_all_the_same(
    people, folder, relay, monkeypatch
):
    monkeypatch.setattr(relay, "passes_logins", True)
    monkeypatch.setattr(people.anna.phone, "failures", 1)
    relay.changes["energy/get_prefs"] = lambda prefs: prefs | {"energy_sources": []}
    printed = folder.connect(relay.url, token=people.anna.token)
    assert ("weekly_energy" in printed, "Save the program low_batteries" in printed) == (
        False,
        True,
    )
    assert "The test did not reach zenfone" in printed


def test_a_failure_leaves_nothing_on_either_side(home, people, folder, relay):
    token, before = people.anna.token, users(home)
    assert "refuses the token" in folder.connect(URL, token=token[:-9] + "A" * 9, status=3)
    # The relay passes no login, so the first user is half made.
    assert "cannot log in" in folder.connect(relay.url, token=token, status=3)
    relay.changes["config/auth/create"] = lambda _user: None  # Its id is never learnt.
    assert "broke off" in folder.connect(relay.url, token=token, status=3)
    relay.changes["get_config"] = lambda config: config | {"version": "2025.11.3"}
    assert "2025.11.3 is too old" in folder.connect(relay.url, token=token, status=3)
    assert (list(folder.path.iterdir()), users(home)) == ([], before)

    write(folder.path / "tools.yaml", "tools:\n  garden.rain: {kind: pyton}\n")
    files = folder.files()
    assert "line 2" in folder.connect(URL, token=token, status=3)
    assert (folder.files(), users(home), people.anna.phone.received) == (files, before, [])


@pytest.mark.parametrize("keys", ["n\n", CTRL_C, "y\n"], ids=["no", "ctrl-c", "ctrl-c half way"])
def test_stopping_leaves_nothing_on_either_side(home, people, folder, relay, monkeypatch, keys):
    before = users(home)
    monkeypatch.setattr(relay, "passes_logins", True)
    with Terminal(folder, relay.url) as terminal:
        relay.changes["config/auth/create"] = lambda user: terminal.type(CTRL_C) or user
        terminal.answer("(hidden): ", people.anna.token)
        for question in ("may approve?", "ask first", "Allow `inspect`?", "do you want?"):
            terminal.answer(question)
        terminal.wait_for("Go ahead?")
        terminal.type(keys)
        assert terminal.status() in (1, 130), terminal.screen
    assert "Traceback" not in terminal.screen
    assert ("taken back" in terminal.screen) == (keys == "y\n")
    assert (list(folder.path.iterdir()), users(home)) == ([], before)
