"""Tools from inside a real sandbox, on one service that has a single turn and a single spare."""

import signal
import time

import pytest

from tests.programs.keeping import run, save, shown
from tests.support import catalogue, sandboxes
from tests.support.calling import mcp_client, outcomes
from tests.support.house import ROWS
from tests.support.owner import UNLOCK, Owner, door_tools, sent, unlocking
from tests.support.service import ADMIN_TOKEN, PATIENCE, Service, eventually
from tests.support.toolfiles import write

SUMMARY = """
import house
rows = await house.do("rows", entity)
{"rows": len(rows), "mean": sum(row["_value"] for row in rows) / len(rows)}
"""


@pytest.fixture(scope="module")
def narrow(isolation, house, tmp_path_factory):
    content = {"tools": catalogue.everywhere(house) | door_tools(house)}
    with Service(
        isolation,
        TOOLS_FILE=write(tmp_path_factory.mktemp("tools") / "tools.yaml", content),
        ENABLE_MCP_NETWORK_TOOLS=True,
        EXECUTION_TIMEOUT=PATIENCE,
        MAX_CONCURRENT_EXECUTIONS=1,
        POOL_SIZE=1,
        STATE_DIR=tmp_path_factory.mktemp("state") / "state",
        ADMIN_TOKEN=ADMIN_TOKEN,
        APPROVAL_TIMEOUT=PATIENCE,
        **catalogue.SECRETS,
    ) as service:
        yield service


async def test_ten_thousand_rows_become_a_short_summary_through_the_sdk_client(narrow):
    async with mcp_client(f"{narrow.url}/mcp") as client:
        arguments = {"code": SUMMARY, "context": {"entity": "sensor.power"}}
        result = await client.call_tool("execute_python", arguments)
    reply = result.structured_content
    assert reply["return_value"] == {"rows": ROWS, "mean": 49.5}, reply
    assert reply["isolation"] == "process"
    assert outcomes(reply) == ["ok"]
    assert len(result.content[0].text) < 300


@pytest.mark.both
def test_gather_runs_calls_together(narrow):
    # The stand-in answers none of them until eight are waiting.
    code = """
import asyncio, house
await asyncio.gather(*(house.do(action="together", tag=str(n)) for n in range(16)))
"""
    assert narrow.value(code) == [str(n) for n in range(16)]


@pytest.mark.both
def test_bytes_arrive_whole_and_run_may_be_awaited(narrow):
    code = """
picture = await tools["house.do"].run("bytes", "x", type="image/jpeg", hex=bytes(range(256)).hex())
picture == bytes(range(256))
"""
    assert narrow.value(code) is True


def test_a_forgotten_await_fails_the_run(narrow):
    code = "import house\nasync def main():\n    await house.do('echo', 'x')\nmain()\nprint('done')"
    assert "main() on line 4 was never awaited" in narrow.run(code)["error"]


@pytest.mark.both
def test_python_tools_do_not_deadlock_a_full_pool(narrow):
    code = """
import asyncio, stats
first = tools["stats.spread"].run(values=[2, 4, 4, 4, 5, 5, 7, 9])
[first, *await asyncio.gather(stats.spread(values=[1]), stats.spread(values=[1, 3]))]
"""
    assert narrow.value(code) == [
        {"mean": 5, "deviation": 2},
        {"mean": 1, "deviation": 0},
        {"mean": 2, "deviation": 1},
    ]


@pytest.mark.both
def test_a_run_waits_for_approval_longer_than_its_timeout_while_others_go_on(narrow, house):
    owner, timeout = Owner(narrow), 20 if narrow.isolation == "firecracker" else 3
    code = f"import asyncio, door\n(await asyncio.wait_for(door.unlock('late'), {timeout}))['json']"
    narrow.wait_for_pool()
    with owner.asked_by(code, timeout=timeout) as (reply, question):
        asked = time.monotonic()
        assert len(eventually(lambda: sandboxes.paused(narrow))) == 1
        assert narrow.value("6 * 7") == 42
        time.sleep(max(0, asked + timeout + 1 - time.monotonic()))
        assert not sent(house, "late")
        owner.decide(question)
    assert reply.result()["return_value"] == {"door": "late", "seconds": 5}, reply.result()
    assert reply.result()["execution_time"] < timeout


@pytest.mark.both
def test_a_frozen_sandbox_ends_when_its_caller_hangs_up(narrow, house):
    owner = Owner(narrow)
    with sandboxes.send_request(narrow, unlocking("left"), tools=UNLOCK):
        owner.wait_for(1)
        eventually(lambda: sandboxes.paused(narrow))
    owner.wait_for(0)
    assert narrow.wait_for_pool()["failures"] == 0
    assert (sandboxes.paused(narrow), sent(house, '"left"')) == ([], [])


@pytest.mark.both
def test_a_sandbox_that_was_thawed_is_frozen_again_and_can_die_so(narrow, house):
    owner = Owner(narrow)
    with owner.asked_by(f"{unlocking('thawed')}\n{unlocking('killed')}") as (reply, first):
        owner.decide(first)
        eventually(lambda: sent(house, "thawed"))
        owner.wait_for(1)
        sandboxes.send(signal.SIGKILL, eventually(lambda: sandboxes.paused(narrow)))
        assert reply.result()["error_kind"] == "crashed"
    assert (outcomes(reply.result()), sent(house, "killed")) == (["ok", "refused"], [])


@pytest.mark.both
def test_a_program_is_woken_in_a_new_sandbox_and_writes(narrow, house, isolation):
    code = """
from datetime import timedelta
state["kinds"] = [*state.get("kinds", []), trigger and trigger["kind"]]
if trigger:
    tools["door.switch"].run(domain="light", by="its wake")
else:
    wake(timedelta(seconds=1))
"""
    save(narrow, "woken", code, tools=["door.switch"], when=[{"trigger": "wake"}])
    assert run(narrow, "woken").json()["isolation"] == {"local": "process"}.get(
        isolation, "microvm"
    )
    eventually(lambda: shown(narrow, "woken")["state"] == {"kinds": [None, "wake"]})
    assert (len(sent(house, "its wake")), shown(narrow, "woken")["next_wake"]) == (1, None)
