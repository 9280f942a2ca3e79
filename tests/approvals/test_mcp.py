"""A run that waits, as MCP clients see it."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.calling import hanging_up, mcp_client
from tests.support.owner import GUEST, sent, unlocking

STREAMS = {"Accept": "application/json, text/event-stream", "X-Executor-Token": GUEST}


def message(code, **more):
    params = {"name": "execute_python", "arguments": {"code": code}, **more}
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_sdks_client_hears_progress_and_then_the_result(asking, owner, mode):
    heard = []

    async def approve(_progress, _total, text):
        heard.append(text)
        for question in owner.waiting():
            owner.decide(question)

    async with mcp_client(f"{asking.url}/mcp", {"X-Executor-Token": GUEST}, mode) as client:
        arguments = {"code": unlocking("mcp")}
        result = await client.call_tool("execute_python", arguments, progress_callback=approve)
    assert heard[0] == "Waiting for the owner to approve door.unlock"
    assert result.structured_content["tool_calls"][0]["approval"] == "approved"


def test_a_hang_up_during_progress_withdraws_the_question(asking, owner, house):
    with hanging_up(
        asking, "/mcp", message(unlocking("mcp-gone"), _meta={"progressToken": 0}), STREAMS
    ):
        owner.wait_for(1)
    owner.wait_for(0)
    assert not sent(house, "mcp-gone")


def test_home_assistants_question_expires_before_it_gives_up_and_its_reply_is_json(asking, owner):
    headers = STREAMS | {"User-Agent": "HomeAssistant/2026.12.2"}
    with ThreadPoolExecutor(1) as thread:
        reply = thread.submit(
            asking.http.post, "/mcp", json=message(unlocking("a")), headers=headers
        )
        [question] = owner.wait_for(1)
        assert datetime.fromisoformat(question["expires"]) < datetime.now(UTC) + timedelta(
            seconds=25
        )
        owner.decide(question, approve=False)
    assert "denied" in json.loads(reply.result().json()["result"]["content"][0]["text"])["error"]
