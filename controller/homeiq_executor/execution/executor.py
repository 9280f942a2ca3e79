"""Takes a request from its checks to its reply. HTTP, MCP and the command line all use this."""

import asyncio
import contextlib
import functools
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any

from executor_guest.policy.imports import PACKAGES
from homeiq_executor import __version__
from homeiq_executor.errors import SetupError
from homeiq_executor.execution import intake
from homeiq_executor.execution.admission import Admission, RateLimiter
from homeiq_executor.execution.commands import Commands
from homeiq_executor.execution.conversation import Conversation, NeverStarted, Outcome
from homeiq_executor.execution.errors import Reason, RequestRefused
from homeiq_executor.execution.events import Emit, Result, ignore
from homeiq_executor.execution.intake import Job
from homeiq_executor.execution.memory import Account, MemoryBudget
from homeiq_executor.execution.pool import Unavailable
from homeiq_executor.execution.record import Details, Record
from homeiq_executor.execution.samples import Samples
from homeiq_executor.execution.supply import NO_SANDBOX, Supply
from homeiq_executor.sandbox.base import Backend
from homeiq_executor.schemas import ExecuteReply, ExecuteRequest, PoolReport
from homeiq_executor.settings import Settings
from homeiq_executor.tools.approvals import Approvals, Question
from homeiq_executor.tools.broker import Broker
from homeiq_executor.tools.call_context import WIRE_FACTOR
from homeiq_executor.tools.callers import OPERATOR, Caller
from homeiq_executor.tools.failures import CallRefused

_NO_PACKAGES = (
    "Import of a package is not permitted, since this service has none installed. Its operator "
    "can add them with: pip install 'homeiq-executor[data]'"
)


