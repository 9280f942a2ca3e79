"""A caller proposes, and only what the owner approved runs."""

import json

import pytest

from tests.programs.keeping import (
    CLOCK,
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
    tools_file,
)
from tests.support.owner import reload, sent
from tests.support.service import ADMIN_TOKEN, TOKEN, eventually

DAYS = {"required": ["days"], "properties": {"days": {"type": "integer"}, "unit": {"default": "d"}}}


def value(response):
    assert response.status_code == 200, response.text
    assert response.json()["success"], response.json()["error"]
    return response.json()["return_value"]


def test_a_proposal_runs_only_once_its_own_hash_is_approved(kept):
    first = put(kept, "daily_one", "1", MODEL)
    assert (first.status_code, first.json()["status"]) == (202, "proposed")
    assert [run(kept, "daily_one", token).status_code for token in (MODEL, CLOCK)] == [404, 404]
    assert decide(kept, "daily_one", first.json()["sha256"]).status_code == 200
    second, third = (put(kept, "daily_one", code, MODEL).json()["sha256"] for code in "23")
    assert value(run(kept, "daily_one", CLOCK)) == 1
    for stale in (second, first.json()["sha256"]):
        assert decide(kept, "daily_one", stale).status_code == 409
    assert decide(kept, "daily_one", third).status_code == 200
    reply = run(kept, "daily_one", CLOCK).json()
    assert (reply["return_value"], reply["program_sha256"]) == (3, third)
    [line] = eventually(lambda: audited(kept, event="request", run_id=reply["run_id"]))
    assert (line["caller"], line["program"], line["program_sha256"]) == (
        "clock",
        "daily_one",
        third,
    )
    changes = audited(kept, event="program", name="daily_one")
    assert [(one["action"], one["by"]) for one in changes] == [
        *[("proposed", "model"), ("approved", "(admin)")],
        *[("proposed", "model"), ("proposed", "model"), ("approved", "(admin)")],
    ]


def test_the_hash_covers_all_four_fields_and_not_their_spelling(kept):
    base = {"code": "1\n2", "description": "a", "input": DAYS, "tools": ["house.do", "house.plug"]}
    changes = [{}, {"code": "1"}, {"description": "b"}, {"input": {}}, {"tools": ["house.do"]}]
    hashes = [save(kept, "hashed", **base | change) for change in changes]
    assert len(set(hashes)) == 5
    same = {"code": "1\r\n2", "tools": base["tools"][::-1], "input": {"type": "object"} | DAYS}
    assert save(kept, "hashed", **base | same) == hashes[0]
    assert [one["sha256"] for one in shown(kept, "hashed")["versions"]] == hashes[:0:-1]


def test_only_the_admin_decides_and_a_caller_sees_only_its_own(kept):
    save(kept, "private", "'secret'")
    sha256 = put(kept, "daily_idea", "'idea'", MODEL).json()["sha256"]
    for token in (TOKEN, MODEL):
        for verb in ("approve", "reject", "try"):
            path = f"/programs/daily_idea/{verb}"
            assert ask(kept, token, "POST", path, sha256=sha256).status_code == 401
        assert ask(kept, token, "DELETE", "/programs/private").status_code == 401
    assert run(kept, "private", ADMIN_TOKEN).status_code == 401
    for token in (CLOCK, STRANGER):
        for name in ("private", "daily_idea"):
            assert ask(kept, token, "GET", f"/programs/{name}").status_code == 404
        assert run(kept, "private", token).status_code == 404
        assert put(kept, "private", "1", token).status_code == 403
    assert ask(kept, STRANGER, "GET", "/programs").json() == []
    assert shown(kept, "daily_idea", MODEL)["code"] == "'idea'"
    assert shown(kept, "private", MODEL)["state"] is None
    assert decide(kept, "daily_idea", sha256, "reject").status_code == 200
    assert ask(kept, ADMIN_TOKEN, "GET", "/programs/daily_idea").status_code == 404


