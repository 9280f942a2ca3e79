"""POST /mcp"""

import json
import re

import pytest

from tests.support.calling import audit_line, hanging_up, mcp_client, outcomes
from tests.support.catalogue import ASSISTANT, DOORMAN, READER, WIDE
from tests.support.service import PATIENCE, TOKEN, Service

NEWER = "2026-07-28"


def message(name, **arguments):
    params = {"name": name, "arguments": arguments}
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}


def call(service, name, token=TOKEN, **arguments):
    response = service.http.post(
        "/mcp", content=json.dumps(message(name, **arguments)), headers={"X-Executor-Token": token}
    )
    assert response.status_code == 200, response.text
    return response.json()["result"]


def text(result):
    return result["content"][0]["text"]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_sdk_client_works(tooled, mode):
    headers = {"Authorization": f"Bearer {READER}"}
    async with mcp_client(f"{tooled.url}/mcp", headers, mode) as client:
        execute, search = (await client.list_tools()).tools
        result = await client.call_tool(
            execute.name, {"code": "print(a); 1/0", "context": {"a": 7}}
        )
    assert (execute.name, search.name) == ("execute_python", "search_tools")
    assert "ToolError" in execute.description
    assert "30 tool calls" in execute.description
    assert result.is_error
    shown = json.loads(result.content[0].text)
    assert (shown["stdout"], shown["error"]) == ("7\n", "ZeroDivisionError: division by zero")
    line = audit_line(tooled, result.structured_content["request_id"])
    assert (line["route"], line["caller"], line["outcome"]) == ("/mcp", "reader", "exception")


@pytest.mark.parametrize(
    ("token", "expected"), [(TOKEN, "refused"), (WIDE, "refused"), (DOORMAN, "ok")]
)
def test_a_write_needs_a_grant_that_names_it_exactly(tooled, token, expected):
    code = "tools['house.change'].run(action='echo', tag='x')"
    result = call(tooled, "execute_python", token, code=code, tools=["house.change"])
    assert outcomes(result["structuredContent"]) == [expected]
    found = text(call(tooled, "search_tools", token, query="change"))
    assert ("house.change" in found) == (expected == "ok")


def test_search_gives_signatures_of_what_matches_and_is_granted(tooled):
    lines = text(call(tooled, "search_tools", ASSISTANT, query="History")).splitlines()
    assert lines[:4] == [
        "import data",
        "",
        "async def data.query_device_history(entity_id: str, start_time: str, end_time: str, *, "
        "fields: list[str] = ...) -> {'entity_id': str, 'start_time': str, 'end_time': str, "
        "'data_points': int, 'data': list[{'_time': str, '_field': str, '_value': Any, "
        "'entity_id': str}]}",
        "    # State history of one entity between two times, with one record for each field of "
        "each point.",
    ]
    assert "    # entity_id: Such as sensor.power" in lines
    assert "changes the house" in text(call(tooled, "search_tools", ASSISTANT, query="lamps"))
    assert text(call(tooled, "search_tools", READER, query="lamp")) == (
        "No tool matches. There are: "
        "data.get_devices, data.query_device_history, data.search_events"
    )
    everything = text(call(tooled, "search_tools"))
    assert everything.count("async def") == 20
    assert "own.marks" in everything


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("execute_python", {"code": "import os"}, "Import of 'os' is not permitted"),
        ("execute_python", {"code": "'\ud800'"}, "Code failed to parse"),
        ("execute_python", {"code": "1" * 10_001}, "limit is 10000 bytes"),
        ("execute_python", {"code": "1", "context": {"tools": 1}}, "Context key 'tools'"),
        ("execute_python", {"code": "1", "context": []}, "context: Input should be"),
        ("execute_python", {"code": "1", "context": "{'a': 1}"}, "context: JSON decode error"),
        ("execute_python", {"code": "1", "context": "[1]"}, "context: Input should be"),
        ("execute_python", {"code": "1", "context": "[" * 40}, "Context nesting"),
        ("execute_python", {}, "code: Field required"),
        ("search_tools", {"query": 7}, "query: Input should be"),
    ],
)
def test_bad_input_is_an_error_that_the_model_can_read(tooled, name, arguments, cause):
    result = call(tooled, name, **arguments)
    assert result["isError"]
    assert cause in text(result)


@pytest.mark.parametrize(("context", "value"), [('{"a": "é"}', {"a": "é"}), ("", {}), ("null", {})])
def test_context_may_be_json_in_a_string(tooled, context, value):
    result = call(tooled, "execute_python", code="context", context=context)
    assert result["structuredContent"]["return_value"] == value


@pytest.mark.parametrize("path", ["/mcp", "/mcp/"])
@pytest.mark.parametrize("accept", ["application/json", "text/event-stream", "*/*", ""])
def test_a_trailing_slash_and_a_narrow_accept_pass(tooled, path, accept):
    body = message("execute_python", code="6 * 7")
    response = tooled.http.post(path, json=body, headers={"Accept": accept})
    assert response.json()["result"]["structuredContent"]["return_value"] == 42


