"""Home Assistant's own MCP client, set up through its own form.

It offers a conversation agent's tools at /api/mcp/ID too, so these tests need no model.
"""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.home_assistant.manual import ASSIST_TOKEN, documented

pytestmark = pytest.mark.home_assistant


@pytest.fixture(scope="module")
def agent(home, service):
    """Calls a tool as a conversation agent does, and gives what its model would be told."""
    url = documented("Assist without the integration", "text", page="connect-a-model.md").strip()
    shown = home.add_integration("mcp", url=url.replace("YOUR_TOKEN", ASSIST_TOKEN))
    assert (shown["type"], shown.get("title")) == ("create_entry", "homeiq-executor"), shown
    assert shown["result"]["state"] == "loaded"
    home.serve_mcp()

    def call(name, **arguments):
        answer = home.post(
            f"/api/mcp/mcp-{shown['result']['entry_id']}",
            jsonrpc="2.0",
            id=1,
            method="tools/call",
            params={"name": f"homeiq-executor__{name}", "arguments": arguments},
        )
        text = answer["result"]["content"][0]["text"]
        assert text.startswith("{"), text  # Otherwise it is Home Assistant's own error.
        return json.loads(text)

    return call


def text(told):
    return told["content"][0]["text"]


def test_it_finds_a_tool_and_runs_code_that_switches_a_light(agent, home, service):
    assert "async def home.call_service(domain: " in text(agent("search_tools", query="switch"))
    code = "import home\nawait home.call_service('light', 'turn_off', lamp)\n6 * 7"
    told = agent("execute_python", code=code, context={"lamp": "light.ceiling_lights"})
    assert json.loads(text(told))["return_value"] == 42
    assert home.state("light.ceiling_lights") == "off"
    assert ASSIST_TOKEN not in service.log + service.stdout


def test_a_file_gets_through_its_schema_and_no_base64_reaches_its_model(agent):
    code = """
import home
open("door.jpg", "wb").write(await home.camera("camera.demo_camera"))
open("note.txt").read()
"""
    told = agent("execute_python", code=code, files=[{"name": "note.txt", "text": "é"}])
    reply = json.loads(text(told))
    assert (reply["return_value"], reply["files"][0]["name"]) == ("é", "door.jpg")
    assert len(json.dumps(told)) < 2000 < reply["files"][0]["size"]


def test_our_timeout_reaches_it_before_its_own_even_from_the_queue(agent):
    code = "import time\nprint('begun')\ntime.sleep(60)"
    with ThreadPoolExecutor() as threads:  # One more than the service runs at once
        calls = [threads.submit(agent, "execute_python", code=code) for _ in range(3)]
    told = [call.result() for call in calls]
    assert all(one["isError"] for one in told)
    assert all("Execution timeout" in text(one) or "is busy" in text(one) for one in told)
    assert any("begun" in text(one) and "over 25 seconds" in text(one) for one in told)
