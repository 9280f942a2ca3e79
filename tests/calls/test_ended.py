"""Each call says how it ended, in the reply, in the audit log and in the kept run."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import catalogue
from tests.support.owner import Owner, serving, unlocking
from tests.support.service import PATIENCE, eventually

WRITES = ["house.change", "house.hasty", "house.down", "door.unlock"]


@pytest.fixture(scope="module")
def ending(house, closed_socket, tmp_path_factory):
    write = {"effect": "write", "method": "POST"}
    tools = {
        "house.change": catalogue.doing(house, **write),
        "house.hasty": catalogue.doing(house, timeout=2, **write),
        "house.down": catalogue.http(
            f"http://127.0.0.1:{closed_socket.getsockname()[1]}/", **write
        ),
    }
    with serving(house, tmp_path_factory.mktemp("ended"), tools) as service:
        yield service


def kept(service, reply):
    return Owner(service).ask("GET", f"/runs/{reply['run_id']}")


@pytest.mark.parametrize(
    ("code", "ended", "outcome", "cause"),
    [
        ("await house.change('echo', 'x')", "answered", "ok", None),
        ("await house.change('status', '500')", "failed", "error", "answered 500"),
        ("await house.down()", "failed", "error", "cannot be reached"),
        ("await house.change()", "refused", "refused", "bad arguments"),
        ("await house.change('drop', 'x')", "unknown", "error", "broke off"),
        ("await house.hasty('hold', 'hasty')", "unknown", "error", "may still be carried out"),
        (
            "import door\ntask = asyncio.create_task(door.unlock('never'))\n"
            "await asyncio.sleep(0)\ntask.cancel()\nawait house.do('echo', 'x')",
            "cancelled",
            "refused",
            "the code cancelled it",
        ),
    ],
)
def test_a_call_says_how_it_ended(ending, code, ended, outcome, cause):
    reply = ending.run(f"import asyncio, house\n{code}", tools=[*WRITES, "house.do"])
    line = eventually(
        lambda: [one for one in ending.stdout.split("\n")[:-1] if reply["run_id"] in one]
    )
    stored = kept(ending, reply).json()
    for call, *_ in reply["tool_calls"], json.loads(line[0])["tool_calls"], stored["tool_calls"]:
        assert (call["ended"], call["outcome"]) == (ended, outcome)
    assert cause is None or cause in stored["tool_calls"][0]["error"]


def test_a_call_has_not_ended_while_it_waits_and_then_ends_as_the_owner_decides(ending):
    owner = Owner(ending)
    with owner.asked_by(unlocking("side")) as (running, question):
        assert question["why"] == "The tools file says that each call of this tool needs approval."
        assert kept(ending, question).json()["tool_calls"][0]["ended"] is None
    assert running.result()["tool_calls"][0]["ended"] == "denied"
    dry = ending.run(unlocking("side"), tools=WRITES, dry_run=True)
    assert (dry["tool_calls"][0]["ended"], dry["planned"][0]["why"]) == ("planned", question["why"])


def test_a_tools_name_from_the_context_is_not_kept(ending):
    reply = ending.run("tools[who].run()", context={"who": "Ann-is-away"})
    assert "Ann-is-away" in reply["error"]
    text = kept(ending, reply).text
    assert ("no such tool" in text, "Ann-is-away" in text) == (True, False)


def test_a_run_that_outlasts_a_shutdown_replies_with_its_calls(house, tmp_path):
    slow = {"EXECUTION_TIMEOUT": 5, "START_TIMEOUT": 5}
    with serving(house, tmp_path, **slow) as service, ThreadPoolExecutor(1) as thread:
        code = "tools['door.slow'].run('hold', 'shutdown')"
        running = thread.submit(service.run, code, tools=["door.slow"])
        Owner(service).decide(Owner(service).wait_for(1)[0])
        assert house.holding["shutdown"].wait(PATIENCE)
        service.stop(signal.SIGTERM)
        reply = running.result()
    assert (reply["success"], "the service is stopping" in reply["error"]) == (False, True)
    assert [call["outcome"] for call in reply["tool_calls"]] == ["cancelled"]
