"""The pool and the queue before it, as a state machine on a loop whose time and steps we own."""

import asyncio
import time

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from homeiq_executor.errors import Refused
from homeiq_executor.execution.admission import Admission
from homeiq_executor.execution.pool import Pool, Unavailable
from homeiq_executor.sandbox.base import StartError

CONCURRENCY, QUEUE, PARALLEL = 2, 3, 2
INDEX = st.integers(0, 5)


class SteppedLoop(asyncio.SelectorEventLoop):
    now = 0.0

    def time(self):
        return self.now

    def step(self, times=1):
        for _ in range(times):
            self.call_soon(self.stop)
            self.run_forever()


class FakeSandbox:
    def __init__(self, world):
        self.world, self.link = world, self
        self.alive, self.runs, self.callback = True, 0, None

    def on_activity(self, callback):
        self.callback = callback

    async def destroy(self):
        self.callback = None
        await self.world.gate(can_fail=False)
        self.world.sandboxes.remove(self)


class World:
    """Every start, warm-up, run and teardown waits at a gate until the test opens it."""

    def __init__(self, target):
        self.loop = SteppedLoop()
        self.errors = []
        self.loop.set_exception_handler(lambda _loop, context: self.errors.append(context))
        self.gates, self.sandboxes, self.requests = [], [], []
        self.starts, self.starting, self.running = [], 0, 0
        self.arrived, self.admitted = [], []
        self.capacity = target + CONCURRENCY
        self.admission = Admission(CONCURRENCY, QUEUE, queue_timeout=30)
        self.pool = Pool(
            self.load,
            self.start,
            lambda _sandbox: self.gate(),
            target=target,
            capacity=self.capacity,
            parallel_starts=PARALLEL,
        )
        self.loop.call_soon(self.pool.fill)

    async def gate(self, can_fail=True):
        entry = (self.loop.create_future(), can_fail)
        self.gates.append(entry)
        await entry[0]

    def open(self, index, *, fail=False):
        self.gates = [entry for entry in self.gates if not entry[0].done()]
        if self.gates:
            future, can_fail = self.gates[index % len(self.gates)]
            future.set_exception(
                StartError("injected")
            ) if fail and can_fail else future.set_result(None)

    async def load(self):
        pass

    async def start(self):
        self.starts.append(self.loop.now)
        self.starting += 1
        try:
            await self.gate()
        finally:
            self.starting -= 1
        self.sandboxes.append(FakeSandbox(self))
        return self.sandboxes[-1]

    async def serve(self, number, caller):
        with self.admission.queue_place(caller):
            self.arrived.append(number)
            with await self.admission.run_slot(caller):
                self.admitted.append(number)
                slot, _ = await self.pool.take()
                with self.pool.using(slot) as sandbox:
                    sandbox.runs += 1
                    assert sandbox.runs == 1
                    assert sandbox in self.sandboxes
                    self.running += 1
                    try:
                        await self.gate(can_fail=False)
                    finally:
                        self.running -= 1
                    return sandbox

    def request(self, caller="a"):
        self.requests.append(self.loop.create_task(self.serve(len(self.requests), caller)))
        return self.requests[-1]

    def settle(self, rounds=60, seconds=0.5):
        for _ in range(rounds):
            self.loop.step(3)
            for _ in list(self.gates):
                self.open(0)
            self.loop.now += seconds

    def close(self):
        closing = self.loop.create_task(self.pool.close())
        self.settle(10)
        closing.result()
        self.loop.close()


class PoolMachine(RuleBasedStateMachine):
    world = None

    @initialize(target_size=st.integers(0, 3), warm=st.booleans())
    def begin(self, target_size, warm):
        self.world = World(target_size)
        self.world.settle(10 * warm)

    @rule(caller=st.sampled_from("abc"), steps=st.integers(0, 2))
    def request(self, caller, steps):
        self.world.request(caller)
        self.world.loop.step(steps)

    @rule(steps=st.integers(0, 2))
    def come_early(self, steps):
        self.world.requests.append(self.world.loop.create_task(self.world.pool.wait_until_ready()))
        self.world.loop.step(steps)

    @rule(index=INDEX, steps=st.integers(0, 2))
    def cancel(self, index, steps):
        if waiting := [request for request in self.world.requests if not request.done()]:
            waiting[index % len(waiting)].cancel()
        self.world.loop.step(steps)

    @rule(index=INDEX, fail=st.sampled_from([False, False, True]), steps=st.integers(0, 3))
    def proceed(self, index, fail, steps):
        self.world.open(index, fail=fail)
        self.world.loop.step(steps)

    @rule(index=INDEX)
    def die(self, index):
        if self.world.sandboxes:
            sandbox = self.world.sandboxes[index % len(self.world.sandboxes)]
            sandbox.alive = False
            self.world.loop.call_soon(lambda: sandbox.callback and sandbox.callback())
            self.world.loop.step()

    @rule(seconds=st.sampled_from([0, 0.02, 1, 31, 601]))
    def wait(self, seconds):
        self.world.loop.now += seconds
        self.world.loop.step()

    @invariant()
    def no_bound_is_passed(self):
        world = self.world
        assert len(world.sandboxes) + world.starting <= world.capacity
        assert world.starting <= PARALLEL
        assert world.running <= CONCURRENCY
        assert world.admission.queued <= QUEUE
        assert world.errors == []

    def teardown(self):
        """Once faults stop, everyone is answered, the pool is full, and closing loses nothing."""
        if not (world := self.world):
            return
        world.settle()
        for request in world.requests:
            assert request.cancelled() or isinstance(
                request.exception(), Refused | Unavailable | None
            )
        last = [world.request() for _ in range(CONCURRENCY + QUEUE)]
        world.settle(40)
        assert len({request.result() for request in last}) == len(last)
        assert world.admitted[-len(last) :] == world.arrived[-len(last) :]
        assert len(world.sandboxes) == world.pool.count("ready") >= world.pool.target
        assert all(sandbox.alive and not sandbox.runs for sandbox in world.sandboxes)
        world.close()
        assert (world.sandboxes, world.errors) == ([], [])


TestPool = PoolMachine.TestCase
TestPool.settings = settings(max_examples=150, stateful_step_count=40)


def test_refills_back_off_and_recover():
    world = World(target=1)
    for _ in range(1200):
        world.loop.step(2)
        world.open(0, fail=True)
        world.loop.step(3)
        world.loop.now += 0.05
    pauses = [
        later - earlier for earlier, later in zip(world.starts, world.starts[1:], strict=False)
    ]
    assert pauses[:9] == pytest.approx([0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 10, 10], abs=0.11)
    assert not world.pool.can_serve
    world.settle()
    assert (world.pool.can_serve, world.pool.count("ready")) == (True, 1)
    world.close()


def test_sandbox_whose_clock_the_host_has_left_behind_is_not_used(monkeypatch):
    world = World(target=1)
    world.settle(10)
    (stale,) = world.sandboxes
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() + 3600)
    request = world.request()
    world.settle(10)
    assert request.result() is not stale
    assert stale not in world.sandboxes
    world.close()
