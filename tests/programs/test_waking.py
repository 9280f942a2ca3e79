"""Programs that run by themselves without a house: `wake`, pausing, the limit and the record."""

import hashlib
import json
import signal
from datetime import UTC, datetime, timedelta

import pytest

from tests.programs.keeping import (
    MODEL,
    STRANGER,
    ask,
    audited,
    decide,
    keeping,
    kept_runs,
    over_mcp,
    put,
    run,
    save,
    shown,
)
from tests.support.owner import sent
from tests.support.service import ADMIN_TOKEN, TOKEN, eventually

WAKE = [{"trigger": "wake"}]
START = "from datetime import *\n"
ONCE_MORE = (
    START
    + """
state.setdefault("seen", []).append(trigger)
if not trigger:
    wake(timedelta(seconds=context.get("seconds", 0)))
"""
)
SECONDS = {"properties": {"seconds": {"type": "number"}}}


def last_run(service, name, **wanted):
    def found():
        last = shown(service, name)["last_run"]
        return last if last and wanted.items() <= last.items() else None

    return eventually(found, f"a run of {name} with {wanted}")


def pausing(service, name, verb, token=ADMIN_TOKEN):
    return ask(service, token, "POST", f"/programs/{name}/{verb}")


def test_a_wake_gives_one_more_run_whose_caller_is_trigger(kept):
    save(kept, "once_more", ONCE_MORE, when=WAKE)
    assert run(kept, "once_more").json()["success"]
    last = last_run(kept, "once_more", caller="trigger", success=True)
    program = shown(kept, "once_more")
    by_hand, woken = program["state"]["seen"]
    assert (by_hand, set(woken), woken["kind"]) == (None, {"kind", "time"}, "wake")
    assert datetime.fromisoformat(woken["time"]) <= datetime.now(UTC)
    assert (program["next_wake"], program["armed"], program["paused"]) == (None, True, False)
    assert [one["caller"] for one in kept_runs(kept, "once_more")] == ["trigger", "operator"]
    [line] = eventually(lambda: audited(kept, run_id=last["run_id"]))
    assert (line["caller"], line["trigger"]) == ("trigger", woken)


@pytest.mark.parametrize(
    ("code", "hours"),
    [
        ("wake(timedelta(hours=1)); wake(timedelta(hours=2))", 2),
        ("wake(datetime.now() + timedelta(minutes=30))", 0.5),
        ("wake(datetime.now(timezone(timedelta(hours=-9))) + timedelta(hours=3))", 3),
        ("wake(None)", None),
        ("pass", 5),
        ("wake(None); 1 / 0", 5),
        ("wake(20)", 5),
        ("wake(datetime.max)", 5),
    ],
)
def test_a_wake_replaces_the_earlier_one_unless_its_run_fails(kept, code, hours):
    save(kept, "moving", START + "wake(timedelta(hours=5))", when=WAKE)
    run(kept, "moving")
    save(kept, "moving", START + code, when=WAKE)
    run(kept, "moving")
    wake = shown(kept, "moving")["next_wake"]
    left = wake and (datetime.fromisoformat(wake) - datetime.now(UTC)) / timedelta(hours=1)
    assert left == pytest.approx(hours, abs=0.2)


def test_a_dry_run_says_when_it_would_wake_and_sets_nothing(kept):
    save(kept, "dry_wake", START + "wake(datetime(2100, 1, 2, 3, 4))", when=WAKE)
    reply = run(kept, "dry_wake", dry_run=True).json()
    assert "2100-01-02 03:04" in reply["notes"][0]
    assert [shown(kept, "dry_wake")[key] for key in ("next_wake", "last_run")] == [None, None]


def test_a_version_without_the_trigger_drops_the_wake(kept):
    save(kept, "dropped", START + "wake(timedelta(hours=1))", when=WAKE)
    run(kept, "dropped")
    save(kept, "dropped", "1")
    assert [shown(kept, "dropped")[key] for key in ("next_wake", "armed")] == [None, False]


def test_a_woken_run_that_writes_and_fails_is_not_woken_again(kept, house):
    code = "if trigger:\n    tools['house.plug'].run('woken')\n    1 / 0\nwake(timedelta(0))"
    save(kept, "fails", START + code, when=WAKE, tools=["house.plug"])
    run(kept, "fails")
    assert "ZeroDivisionError" in last_run(kept, "fails", caller="trigger")["error"]
    assert (shown(kept, "fails")["next_wake"], len(sent(house, "woken"))) == (None, 1)


def test_a_pause_holds_the_wake_until_the_owner_resumes(kept):
    save(kept, "held", ONCE_MORE, when=WAKE)
    assert pausing(kept, "held", "pause", TOKEN).status_code == 401
    for _ in range(2):
        program = pausing(kept, "held", "pause").json()
    assert (program["paused"], program["armed"], program["status"]) == (True, False, "active")
    run(kept, "held")
    save(kept, "held", ONCE_MORE + "# A new version", when=WAKE)
    program = shown(kept, "held")
    assert (program["paused"], program["state"]) == (True, {"seen": [None]})
    assert pausing(kept, "held", "resume").json()["armed"]
    last_run(kept, "held", caller="trigger", success=True)
    assert len(eventually(lambda: audited(kept, name="held", action="paused"))) == 1


