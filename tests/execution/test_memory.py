"""What callers can make the controller hold, and for how long they can make others wait."""

import asyncio
import base64
import contextlib
import json
import os
import select
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import proctree
from homeiq_executor.errors import Refused
from homeiq_executor.execution.memory import MemoryBudget
from tests.support import sandboxes
from tests.support.sandboxes import read_reply, send_request
from tests.support.service import TOKEN, Service
from tests.support.stub import answering
from tests.support.toolfiles import write

MIB = 2**20
OTHER = "other-caller-Vb7Qn3Xk9Lm2"
ANSWER = json.dumps([{"w": n, "note": "x" * 980} for n in range(2000)]).encode()
ROWS = [[n, str(n)] for n in range(190_000)]  # 3 MB as text, and 35 MB as objects


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """Default limits, with a tool that answers 2 MB and a second caller."""
    with answering((200, {"Content-Type": "application/json"}, ANSWER)) as (url, _):
        tool = {"kind": "http", "description": "Big", "effect": "read", "private": True, "url": url}
        content = {"tools": {"big.get": tool}, "callers": {"b": {"token": OTHER, "tools": ["*"]}}}
        file = write(tmp_path_factory.mktemp("tools") / "tools.yaml", content)
        settings = {"TOOLS_FILE": file, "ENABLE_MCP_NETWORK_TOOLS": True, "EXECUTION_TIMEOUT": 200}
        with Service("local", **settings) as service:
            yield service


def peak_mib(service):
    return proctree.kib(service.process.pid, "VmHWM") / 1024


@contextlib.contextmanager
def growing_under(service, mib):
    Path(f"/proc/{service.process.pid}/clear_refs").write_text("5")  # Resets the peak
    before = peak_mib(service)
    yield
    assert peak_mib(service) - before < mib


@pytest.mark.parametrize(
    "code",
    [
        'x = "é€"*2000' + ' + "€é"*2000' * 300,
        "match x:\n case [" + ",".join(f"a{n:x}" for n in range(1700)) + "]: pass",
    ],
    ids=["folded-constants", "many-captures"],
)
def test_source_that_swells_a_compiler_swells_only_its_sandbox(busy, code):
    with growing_under(busy, 30):
        reply = busy.run(code)
    # At the limit CPython stops folding constants, and the run may then just fit.
    assert reply["error_kind"] == "memory" or (reply["success"] and reply["memory_used_mb"] > 120)


def test_large_json_is_never_built_as_objects_in_the_controller(busy):
    with growing_under(busy, 25):
        assert busy.value("rows[-60000:][:50000]", context={"rows": ROWS}) == ROWS[-60000:][:50000]
        junk = busy.post("1", context={"rows": ["ab"] * 1_500_000})
        assert (junk.status_code, "MAX_CONTEXT_BYTES" in junk.text) == (413, True)


def test_small_requests_are_served_while_a_large_one_is_parsed(busy):
    name = proctree.status(busy.process.pid)["Name"]
    busy.wait_for_pool()
    usual = set(proctree.named(busy.process.pid, name))
    parsers = set()
    while not parsers:  # Until one is caught at its work
        large = send_request(busy, "len(rows)", context={"rows": ROWS})
        while not parsers and not select.select([large], [], [], 0)[0]:
            parsers = set(proctree.named(busy.process.pid, name)) - usual
    sandboxes.send(signal.SIGSTOP, parsers)
    assert (busy.http.get("/ready").status_code, busy.value("6 * 7")) == (200, 42)
    sandboxes.send(signal.SIGCONT, parsers)
    assert read_reply(large)[1]["return_value"] == len(ROWS)


def test_thirty_large_answers_at_once_slow_down_and_succeed(busy):
    code = """
import asyncio, big
async def count(): return len(await big.get())
await asyncio.gather(*(count() for _ in range(30)))
"""
    with growing_under(busy, 80):
        assert busy.value(code) == [2000] * 30


