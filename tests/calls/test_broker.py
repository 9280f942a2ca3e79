"""Grants, argument checks, limits and records, whatever the kind of tool."""

import json
import re

import pytest

from tests.support.calling import audit_line, call_each, do, outcomes
from tests.support.catalogue import ASSISTANT, DOORMAN, READER, WIDE
from tests.support.house import KEY, ROWS
from tests.support.service import PATIENCE, TOKEN
from tests.support.toolfiles import documented

DEVICES = ("data.get_devices", {})


def test_the_manuals_first_example(tooled):
    assert tooled.value(documented("Calling a tool", "python", "tools.md")) == {
        "devices": ["Lamp", "Meter"],
        "points": 2 * ROWS,
        "given": 2000,
    }


def test_a_token_reaches_only_what_it_was_granted(tooled, house):
    calls = [DEVICES, do("echo", "ungranted"), ("house.absent", {}), ("data.get_device", {})]
    answers, ends = call_each(tooled, calls, READER, tools=["*", "house.do"])
    assert ends == ["ok", "refused", "refused", "refused"]
    assert answers[1].replace("house.do", "house.absent") == answers[2]
    assert answers[3].endswith("is it data.get_devices?")
    assert not house.asked("ungranted")
    response = tooled.http.post(
        "/execute", json={"code": "import house"}, headers={"X-Executor-Token": READER}
    )
    assert "Import of 'house' is not permitted" in response.json()["detail"]


@pytest.mark.parametrize(
    ("requested", "expected"), [(["data.get_*"], ["ok", "refused"]), ([], ["refused", "refused"])]
)
def test_a_request_narrows_its_tools(tooled, requested, expected):
    assert call_each(tooled, [DEVICES, do("echo")], tools=requested)[1] == expected


@pytest.mark.parametrize(
    ("token", "requested", "expected"),
    [
        (TOKEN, None, "refused"),
        (TOKEN, ["*", "house.*", "house.change*"], "refused"),
        (DOORMAN, None, "refused"),
        (READER, ["house.change"], "refused"),
        (DOORMAN, ["house.change"], "ok"),
        (WIDE, ["house.change"], "ok"),
    ],
)
def test_a_write_needs_a_grant_and_its_exact_name(tooled, house, token, requested, expected):
    before = len(house.asked("unlock"))
    call = do("echo", "unlock", tool="house.change")
    assert call_each(tooled, [call], token, tools=requested)[1] == [expected]
    assert len(house.asked("unlock")) - before == (expected == "ok")


def test_get_tools_lists_a_tokens_grants_and_no_address_or_secret(tooled, house):
    listed = tooled.http.get("/tools", headers={"X-Executor-Token": ASSISTANT}).json()["tools"]
    assert {tool["name"]: tool["effect"] for tool in listed} == {
        "data.get_devices": "read",
        "data.query_device_history": "read",
        "data.search_events": "read",
        "home.turn_on": "write",
    }
    assert listed[-1]["signature"] == "home.turn_on(name: Literal['Desk lamp', 'Porch light'])"
    everything = tooled.http.get("/tools").text
    assert not [text for text in ("s3cr3t", "Bearer", house.url, READER) if text in everything]
    assert tooled.http.get("/tools", headers={"X-Executor-Token": "other"}).status_code == 401


def test_a_signature_follows_the_schema(tooled):
    listed = {tool["name"]: tool["signature"] for tool in tooled.http.get("/tools").json()["tools"]}
    assert listed["data.get_devices"].startswith("data.get_devices() -> {'count': int, 'devices': ")
    assert listed["house.picture"] == "house.picture(action: Any, tag: Any) -> bytes"
    assert listed["house.strict"] == (
        "house.strict(name: str, *, count: int = 3, set: list[Any] = ..., "
        "tree: list[list[list]] = ..., from_: {'unit': Literal['W']} | None = ...)"
    )


def test_arguments_are_checked_before_anything_is_sent(tooled, house):
    bad = {
        "'name' is a required property": {},
        "bad argument name: 7 is not of type 'string'": {"name": 7},
        "does not match '^(a+)+$'": {"name": "a\n"},
        "bad argument count: 10 is greater than the maximum of 9": {"name": "a", "count": 10},
        "'admin' was unexpected": {"name": "a", "admin": True},
        "must be unique": {"name": "a", "set": [{"a": [1]}, {"a": [1.0]}]},
    }
    before = len(house.asked("/strict"))
    calls = [("house.strict", arguments) for arguments in [*bad.values(), {"name": "aa"}]]
    answers, ends = call_each(tooled, [*calls, ("data.get_devices", {"extra": 1})])
    assert ends == ["refused"] * len(bad) + ["ok", "refused"]
    for cause, answer in zip(bad, answers, strict=False):
        assert cause in answer
    assert answers[-2]["json"] == {"name": "aa", "count": 3}
    assert len(house.asked("/strict")) == before + 1


def test_hostile_arguments_cannot_make_the_check_run_for_ever(tooled):
    # Unbounded, the first and the last take 2**60 steps, and the second 200 million.
    code = """
tree = 0
for level in range(60):
    tree = [tree]
_ = []
for more in [{"name": "a" * 60 + "!"}, {"set": [{"n": n} for n in range(20_000)]}, {"tree": tree}]:
    try:
        _.append(len(tools["house.strict"].run(**{"name": "a", **more})["json"]["set"]))
    except ToolError as error:
        _.append(str(error))
"""
    pattern, unique, tree = tooled.value(code)
    assert "does not match" in pattern
    assert unique == 20_000
    assert "too much work to check" in tree


