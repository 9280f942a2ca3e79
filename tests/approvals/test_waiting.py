"""What a run holds while it waits, and what ends the wait."""

import asyncio
import contextlib
import re
import signal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from executor_protocol import frames
from executor_protocol.messages import Call, Pause
from homeiq_executor.execution.admission import Admission
from tests.support import guests, sandboxes
from tests.support.calling import audit_line
from tests.support.owner import GUEST, UNLOCK, Owner, sent, serving, unlocking
from tests.support.service import eventually


def test_a_hang_up_withdraws_the_question(asking, owner, house):
    with sandboxes.send_request(asking, unlocking("hung-up"), tools=UNLOCK):
        [question] = owner.wait_for(1)
    owner.wait_for(0)
    assert owner.decide(question).status_code == 404
    eventually(lambda: not sandboxes.paused(asking), "the end of its sandbox")
    assert asking.value("1") == 1
    eventually(lambda: re.search(f'{question["id"]}.*"state":"withdrawn"', asking.stdout))
    assert not sent(house, "hung-up")


def test_a_crash_withdraws_the_question(asking, owner, house):
    with owner.asked_by(unlocking("crashed")) as (reply, question):
        sandboxes.send(signal.SIGKILL, eventually(lambda: sandboxes.paused(asking)))
        assert reply.result()["error_kind"] == "crashed"
    assert [call["outcome"] for call in reply.result()["tool_calls"]] == ["refused"]
    assert owner.decide(question).status_code == 404
    assert not sent(house, "crashed")


def test_a_stop_withdraws_the_question_and_still_replies(house, tmp_path):
    with serving(house, tmp_path) as service:
        code = f"try: {unlocking('stopped')}\nexcept ToolError: {unlocking('stopped again')}"
        connection = sandboxes.send_request(service, code, tools=UNLOCK)
        Owner(service).wait_for(1)
        assert service.stop() == 0
        status, reply = sandboxes.read_reply(connection)
    assert (status, "the service is stopping" in reply["error"]) == (200, True)
    assert not sent(house, "stopped")


def test_waiting_runs_are_bounded_and_one_caller_cannot_take_every_place(asking, owner):
    with contextlib.ExitStack() as stack:
        for count in (1, 2):
            stack.enter_context(sandboxes.send_request(asking, unlocking("held"), tools=UNLOCK))
            owner.wait_for(count)
        refused = asking.run(unlocking("third"), tools=UNLOCK)
        assert "MAX_WAITING_RUNS" in refused["error"]
        stack.enter_context(sandboxes.send_request(asking, unlocking("held"), GUEST, tools=UNLOCK))
        assert owner.wait_for(3)[-1]["caller"] == "guest"
        assert asking.value("6 * 7") == 42
        assert asking.http.get("/ready").status_code == 200
    owner.wait_for(0)


def test_code_that_never_waits_asks_nobody_and_its_clock_runs(asking, house):
    code = "import asyncio, door\nt = asyncio.create_task(door.unlock('spin'))\n"
    code += "await asyncio.sleep(0)\nwhile True: pass"
    reply = asking.run(code, tools=UNLOCK, timeout=0.5)
    assert reply["error_kind"] == "timeout"
    assert audit_line(asking, reply["request_id"])["event"] == "request"
    assert not sent(house, "spin")


def test_the_clock_goes_on_after_the_decision(owner):
    code = f"{unlocking('then-sleep')}\nimport time\ntime.sleep(999)"
    with owner.asked_by(code, timeout=3) as (reply, question):
        owner.decide(question)
    assert reply.result()["error_kind"] == "timeout"


@pytest.fixture(scope="module")
def escaped(asking):
    with guests.service_with("no-policy", "local", **asking.settings) as service:
        yield service


def forged(*messages):
    data = b"".join(map(frames.encode, messages))
    return {"raw": f"import os\nos.write(channel, {data!r})\nwhile True: pass"}


def test_a_guest_that_only_says_it_waits_is_frozen(escaped):
    context = forged(Call(1, "door.unlock", b'{"door":"liar"}'), Pause())
    owner = Owner(escaped)
    with owner.asked_by("0", context=context, timeout=3) as (reply, question):
        assert eventually(lambda: sandboxes.paused(escaped))
        owner.decide(question, approve=False)
    assert reply.result()["error_kind"] == "timeout"


def test_a_pause_without_a_call_ends_the_run(escaped):
    assert "paused with no new call" in escaped.run("0", context=forged(Pause()))["error"]


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["start", "advance", "cancel"]), st.integers(0, 5), st.integers(0, 2)
        )
    )
)
def test_lent_slots_never_raise_the_concurrency_and_all_come_back(steps):
    async def play():
        admission, tasks, gates, inside = Admission(2, 50, queue_timeout=999), [], [], []

        async def gate(counted):
            gates.append(opened := asyncio.Event())
            inside.extend([1] * counted)
            try:
                assert len(inside) <= 2
                await opened.wait()
            finally:
                gates.remove(opened)
                del inside[:counted]

        async def run(caller):
            with admission.queue_place(caller), await admission.run_slot(caller):
                await gate(1)
                async with admission.slot_released(caller):
                    await gate(0)
                await gate(1)

        for action, index, turns in steps:
            if action == "start":
                tasks.append(asyncio.create_task(run("ab"[index % 2])))
            elif action == "advance" and gates:
                gates[index % len(gates)].set()
            elif action == "cancel" and tasks:
                tasks[index % len(tasks)].cancel()
            for _ in range(turns):
                await asyncio.sleep(0)
        for _ in range(20 * len(tasks)):
            for opened in gates:
                opened.set()
            await asyncio.sleep(0)
        assert all(task.cancelled() or task.result() is None for task in tasks)
        last = [asyncio.create_task(run("a")) for _ in range(3)]
        await asyncio.sleep(0)
        assert (len(inside), admission.queued, any(task.done() for task in last)) == (2, 1, False)

    asyncio.run(play())
