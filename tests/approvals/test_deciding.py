"""What is asked, who may answer, and what is sent then."""

import hashlib
import json
import subprocess
from datetime import UTC, datetime

import pytest

from homeiq_executor.client import Client, NotRun
from tests.support.calling import call_each, do
from tests.support.owner import GUEST, UNLOCK, Owner, ends, sent, serving, unlocking
from tests.support.service import ADMIN_TOKEN, COMMAND, PATIENCE, TOKEN, environment, eventually


def test_what_was_shown_is_sent_once_and_only_after_approval(owner, house):
    with owner.asked_by(unlocking("façade <1>")) as (reply, question):
        assert question.keys() >= {"id", "tool", "arguments", "caller", "request_id", "expires"}
        assert (question["tool"], question["caller"]) == ("door.unlock", "operator")
        assert question["arguments"] == {"door": "façade <1>", "seconds": 5}
        assert datetime.fromisoformat(question["expires"]) > datetime.now(UTC)
        assert not sent(house, "façade")
        assert owner.decide(question).status_code == 200
        assert [owner.decide(question, again).status_code for again in (True, False)] == [404, 404]
    assert ends(reply.result()) == [("ok", "approved")]
    assert reply.result()["request_id"] == question["request_id"]
    assert [json.loads(body) for body in sent(house, "façade")] == [question["arguments"]]


def test_a_denial_is_a_tool_error_and_sends_nothing(owner, house):
    with owner.asked_by(unlocking("denied")) as (reply, question):
        owner.decide(question, approve=False)
    assert reply.result()["error"].startswith("ToolError: door.unlock: the owner denied it")
    assert ends(reply.result()) == [("refused", "denied")]
    assert not sent(house, "denied")


def test_a_question_expires(house, tmp_path):
    with serving(house, tmp_path, APPROVAL_TIMEOUT=0.2) as service:
        reply = service.run(unlocking("expired"), tools=UNLOCK)
        assert Owner(service).waiting() == []
    assert "expired" in reply["error"]
    assert ends(reply) == [("refused", "expired")]
    assert not sent(house, "expired")


def test_calls_that_match_unless_are_not_asked_and_all_others_are(owner):
    code = """
import asyncio, door
given = [{"domain": "light"}, {"domain": "lock"}, {}, {"domain": ["light"]}]
calls = [door.switch(**arguments) for arguments in given]
[isinstance(one, ToolError) for one in await asyncio.gather(*calls, return_exceptions=True)]
"""
    with owner.asked_by(code, 3, tools=["door.switch"]) as (reply, lock, *others):
        assert [one["arguments"] for one in others] == [{}, {"domain": ["light"]}]
        owner.decide(lock)
    assert reply.result()["return_value"] == [False, False, True, True]
    assert ends(reply.result())[:2] == [("ok", None), ("ok", "approved")]


def test_more_calls_than_can_be_open_are_each_asked_once(owner, house):
    code = "import asyncio, door\ncalls = [door.unlock(f'many-{n}') for n in range(20)]\n"
    code += "len(await asyncio.gather(*calls))"
    asked = []
    with owner.asked_by(code, 8) as (reply, *_):
        while not reply.done():
            for question in owner.waiting():
                asked.append(question["arguments"]["door"])
                owner.decide(question)
    assert reply.result()["return_value"] == len(sent(house, "many-")) == 20
    assert sorted(asked) == sorted(f"many-{n}" for n in range(20))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [({"door": "a", "seconds": "long"}, "bad argument"), ({"door": "x" * 70_000}, "65536 bytes")],
)
def test_bad_arguments_are_refused_before_anyone_is_asked(asking, arguments, cause):
    [answer], outcomes = call_each(asking, [("door.unlock", arguments)], tools=UNLOCK)
    assert cause in answer
    assert outcomes == ["refused"]


def test_an_approved_read_is_not_tried_again(owner, house):
    code = "tools['door.look'].run('busy-twice', 'approved-read')"
    with owner.asked_by(code, tools=["door.*"]) as (reply, question):
        owner.decide(question)
    assert ends(reply.result()) == [("error", "approved")]
    assert len(house.asked("approved-read")) == 1


def test_only_the_admin_decides_and_the_admin_runs_nothing(asking, owner):
    with owner.asked_by(unlocking("admin")) as (_, question):
        path = f"/approvals/{question['id']}"
        for token in (None, TOKEN, GUEST):
            with asking.client(token) as http:
                tried = [
                    http.get("/approvals"),
                    http.get("/runs"),
                    http.post(path, json={"approve": True}),
                ]
                tried.append(http.post(path, json={"approve": True}, auth=("x", ADMIN_TOKEN)))
            assert [one.status_code for one in tried] == [401] * 4
        for body in (b"", b"{}", b'{"approve": "false"}', b'{"approve": 1}', b"[true]", b"\xff"):
            assert owner.ask("POST", path, content=body).status_code == 422
        assert owner.waiting() == [question]
    for route in ("POST /execute", "POST /mcp", "GET /tools", "GET /pool"):
        assert owner.ask(*route.split()).status_code == 401


