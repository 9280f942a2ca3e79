"""Takes a request from its checks to its reply. HTTP, MCP and the command line all use this."""

import asyncio
import contextlib
import os
import time
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from executor_protocol.frames import ProtocolError
from homeiq_executor import __version__
from homeiq_executor.errors import SetupError
from homeiq_executor.execution import conversation, intake
from homeiq_executor.execution.admission import Admission, RateLimiter
from homeiq_executor.execution.errors import Reason, RequestRefused
from homeiq_executor.execution.events import Event, Events, Result
from homeiq_executor.execution.intake import Job
from homeiq_executor.execution.pool import Pool, Unavailable
from homeiq_executor.execution.record import Record
from homeiq_executor.execution.samples import Samples
from homeiq_executor.sandbox.base import Backend, Sandbox, StartError
from homeiq_executor.schemas import ExecuteReply, ExecuteRequest, PoolReport
from homeiq_executor.settings import Settings
from homeiq_executor.tools.broker import Broker
from homeiq_executor.tools.callers import OPERATOR, Caller
from homeiq_executor.tools.failures import CallRefused

_Emit = Callable[[Event], None]


class Executor:
    def __init__(self, settings: Settings, backend: Backend, broker: Broker) -> None:
        self.settings = settings
        self.backend = backend
        self.broker = broker
        self._limits = settings.guest_limits
        self._rate = RateLimiter(settings.rate_limit_per_minute)
        self._run_times = Samples()
        self._snippet_slots = asyncio.Semaphore(settings.max_concurrent_executions)
        self.admission = Admission(
            settings.max_concurrent_executions,
            settings.max_queued_executions,
            settings.queue_timeout,
        )
        self.pool = Pool(
            self._start_sandbox,
            self._warm_up,
            target=settings.pool_size,
            capacity=settings.max_sandboxes,
            parallel_starts=min(2, len(os.sched_getaffinity(0))),
        )

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Open the backend and fill the pool. Afterwards no sandbox is left."""
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(self.backend.close)
            await self.backend.open()
            stack.push_async_callback(self.pool.close)
            self.pool.fill()
            await stack.enter_async_context(self.broker.running(self.run_snippet))
            yield

    async def wait_until_working(self) -> None:
        """Return once a sandbox has become ready, or raise `SetupError` with the cause."""
        if not self.pool.target:
            with contextlib.suppress(Unavailable), self.pool.using((await self.pool.take())[0]):
                pass
        while not self.pool.was_ready:
            if not self.pool.can_serve:
                raise SetupError(self.why_unavailable())
            await asyncio.sleep(0.02)

    def why_unavailable(self) -> str:
        """For the operator alone: the cause may name paths of this host."""
        failure = self.pool.last_failure
        return f"No sandbox can be made. {failure.cause if failure else ''}"

    @contextlib.contextmanager
    def admitted(self, caller: Caller) -> Iterator[None]:
        """Hold a queue slot for one request, from before its body is read until it is answered."""
        self._rate.count(caller.name)
        with self.admission.queue_slot():
            yield

    def prepare(self, request: ExecuteRequest, caller: Caller, record: Record) -> Job:
        """Check a request. Drop it afterwards, so that only the job's bytes wait in the queue."""
        tools = self.broker.session(caller, request.tools)
        record.tool_calls, record.tool_arguments = tools.calls, tools.audited
        with timed(record, "check"):
            return intake.make_job(request, tools, self.settings, record)

    async def run(self, job: Job, record: Record) -> Events:
        """Yield what happens, and last the `Result`. Raises `RequestRefused` before any event.

        The run is a task of its own, so its deadline holds however slowly the events are read.
        Closing the generator ends it.
        """
        events: asyncio.Queue[Event | None] = asyncio.Queue()  # The run's own limits bound it.
        task = asyncio.create_task(self._run_when_admitted(job, record, events.put_nowait))
        task.add_done_callback(lambda _task: events.put_nowait(None))
        try:
            while event := await events.get():
                yield event
            yield task.result()
        finally:
            if task.cancel():
                await asyncio.wait([task])

    async def _run_when_admitted(self, job: Job, record: Record, emit: _Emit) -> Result:
        async with contextlib.AsyncExitStack() as stack:
            with timed(record, "queue"):
                await stack.enter_async_context(self.admission.run_slot())
            return await self._run_in_sandbox(job, record, emit)

    async def run_snippet(self, code: str, context: dict[str, Any]) -> ExecuteReply:
        """Run a `python` tool for code that holds a run slot already.

        Snippets have slots and sandboxes of their own and can call no tools, so they never wait
        for the runs that wait for them.
        """
        record = Record("snippet", source="tool", route="tool")
        try:
            job = self.prepare(
                ExecuteRequest(code=code, context=context, tools=[]), OPERATOR, record
            )
            async with self._snippet_slots:
                return (await self._run_in_sandbox(job, record, lambda _event: None)).reply()
        except RequestRefused as refusal:
            raise CallRefused(str(refusal.detail)) from None

    async def _run_in_sandbox(self, job: Job, record: Record, emit: _Emit) -> Result:
        patience = self.settings.queue_timeout + self.settings.start_timeout
        try:
            with timed(record, "sandbox"):
                async with asyncio.timeout(patience):
                    slot, record.pool_hit = await self.pool.take()
        except (Unavailable, TimeoutError):
            raise RequestRefused(
                Reason.UNAVAILABLE, "No sandbox can be made at present", retry_after=5
            ) from None
        with self.pool.using(slot) as sandbox, timed(record, "run"):
            outcome = await conversation.Conversation(sandbox.link, job, self._limits, emit).run()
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
        )
        return Result(summary, outcome.value)

    def report(self) -> PoolReport:
        pool = self.pool
        return PoolReport(
            isolation=self.backend.isolation,
            target=pool.target,
            ready=pool.count("ready"),
            starting=pool.count("starting"),
            busy=pool.count("busy"),
            queued=self.admission.queued,
            hits=pool.hits,
            misses=pool.misses,
            failures=pool.failures,
            last_failure=pool.last_failure,
            restore_seconds=pool.restore_times.percentiles(),
            run_seconds=self._run_times.percentiles(),
            snapshot_age_seconds=self.backend.snapshot_age,
            versions={"executor": __version__, **self.backend.versions},
            vms=pool.views(),
        )

    async def _start_sandbox(self) -> Sandbox:
        sandbox = await self.backend.start()
        try:
            async with self._starting("set-up"):
                await conversation.set_up(sandbox.link, self._limits)
        except BaseException:
            await sandbox.destroy()
            raise
        return sandbox

    async def _warm_up(self, sandbox: Sandbox) -> None:
        async with self._starting("warm-up"):
            await conversation.warm_up(sandbox.link)

    @contextlib.asynccontextmanager
    async def _starting(self, step: str) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(self.settings.start_timeout):
                yield
        except (TimeoutError, EOFError, ProtocolError) as error:
            raise StartError(f"A sandbox failed in its {step}: {error!r}") from error


@contextlib.contextmanager
def timed(record: Record, phase: str) -> Iterator[None]:
    began = time.perf_counter()
    try:
        yield
    finally:
        record.phases[phase] = record.phases.get(phase, 0) + time.perf_counter() - began