def test_the_call_over_the_limit_is_refused_and_recorded(tooled, house):
    answers, ends = call_each(tooled, [do("echo", "counted")] * 33)
    assert ends == ["ok"] * 30 + ["refused"]
    assert "limit of 30 tool calls" in answers[30]
    assert len(house.asked("counted")) == 30


def test_a_call_is_bounded_in_bytes_and_time(tooled):
    answers, ends = call_each(tooled, [do("endless"), do("hold", "slow", tool="house.hasty")])
    assert ends == ["error", "error"]
    assert "1048576 bytes (MAX_TOOL_RESULT_BYTES)" in answers[0]
    assert "timeout of 0.05 seconds" in answers[1]


def test_only_reads_are_tried_again(tooled, house):
    calls = [
        do("busy-twice", "read"),
        do("busy-twice", "write", tool="house.change"),
        do("drop", "read"),
        do("drop", "write", tool="house.change"),
        do("status", 500),
    ]
    _, ends = call_each(tooled, calls, tools=["house.do", "house.change"])
    assert ends == ["ok", "error", "error", "error", "error"]
    attempts = [len(house.asked("/{action}/{tag}".format(**sent))) for _, sent in calls]
    assert attempts == [3, 1, 3, 1, 1]


def test_a_read_waits_for_retry_after_and_a_write_does_not(tooled, house):
    code = """
import asyncio, house
waits = [house.do("later", f"read-{status}", status=status, wait=1) for status in (429, 503)]
await asyncio.gather(*waits)
"""
    assert tooled.value(code) == ["ready", "ready"]
    assert [len(house.asked(f"/later/read-{status}")) for status in (429, 503)] == [2, 2]
    call = do("later", "write", tool="house.change", status=429, wait="1")
    [answer], _ = call_each(tooled, [call], tools=["house.change"])
    assert "asked for a wait of 1 seconds" in answer
    assert len(house.asked("/later/write")) == 1


@pytest.mark.parametrize("wait", ["86400", "Fri, 31 Dec 9999 23:59:59 GMT"])
def test_a_wait_that_the_run_has_no_time_for_fails_at_once(tooled, house, wait):
    [answer], _ = call_each(tooled, [do("later", len(wait), status=429, wait=wait)])
    assert re.search(r"answered 429, and asked for a wait of \d+ seconds", answer)
    assert len(house.asked(f"/later/{len(wait)}?")) == 1


def test_the_audit_log_holds_the_arguments_that_a_tool_names_and_no_others(tooled):
    code = """
import house
await house.audited("echo", "unlock", door="front", code="not-for-the-log")
await house.do("echo", "not-for-the-log")
await house.audited("echo", "long", door=[secret, "x" * 2000])
await house.audited("echo", "..")
"""
    reply = tooled.run(code, context={"secret": KEY}, tools=["house.audited", "house.do"])
    line = audit_line(tooled, reply["request_id"])
    first, plain, long, refused = line["tool_calls"]
    assert first["arguments"] == {"tag": "unlock", "door": "front"}
    assert "arguments" not in plain
    assert long["arguments"]["door"] == {"cut": '["[redacted]", "' + "x" * 984, "characters": 2018}
    assert (refused["outcome"], refused["arguments"]) == ("refused", {"tag": ".."})
    assert "not-for-the-log" not in json.dumps(line)
    assert "arguments" not in reply["tool_calls"][0]


def test_a_failed_run_lists_its_calls_in_order_and_cancels_those_left_open(tooled, house):
    code = """
import asyncio, house
await house.change(action="echo", tag="done")
left_open = asyncio.create_task(house.do(action="hold", tag="left-open"))
await asyncio.sleep(0)
await house.do(action="await-hold", tag="left-open")
raise ValueError("after the write")
"""
    reply = tooled.run(code, tools=["house.do", "house.change"])
    assert reply["error"] == "ValueError: after the write"
    assert [(call["name"], call["effect"]) for call in reply["tool_calls"]] == [
        ("house.change", "write"),
        ("house.do", "read"),
        ("house.do", "read"),
    ]
    assert outcomes(reply) == ["ok", "cancelled", "ok"]
    assert house.hung_up["left-open"].wait(PATIENCE)
    assert outcomes(audit_line(tooled, reply["request_id"])) == outcomes(reply)


def test_a_secret_that_the_upstream_echoes_is_redacted(tooled):
    near_the_cut = [do("leak-after", padding) for padding in range(540, 580, 8)]
    answers, _ = call_each(tooled, [do("leak", 200), do("leak", 400), *near_the_cut])
    mark = "[redacted]"
    assert answers[0] == [f"Bearer {mark}", {mark: 1}, f'"{mark}"', mark, mark, mark]
    assert answers[1].endswith(f"answered 400: {json.dumps(answers[0])}")
    assert KEY[:3] not in json.dumps(answers)
    assert KEY[:6] not in tooled.log + tooled.stdout


def test_a_python_tool_gets_a_fresh_sandbox_and_no_tools(tooled):
    calls = [
        ("own.marks", {"a": 1}),
        ("own.marks", {}),
        ("own.fails", {}),
        ("own.nests", {}),
        ("own.marks", {"tools": 1}),
    ]
    answers, ends = call_each(tooled, calls)
    assert ends == ["ok", "ok", "error", "error", "refused"]
    assert answers[:2] == [[False, {"a": 1}], [False, {}]]
    assert "ZeroDivisionError" in answers[2]
    assert "leaves it out" in answers[3]
    assert "Context key 'tools' is reserved" in answers[4]
