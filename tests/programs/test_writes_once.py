"""A program that has sent a write keeps its state however it ends, and so does not write again."""

import contextlib
import json
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest

from homeiq_executor.client import Client
from tests.programs.keeping import CLOCK, MODEL, ask, keeping, kept_runs, run, save, shown
from tests.support.owner import sent
from tests.support.service import ADMIN_TOKEN, PATIENCE, TOKEN, eventually

TOOLS = ["house.do", "house.plug"]
ONCE = """
if not state.get("sent"):
    tools["house.plug"].run({tag!r})
    state["sent"] = True
    {then}
"""


def save_once(service, name, then):
    save(service, name, ONCE.format(tag=f"once-{name}.", then=then), tools=TOOLS)


@pytest.mark.parametrize(
    ("name", "then", "kind"),
    [
        ("read_fails", "tools['house.do'].run('status', '500')", "exception"),
        ("too_large", "_ = 'x' * 2**21", "result"),
        ("no_memory", "x = 'x' * 2**30", "memory"),
        ("breaks_policy", "getattr(state, '__cl' + 'ass__')", "policy"),
        ("unsavable", "state['seen'] = {1}", "result"),
        ("state_too_large", "state['log'] = 'x' * 2**16", "result"),
    ],
)
def test_a_failure_after_a_write_does_not_repeat_it(kept, house, name, then, kind):
    save_once(kept, name, then)
    assert [run(kept, name).json()["error_kind"] for _ in range(2)] == [kind, None]
    assert shown(kept, name)["state"] == {"sent": True}
    assert len(sent(house, f"once-{name}.")) == 1


def test_a_key_that_was_deleted_stays_deleted_when_another_cannot_be_saved(kept):
    save(kept, "pending", "state['pending'] = 'x'")
    run(kept, "pending")
    code = "tools['house.plug'].run(state.pop('pending'))\nstate['n'] = 1\nstate['bad'] = {1}"
    save(kept, "pending", code, tools=TOOLS)
    assert run(kept, "pending").json()["error_kind"] == "result"
    assert shown(kept, "pending")["state"] == {"n": 1}


def test_a_new_version_lets_a_run_whose_write_was_approved_finish(kept, owner, house):
    code = "tools['door.slow'].run('release', 'in-flight')\nstate['sent'] = True"
    save(kept, "in_flight", code, tools=["door.slow"])
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(run, kept, "in_flight")
        owner.decide(owner.wait_for(1)[0])
        save(kept, "in_flight", "1")
        house.released["in-flight"].set()
        assert running.result().json()["success"]
    assert shown(kept, "in_flight")["state"] == {"sent": True}


def test_a_limit_of_time_after_a_write_does_not_repeat_it(house, tmp_path):
    limits = {"EXECUTION_TIMEOUT": 4, "MAX_CPU_PERCENT": 25}
    with keeping(house, tmp_path, **limits) as service:
        for name, then in ("sleeps", "import time; time.sleep(99)"), ("spins", "while True: pass"):
            save_once(service, name, then)
            assert run(service, name).json()["error_kind"] in ("timeout", "cpu")
            assert shown(service, name)["state"] == {"sent": True}


def test_a_write_that_was_not_sent_keeps_no_state(kept):
    code = "state['sent'] = True\ntools['house.plug'].run()"
    save(kept, "unsent", code, tools=TOOLS)
    assert [call["ended"] for call in run(kept, "unsent").json()["tool_calls"]] == ["refused"]
    save(kept, "unsent", "state['sent'] = True\ntools['house.plug'].run('dry')\n1 / 0", tools=TOOLS)
    assert run(kept, "unsent", dry_run=True).json()["planned"]
    assert shown(kept, "unsent")["state"] == {}


