"""A call is never sent against the owner's meaning, and an accepted approval is never lost."""

import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import sandboxes
from tests.support.calling import audit_line
from tests.support.owner import GUEST, UNLOCK, Owner, ends, reload, sent, serving, unlocking
from tests.support.owner import tools_file as usual_tools
from tests.support.service import TOKEN, eventually

CANCELLING = {
    "a task": "t = asyncio.create_task(ask())\nawait asyncio.sleep(0)\nt.cancel()",
    "a group that raises": """
async def fail(): 1 / 0
try:
    async with asyncio.TaskGroup() as group:
        group.create_task(ask()), group.create_task(fail())
except* ZeroDivisionError: pass
""",
    "a group whose other call fails": """
try:
    async with asyncio.TaskGroup() as group:
        group.create_task(ask()), group.create_task(house.do("status", "500"))
except* ToolError: pass
""",
    "the loser of a race": """
race = [asyncio.create_task(ask()), asyncio.create_task(house.do("echo", "x"))]
_, losers = await asyncio.wait(race, return_when=asyncio.FIRST_COMPLETED)
losers.pop().cancel()
""",
}


def audit_lines(service, **wanted):
    lines = map(json.loads, service.stdout.split("\n")[:-1])
    return [line for line in lines if wanted.items() <= line.items()]


@pytest.mark.parametrize("kind", CANCELLING)
def test_a_call_that_the_code_cancelled_is_neither_asked_nor_sent(asking, house, kind):
    code = "import asyncio, door, house\nask = lambda: door.unlock('unwanted')\n"
    code += f"{CANCELLING[kind]}\nawait asyncio.sleep(0.05)"
    reply = asking.run(code, tools=[*UNLOCK, "house.do"])
    assert reply["success"], reply["traceback"]
    assert ends(reply)[0] == ("refused", None)
    assert "the code cancelled it" in reply["tool_calls"][0]["error"]
    assert audit_line(asking, reply["request_id"])["event"] == "request"
    assert not sent(house, "unwanted")


def test_an_approval_after_a_denial_is_carried_out_though_the_code_fails(owner, house):
    code = "import asyncio, door\nawait asyncio.gather(door.unlock('first'), door.unlock(tag))"
    for tag in ("second-a", "second-b", "second-c"):
        with owner.asked_by(code, 2, context={"tag": tag}) as (reply, first, second):
            owner.decide(first, approve=False)
            assert owner.decide(second).status_code == 200
        assert ends(reply.result()) == [("refused", "denied"), ("ok", "approved")]
        assert len(sent(house, tag)) == 1


def slow(tag):
    return f"tools['door.slow'].run('release', {tag!r})"


def test_an_approved_call_outlasts_the_runs_time(asking, owner, house):
    timeout = 3
    with owner.asked_by(slow("outlasts"), tools=["door.slow"], timeout=timeout) as (
        reply,
        question,
    ):
        owner.decide(question)
        eventually(lambda: house.asked("outlasts"))
        assert owner.ended(question)["call"] == "sending"
        time.sleep(timeout + 0.5)
        house.released["outlasts"].set()
    assert (reply.result()["return_value"], ends(reply.result())) == (True, [("ok", "approved")])
    assert owner.ended(question)["call"] == "sent"


def test_an_approved_call_outlasts_a_hang_up_and_is_audited_with_its_end(asking, owner, house):
    with sandboxes.send_request(asking, slow("deserted"), tools=["door.slow"]):
        [question] = owner.wait_for(1)
        owner.decide(question)
    eventually(lambda: house.asked("deserted") and not sandboxes.paused(asking))
    assert asking.value("1") == 1
    house.released["deserted"].set()
    [line] = eventually(lambda: audit_lines(asking, event="request", run_id=question["run_id"]))
    assert (line["outcome"], ends(line)) == ("abandoned", [("ok", "approved")])


def test_an_approved_call_outlasts_a_crash_and_the_reply_waits_for_it(asking, owner, house):
    with owner.asked_by(slow("orphan"), tools=["door.slow"]) as (reply, question):
        owner.decide(question)
        eventually(lambda: house.asked("orphan"))
        sandboxes.send(signal.SIGKILL, sandboxes.paused(asking))
        assert asking.value("1") == 1
        house.released["orphan"].set()
    assert (reply.result()["error_kind"], ends(reply.result())) == ("crashed", [("ok", "approved")])


def test_a_late_decision_learns_what_became_of_the_question(owner):
    code = "tools['door.slow'].run('status', '500')"
    with owner.asked_by(code, tools=["door.slow"], purpose="Let\n the cat in") as (reply, question):
        owner.decide(question)
    late = owner.decide(question, approve=False)
    assert (late.status_code, late.json()["state"], late.json()["by"]) == (404, "approved", "admin")
    ended, [call] = owner.ended(question), reply.result()["tool_calls"]
    assert (ended["call"], ended["error"]) == ("failed", call["error"])
    assert call["error"].startswith("door.slow: the upstream answered 500")
    assert (ended["purpose"], ended["run_id"]) == ("Let the cat in", reply.result()["run_id"])
    assert owner.decide({"id": "unknown"}).json().keys() == {"detail"}


def test_a_tool_error_says_whether_anything_was_sent(asking):
    code = """
_ = []
for name in ("house.do", "house.gone"):
    try: tools[name].run(action="status", tag="404")
    except ToolError as error: _.append([error.kind, error.status])
"""
    assert asking.value(code) == [["error", 404], ["refused", None]]


