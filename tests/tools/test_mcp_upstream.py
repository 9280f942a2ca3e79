"""`kind: mcp`, against a server made with the SDK."""

import pytest

from tests.support import catalogue
from tests.support.calling import call_each, do, hanging_up
from tests.support.house import KEY
from tests.support.service import PATIENCE
from tests.support.toolfiles import check_connect


@pytest.fixture(scope="module")
def upstream(mcp_socket):
    from tests.tools.upstream_mcp import Upstream

    with Upstream().serving(mcp_socket.dup()) as running:
        yield running


def test_the_manuals_example(tooled, upstream):
    answer = tooled.value('tools["home.turn_on"].run(name="Desk lamp")', tools=["home.turn_on"])
    assert answer == {"turned_on": "Desk lamp"}
    assert upstream.calls[-1] == ("intent__HassTurnOn", {"name": "Desk lamp"})


def test_only_the_allowed_part_of_the_upstream_is_reached(tooled, upstream):
    before = len(upstream.paths)
    calls = [("home.turn_on", {"name": "Front door"}), ("home.HassTurnOff", {})]
    _, ends = call_each(tooled, calls, tools=["home.turn_on", "home.HassTurnOff"])
    assert ends == ["refused", "refused"]
    assert len(upstream.paths) == before


@pytest.mark.parametrize("tool", ["up.say", "up.old"])
def test_answers_and_errors_in_either_protocol(tooled, upstream, tool):
    sent = [
        {"texts": ["ignored"], "structured": {"a": 1}},
        {"texts": ["plain KEY", "[1]"]},
        {"texts": []},
        {"texts": ["no lamp for KEY"], "fail": True},
        {"texts": ["x"], "times": 2**22},
        {"texts": ["é"], "times": 150_000},
    ]
    answers, ends = call_each(tooled, [(tool, arguments) for arguments in sent])
    assert answers[:3] == [{"a": 1}, ["plain [redacted]", [1]], None]
    assert answers[3].endswith("the upstream said: no lamp for [redacted]")
    assert "MAX_TOOL_RESULT_BYTES" in answers[4]
    assert answers[5] == "é" * 150_000
    assert ends == ["ok", "ok", "ok", "error", "error", "ok"]
    assert KEY[:6] not in tooled.log


def test_a_broken_upstream_fails_its_own_calls_and_nothing_else(tooled, upstream):
    hello = {"texts": ["hello"]}
    broken = [(name, hello) for name in ("up.down", "up.stranger", "up.moved")]
    answers, ends = call_each(tooled, [*broken, ("up.say", hello), do("echo")])
    assert ends == ["error", "error", "error", "ok", "ok"]
    for cause, answer in zip(["cannot be reached", "401", "a redirect"], answers, strict=False):
        assert cause in answer
    assert "/redirected/mcp" not in upstream.paths
    assert tooled.http.get("/health").json()["status"] == "healthy"


def test_check_connect_finds_each_tool_on_the_server_and_calls_none(upstream, mcp_socket, tmp_path):
    url = f"http://127.0.0.1:{mcp_socket.getsockname()[1]}/api/mcp"
    tools = {
        "up.listed": catalogue.http(url, kind="mcp", tool="intent__HassTurnOn", effect="write"),
        "up.misnamed": catalogue.http(url, kind="mcp", tool="HassTurnOn"),
        "up.stranger": catalogue.http(url, kind="mcp", tool="Say", headers={}),
    }
    before = len(upstream.calls)
    assert check_connect(tmp_path, tools, **catalogue.SECRETS)[1] == {
        "up.listed": ("ok", "the server lists intent__HassTurnOn"),
        "up.misnamed": (
            "fail",
            "the server lists no tool named HassTurnOn; is it intent__HassTurnOn?",
        ),
        "up.stranger": ("fail", "the upstream answered 401"),
    }
    assert len(upstream.calls) == before


def test_a_caller_who_hangs_up_cancels_the_upstream_call(tooled, upstream):
    with hanging_up(tooled, "/execute", {"code": "tools['up.say'].run(hold=True)"}):
        assert upstream.holding.wait(PATIENCE)
    assert upstream.released.wait(PATIENCE)
