"""Drives real runs through a scripted guest, with all that can meet a call, in any order."""

import asyncio
import contextlib
import json
import logging
from collections import Counter
from typing import Any

from hypothesis import given, settings
from hypothesis import strategies as st

from executor_protocol import messages
from homeiq_executor.calls.broker import Broker, Catalogue
from homeiq_executor.errors import Refused
from homeiq_executor.events import CallChanged, Events, Finished
from homeiq_executor.execution import intake
from homeiq_executor.execution.executor import Executor
from homeiq_executor.record import Origin
from homeiq_executor.schemas import ExecuteRequest
from homeiq_executor.settings import Settings
from homeiq_executor.tools.call_context import Unparsed
from homeiq_executor.tools.callers import Caller
from homeiq_executor.tools.failures import Transient
from homeiq_executor.tools.redaction import Redactor
from homeiq_executor.tools.tool import Tool

SETTINGS = Settings(
    admin_token="admin",
    enable_mcp_network_tools=True,
    allowed_imports="strict",
    execution_timeout=9999,
    approval_timeout=9999,
    queue_timeout=9999,
    pool_size=0,
    max_concurrent_executions=2,
    max_waiting_runs=3,
)
CALLER = Caller("caller", ("door.unlock", "door.light"), token="token")


class Door(Tool):
    world: Any

    async def call(self, arguments, context):
        self.world.sent.append(arguments)
        await self.world.upstream.wait()
        if arguments["n"] % 3 == 0:
            raise Transient("busy")
        return Unparsed(1, lambda: 1)


class Guest:
    """A sandbox and its link. The test says what it sends."""

    alive = True

    def __init__(self):
        self.link, self.inbox = self, asyncio.Queue()
        self.open, self.answers = set(), 0
        self.frozen = self.paused = self.changed = self.has_code = self.destroyed = False

    def send(self, message):
        self.has_code = True
        if isinstance(message, messages.Answer):
            self.open.remove(message.id)
            self.answers, self.changed = self.answers + 1, True
        self.paused &= not isinstance(message, messages.Resume)

    async def receive(self):
        if (message := await self.inbox.get()) is None:
            raise EOFError
        return message

    def call(self, name, number):
        if len(self.open) < 8 and not self.paused:
            self.open.add(number)
            self.changed = True
            self.inbox.put_nowait(messages.Call(number, name, json.dumps({"n": number}).encode()))

    def wait(self):
        if self.open and self.changed and not self.paused:
            self.changed, self.paused = False, True
            self.inbox.put_nowait(messages.Pause(self.answers))

    def set_frozen(self, *, frozen):
        self.frozen = frozen

    def on_activity(self, callback):
        pass

    async def drain(self):
        pass

    async def destroy(self):
        self.destroyed = True


class World:
    """The backend, the upstream, the callers and the owner."""

    isolation, loaded = "process", True

    def __init__(self):
        self.templates = {"lean": self}
        self.guests, self.tasks, self.records, self.sent = [], [], [], []
        self.shown, self.approved, self.revoked = {}, set(), set()
        self.upstream = asyncio.Event()
        self.numbers, self.failing = 0, None
        events = Events(lambda _: self.fail("listener"), self.see)
        self.executor = Executor(SETTINGS, self, Broker(self.catalogue()), events)

    async def open(self):
        pass

    load = close = start_for_command = open

    def prestart_process(self):
        pass

    async def start(self):
        self.guests.append(guest := Guest())
        return guest

    def catalogue(self, *, revoked=False):
        door = {"kind": "door", "description": "A door", "effect": "write", "world": self}
        door["input"] = {"properties": {"seconds": {"default": 5}}}
        tools = {"door.unlock": Door(**door, approval=True), "door.light": Door(**door)}
        return Catalogue(tools, {} if revoked else {CALLER.token: CALLER}, Redactor([]))

    def fail(self, where):
        if self.failing == where:
            raise RuntimeError(where)

    def see(self, event):
        if isinstance(event, Finished):
            self.records.append(event.record)
        elif isinstance(event, CallChanged) and event.question:
            self.shown[event.question.arguments["n"]] = event.question.arguments

    async def run(self):
        request = intake.compact(ExecuteRequest(code="0", tools=list(CALLER.grants)), SETTINGS)
        with (
            contextlib.suppress(Refused),
            self.executor.admitted(CALLER, Origin("", "", "")) as ticket,
        ):
            await self.executor.start(ticket, request, lambda _: self.fail("emit")).result()

    def running(self):
        return [guest for guest in self.guests if guest.has_code and not guest.destroyed]

    def step(self, action, index):
        def pick(among):
            return [among[index % len(among)]] if among else []

        approvals = self.executor.approvals
        if action == "start":
            self.tasks.append(asyncio.create_task(self.run()))
        elif action in ("reload", "revoke"):
            if action == "revoke":
                self.revoked |= {one.arguments["n"] for one in approvals.waiting.values()}
            self.executor.reload(self.catalogue(revoked=action == "revoke"))
        elif action in ("listener", "emit"):
            self.failing = action if index % 2 else None
        elif action == "answer":
            self.upstream.set()
            self.upstream.clear()
        for task in pick(self.tasks) if action == "hang up" else ():
            task.cancel()
        for run in pick(sorted(self.executor.runs.values(), key=lambda run: run.origin.received)):
            if action == "cancel run":
                run.cancel("so")
        for question_id, question in pick(list(approvals.waiting.items())):
            if action == "expire":
                approvals._calls[question_id].expire(0)
            elif action in ("approve", "deny"):
                accepted = approvals.decide(question_id, approve=action == "approve", by="owner")
                if accepted and action == "approve":
                    self.approved.add(question.arguments["n"])
        for guest in pick(self.running()):
            self.guest_step(guest, action, index)

    def guest_step(self, guest, action, index):
        if action in ("ask", "ask and wait", "light"):  # Only odd numbers need approval.
            self.numbers += 2
            asks = action != "light"
            guest.call("door.unlock" if asks else "door.light", self.numbers + asks)
        if action in ("wait", "ask and wait"):
            guest.wait()
        elif action == "cancel call" and guest.open:
            guest.inbox.put_nowait(messages.Cancel(sorted(guest.open)[index % len(guest.open)]))
        elif action in ("end", "crash"):
            guest.inbox.put_nowait(messages.Done() if action == "end" else None)