def test_a_refused_write_keeps_its_positional_arguments_in_the_audit_log(asking):
    for tools in (None, [], ["door.*"]):
        reply = asking.run(f"assert 'door.unlock' not in tools\n{unlocking('attic')}", tools=tools)
        [call] = audit_line(asking, reply["request_id"])["tool_calls"]
        assert (call["outcome"], call["arguments"]) == ("refused", {"door": "attic"})
        assert "error" not in call


@pytest.fixture
def reloaded(asking, house):
    yield usual_tools(house)
    reload(asking, usual_tools(house))


TAKEN_AWAY = {
    "removed this run's token": lambda file: file.pop("callers"),
    "has removed this run's token": lambda file: file["callers"]["guest"].update(token=GUEST + "2"),
    "taken away the grant": lambda file: file["callers"]["guest"].update(tools=["door.*"]),
    "changed this tool": lambda file: file["tools"]["door.unlock"].update(method="PUT"),
    "removed this tool": lambda file: (
        file["tools"].pop("door.unlock"),
        file["callers"]["guest"].update(tools=["door.*"]),
    ),
}


@pytest.mark.parametrize("cause", TAKEN_AWAY)
def test_a_reload_withdraws_the_question_and_stops_later_writes(
    asking, owner, house, reloaded, cause
):
    code = f"try: {unlocking('revoked')}\nexcept ToolError: {unlocking('revoked again')}"
    connection = sandboxes.send_request(asking, code, GUEST, tools=UNLOCK)
    [question] = owner.wait_for(1)
    TAKEN_AWAY[cause](reloaded)
    reload(asking, reloaded)
    assert owner.decide(question).json()["state"] == "withdrawn"
    _, reply = sandboxes.read_reply(connection)
    assert [cause in call["error"] for call in reply["tool_calls"]] == [True, True]
    assert not sent(house, "revoked")


def test_a_reload_that_leaves_the_tool_alone_leaves_its_question(asking, owner, house, reloaded):
    with owner.asked_by(unlocking("untouched")) as (reply, question):
        del reloaded["tools"]["house.do"]
        reload(asking, reloaded)
        assert owner.decide(question).status_code == 200
    assert ends(reply.result()) == [("ok", "approved")]


def mcp(service, token, **message):
    headers = {"X-Executor-Token": token}
    return service.http.post("/mcp", json={"jsonrpc": "2.0", **message}, headers=headers)


def test_mcps_cancellation_withdraws_the_question_even_past_the_rate_limit(house, tmp_path):
    call = {"name": "execute_python", "arguments": {"code": unlocking("given-up")}}

    def cancel(token, request_id):
        params = {"requestId": request_id}
        return mcp(service, token, method="notifications/cancelled", params=params).status_code

    with serving(house, tmp_path, RATE_LIMIT_PER_MINUTE=2) as service, ThreadPoolExecutor() as pool:
        owner = Owner(service)
        reply = pool.submit(mcp, service, GUEST, id=7, method="tools/call", params=call)
        [question] = owner.wait_for(1)
        assert [cancel(TOKEN, 7), cancel(GUEST, 8), cancel(GUEST, "7")] == [202] * 3
        assert owner.waiting() == [question]
        assert cancel(GUEST, 7) == 202
        assert owner.decide(question).json()["state"] == "withdrawn"
        result = reply.result().json()["result"]
        assert (result["isError"], "cancelled" in result["content"][0]["text"]) == (True, True)

        # Home Assistant would show its model the URL, with the token, after any HTTP error.
        ping = {"jsonrpc": "2.0", "id": 9, "method": "ping"}
        assert mcp(service, GUEST, **ping).status_code == 429
        with service.client(None) as http:
            basic = http.post("/mcp", json=ping, auth=("assist", GUEST))
        assert (basic.status_code, basic.json()["id"]) == (200, 9)
        assert "RATE_LIMIT_PER_MINUTE" in basic.json()["error"]["message"]
    assert not sent(house, "given-up")


@pytest.mark.parametrize("body", ["", "{", "[]", '{"id": 1}'])
def test_a_basic_caller_never_gets_an_http_error(asking, body):
    with asking.client(None) as http:
        response = http.post("/mcp", content=body, auth=("assist", GUEST))
    assert (response.status_code, bool(response.json()["error"]["message"])) == (200, True)


# Five answers of 7.9 MB are all the memory that one token may hold.
@pytest.mark.parametrize(("tool", "approved"), [("house.big", 0), ("door.big", 5)])
def test_a_frozen_run_holds_no_answers(asking, owner, house, reloaded, tool, approved):
    reloaded["tools"][tool] = {
        **reloaded["tools"]["house.do"],
        "url": f"{house.url}/do/large/{{tag}}",
        "input": {"required": ["tag"]},
        "approval": bool(approved),
    }
    reloaded["tools"]["house.other"] = reloaded["tools"][tool] | {"approval": False}
    reload(asking, reloaded)
    code = f"""
import asyncio, door, house
async def size(): return len(await {tool}('7900000'))
await asyncio.gather(*(size() for _ in range(5)), door.unlock('beside'))
"""
    with owner.asked_by(code, 1 + approved, tools=[tool, *UNLOCK]) as (reply, *questions):
        for question in questions[:approved]:
            owner.decide(question)
        eventually(lambda: all(owner.ended(one)["call"] == "sent" for one in questions[:approved]))
        assert asking.value("len(tools['house.other'].run('7900000'))") == 7_900_000
        owner.decide(questions[-1])
    assert reply.result()["return_value"][:5] == [7_900_000] * 5
