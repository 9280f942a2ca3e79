"""homeiq-executor programs, and the client's methods for programs."""

import json

import pytest

from homeiq_executor.client import AsyncClient, Client, NotRun
from tests.support.owner import sent
from tests.support.service import ADMIN_TOKEN, TOKEN

GREET = """\
# /// program
# description: Greets a room
# input:
#   properties: {room: {type: [string, 'null']}, times: {type: integer, default: 1}}
# ///

open("said.txt", "w").write("Grüß " + room)
room * times
"""


@pytest.fixture
def programs(as_owner):
    return lambda *arguments, **options: as_owner("programs", *arguments, **options)


@pytest.fixture
def admin(keeping):
    with Client(keeping.url, ADMIN_TOKEN) as client:
        yield client


def test_a_file_is_saved_run_written_back_to_the_same_hash_and_removed(programs, admin, tmp_path):
    (tmp_path / "greet.py").write_text(GREET.replace("\n", "\r\n"), "utf-16")
    saved = programs("save", "greet.py")
    assert saved == (0, f"greet is active: {admin.program('greet').sha256}\n", "")
    done = programs("run", "greet", "--arg", "room=101", "--arg", "times=2", "--out", "out")
    assert done == (0, '"101101"\n', "[Saved out/said.txt]\n")
    assert (tmp_path / "out/said.txt").read_text() == "Grüß 101"
    status, _, errors = programs("run", "greet", "--arg", "room=a", "--arg", "times=two")
    assert (status, "times" in errors) == (2, True)
    (tmp_path / "greet.py").write_text(programs("show", "greet")[1])
    assert programs("save", "greet.py") == saved
    assert programs("remove", "greet")[0] == 0
    assert programs("show", "greet")[0] == 1


def test_approve_shows_what_is_hidden_and_approves_only_what_it_showed(
    programs, admin, house, tmp_path
):
    admin.save_program("door", "old = 1\nsame = 1", "Opens")
    (tmp_path / "door.py").write_text("same = 1\ntools['door.unlock'].run('by\u202e\u3164hidden')")
    assert "pass --description" in programs("save", "door.py")[2]
    flags = ("--description", "Opens\x1b[2J", "--tool", "door.unlock")
    assert "is proposed" in programs("save", "door.py", "--propose", *flags)[1]
    assert "a proposal by operator waits" in programs("list")[1]
    status, shown, _ = programs("approve", "door", stdin=b"n\n")
    proposal = admin.program("door").proposal
    assert (status, proposal.sha256 in shown) == (1, True)
    assert "- old = 1\n| same = 1\n+ tools['door.unlock'].run('by\\u202e\\u3164hidden')\n" in shown
    assert ("these write: door.unlock" in shown, "\x1b" in shown) == (True, False)
    assert programs("approve", "door", "--sha256", "0" * 64)[0] == 1
    assert programs("approve", "door", stdin=b"y\n")[0] == 0
    assert admin.program("door").active.sha256 == proposal.sha256
    status, output, _ = programs("run", "door", "--dry-run", "--json")
    assert (status, json.loads(output)["planned"][0]["name"]) == (0, "door.unlock")
    assert not sent(house, "hidden")


async def test_a_rejected_proposal_leaves_the_active_version(programs, admin, keeping):
    admin.save_program("steady", "print('first')", "Stays")
    async with AsyncClient(keeping.url, TOKEN) as client:
        assert (await client.save_program("steady", "2", "Changes")).status == "proposed"
        assert programs("show", "steady", "--proposal")[1].endswith("# ///\n\n2")
        assert programs("reject", "steady")[0] == 0
        assert programs("approve", "steady") == (1, "", "No proposal for steady waits\n")
        events = [event async for event in client.stream_program("steady")]
        assert (events[0].text[:5], events[-1].program) == ("first", "steady")
        for name in ("absent", "..", "../execute"):
            with pytest.raises(NotRun):
                await client.run_program(name)


def test_a_refusal_gives_the_line_of_the_file(programs, tmp_path):
    (tmp_path / "bad.py").write_text(GREET + "import os\n")
    status, _, errors = programs("save", "bad.py")
    assert status == 2
    assert "(line 3)" in errors
    assert "leaves out the 6 lines" in errors
    (tmp_path / "bad.py").write_text(GREET.replace("# input", "# inputs"))
    status, _, errors = programs("save", "bad.py")
    assert (status, errors.startswith("bad.py, line 3: ")) == (2, True)