class Executor:
    def __init__(self, settings: Settings, backend: Backend, broker: Broker) -> None:
        self.settings = settings
        self.backend = backend
        self.broker = broker
        self._rate = RateLimiter(settings.rate_limit_per_minute)
        self._run_times = Samples()
        # For the sandboxes of `python` and `command` tools
        self._tool_slots = asyncio.Semaphore(settings.max_concurrent_executions)
        self._commands = Commands(backend, self._tool_slots, settings.max_concurrent_executions)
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
        self._supplies = {
            name: Supply(settings, name, source) for name, source in backend.sources.items()
        }
        self.pool = self._supplies["lean"].pool

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Open the backend and fill the lean pool. Afterwards no sandbox is left."""
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(self.backend.close)
            await self.backend.open()
            for supply in self._supplies.values():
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
        for supply in self._supplies.values():
            supply.pool.fill()

    @property
    def packages_are_failing(self) -> bool:
        supply = self._supplies.get("packages")
        return supply is not None and supply.pool.failures_in_a_row > 0

    @property
    def imports(self) -> list[str]:
        """The modules that code can really import here."""
        lacking = () if "packages" in self._supplies else PACKAGES
        return [name for name in self.settings.importable if name not in lacking]

    def why_unavailable(self) -> str:
        """For the operator alone: the cause may name paths of this host."""
        failures = (supply.pool.last_failure for supply in self._supplies.values())
        return " ".join(["No sandbox can be made.", *(f.cause for f in failures if f)])

    @contextlib.contextmanager
    def admitted(self, caller: Caller) -> Iterator[Account]:
        """Hold a queue slot for one request, from before its body is read until it is answered."""
        self._rate.count(caller.name)
        with self.admission.queue_slot(caller.name), self.memory.account(caller.name) as account:
            yield account

    async def read(self, body: bytes | bytearray, record: Record) -> intake.Request:
        parse = functools.partial(intake.read_request, body, self.settings)
        with timed(record, "check"):
            return await intake.off_the_loop(parse, len(body), self.settings)

    def prepare(
        self, request: intake.Request, caller: Caller, record: Record, memory: Account
    ) -> Job:
        tools = self.broker.session(caller, request.tools)
        record.tool_calls, record.tool_arguments = tools.calls, tools.audited
        record.code_sha256, record.code_bytes = request.code_sha256, request.code_bytes
        record.context_keys = request.first_keys
        record.details = Details(request.code)
        with timed(record, "check"):
            source, packages = intake.check_code(request, tools, self.settings)
        if packages and "packages" not in self._supplies:
            raise RequestRefused(Reason.INVALID, _NO_PACKAGES)
        if request.problem:
            raise request.problem
        memory.request.set(len(request.context) + sum(map(len, request.files.values())))
        longest = self.settings.execution_timeout
        return Job(
            caller=caller.name,
            source=source,
            context=request.context,
            files=request.files,
            template="packages" if packages else "lean",
            timeout=min(request.timeout or longest, longest),
            tools=tools,
            memory=memory,
        )

    async def run(self, job: Job, record: Record, emit: Emit = ignore) -> Result:
        """Emit events as they happen, and return the last. `RequestRefused` comes before any."""
        with timed(record, "queue"):
            await self._supplies[job.template].wait_for_template()
            slot = await self.admission.run_slot(job.caller)
        with slot:
            job.memory.refuse_if_overdrawn()
            return await self._run_in_sandbox(job, record, emit)

    async def run_snippet(self, code: str, context: dict[str, Any]) -> tuple[ExecuteReply, bytes]:
        """Run a `python` tool for code that holds a run slot already.

        Snippets have slots and sandboxes of their own and can call no tools, so they never wait
        for the runs that wait for them.
        """
        record = Record("snippet", source="tool", route="tool")
        request = intake.compact(
            ExecuteRequest(code=code, context=context, tools=[]), self.settings
        )
        try:
            with self.memory.account("python tools") as memory:
                job = self.prepare(request, OPERATOR, record, memory)
                async with self._tool_slots:
                    result = await self._run_in_sandbox(job, record, ignore)
            return result.summary, result.value
        except RequestRefused as refusal:
            raise CallRefused(str(refusal.detail)) from None

    async def _converse(self, job: Job, record: Record, emit: Emit) -> Outcome:
        supply = self._supplies[job.template]
        ask_owner = functools.partial(self._ask_owner, job, record, emit)
        for _ in range(self.settings.max_sandboxes + 1):  # Every waiting worker may have died.
            with timed(record, "sandbox"):
                slot, record.pool_hit = await supply.take()
            try:
                with supply.pool.using(slot) as sandbox, timed(record, "run"):
                    return await Conversation(sandbox, job, self.settings, emit, ask_owner).run()
            except NeverStarted:
                supply.pool.note_failure("A sandbox died while it waited")
                del record.phases["run"]
            except RequestRefused:
                del record.phases["run"]
                raise
        raise RequestRefused(Reason.UNAVAILABLE, NO_SANDBOX, retry_after=5)

    async def _ask_owner(
        self, job: Job, record: Record, emit: Emit, questions: Sequence[Question]
    ) -> None:
        seconds = max(0, min(self.settings.approval_timeout, job.approve_by - time.monotonic()))
        with self.approvals.asking(questions, job.caller, record.request_id, seconds) as asked:
            if asked:
                with timed(record, "approval", instead_of="run"):
                    async with self.admission.stepping_aside(job.caller):
                        for question in questions:
                            emit(question.shown)
                        for question in questions:
                            await question.ended.wait()

    async def _run_in_sandbox(self, job: Job, record: Record, emit: Emit) -> Result:
        outcome = await self._converse(job, record, emit)
        files, omitted = outcome.collected.results()
        self._run_times.add(outcome.seconds)
        record.outcome = outcome.error_kind or "success"
        summary = ExecuteReply(
            success=outcome.error_kind is None,
            stdout=outcome.output["stdout"].decode(errors="ignore"),
            stderr=outcome.output["stderr"].decode(errors="ignore"),
            return_value=None,
            error=outcome.error,
            execution_time=round(outcome.seconds, 6),
            memory_used_mb=outcome.memory_mb,
            error_kind=outcome.error_kind,
            traceback=outcome.traceback,
            truncated=sorted(outcome.truncated, reverse=True),
            tool_calls=job.tools.calls,
            isolation=self.backend.isolation,
            request_id=record.request_id,
            files_omitted=omitted,
            files=[],
        )
        record.details = Details(job.source, summary, outcome.value)
        output = sum(map(len, outcome.output.values()))
        job.memory.reply.set(sum(file.size for file in files) + len(outcome.value) + output)
        return Result(summary, outcome.value, files)

    def report(self) -> PoolReport:
        figures = {name: supply.figures() for name, supply in self._supplies.items()}
        return PoolReport(
            **{name: value for name, value in figures["lean"] if name != "loaded"},
            isolation=self.backend.isolation,
            queued=self.admission.queued,
            run_seconds=self._run_times.percentiles(),
            versions={"executor": __version__, **self.backend.versions},
            packages=figures.get("packages"),
        )


@contextlib.contextmanager
def timed(record: Record, phase: str, instead_of: str | None = None) -> Iterator[None]:
    began = time.perf_counter()
    try:
        yield
    finally:
        seconds = time.perf_counter() - began
        record.phases[phase] = record.phases.get(phase, 0) + seconds
        if instead_of:
            record.phases[instead_of] = record.phases.get(instead_of, 0) - seconds