def test_without_an_admin_token_nothing_opens_the_admins_routes(service):
    for token in (TOKEN, None, "None"):
        with service.client(token) as http:
            assert [http.get(path).status_code for path in ("/approvals", "/runs")] == [401, 401]


def test_the_admins_token_is_redacted_like_any_secret(asking):
    [answer], _ = call_each(asking, [do("echo", said=ADMIN_TOKEN)])
    assert answer["query"] == {"said": ["[redacted]"]}


def test_question_and_decision_are_audited_and_counted(asking, owner):
    def count(state):
        metrics = asking.http.get("/metrics").text
        return float(
            metrics.partition(f'executor_approvals_total{{state="{state}"}}')[2].split()[0]
        )

    def lines():
        found = [json.loads(line) for line in asking.stdout.split("\n")[:-1]]
        found = [line for line in found if line.get("request_id") == question["request_id"]]
        return found if len(found) == 3 else None

    before = count("asked"), count("approved")
    with owner.asked_by("tools['door.unlock'].run('logged', pin='4711-pin')") as (_, question):
        assert "executor_approvals_waiting 1.0" in asking.http.get("/metrics").text
        owner.decide(question)
    asked, decided, request = eventually(lines)
    assert [(line["event"], line["state"], line["by"]) for line in (asked, decided)] == [
        ("approval", "asked", None),
        ("approval", "approved", "admin"),
    ]
    digest = hashlib.sha256(b'{"door":"logged","pin":"4711-pin","seconds":5}').hexdigest()
    assert (asked["id"], asked["arguments_sha256"]) == (question["id"], digest)
    assert asked["arguments"] == {"door": "logged"}
    assert "4711-pin" not in asking.stdout + asking.log
    assert request["tool_calls"][0]["approval"] == "approved"
    assert request["seconds"]["run"] + request["seconds"]["approval"] < request["seconds"]["total"]
    assert (count("asked"), count("approved")) == (before[0] + 1, before[1] + 1)


def test_the_client_lists_and_decides(asking, owner):
    with Client(asking.url, ADMIN_TOKEN) as admin, owner.asked_by(unlocking("a")) as (reply, _):
        [approval] = admin.approvals()
        admin.decide(approval.id, approve=True)
        with pytest.raises(NotRun, match="No such call waits"):
            admin.decide(approval.id, approve=False)
    assert ends(reply.result()) == [("ok", "approved")]


@pytest.mark.parametrize(("verb", "decision"), [("approve", "approved"), ("deny", "denied")])
def test_the_command_line_lists_and_decides(asking, owner, command, verb, decision):
    def approvals(*words, token=ADMIN_TOKEN):
        return command("approvals", *words, "--url", asking.url, ADMIN_TOKEN=token)

    with owner.asked_by(unlocking("é\x1b[2J\x9b\u202e")) as (reply, question):
        listed = approvals("list")[1]
        assert listed.startswith(f"{question['id']}  door.unlock, for operator, ")
        assert r'"door": "é\u001b[2J\u009b\u202e"' in listed
        assert approvals(verb, question["id"], token=GUEST)[0] == 3
        assert [approvals(verb, question["id"])[0] for _ in range(2)] == [0, 1]
    assert reply.result()["tool_calls"][0]["approval"] == decision


def test_run_prints_as_it_goes_and_says_what_waits(asking, owner):
    code = f"print('before')\n{unlocking('cli')}\nprint('after')"
    with subprocess.Popen(
        [*COMMAND, "run", "--url", asking.url, "--tool", "door.unlock", "-c", code],
        env=environment("local", EXECUTOR_API_TOKEN=TOKEN),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        [question] = owner.wait_for(1)
        assert process.stdout.readline() == "before\n"
        assert process.stderr.readline() == f"[door.unlock waits for approval: {question['id']}]\n"
        owner.decide(question)
        assert (process.stdout.read(), process.wait(PATIENCE)) == ("after\n", 0)


def test_a_run_without_a_service_cannot_ask(asking, house, command):
    settings = {name: asking.settings[name] for name in asking.settings if "TOOLS" in name}
    settings |= {"ADMIN_TOKEN": ADMIN_TOKEN, "DATA_API_KEY": asking.settings["DATA_API_KEY"]}
    status, _, errors = command(
        "run", "--tool", "door.unlock", "-c", unlocking("alone"), **settings
    )
    assert (status, "only a service can ask" in errors, sent(house, "alone")) == (1, True, [])