def test_uploads_answers_and_unread_replies_together_stay_under_300_mib(busy):
    upload = json.dumps(
        {
            "code": "len(open('a', 'rb').read())",
            "files": [{"name": "a", "content": base64.b64encode(os.urandom(32 * MIB)).decode()}],
        }
    )
    context = json.dumps({"code": "len(rows)", "context": {"rows": ROWS}})
    answers = json.dumps({"code": "len(tools['big.get'].run())"})
    expected = {upload: 32 * MIB, context: len(ROWS), answers: 2000}

    def ask(body, token):
        with busy.client(token) as client:
            response = client.post("/execute", content=body)
        if response.status_code != 429:
            assert response.json()["return_value"] == expected[body]
        return response.status_code

    make = "open('b', 'wb').write(bytes(30 * 2**20))"
    with send_request(busy, make) as unread, ThreadPoolExecutor(16) as callers:
        assert unread.recv(1, socket.MSG_PEEK)
        bodies = [upload, context, upload, context, answers, context] * 3
        statuses = list(callers.map(ask, bodies, [TOKEN, OTHER, OTHER] * 6))
        assert set(statuses) == {200, 429}
        assert ask(upload, OTHER) == 200
        assert read_reply(unread)[1]["files"][0]["size"] == 30 * MIB
    assert peak_mib(busy) < 300


def test_unread_replies_hold_up_their_own_caller_and_no_other(busy):
    code = "open('b', 'wb').write(bytes(32 * 2**20))"
    with send_request(busy, code) as unread, busy.client(OTHER) as other:
        assert unread.recv(1, socket.MSG_PEEK)
        waited = busy.run(code, timeout=3)
        assert (waited["error_kind"], waited["files"]) == ("timeout", [])
        assert other.post("/execute", json={"code": code}).json()["files"][0]["size"] == 32 * MIB
    assert busy.run(code)["files"][0]["size"] == 32 * MIB


def test_a_caller_whose_unread_replies_pass_its_share_may_make_no_more():
    budget = MemoryBudget(48 * MIB, 32 * MIB)
    with budget.account("a") as unread, budget.account("a") as own, budget.account("b") as other:
        unread.reply.set(49 * MIB)
        other.refuse_if_overdrawn()
        with pytest.raises(Refused, match="too much data"):
            own.refuse_if_overdrawn()


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 32 * MIB)), max_size=12))
def test_the_budget_is_never_passed_and_all_who_wait_are_served(wishes):
    async def scenario():
        budget, served = MemoryBudget(48 * MIB, 32 * MIB), []

        async def request(caller, size):
            with budget.account(caller) as account:
                with contextlib.suppress(Refused):
                    account.request.grow_or_refuse(size)
                await account.reply.reserve(size)
                assert budget.held <= (64 + 72) * MIB + len(wishes) * MIB // 2
                await asyncio.sleep(0)
            served.append(size)

        await asyncio.gather(*(request(*wish) for wish in wishes))
        assert (len(served), budget.held) == (len(wishes), 0)

    asyncio.run(scenario())


def test_a_large_result_comes_whole_over_mcp_without_being_built(busy):
    arguments = {"code": "[[n, 'é\"\\\\\\n'] for n in range(50000)]"}
    params = {"name": "execute_python", "arguments": arguments}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    assert busy.http.post("/mcp", json=message | {"method": "tools/list"}).status_code == 200
    with growing_under(busy, 15):
        result = busy.http.post("/mcp", json=message).json()["result"]
    expected = [[n, 'é"\\\n'] for n in range(50000)]
    assert result["structuredContent"]["return_value"] == expected
    assert json.loads(result["content"][0]["text"])["return_value"] == expected


def test_a_runs_data_is_freed_as_it_ends_and_not_at_some_later_collection():
    uncollected = "import gc; gc.disable(); from homeiq_executor.cli import main; main()"
    request = {"code": "open('out', 'wb').write(bytes(5 * 2**20))"}
    request["files"] = [{"name": "in", "text": "x" * 5 * MIB}]
    with Service("local", (sys.executable, "-c", uncollected, "serve"), POOL_SIZE=1) as service:
        sizes = []
        for accept in ["application/json", "application/x-ndjson"] * 6:
            assert service.http.post(
                "/execute", json=request, headers={"Accept": accept}
            ).is_success
            service.wait_for_pool()
            sizes.append(proctree.kib(service.process.pid, "RssAnon") / 1024)
    assert min(sizes[-2:]) - max(sizes[:2]) < 10
