"""What a model reads over MCP fits its client, and says each thing once."""

import json

import pytest

from tests.support import catalogue
from tests.support.service import ADMIN_TOKEN, Service
from tests.support.toolfiles import write

MODEL = "model-Hq7Zr2Vx9Kc4Wn"
OWNERS = "Peak costs 0.34 a kWh from 7 to 23. " * 20 + "The kids sleep in the attic."


@pytest.fixture(scope="module")
def served(house, closed_socket, tmp_path_factory):
    url = f"http://127.0.0.1:{closed_socket.getsockname()[1]}"
    grant = ["*", "home.call_service", "home.notify", "house.change"]
    content = {
        "instructions": OWNERS,
        "tools": {
            "home": {"kind": "home_assistant", "url": url, "token": "${HA_TOKEN}", "inspect": True},
            "house.do": catalogue.doing(house),
            "house.change": catalogue.doing(house, effect="write", method="POST"),
        },
        "callers": {"model": {"token": MODEL, "tools": grant}},
    }
    folder = tmp_path_factory.mktemp("texts")
    with Service(
        "local",
        TOOLS_FILE=write(folder / "tools.yaml", content),
        ENABLE_MCP_NETWORK_TOOLS=True,
        ADMIN_TOKEN=ADMIN_TOKEN,
        STATE_DIR=folder / "state",
        EXECUTION_TIMEZONE="UTC",
        POOL_SIZE=1,
        **catalogue.SECRETS,
    ) as service:
        yield service


def ask(service, method, **params):
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return service.http.post("/mcp", json=message, headers={"X-Executor-Token": MODEL}).json()[
        "result"
    ]


def text_of(service, tool, **arguments):
    return ask(service, "tools/call", name=tool, arguments=arguments)["content"][0]["text"]


def test_no_text_is_long_enough_to_be_cut_and_none_is_lost(served):
    client = {"name": "test", "version": "1"}
    hello = ask(
        served, "initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client
    )
    execute, search, *others = (tool["description"] for tool in ask(served, "tools/list")["tools"])
    assert max(map(len, [hello["instructions"], execute, search, *others])) <= 2048
    assert execute.index("`home` is Home Assistant") < 300
    for said in (
        "home.energy(start",
        "home.notify(message",
        "home.traces(automation_id",
        "complete",
        "Limits: ",
        "search_tools",
    ):
        assert said in execute
    assert OWNERS in hello["instructions"]
    assert OWNERS in search
    rest = text_of(served, "search_tools")
    for said in (OWNERS, "Write ordinary Python", "Imports: ", "grid_cost", "async def house.do("):
        assert said in rest


def test_good_reads_are_counted_and_an_error_is_said_once(served):
    code = """
import house
for _ in range(3):
    await house.do("echo", "x")
await house.change("echo", "x")
try:
    await house.do("status", "404")
except ToolError:
    await house.do("status", "418")
"""
    text = text_of(served, "execute_python", code=code)
    reply = json.loads(text)
    assert (reply["reads"], text.count("answered 418")) == (3, 1)
    assert "line 9" in reply["traceback"]
    written, caught, fatal = reply["tool_calls"]
    assert written == {"name": "house.change", "ended": "answered"}
    assert "answered 404" in caught["error"]
    assert fatal == {"name": "house.do", "ended": "failed"}


def test_a_list_of_dicts_is_a_table_and_a_printed_result_is_given_once(served):
    rows = [{"entity_id": f"light.l{n}", "unit": "W", "value": [1, True][n % 2]} for n in range(6)]
    value = {"rows": rows, "unlike": [*rows, {}], "short": [{"a": 1}, {"a": 2}]}
    code = f"_ = {value}\nprint(_)"
    result = ask(served, "tools/call", name="execute_python", arguments={"code": code})
    assert result["structuredContent"]["return_value"] == value
    table = {
        "each_has": {"unit": "W"},
        "keys": ["entity_id", "value"],
        "values": [[row["entity_id"], row["value"]] for row in rows],
    }
    shown = value | {"rows": {"list_of_dicts": table}}
    assert json.loads(result["content"][0]["text"]) == {"success": True, "return_value": shown}
    assert json.loads(text_of(served, "execute_python", code="print(1)\n2"))["stdout"] == "1\n"
