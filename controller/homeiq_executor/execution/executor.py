"""The sandboxes, the queue and the runs of one service."""

import asyncio
import contextlib
import functools
import secrets
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, replace
from typing import Any

from executor_guest.policy.imports import PACKAGES
from homeiq_executor import __version__
from homeiq_executor.calls.approvals import Approvals
from homeiq_executor.calls.broker import Broker, Catalogue
from homeiq_executor.errors import Reason, Refused, SetupError
from homeiq_executor.events import Emit, Events, Finished
from homeiq_executor.execution import intake, timezones
from homeiq_executor.execution.admission import Admission, RateLimiter
from homeiq_executor.execution.commands import Commands
from homeiq_executor.execution.memory import Account, MemoryBudget
from homeiq_executor.execution.pool import Unavailable
from homeiq_executor.execution.run import Run
from homeiq_executor.execution.samples import Samples
from homeiq_executor.execution.spec import Keeper, Program, Resources, RunSpec
from homeiq_executor.execution.supply import TemplatePool
from homeiq_executor.record import Origin, Record
from homeiq_executor.sandbox.base import Backend
from homeiq_executor.schemas import ExecuteReply, ExecuteRequest, PoolReport
from homeiq_executor.settings import Settings
from homeiq_executor.tools.call_context import WIRE_FACTOR, CallContext
from homeiq_executor.tools.callers import TRIGGER, Caller
from homeiq_executor.tools.failures import CallRefused

_PYTHON_TOOLS = Caller("(python tool)", ("*",))
_LAST_REPLIES_SECONDS = 2


@dataclass
class Ticket:
    """One request's place in the queue and share of memory, and its run once it has one."""

    caller: Caller
    origin: Origin
    memory: Account
    run: Run | None = None


