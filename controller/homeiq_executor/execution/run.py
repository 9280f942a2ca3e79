"""One run, from its checks to its record. `Executor.submit` makes it."""

import asyncio
import contextlib
import functools
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from executor_protocol.templates import TemplateName
from homeiq_executor.calls.approvals import Asker
from homeiq_executor.calls.call import Call
from homeiq_executor.calls.session import Session
from homeiq_executor.execution import files, intake, timezones
from homeiq_executor.execution.conversation import Conversation, Job, NeverStarted, Outcome
from homeiq_executor.execution.errors import Reason, RequestRefused
from homeiq_executor.execution.events import Emit, Events, Result, events_of, ignore
from homeiq_executor.execution.keeper import KeepsNothing, RunKeeper, StoreError
from homeiq_executor.execution.record import Details, Record
from homeiq_executor.execution.submission import StateNotSaved, Submission
from homeiq_executor.execution.supply import NO_SANDBOX
from homeiq_executor.schemas import ExecuteReply, Sending
from homeiq_executor.tools.failures import CallRefused

if TYPE_CHECKING:
    from homeiq_executor.execution.executor import Executor

_NO_PACKAGES = (
    "Import of a package is not permitted, since this service has none installed. Its operator "
    "can add them with: pip install 'homeiq-executor[data]'"
)
_DRY_RUN = (
    "This was a dry run: nothing was changed. The writes in `planned` were not made, and each "
    "gave the code None."
)