@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({"name": "Weekly"}, 422, "use a-z"),
        ({"code": "def f(:"}, 400, "line 1"),
        ({"code": "import os"}, 400, "os"),
        ({"code": "import house"}, 400, "List each tool"),
        ({"code": "1" * 10_001}, 400, "10000"),
        ({"description": ""}, 422, "at least 1 character"),
        ({"description": "\ud800"}, 422, "description"),
        ({"tools": ["house.dot"]}, 422, "is it house.do?"),
        ({"tools": ["door.switch"]}, 422, "not a tool that this token can call"),
        ({"tools": ["house.*"]}, 422, "house.do, house.plug"),
        ({"tool": ["house.do"]}, 422, "Extra inputs"),
        ({"input": {"type": "string"}}, 422, "must be 'object'"),
        ({"input": {"days": {"type": "integer"}}}, 422, "'days' is not a keyword"),
        ({"input": {"properties": {"state": {}}}}, 422, "'state' is reserved"),
        ({"input": {"$ref": "http://127.0.0.1:1/"}}, 422, "$ref must be"),
        ({"input": {"description": "x" * 20_000}}, 422, "16384 bytes"),
        ({"input": {"maximum": float("nan")}}, 422, "NaN"),
    ],
)
def test_a_bad_proposal_is_refused_with_what_to_mend(kept, fields, status, cause):
    response = put(kept, **{"name": "bad", "code": "1", "token": MODEL} | fields)
    assert (response.status_code, cause in response.text) == (status, True), response.text
    assert "name" not in shown(kept, "bad")


def test_arguments_are_checked_and_are_the_context(kept):
    save(kept, "days", "[days, unit, context]", input=DAYS)
    assert value(run(kept, "days", arguments={"days": 7})) == [7, "d", {"days": 7, "unit": "d"}]
    for arguments in ({}, {"days": "7"}, {"days": 7, "state": {}}, [7]):
        assert run(kept, "days", arguments=arguments).status_code == 422
    assert run(kept, "days", arguments={"days": 7}, tools=["house.plug"]).status_code == 422


def test_a_program_calls_exactly_its_own_tools_whoever_runs_it(kept, owner, house):
    code = "tools['house.plug'].run('by-program')\ntools['house.do'].run(action='echo', tag='x')"
    save(kept, "daily_plug", code, tools=["house.plug"])
    for token in (CLOCK, TOKEN):
        reply = run(kept, "daily_plug", token).json()
        assert [call["outcome"] for call in reply["tool_calls"]] == ["ok", "refused"]
        assert "no such tool was approved with this program" in reply["error"]
    assert len(sent(house, "by-program")) == 2


def test_the_owner_can_dry_run_a_proposal_but_not_run_it(kept, house):
    code = "tools['house.plug'].run('tried')"
    sha256 = put(kept, "untried", code, MODEL, tools=["house.plug"]).json()["sha256"]
    path = "/programs/untried/try"
    assert ask(kept, ADMIN_TOKEN, "POST", path, sha256=sha256).status_code == 409
    assert ask(kept, ADMIN_TOKEN, "POST", path, sha256="0", dry_run=True).status_code == 409
    reply = ask(kept, ADMIN_TOKEN, "POST", path, sha256=sha256, dry_run=True).json()
    assert [call["arguments"] for call in reply["planned"]] == [{"to": "tried"}]
    assert not sent(house, "tried")
    assert shown(kept, "untried")["proposal"]["writes"] == ["house.plug"]