class Executor:
    def __init__(
        self,
        settings: Settings,
        backend: Backend,
        broker: Broker,
        events: Events,
        keeper: Keeper | None = None,
    ) -> None:
        self.settings = settings
        self.backend = backend
        self.broker = broker
        self.events = events
        self.runs: dict[str, Run] = {}  # By id. Each stays until the store has its end.
        self.draining = False  # Still serving, while a balancer learns that it will stop
        self._finishing: set[asyncio.Task[None]] = set()
        self._rate = RateLimiter(settings.rate_limit_per_minute)
        concurrency = settings.max_concurrent_executions
        tool_slots = asyncio.Semaphore(concurrency)
        self._commands = Commands(backend, tool_slots, settings, self.time_zone)
        self.memory = MemoryBudget(
            intake.max_body_bytes(settings),
            max(settings.max_files_bytes, WIRE_FACTOR * settings.max_tool_result_bytes),
        )
        self.admission = Admission(
            concurrency, settings.max_queued_executions, settings.queue_timeout
        )
        self.approvals = Approvals(settings.max_waiting_runs, events)
        self.supplies = {
            name: TemplatePool(settings, name, template)
            for name, template in backend.templates.items()
        }
        self.pool = self.supplies["lean"].pool
        self._shared = Resources(
            settings=settings,
            isolation=backend.isolation,
            supplies=self.supplies,
            admission=self.admission,
            tool_slots=tool_slots,
            broker=broker,
            tool_context=CallContext(
                settings.max_tool_result_bytes, self._run_snippet, self._commands.run
            ),
            approvals=self.approvals,
            keeper=keeper,
            run_times=Samples(),
        )

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Open the backend and fill the lean pool. Afterwards no sandbox is left."""
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(self.backend.close)
            await self.backend.open()
            for supply in self.supplies.values():
                stack.push_async_callback(supply.pool.close)
            stack.push_async_callback(self._commands.pool.close)
            self.pool.fill()
            yield

    async def wait_until_working(self) -> None:
        """Return once a lean sandbox is ready, and start the packages' template behind it.

        Raises `SetupError` with the cause.
        """
        if not self.pool.target:
            with contextlib.suppress(Unavailable), self.pool.using((await self.pool.take())[0]):
                pass
        while not self.pool.was_ready:
            if not self.pool.can_serve:
                raise SetupError(self.why_unavailable())
            await asyncio.sleep(0.02)
        for supply in self.supplies.values():
            supply.pool.fill()

    @property
    def packages_are_failing(self) -> bool:
        supply = self.supplies.get("packages")
        return supply is not None and supply.pool.failures_in_a_row > 0

    @property
    def imports(self) -> list[str]:
        """The modules that code can really import here."""
        lacking = () if "packages" in self.supplies else PACKAGES
        return [name for name in self.settings.importable if name not in lacking]

    async def time_zone(self) -> str:
        """The zone of a run's clock."""
        return await timezones.current(self.settings, self.broker.tools)

    def why_unavailable(self) -> str:
        """For the operator alone: the cause may name paths of this host."""
        failures = (supply.pool.last_failure for supply in self.supplies.values())
        return " ".join(["No sandbox can be made.", *(f.cause for f in failures if f)])

    def reload(self, catalogue: Catalogue) -> None:
        self.broker.catalogue = catalogue
        self.approvals.withdraw_revoked()

    async def drain(self, seconds: float) -> None:
        """Admit and ask no more, and wait for the runs. Any that takes too long is cancelled."""
        self.approvals.close("the service is stopping")
        for patience in (seconds, _LAST_REPLIES_SECONDS):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(patience):
                    await self.admission.close()
                    if self._finishing:
                        await asyncio.wait(self._finishing)
                    return
            for run in list(self.runs.values()):
                run.cancel("the service is stopping")

    def live_records(self) -> list[Record]:
        return [run.record() for run in self.runs.values()]

    def forget(self, run_id: str) -> bool:
        """Keep a run from being listed or saved again. Returns whether it was still here."""
        if (run := self.runs.get(run_id)) and not run.record().outcome:
            raise Refused(Reason.CONFLICT, "That run has not ended yet")
        return self.runs.pop(run_id, None) is not None

    @contextlib.contextmanager
    def admitted(self, caller: Caller, origin: Origin) -> Iterator[Ticket]:
        """Admit one request, before its body is read. Send its reply within the block.

        The end of the block abandons its run, if that is still going on. The run then keeps the
        ticket until it is over.
        """
        if caller is not TRIGGER:  # Each of its programs has a limit of its own.
            self._rate.count(caller.name)
        with contextlib.ExitStack() as held:
            held.enter_context(self.admission.queue_place(caller.name))
            ticket = Ticket(caller, origin, held.enter_context(self.memory.account(caller.name)))
            try:
                yield ticket
            finally:
                if ticket.run:
                    ticket.run.abandon("the run ended")
                    # aiohttp writes the reply before it next yields, so `_finish` runs after that.
                    task = asyncio.create_task(self._finish(ticket.run, held.pop_all()))
                    self._finishing.add(task)
                    task.add_done_callback(self._finishing.discard)

    async def read(self, body: bytes | bytearray, origin: Origin) -> intake.Request:
        parse = functools.partial(intake.read_request, body, self.settings)
        with origin.timed("check"):
            return await intake.off_the_loop(parse, len(body), self.settings)

    def start(
        self,
        ticket: Ticket,
        request: intake.Request,
        listener: Emit | None = None,
        *,
        program: Program | None = None,
        deadline: float | None = None,
    ) -> Run:
        """Make the ticket's run, or raise `Refused`. Then await its `result`."""
        emit = Events(self.events.emit, listener).emit if listener else self.events.emit
        spec = RunSpec(ticket.caller, ticket.origin, ticket.memory, program, deadline)
        ticket.run = run = Run(spec, request, self._shared, emit)
        self.runs[run.id] = run
        run.check()
        return run

    async def _finish(self, run: Run, held: contextlib.ExitStack) -> None:
        try:
            with held:
                await run.wait_until_over()
        finally:
            self.events.emit(Finished(record := run.record()))
        try:
            if self._shared.keeper and run.id in self.runs:
                with contextlib.suppress(Refused):  # /health has the cause.
                    await self._shared.keeper.save(record)
        finally:
            self.runs.pop(run.id, None)

    async def _run_snippet(self, code: str, context: dict[str, Any]) -> tuple[ExecuteReply, bytes]:
        """Run a `python` tool. With `tools=[]` it cannot call, and wait for, another."""
        name = _PYTHON_TOOLS.name
        origin = Origin(secrets.token_hex(16), source="tool", route="tool", caller=name)
        request = intake.compact(
            ExecuteRequest(code=code, context=context, tools=[]), self.settings
        )
        with self.memory.account(name) as memory:
            spec = RunSpec(_PYTHON_TOOLS, origin, memory, for_a_tool=True)
            run = Run(spec, request, replace(self._shared, keeper=None), self.events.emit)
            try:
                run.check()
                result = await run.result()
            except Refused as refusal:
                raise CallRefused("{}", refusal) from None
            finally:
                await run.wait_until_over()
                self.events.emit(Finished(run.record()))
        return result.summary, result.value

    def report(self) -> PoolReport:
        figures = {name: supply.figures() for name, supply in self.supplies.items()}
        return PoolReport(
            **{name: value for name, value in figures["lean"] if name != "loaded"},
            isolation=self.backend.isolation,
            queued=self.admission.queued,
            run_seconds=self._shared.run_times.percentiles(),
            versions={"executor": __version__, **self.backend.versions},
            packages=figures.get("packages"),
        )