class Run:
    def __init__(self, executor: "Executor", submission: Submission) -> None:
        request, record, program = submission.request, submission.record, submission.program
        self.id = os.urandom(16).hex()
        self.record = record
        self.program = program
        self._executor = executor
        self._request: intake.Request | None = request  # Dropped once it has been sent
        self._caller = submission.caller.name
        self._memory = submission.memory
        self._approve_by = submission.approve_by
        self._for_a_tool = submission.for_a_tool
        self._keeper: RunKeeper = KeepsNothing() if self._for_a_tool else executor.keeper
        self._emit: Emit = ignore
        self._cancel_scope: asyncio.Timeout | None = None
        self._cancelled_because: str | None = None
        self._tools = Session(
            executor.broker,
            submission.caller,
            request.tools,
            program=program.name if program else None,
            dry_run=request.dry_run,
        )
        record.run_id, record.caller, record.dry_run = self.id, self._caller, request.dry_run
        if program:
            record.program, record.program_sha256 = program.name, program.sha256
        record.tool_calls, record.tool_arguments = self._tools.entries, self._tools.audited
        record.tool_causes = self._tools.causes
        record.code_sha256, record.code_bytes = request.code_sha256, request.code_bytes
        record.context_keys = [] if self._for_a_tool else request.first_keys
        record.details = self._details = Details(request.code, request.purpose)

    def check(self) -> None:
        """Raises `RequestRefused` for bad code, context or files. It costs no sandbox."""
        request, executor = self._request, self._executor
        assert request
        with self._noting_why_it_stopped():
            if self.program:
                self.program.check()
            with self.record.timed("check"):
                self._source, packages = intake.check_code(
                    request, self._tools.modules, executor.settings
                )
            self._template: TemplateName = "packages" if packages else "lean"
            if self._template not in executor.supplies:
                raise RequestRefused(Reason.INVALID, _NO_PACKAGES)
            if request.problem:
                raise request.problem
        self._memory.request.set(request.size)

    async def result(self, emit: Emit = ignore) -> Result:
        """Run the code, and emit its events as they happen. Raises `RequestRefused`."""
        self._emit = self._tools.on_entry = emit
        self._tools.before_write = functools.partial(_before_write, self._keeper, self.record, emit)
        with self._noting_why_it_stopped():
            try:
                async with asyncio.timeout(None) as self._cancel_scope:
                    if self._cancelled_because is None:
                        return await self._run()
            except TimeoutError:
                if self._cancelled_because is None:
                    raise
            finally:
                self._cancel_scope = self._request = None
                self._memory.request.set(0)
            self.record.outcome = self.record.outcome or "abandoned"
            raise RequestRefused(
                Reason.CANCELLED, f"The run was cancelled: {self._cancelled_because}"
            )

    def events(self) -> Events:
        """The same as `result`, for a reader that may be slow. The result is the last event."""
        return events_of(self.result)

    def cancel(self, because: str) -> None:
        """Withdraw its questions at once, and make `result` raise. Approved calls are completed."""
        if self._cancelled_because is None:
            self._cancelled_because = because
            self._tools.close(because)
            if self._cancel_scope:
                self._cancel_scope.reschedule(0)

    def close(self) -> list[Call]:
        """Returns the approved calls that are still under way. `finish` must wait for them."""
        return self._tools.close("the run ended")

    async def finish(self) -> None:
        """Hand the complete record to the store and the audit log."""
        record = self.record
        record.seconds = record.seconds or time.time() - record.received
        self._executor.on_record(record)
        record.outcome = record.verdict or "internal_error"
        with contextlib.suppress(StoreError):  # /health has the cause.
            await self._keeper.save(record)

    @contextlib.contextmanager
    def _noting_why_it_stopped(self) -> Iterator[None]:
        try:
            yield
        except RequestRefused as refusal:
            self._details.refusal = str(refusal)
            raise
        except asyncio.CancelledError:
            self.record.outcome = self.record.outcome or "abandoned"
            raise

    async def _run(self) -> Result:
        if self.program is None:
            outcome = await self._run_in_turn(None)
        else:
            async with self.program.turn() as state:
                outcome = await self._run_in_turn(state)
                if outcome.state is not None and not (outcome.error_kind or self.record.dry_run):
                    try:
                        await self.program.save(outcome.state)
                    except StateNotSaved as error:
                        outcome.fail("result", f"The state could not be saved: {error}")
        return await self._reply(outcome)

    async def _run_in_turn(self, state: bytes | None) -> Outcome:
        executor = self._executor
        if self._for_a_tool:  # Snippets have their own semaphore; sharing the runs' would deadlock.
            async with executor.tool_slots:
                return await self._converse(await self._job(state))
        with self.record.timed("queue"):
            await executor.supplies[self._template].wait_for_template()
            slot = await executor.admission.run_slot(self._caller)
        with slot:
            self._memory.refuse_if_overdrawn()
            outcome = await self._converse(await self._job(state))
        # The sandbox may have died with an approved call under way. The reply says how it ended.
        for call in self.close():
            await call.wait_until_ended()
        return outcome

    async def _job(self, state: bytes | None) -> Job:
        request, settings = self._request, self._executor.settings
        assert request
        if request.files_from:  # Only now, so that queued requests do not each hold a copy.
            try:
                earlier = await self._keeper.files_of(request.files_from, self._caller)
            except StoreError as error:
                raise RequestRefused(Reason.UNAVAILABLE, f"files_from: {error}", 5) from None
            request = replace(request, files=files.merged(earlier, request.files, settings))
            self._memory.request.grow_or_refuse(request.size)
        longest = settings.execution_timeout
        timeout = min(request.timeout or longest, longest)
        self._zone = await timezones.current(settings, self._executor.broker.tools)
        return Job(
            self._source,
            request.context,
            request.files,
            state,
            timeout,
            self._tools,
            self._memory,
            self._zone,
        )

    async def _converse(self, job: Job) -> Outcome:
        record, settings = self.record, self._executor.settings
        supply = self._executor.supplies[self._template]
        record.stage = "running"
        for _ in range(settings.max_sandboxes + 1):  # Every waiting worker may have died.
            with record.timed("sandbox"):
                member, record.pool_hit = await supply.take()
            try:
                with supply.pool.using(member) as sandbox, record.timed("run"):
                    return await Conversation(
                        sandbox, job, settings, self._details.output, self._emit, self._ask_owner
                    ).run()
            except NeverStarted:
                supply.pool.note_failure("A sandbox died while it waited")
                del record.phases["run"]
            except RequestRefused:
                del record.phases["run"]
                raise
        raise RequestRefused(Reason.UNAVAILABLE, NO_SANDBOX, retry_after=5)

    async def _ask_owner(self, calls: Sequence[Call]) -> None:
        """Returns once each call has been refused, or approved and carried out."""
        executor, record = self._executor, self.record
        seconds = min(executor.settings.approval_timeout, self._approve_by - time.monotonic())
        asker = Asker(
            self._caller, record.request_id, self.id, record.program, self._details.purpose
        )
        with executor.approvals.asking(calls, asker, max(0, seconds)) as asked:
            if asked:
                record.stage = "waiting"
                with record.timed("approval", instead_of="run"):
                    async with executor.admission.stepping_aside(self._caller):
                        for call in calls:
                            if call.state == "asked":
                                self._emit(call.shown)
                        for call in calls:
                            await call.wait_until_ended()
                record.stage = "running"

    async def _reply(self, outcome: Outcome) -> Result:
        record, output = self.record, self._details.output
        made, omitted = outcome.collected.results()
        self._executor.run_times.add(outcome.seconds)
        record.outcome = outcome.error_kind or "success"
        summary = ExecuteReply(
            success=outcome.error_kind is None,
            stdout=output["stdout"].decode(errors="ignore"),
            stderr=output["stderr"].decode(errors="ignore"),
            return_value=None,
            error=outcome.error,
            execution_time=round(outcome.seconds, 6),
            memory_used_mb=outcome.memory_mb,
            error_kind=outcome.error_kind,
            traceback=outcome.traceback,
            truncated=sorted(outcome.truncated, reverse=True),
            tool_calls=self._tools.entries,
            isolation=self._executor.backend.isolation,
            request_id=record.request_id,
            run_id=self.id,
            program=record.program,
            program_sha256=record.program_sha256,
            dry_run=record.dry_run,
            planned=self._tools.planned,
            note=_DRY_RUN if record.dry_run else None,
            notes=self._tools.notes
            + timezones.notes(self._zone, self._executor.settings, self._executor.broker.tools),
            files_omitted=omitted,
            files=[],
        )
        self._details.reply, self._details.value = summary, outcome.value
        if made:
            with contextlib.suppress(StoreError):
                for file, url in zip(made, await self._keeper.save(record, made), strict=True):
                    file.url = url
        printed = sum(map(len, output.values()))
        self._memory.reply.set(sum(file.size for file in made) + len(outcome.value) + printed)
        return Result(summary, outcome.value, made)


async def _before_write(keeper: RunKeeper, record: Record, emit: Emit, name: str) -> None:
    try:
        await keeper.save(record)
    except StoreError as error:
        raise CallRefused("it was not sent, since it could not be recorded: {}", error) from None
    emit(Sending(name=name))
