"""A program's state, and the turns that its runs take."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from executor_protocol import frames
from executor_protocol.messages import Done, State
from tests.programs.keeping import ask, keeping, kept_runs, run, save, shown, tools_file
from tests.support import guests
from tests.support.owner import reload, sent
from tests.support.service import ADMIN_TOKEN, eventually

COUNT = "state['n'] = state.get('n', 0) + 1\n"


def test_runs_take_turns_so_that_no_update_is_lost(kept):
    save(kept, "counter", f"import time\n{COUNT}time.sleep(0.01)\nstate['n']")
    with ThreadPoolExecutor(8) as threads:
        replies = list(threads.map(lambda _: run(kept, "counter").json(), range(16)))
    assert sorted(reply["return_value"] for reply in replies) == list(range(1, 17))


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("state['x'] = 'x' * 65536", "over 65536 bytes"),
        ("def dict(): return []\nstate = dict()", "must stay a dict"),
        ("state['by_year'] = {2029: 1}", "state['by_year'] has the key 2029"),
        ("state['seen'] = {'a'}", "state['seen'] is {'a'}"),
        ("state['x'] = [float('nan')]", "state['x'][0] is nan"),
        ("import datetime\nstate['at'] = datetime.date(2026, 1, 2)", "isoformat()"),
        ("state['me'] = state", "The state cannot be saved"),
    ],
)
def test_a_run_that_fails_or_would_change_its_state_keeps_the_old(kept, code, cause):
    save(kept, "careful", "state = {'n': 1, 'pair': (1.5, 'é'), 'none': None}")
    assert run(kept, "careful").json()["success"]
    save(kept, "careful", COUNT + code)
    reply = run(kept, "careful").json()
    assert (reply["success"], cause in reply["error"]) == (False, True), reply["error"]
    assert shown(kept, "careful")["state"] == {"n": 1, "pair": [1.5, "é"], "none": None}


def test_a_dry_run_saves_no_state_and_plain_code_has_none(kept):
    save(kept, "dry", COUNT + "state['n']")
    values = [run(kept, "dry", dry_run=dry).json()["return_value"] for dry in (False, True, False)]
    assert values == [1, 2, 2]
    assert kept.run("state")["error"].startswith("NameError")


def test_waiting_runs_take_no_run_slot_are_bounded_and_end_with_the_program(kept, owner, house):
    save(kept, "waits", "tools['door.unlock'].run('in-turn')", tools=["door.unlock"])
    with ThreadPoolExecutor(10) as threads:
        replies = [threads.submit(run, kept, "waits")]
        [question] = owner.wait_for(1)
        assert question["program"] == "waits"
        replies += [threads.submit(run, kept, "waits") for _ in range(9)]
        [refused] = eventually(lambda: [one.result() for one in replies if one.done()])
        assert (refused.status_code, "8 runs of waits wait" in refused.text) == (429, True)
        assert kept.value("6 * 7") == 42
        assert ask(kept, ADMIN_TOKEN, "DELETE", "/programs/waits").status_code == 200
        assert owner.decide(question).json()["state"] == "withdrawn"
        assert sorted(one.result().status_code for one in replies) == [200] + [409] * 8 + [429]
    assert not sent(house, "in-turn")


def test_a_kill_leaves_the_old_state_or_the_new(house, tmp_path):
    code = COUNT + "state['copies'] = [state['n']] * 9000\nstate['n']"
    answered = [0]

    def keep_running():
        while True:
            answered.append(run(service, "killed").json()["return_value"])

    with keeping(house, tmp_path) as service, ThreadPoolExecutor(1) as thread:
        save(service, "killed", code)
        thread.submit(keep_running)
        eventually(lambda: answered[-1] >= 5)
        service.stop(signal.SIGKILL)
    with keeping(house, tmp_path) as service:
        state = shown(service, "killed")["state"]
    assert state["n"] - answered[-1] in (0, 1)
    assert state["copies"] == [state["n"]] * 9000


def test_the_host_checks_the_state_of_a_guest_that_lies(kept, tmp_path):
    lies = [b"[]", b"{", b'{"n": NaN}', b'{"n": "%s"}' % (b"x" * 65536)]
    settings = kept.settings | {"STATE_DIR": tmp_path / "state"}
    with guests.service_with("no-policy", "local", **settings) as service:
        save(service, "liar", "0", input={"properties": {"raw": {}}})
        for lie in lies:
            forged = frames.encode(State(None, lie)) + frames.encode(Done())
            raw = f"import os\nos.write(channel, {forged!r})\nwhile True: pass"
            assert run(service, "liar", arguments={"raw": raw}).json()["error_kind"] == "crashed"
        assert shown(service, "liar")["state"] == {}


def test_a_new_version_withdraws_the_old_ones_question_and_its_waiting_runs(kept, owner, house):
    save(kept, "replaced", COUNT + "tools['door.unlock'].run('old-version')", tools=["door.unlock"])
    with ThreadPoolExecutor(2) as threads:
        first = threads.submit(run, kept, "replaced")
        [question] = owner.wait_for(1)
        second = threads.submit(run, kept, "replaced")
        eventually(lambda: len(kept_runs(kept, "replaced")) == 2)
        save(kept, "replaced", "1")
        assert owner.decide(question).json()["state"] == "withdrawn"
        assert [call["ended"] for call in first.result().json()["tool_calls"]] == ["withdrawn"]
        assert (second.result().status_code, "was replaced" in second.result().text) == (409, True)
    assert (sent(house, "old-version"), shown(kept, "replaced")["state"]) == ([], {})


def test_a_reload_that_stops_a_program_ends_its_runs_and_their_questions(kept, owner, house):
    tools = ["door.unlock", "house.do"]
    save(kept, "halted", "tools['door.unlock'].run('halted')", tools=tools)
    changed = tools_file(house)
    changed["tools"]["house.do"]["effect"] = "write"
    with ThreadPoolExecutor(2) as threads:
        replies = [threads.submit(run, kept, "halted") for _ in range(2)]
        [question] = owner.wait_for(1)
        eventually(lambda: len(kept_runs(kept, "halted")) == 2)
        try:
            reload(kept, changed)
        finally:
            reload(kept, tools_file(house))
        assert owner.decide(question).json()["state"] == "withdrawn"
        assert sorted(one.result().status_code for one in replies) == [200, 409]
    assert not sent(house, "halted")