@pytest.mark.parametrize("accept", ["application/json", "application/x-ndjson"])
def test_a_program_that_has_written_goes_on_when_its_caller_hangs_up(kept, house, accept):
    name = f"hang_up_{len(accept)}"
    save_once(kept, name, f"tools['house.do'].run('release', {name!r}); state['end'] = 1")
    head = f"POST /programs/{name}/run HTTP/1.1\r\nHost: x\r\nX-Executor-Token: {TOKEN}\r\n"
    with socket.create_connection(("127.0.0.1", kept.port), PATIENCE) as connection:
        connection.sendall(f"{head}Accept: {accept}\r\nContent-Length: 0\r\n\r\n".encode())
        eventually(lambda: house.asked(f"release/{name}"), "the read after the write")
    kept.value("0")  # By its reply, the service has seen the connection close.
    house.released[name].set()
    assert run(kept, name).json()["tool_calls"] == []
    assert shown(kept, name)["state"] == {"sent": True, "end": 1}
    assert [one["outcome"] for one in kept_runs(kept, name)] == ["success"] * 2


def test_a_program_that_is_removed_after_its_write_replies_with_its_calls(kept, house):
    save_once(kept, "removed", "tools['house.do'].run('hold', 'removed')")
    with Client(kept.url, TOKEN) as client, ThreadPoolExecutor(1) as thread:
        running = thread.submit(client.run_program, "removed")
        assert house.holding["removed"].wait(PATIENCE)
        ask(kept, ADMIN_TOKEN, "DELETE", "/programs/removed")
        reply = running.result()
    assert (reply.success, "removed the program" in reply.error) == (False, True)
    assert [call.ended for call in reply.tool_calls] == ["answered", "unknown"]


@contextlib.contextmanager
def locked_database(service):
    [path] = service.settings["STATE_DIR"].rglob("programs.db")
    with contextlib.closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


def test_a_program_whose_state_cannot_be_saved_does_not_start_or_write_again(house, tmp_path):
    code = "state['n'] = 1\ntools['house.plug'].run('first')\n"
    code += "tools['house.do'].run('release', 'locked')\ntools['house.plug'].run('second')"
    with keeping(house, tmp_path) as service, ThreadPoolExecutor(1) as thread:
        save(service, "two_writes", code, tools=TOOLS)
        running = thread.submit(run, service, "two_writes")
        eventually(lambda: house.asked("release/locked"), "the read between the writes")
        with locked_database(service):
            house.released["locked"].set()
            reply = running.result().json()
            refused = run(service, "two_writes")
    assert [call["ended"] for call in reply["tool_calls"]] == ["answered", "answered", "refused"]
    assert (refused.status_code, "programs.db is locked" in refused.text) == (503, True)
    assert [json.loads(body)["to"] for body in sent(house, '"to"')] == ["first"]


def test_dry_runs_take_no_lock(kept, house):
    code = "if hold:\n    tools['house.do'].run('release', 'dry')"
    save(kept, "daily_free", code, tools=TOOLS, input={"properties": {"hold": {"default": False}}})
    with ThreadPoolExecutor(1) as thread:
        dry = thread.submit(run, kept, "daily_free", MODEL, arguments={"hold": True}, dry_run=True)
        eventually(lambda: house.asked("release/dry"), "the dry run's read")
        assert run(kept, "daily_free", CLOCK).json()["success"]
        house.released["dry"].set()
        assert dry.result().json()["success"]


def test_callers_take_turns_at_a_program(kept, house):
    code = (
        "tools['house.do'].run('release', 'turns')\nstate['n'] = state.get('n', 0) + 1\nstate['n']"
    )
    save(kept, "daily_turns", code, tools=TOOLS)
    with ThreadPoolExecutor(11) as threads:
        for _ in range(9):
            threads.submit(run, kept, "daily_turns", MODEL)
        eventually(lambda: len(kept_runs(kept, "daily_turns")) == 9)
        timer = threads.submit(run, kept, "daily_turns", CLOCK)
        eventually(lambda: len(kept_runs(kept, "daily_turns")) == 10)
        house.released["turns"].set()
        assert timer.result().json()["return_value"] == 2
