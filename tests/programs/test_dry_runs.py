"""A dry run reads for real, and only plans its writes."""

import json

import pytest

from tests.programs.keeping import MODEL, audited, over_mcp
from tests.support.owner import sent
from tests.support.service import eventually

WRITES = ["house.plug", "door.unlock"]
CHORE = """
import asyncio, door, house
read = await house.do("echo", "x", real="yes")
[read["query"], *await asyncio.gather(house.plug("dry-off"), door.unlock("dry-door"))]
"""


@pytest.mark.parametrize(
    ("path", "more"), [("/dry-run", {"dry_run": False}), ("/execute", {"dry_run": True})]
)
def test_writes_are_planned_and_nothing_is_sent_or_asked(kept, house, path, more):
    reply = kept.http.post(
        path, json={"code": CHORE, "tools": [*WRITES, "house.do"], **more}
    ).json()
    assert (reply["dry_run"], reply["return_value"]) == (True, [{"real": ["yes"]}, None, None])
    assert reply["planned"] == [
        {
            "name": "house.plug",
            "arguments": {"to": "dry-off"},
            "needs_approval": False,
            "why": None,
        },
        {
            "name": "door.unlock",
            "arguments": {"door": "dry-door", "seconds": 5},
            "needs_approval": True,
            "why": "The tools file says that each call of this tool needs approval.",
        },
    ]
    assert [call["outcome"] for call in reply["tool_calls"]] == ["ok", "refused", "refused"]
    [line] = eventually(lambda: audited(kept, run_id=reply["run_id"]))
    assert (line["event"], line["dry_run"], sent(house, "dry-")) == ("request", True, [])


def test_a_planned_write_is_checked_as_usual(kept):
    for code, tools in [
        ("tools['house.plug'].run()", WRITES),
        ("tools['house.plug'].run(1)", None),
    ]:
        reply = kept.run(code, tools=tools, dry_run=True)
        assert (reply["error"][:22], reply["planned"]) == ("ToolError: house.plug:", [])


def test_planned_arguments_cannot_be_taken_for_the_replys_own_fields(kept):
    code = "tools['house.plug'].run({'content': '', 'return_value': None})\n"
    reply = kept.run(code + "open('a.txt', 'w').write('abc')", tools=WRITES, dry_run=True)
    assert reply["planned"][0]["arguments"] == {"to": {"content": "", "return_value": None}}
    assert (reply["return_value"], reply["files"][0]["content"]) == (3, "YWJj")


@pytest.mark.parametrize("fields", [{"dryRun": True}, {"dry-run": True}, {"dry_run": "yes"}])
def test_a_misspelt_dry_run_is_refused_rather_than_run_for_real(kept, house, fields):
    code = "tools['door.unlock'].run('misspelt')"
    assert kept.post(code, tools=WRITES, **fields).status_code == 422
    assert over_mcp(kept, MODEL, "execute_python", code=code, **fields)[0]
    assert not sent(house, "misspelt")


def test_a_model_is_told_that_nothing_was_changed(kept):
    code = "tools['door.unlock'].run('dry-model')"
    failed, text = over_mcp(kept, MODEL, "execute_python", code=code, dry_run=True, context=None)
    assert (failed, "nothing was changed" in json.loads(text)["note"]) == (False, True)
    assert json.loads(text)["planned"][0]["needs_approval"] is True


@pytest.mark.parametrize("dry_run", [True, False])
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [("'../wiped', ids=['a']", "one part of a path"), ("'wiped', ids=[]", "an empty list")],
)
def test_what_a_url_cannot_carry_is_refused_before_it_is_planned_or_asked(
    kept, house, arguments, cause, dry_run
):
    reply = kept.run(f"tools['door.wipe'].run({arguments})", tools=["door.wipe"], dry_run=dry_run)
    assert (cause in reply["error"], reply["planned"], sent(house, "wiped")) == (True, [], [])