def test_the_token_may_be_a_basic_password_but_not_from_a_browser(tooled):
    body = message("execute_python", code="1")
    with tooled.client(token=None) as http:
        response = http.post("/mcp", json=body, auth=("anyone", READER))
        allowed = {"Origin": "http://localhost:8030"}
        refused = [
            http.post("/mcp", json=body, auth=("anyone", "wrong-password")),
            http.post("/mcp", json=body, auth=("anyone", READER), headers=allowed),
            http.post("/execute", json={"code": "1"}, auth=("anyone", READER)),
        ]
    assert audit_line(tooled, response.headers["X-Request-ID"])["caller"] == "reader"
    assert [one.status_code for one in refused] == [401] * 3
    logs = tooled.log + tooled.stdout
    sent = response.request.headers["Authorization"].split()[1]
    assert not [secret for secret in (READER, "wrong-password", sent) if secret in logs]


@pytest.mark.parametrize(
    ("agent", "seconds"), [("HomeAssistant/2026.12.2 httpx/2", 25), ("other", PATIENCE)]
)
def test_a_client_is_told_its_own_time_limit_in_plain_schemas(tooled, agent, seconds):
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    tools = tooled.http.post("/mcp", json=body, headers={"User-Agent": agent}).json()["result"][
        "tools"
    ]
    assert f" {seconds} seconds" in tools[0]["description"]
    # Home Assistant cannot convert these, and then sets up none of the tools.
    assert not re.search(r"anyOf|oneOf|allOf|\$ref", json.dumps([t["inputSchema"] for t in tools]))


def test_context_and_result_may_be_as_deep_as_on_execute(tooled):
    def nested(levels):
        return json.loads('{"a":' * levels + "1" + "}" * levels)

    code = "_ = context\nfor n in range(32): _ = {'a': _}"
    result = call(tooled, "execute_python", code=code, context=nested(32))
    assert result["structuredContent"]["return_value"] == nested(64)
    deeper = tooled.http.post("/mcp", json=message("execute_python", code="1", context=nested(33)))
    assert deeper.status_code == 400
    assert deeper.json()["detail"].startswith("Context nesting")


@pytest.mark.parametrize(
    ("headers", "body", "status", "cause"),
    [
        ({"X-Executor-Token": "other"}, "{}", 401, "Invalid or missing executor token"),
        ({"Origin": "http://elsewhere.test"}, "{}", 403, "ALLOWED_ORIGINS"),
        ({}, "{", 400, "JSON decode error"),
        ({}, "[]", 400, ""),
        ({}, json.dumps(message("shell")), 200, "The tools are execute_python and search_tools"),
    ],
)
def test_a_bad_request_gets_a_json_rpc_error(tooled, headers, body, status, cause):
    response = tooled.http.post("/mcp", content=body, headers=headers)
    assert response.status_code == status
    assert cause in response.json()["error"]["message"]


def test_an_allowed_origin_passes_and_there_is_no_stream(tooled):
    origin = {"Origin": "http://localhost:8030"}
    assert tooled.http.post("/mcp", json=message("search_tools"), headers=origin).is_success
    assert tooled.http.get("/mcp").status_code == 405


def test_a_browser_may_send_the_protocols_own_headers(tooled):
    asked = {"Origin": "http://localhost:8030", "Access-Control-Request-Method": "POST"}
    allowed = tooled.http.options("/mcp", headers=asked).headers["Access-Control-Allow-Headers"]
    assert {"mcp-protocol-version", "mcp-method", "mcp-name"} <= set(allowed.lower().split(", "))


def test_a_run_that_waits_too_long_gets_the_429_of_execute():
    settings = {"MAX_CONCURRENT_EXECUTIONS": 1, "POOL_SIZE": 1, "EXECUTION_TIMEOUT": PATIENCE}
    with Service("local", QUEUE_TIMEOUT=0.05, **settings) as service:
        service.wait_for_pool()
        with hanging_up(service, "/execute", {"code": f"import time; time.sleep({PATIENCE})"}):
            service.wait_for_pool(busy=1)
            response = service.http.post("/mcp", json=message("execute_python", code="1"))
    assert (response.status_code, response.headers["Retry-After"]) == (429, "1")
    assert "QUEUE_TIMEOUT" in response.json()["error"]["message"]


@pytest.mark.parametrize("version", ["2025-06-18", NEWER])
def test_a_client_that_hangs_up_ends_its_run(tooled, house, version):
    body = message("execute_python", code=f"tools['house.do'].run(action='hold', tag='{version}')")
    headers = {"MCP-Protocol-Version": version, "X-Request-ID": version}
    if version == NEWER:
        headers |= {"Mcp-Method": "tools/call", "Mcp-Name": "execute_python"}
        body["params"]["_meta"] = {
            "io.modelcontextprotocol/protocolVersion": version,
            "io.modelcontextprotocol/clientCapabilities": {},
        }
    with hanging_up(tooled, "/mcp", body, headers):
        assert house.holding[version].wait(PATIENCE)
    assert house.hung_up[version].wait(PATIENCE)
    line = audit_line(tooled, version)
    assert (line["outcome"], outcomes(line)) == ("abandoned", ["cancelled"])
    tooled.wait_for_pool(busy=0)
    assert "Traceback" not in tooled.log