@pytest.mark.parametrize("cause", ["no longer has house.do", "house.do has become a write"])
def test_a_changed_tool_stops_the_program_until_it_is_approved_again(kept, house, cause):
    sha256 = save(kept, "reader", "tools['house.do'].run('echo', 'x') and 1", tools=["house.do"])
    changed = tools_file(house)
    changed["tools"]["house.do"]["effect"] = "write"
    if "no longer" in cause:
        del changed["tools"]["house.do"], changed["callers"]["stranger"]
    try:
        reload(kept, changed)
        refused = run(kept, "reader")
        assert (refused.status_code, cause in refused.text) == (409, True)
        assert cause in kept_runs(kept, "reader")[0]["refusal"]
        eventually(lambda: audited(kept, program="reader", program_sha256=sha256, status=409))
        if "no longer" in cause:
            assert decide(kept, "reader", sha256).status_code == 409
    finally:
        reload(kept, tools_file(house))
    assert (shown(kept, "reader")["status"], run(kept, "reader").status_code) == ("stopped", 409)
    assert decide(kept, "reader", sha256).status_code == 200
    assert value(run(kept, "reader")) == 1


def test_a_start_with_tools_switched_off_does_not_undo_an_approval(house, tmp_path):
    with keeping(house, tmp_path) as service:
        save(service, "reader", "tools['house.do'].run('echo', 'x') and 1", tools=["house.do"])
    with keeping(house, tmp_path, ENABLE_MCP_NETWORK_TOOLS=False) as service:
        assert "ENABLE_MCP_NETWORK_TOOLS" in run(service, "reader").json()["detail"]
    with keeping(house, tmp_path) as service:
        assert value(run(service, "reader")) == 1


def test_over_mcp_a_write_can_be_proposed_only_by_its_exact_grant(kept):
    fields = {"name": "by_glob", "code": "1", "description": "x", "tools": ["house.plug"]}
    failed, text = over_mcp(kept, MODEL, "propose_program", **fields)
    assert (failed, "not a tool that this token can call" in text) == (True, True)
    assert over_mcp(kept, MODEL, "run_program", name="by_glob")[0]


def test_programs_proposals_and_versions_are_bounded(house, tmp_path):
    with keeping(house, tmp_path) as service:
        proposed = [put(service, f"idea_{n}", "1", MODEL) for n in range(21)]
        assert [one.status_code for one in proposed] == [202] * 20 + [409]
        assert put(service, "idea_0", "2", MODEL).status_code == 202
        for n in range(13):
            save(service, "often", str(n))
        assert [one["code"] for one in shown(service, "often")["versions"]] == [
            str(n) for n in range(11, 1, -1)
        ]
        for n in range(99):
            save(service, f"program_{n}", "1")
        full = decide(service, "idea_1", proposed[1].json()["sha256"])
        assert (full.status_code, "100 programs" in full.text) == (409, True)


def test_without_a_store_programs_are_off(service):
    response = service.http.get("/programs")
    assert (response.status_code, "STATE_DIR" in response.text) == (404, True)
    listed = ask(service, TOKEN, "POST", "/mcp", jsonrpc="2.0", id=1, method="tools/list")
    assert "run_program" not in json.dumps(
        [one["name"] for one in listed.json()["result"]["tools"]]
    )


def test_a_models_proposal_is_run_by_a_token_without_tools_before_and_after_a_restart(
    house, tmp_path
):
    code = """
import house
state["runs"] = state.get("runs", 0) + 1
[state["runs"], (await house.do("echo", "x", days=days))["query"]]
"""
    fields = {"name": "daily_count", "description": "Counts its runs", "tools": ["house.do"]}
    with keeping(house, tmp_path) as service:
        _, text = over_mcp(service, MODEL, "propose_program", code=code, input=DAYS, **fields)
        assert decide(service, "daily_count", json.loads(text)["sha256"]).status_code == 200
        assert "daily_count(days: int" in over_mcp(service, CLOCK, "search_tools", query="runs")[1]
        assert value(run(service, "daily_count", CLOCK, arguments={"days": 7})) == [
            1,
            {"days": ["7"]},
        ]
    with keeping(house, tmp_path) as service:
        _, text = over_mcp(
            service, CLOCK, "run_program", name="daily_count", arguments='{"days": 1}'
        )
        assert json.loads(text)["return_value"] == [2, {"days": ["1"]}]
