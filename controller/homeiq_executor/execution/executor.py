"""The sandboxes, the queue and the tools of one service. Every run comes in through `submit`."""

import asyncio
import contextlib
import functools
import secrets
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import Any

from executor_guest.policy.imports import PACKAGES
from homeiq_executor import __version__
from homeiq_executor.calls.approvals import Approvals
from homeiq_executor.calls.broker import Broker, Catalogue
from homeiq_executor.calls.call import Call
from homeiq_executor.errors import SetupError
from homeiq_executor.execution import intake
from homeiq_executor.execution.admission import Admission, RateLimiter
from homeiq_executor.execution.commands import Commands
from homeiq_executor.execution.errors import RequestRefused
from homeiq_executor.execution.keeper import KeepsNothing, RunKeeper
from homeiq_executor.execution.memory import Account, MemoryBudget
from homeiq_executor.execution.pool import Unavailable
from homeiq_executor.execution.record import Record
from homeiq_executor.execution.run import Run
from homeiq_executor.execution.samples import Samples
from homeiq_executor.execution.submission import Submission
from homeiq_executor.execution.supply import TemplatePool
from homeiq_executor.sandbox.base import Backend
from homeiq_executor.schemas import ExecuteReply, ExecuteRequest, PoolReport
from homeiq_executor.settings import Settings
from homeiq_executor.tools.call_context import WIRE_FACTOR
from homeiq_executor.tools.callers import Caller
from homeiq_executor.tools.failures import CallRefused

_PYTHON_TOOLS = Caller("(python tool)", ("*",))  # Its requests list no tools, so it calls none.


class Executor:
    def __init__(self, settings: Settings, backend: Backend, broker: Broker) -> None:
        self.settings = settings
        self.backend = backend
        self.broker = broker
        self.keeper: RunKeeper = KeepsNothing()
        self.on_record: Callable[[Record], None] = lambda _record: None  # Once for each run
        self.runs: set[Run] = set()  # Each stays until its last save has returned.
        self._finishing: set[asyncio.Task[None]] = set()
        self._rate = RateLimiter(settings.rate_limit_per_minute)
        self.run_times = Samples()
        # For the sandboxes of `python` and `command` tools
        self.tool_slots = asyncio.Semaphore(settings.max_concurrent_executions)
        self._commands = Commands(backend, self.tool_slots, settings.max_concurrent_executions)
        self.memory = MemoryBudget(
            intake.max_body_bytes(settings),
            max(settings.max_files_bytes, WIRE_FACTOR * settings.max_tool_result_bytes),
        )
        self.admission = Admission(
            settings.max_concurrent_executions,
            settings.max_queued_executions,
            settings.queue_timeout,
        )
        self.draining = False  # Still serving, while a balancer learns that it will stop
        self.approvals = Approvals(settings.max_waiting_runs)
        self.supplies = {
            name: TemplatePool(settings, name, template)
            for name, template in backend.templates.items()
        }
        self.pool = self.supplies["lean"].pool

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
            await stack.enter_async_context(
                self.broker.running(self.run_snippet, self._commands.run)
            )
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

    def why_unavailable(self) -> str:
        """For the operator alone: the cause may name paths of this host."""
        failures = (supply.pool.last_failure for supply in self.supplies.values())
        return " ".join(["No sandbox can be made.", *(f.cause for f in failures if f)])

    def reload(self, catalogue: Catalogue) -> None:
        self.broker.catalogue = catalogue
        self.approvals.withdraw_revoked()

    async def drain(self) -> None:
        """Admit and ask no more, and return once every run and approved call has ended."""
        self.approvals.close("the service is stopping")
        await self.admission.close()
        if self._finishing:
            await asyncio.wait(self._finishing)

    @contextlib.contextmanager
    def admitted(self, caller: Caller) -> Iterator[Account]:
        """Hold a queue place for one request, from before its body is read until it is answered."""
        self._rate.count(caller.name)
        with self.admission.queue_place(caller.name), self.memory.account(caller.name) as account:
            yield account

    async def read(self, body: bytes | bytearray, record: Record) -> intake.Request:
        parse = functools.partial(intake.read_request, body, self.settings)
        with record.timed("check"):
            return await intake.off_the_loop(parse, len(body), self.settings)

    @contextlib.contextmanager
    def submit(self, submission: Submission) -> Iterator[Run]:
        """Make a run and check its code, or raise `RequestRefused`. Send its reply in the block.

        However the block ends, the run's questions are withdrawn, and its record goes to the store
        and the audit log as soon as its approved calls have ended.
        """
        run = Run(self, submission)
        del submission  # The run lets go of the context and the files before the reply is sent.
        self.runs.add(run)
        try:
            run.check()
            yield run
        finally:
            # aiohttp writes the reply before it next yields to the loop, so this comes after.
            self._finishing.add(task := asyncio.create_task(self._finish(run.close(), run)))
            task.add_done_callback(self._finishing.discard)

    async def _finish(self, calls: Sequence[Call], run: Run) -> None:
        try:
            for call in calls:
                await call.wait_until_ended()
        finally:
            try:
                await run.finish()
            finally:
                self.runs.discard(run)

    def live_records(self) -> list[Record]:
        return [run.record for run in self.runs if run.record.caller != _PYTHON_TOOLS.name]

    async def run_snippet(self, code: str, context: dict[str, Any]) -> tuple[ExecuteReply, bytes]:
        """Run a `python` tool. It can call no tools, so it never waits for another snippet."""
        record = Record(secrets.token_hex(16), source="tool", route="tool")
        request = intake.compact(
            ExecuteRequest(code=code, context=context, tools=[]), self.settings
        )
        try:
            with (
                self.memory.account(_PYTHON_TOOLS.name) as memory,
                self.submit(
                    Submission(_PYTHON_TOOLS, request, record, memory, for_a_tool=True)
                ) as run,
            ):
                result = await run.result()
        except RequestRefused as refusal:
            raise CallRefused("{}", refusal) from None
        return result.summary, result.value

    def report(self) -> PoolReport:
        figures = {name: supply.figures() for name, supply in self.supplies.items()}
        return PoolReport(
            **{name: value for name, value in figures["lean"] if name != "loaded"},
            isolation=self.backend.isolation,
            queued=self.admission.queued,
            run_seconds=self.run_times.percentiles(),
            versions={"executor": __version__, **self.backend.versions},
            packages=figures.get("packages"),
        )