ACTIONS = [
    *["ask and wait", "approve"] * 5,
    *("ask and wait", "deny", "expire"),
    *("start", "ask", "light", "wait", "cancel call", "end", "crash", "answer", "deny", "expire"),
    *("cancel run", "hang up", "reload", "revoke", "listener", "emit"),
]
STEPS = st.lists(
    st.tuples(st.sampled_from(ACTIONS), st.integers(0, 5), st.sampled_from([0, 1, 2, 12, 12])),
    min_size=8,
    max_size=40,
)


async def turns(count):
    for _ in range(count):
        await asyncio.sleep(0)


async def play(steps):
    world, lost = World(), []
    asyncio.get_running_loop().set_exception_handler(lambda _loop, context: lost.append(context))
    async with world.executor.running():
        for action, index, count in [("start", 0, 20), ("start", 0, 20), *steps]:
            world.step(action, index)
            await turns(count)
            assert all(one["n"] in world.approved for one in world.sent if one["n"] % 2)
        # From here on the owner lets everything expire, and each guest ends once it can.
        world.upstream.set()
        async with asyncio.timeout(60):
            while not all(task.done() for task in world.tasks):
                world.step("expire", 0)
                for guest in world.running():
                    if not (guest.frozen or guest.paused):
                        guest.inbox.put_nowait(messages.Done())
                await asyncio.sleep(0)
            await world.executor.drain(60)
        await turns(3)
    assert not lost
    return world


def test_a_call_is_sent_at_most_once_as_shown_after_its_own_approval_and_every_run_ends(caplog):
    caplog.set_level(logging.CRITICAL)
    seen = Counter()

    @settings(max_examples=150)
    @given(STEPS)
    def check(steps):
        world = asyncio.run(play(steps))
        numbers = [arguments["n"] for arguments in world.sent]
        assert len(numbers) == len(set(numbers))
        assert {number for number in numbers if number % 2} == world.approved
        assert not world.approved & world.revoked
        assert all(one == world.shown[one["n"]] for one in world.sent if one["n"] % 2)
        assert all(task.cancelled() or task.result() is None for task in world.tasks)
        assert all(guest.destroyed for guest in world.guests)
        executor = world.executor
        assert (executor.approvals.waiting, executor.runs, executor.memory.held) == ({}, {}, 0)
        calls = [call.entry for record in world.records for call in record.calls]
        assert all(call.ended for call in calls)
        assert sum(call.outcome != "refused" for call in calls) >= len(numbers)
        approved = [call.outcome for call in calls if call.approval == "approved"]
        assert (len(approved), set(approved) - {"ok", "error"}) == (len(world.approved), set())
        seen.update(one.state for one in executor.approvals.ended())

    check()
    assert min(seen[state] for state in ("approved", "denied", "expired", "withdrawn")) > 5


def test_an_exception_while_asking_thaws_the_run_and_withdraws_the_question():
    async def fail_to_ask():
        world = World()
        world.executor.admission.slot_released = None
        async with world.executor.running():
            for action in ("start", "ask and wait"):
                world.step(action, 1)
                await turns(30)
            [guest], [ended] = world.guests, world.executor.approvals.ended()
            assert (ended.state, guest.frozen, guest.paused) == ("withdrawn", False, False)
            world.step("end", 0)
            await world.tasks[0]

    asyncio.run(fail_to_ask())