def test_a_program_that_wakes_itself_is_paused_and_leaves_other_runs_in_the_list(kept):
    earlier = kept.run("'earlier'")["run_id"]
    code = START + "state['n'] = state.get('n', 0) + 1\nwake(timedelta(0))"
    save(kept, "restless", code, when=WAKE)
    run(kept, "restless")
    eventually(lambda: shown(kept, "restless")["paused"], "the pause")
    assert "paused" in last_run(kept, "restless", outcome="refused")["error"]
    program = shown(kept, "restless")
    assert "over 30 times in a minute" in program["why_not_armed"]
    assert program["state"] == {"n": 31}
    eventually(lambda: "The program restless is paused" in kept.log, "the alert")
    assert len(kept_runs(kept, "restless")) == 32
    newest = ask(kept, ADMIN_TOKEN, "GET", "/runs?limit=15").json()
    assert earlier in [one["run_id"] for one in newest]
    save(kept, "restless", "'mended'", when=WAKE)
    last_run(kept, "restless", result="mended")


def test_a_wake_comes_late_and_once_after_a_kill(house, tmp_path):
    with keeping(house, tmp_path) as service:
        save(service, "late", ONCE_MORE, when=WAKE, input=SECONDS)
        pausing(service, "late", "pause")
        run(service, "late", arguments={"seconds": 0})
        service.stop(signal.SIGKILL)
    with keeping(house, tmp_path) as service:
        assert shown(service, "late")["paused"]
        pausing(service, "late", "resume")
        last_run(service, "late", caller="trigger")
        program = shown(service, "late")
        assert (len(program["state"]["seen"]), program["next_wake"]) == (2, None)


def test_a_request_may_give_a_trigger_to_try(kept):
    save(kept, "tried", "[trigger, context]", when=WAKE)
    trigger = {"kind": "state", "entity_id": "light.x"}
    assert run(kept, "tried", trigger=trigger).json()["return_value"] == [trigger, {}]
    save(kept, "tried", "1")
    assert run(kept, "tried", trigger=trigger).status_code == 422


def test_only_a_runs_own_caller_and_the_owner_see_its_result(kept):
    save(kept, "private_when", "'secret'")
    run(kept, "private_when")
    assert last_run(kept, "private_when")["result"] == "secret"
    assert shown(kept, "private_when", TOKEN)["last_run"]["result"] == "secret"
    seen = shown(kept, "private_when", MODEL)["last_run"]
    assert (seen["success"], seen["result"], seen["result_omitted"]) == (True, None, True)
    assert ask(kept, STRANGER, "GET", "/programs").json() == []


def test_the_hash_covers_the_new_fields_and_is_as_before_without_them(kept):
    plain = save(kept, "hashed_when", "1", when=[], allow=[])
    version = shown(kept, "hashed_when")["active"]
    fields = {key: version[key] for key in ("code", "description", "input", "tools")}
    text = json.dumps(fields, sort_keys=True, separators=(",", ":"))
    assert plain == hashlib.sha256(text.encode()).hexdigest()
    more = [{"when": WAKE}, {"sensor": {}}, {"sensor": {"unit": "kWh"}}]
    assert len({plain, *(save(kept, "hashed_when", "1", **one) for one in more)}) == 4
    assert shown(kept, "hashed_when")["sensor"] == {"unit": "kWh"}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"when": [{"trigger": "webhook"}]}, "must be one of time, time_pattern"),
        ({"when": [{"trigger": ["time"]}]}, "must be one of"),
        ({"when": [{}]}, "must be one of"),
        ({"when": [{"trigger": "time", "at": "{{ now() }}"}]}, "no template"),
        ({"when": [{"trigger": "wake", "at": "07:00"}]}, "and not `at`"),
        ({"when": WAKE * 2}, "twice"),
        ({"when": [{"trigger": "time", "at": "07:00"}]}, "`home_assistant` entry"),
        ({"allow": ["lock.front_door"]}, "`home_assistant` entry"),
        ({"code": "wake(None)"}, "needs {trigger: wake}"),
        ({"when": WAKE, "input": {"required": ["days"]}}, "`days` needs a default"),
        ({"when": WAKE, "input": {"properties": {"trigger": {}}}}, "reserved"),
        ({"when": WAKE, "code": "trigger['to_state'] == 'on'"}, "are dicts"),
        ({"sensor": {"units": "kWh"}}, "units"),
    ],
)
def test_what_could_not_run_is_refused_when_it_is_proposed(kept, fields, cause):
    response = put(kept, "unfit", **{"code": "1"} | fields)
    assert (response.status_code, cause in response.text) == (422, True), response.text


def test_a_program_may_have_a_function_of_its_own_named_wake(kept):
    save(kept, "own_wake", "def wake(): return 7\nwake()")
    assert run(kept, "own_wake").json()["return_value"] == 7


def test_a_model_is_told_what_will_make_its_program_run(kept):
    fields = {"name": "by_model", "code": "1", "description": "One"}
    assert "nothing will make it run" in over_mcp(kept, MODEL, "propose_program", **fields)[1]
    reply = json.loads(over_mcp(kept, MODEL, "propose_program", **fields, when=WAKE)[1])
    assert "start it once with run_program" in reply["note"]
    assert not shown(kept, "by_model")["armed"]
    decide(kept, "by_model", reply["sha256"])
    assert shown(kept, "by_model")["armed"]
