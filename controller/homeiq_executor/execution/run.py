"""One run, from its checks to its reply. `Executor.start` makes it."""

import asyncio
import contextlib
import math
import os
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from executor_protocol.templates import TemplateName
from homeiq_executor.calls.approvals import Asker
from homeiq_executor.calls.call import Call
from homeiq_executor.calls.grant import Grant
from homeiq_executor.calls.session import Session
from homeiq_executor.errors import Reason, Refused, logged_failure
from homeiq_executor.events import Emit
from homeiq_executor.execution import files, intake, timezones
from homeiq_executor.execution.conversation import (
    Conversation,
    Job,
    NeverStarted,
    ProgramGlobals,
    Received,
)
from homeiq_executor.execution.files import Collector
from homeiq_executor.execution.result import Result
from homeiq_executor.execution.spec import Resources, RunSpec
from homeiq_executor.execution.supply import NO_SANDBOX
from homeiq_executor.record import Details, Record, Stage
from homeiq_executor.schemas import ExecuteReply
from homeiq_executor.system import zones
from homeiq_executor.system.offload import SMALL_BYTES
from homeiq_executor.tools.failures import CallRefused

_NO_PACKAGES = (
    "Import of a package is not permitted, since this service has none installed. Its operator "
    "can add them with: pip install 'homeiq-executor[data]'"
)
_DRY_RUN = (
    "This was a dry run: nothing was changed. The writes in `planned` were not made, and each "
    "gave the code None."
)
_NO_TIME = "The service is busy, and the code did not run. Send it again."
_OUT_OF_TIME = (
    "Execution timeout: the code had to wait, and did not end in the time that this client allows. "
    "A call that was approved is still carried out"
)
_AFTER_APPROVAL_SECONDS = 4  # A question expires this long before the client's deadline.


class Run:
    def __init__(
        self, spec: RunSpec, request: intake.Request, shared: Resources, emit: Emit
    ) -> None:
        self.id = os.urandom(16).hex()
        self.origin = spec.origin
        self.program = spec.program
        self._spec = spec
        self._request = request
        self._shared = shared
        self._emit = emit
        grant = Grant(shared.broker, spec.caller, request.tools, spec.origin.program)
        context = shared.tool_context
        if spec.program:
            context = replace(context, allow=spec.program.allow)
        self._session = Session(grant, shared.settings, context, emit, dry_run=request.dry_run)
        self._received = Received(Collector(shared.settings.guest_limits))
        self._stage: Stage = "queued"
        self._pool_hit: bool | None = None
        self._outcome: str | None = None  # As in `Record`
        self._refusal: str | None = None
        self._reply: ExecuteReply | None = None
        self._task: asyncio.Task[Result] | None = None
        self._cancel_scope: asyncio.Timeout | None = None
        self._cancelled_because: str | None = None
        self._may_not_ask_because: str | None = None

    def record(self) -> Record:
        request, calls = self._request, self._session.calls
        secrets = {secret for call in calls for secret in call.secrets}
        details = Details(
            code=request.code,
            purpose=request.purpose,
            output=self._received.output,
            reply=self._reply,
            value=self._received.value if self._reply else b"",
            refusal=self._refusal,
            secrets=secrets,
        )
        return Record(
            origin=self.origin,
            seconds=self.origin.seconds(),
            outcome=self._outcome,
            run_id=self.id,
            stage=self._stage,
            program_sha256=self.program.sha256 if self.program else None,
            dry_run=request.dry_run,
            code_sha256=request.code_sha256,
            code_bytes=request.code_bytes,
            context_keys=[] if self._spec.for_a_tool else request.first_keys,
            pool_hit=self._pool_hit,
            calls=[call.recorded(secrets) for call in calls],
            details=details,
        )

    def check(self) -> None:
        """Raises `Refused` for bad code, context or files. It costs no sandbox."""
        request, shared = self._request, self._shared
        try:
            if self.program:
                self.program.check()
            with self.origin.timed("check"):
                modules = self._session.grant.modules
                self._source, packages = intake.check_code(request, modules, shared.settings)
            self._template: TemplateName = "packages" if packages else "lean"
            if self._template not in shared.supplies:
                raise Refused(Reason.INVALID, _NO_PACKAGES)
            if request.problem:
                raise request.problem
        except Exception as error:
            self._note_error(error)
            raise
        self._spec.memory.request.set(request.size)

    async def result(self) -> Result:
        """Run the code. Raises `Refused` only if the code has not started."""
        if self.program is None:
            return await self._run()
        # A program may have to outlive its caller, so it gets a task of its own. See `abandon`.
        self._task = asyncio.create_task(self._run())
        return await asyncio.shield(self._task)

    def cancel(self, because: str) -> None:
        """End the run, and withdraw its questions at once. An approved call is completed."""
        if self._cancelled_because is None and self._outcome is None:
            self._cancelled_because = because
            self._session.close(because)
            if self._cancel_scope and not self._cancel_scope.expired():
                self._cancel_scope.reschedule(0)

    def abandon(self, because: str) -> None:
        """Cancel the run, unless it must finish."""
        if not self._must_finish:
            self.cancel(because)

    @property
    def _must_finish(self) -> bool:
        """A program that has written must save its state, or its next run would write again."""
        return bool(self.program and self._session.writes_sent)

    def forbid_asking(self, because: str) -> None:
        """If the run has a question, now or later, withdraw that and abandon the run."""
        self._may_not_ask_because = because
        if any(call.state in ("checked", "asked") and call.why for call in self._session.calls):
            self._session.close(because)
            self.abandon(because)

    async def wait_until_over(self) -> None:
        """Once its caller has gone or has the reply: wait for the run and its approved calls."""
        if self._task:
            await asyncio.gather(self._task, return_exceptions=True)
        for call in self._session.close("the run ended"):
            await call.wait_until_ended()
        self._outcome = self._outcome or "abandoned"
        self._task, self._received.collected.files = None, []

    async def _run(self) -> Result:
        try:
            async with contextlib.AsyncExitStack() as program_lock:
                await self._run_until_cancelled(program_lock)
                await self._save_state()
            return await self._result()
        except Exception as error:
            self._note_error(error)
            raise
        finally:
            # A slow reader of the reply must not keep the context and the files in memory.
            if self._request.size > SMALL_BYTES:
                self._request = replace(self._request, context=b"", files={})
                self._spec.memory.request.set(0)

    def _note_error(self, error: Exception) -> None:
        if isinstance(error, Refused):
            self._outcome, self._refusal = self._outcome or "refused", error.message
        else:
            self._outcome = "internal_error"

    async def _run_until_cancelled(self, program_lock: contextlib.AsyncExitStack) -> None:
        """Once the code has started, whatever ends it becomes the run's outcome, and no error."""
        scope = asyncio.timeout_at(self._spec.deadline)
        try:
            async with scope as self._cancel_scope:
                if self._cancelled_because is None:
                    program = None
                    if self.program:
                        program = await program_lock.enter_async_context(self.program.locked())
                    return await self._run_in_a_slot(program)
        except Exception as error:
            if not scope.expired():
                if isinstance(error, Refused) or not self._started:
                    raise
                self._outcome, failed = "internal_error", logged_failure(self.origin.request_id)
                return self._received.fail("crashed", failed.message)
        finally:
            self._cancel_scope = None
        why = _OUT_OF_TIME if self._started else _NO_TIME
        if self._cancelled_because:
            self._outcome, why = "abandoned", f"The run was cancelled: {self._cancelled_because}"
        if not self._started:
            raise Refused(Reason.CONFLICT, why)
        return self._received.fail("crashed" if self._cancelled_because else "timeout", why)

    @property
    def _started(self) -> bool:
        """`_converse` deletes this phase if the sandbox turns out not to have run the code."""
        return "run" in self.origin.phases

    async def _run_in_a_slot(self, program: ProgramGlobals | None) -> None:
        shared = self._shared
        if self._spec.for_a_tool:  # Its caller holds a run slot, so taking one could deadlock.
            async with shared.tool_slots:
                return await self._converse(await self._job(program))
        with self.origin.timed("queue"):
            await shared.supplies[self._template].wait_for_template()
            slot = await shared.admission.run_slot(self._spec.caller.name)
        with slot:
            self._spec.memory.refuse_if_overdrawn()
            await self._converse(await self._job(program))
        # The sandbox may have died with an approved call under way. The reply says how it ended.
        for call in self._session.close("the run ended"):
            await call.wait_until_ended()
        return None

    async def _job(self, program: ProgramGlobals | None) -> Job:
        request, settings, memory = self._request, self._shared.settings, self._spec.memory
        if request.files_from:  # Only now, so that queued requests do not each hold a copy.
            if not self._shared.keeper:
                raise Refused(Reason.INVALID, "files_from needs a service that has STATE_DIR")
            earlier = await self._shared.keeper.files_of(request.files_from, self._spec.caller.name)
            request = replace(request, files=files.merged(earlier, request.files, settings))
            memory.request.grow_or_refuse(request.size)
        timeout = request.timeout or settings.execution_timeout
        self._zone = await timezones.current(settings, self._shared.broker.tools)
        return Job(
            self._source,
            request.context,
            request.files,
            program,
            timeout,
            self._session,
            memory,
            self._zone,
        )

    async def _converse(self, job: Job) -> None:
        settings, supply = self._shared.settings, self._shared.supplies[self._template]
        self._stage = "running"
        for _ in range(settings.max_sandboxes + 1):  # Every waiting worker may have died.
            with self.origin.timed("sandbox"):
                member, self._pool_hit = await supply.take()
            try:
                with supply.pool.using(member) as sandbox, self.origin.timed("run"):
                    return await Conversation(
                        sandbox, job, settings, self._received, self._emit, self
                    ).run()
            except NeverStarted:
                supply.pool.note_failure("A sandbox died while it waited")
                del self.origin.phases["run"]
            except Refused:
                del self.origin.phases["run"]
                raise
        raise Refused(Reason.UNAVAILABLE, NO_SANDBOX, retry_after=5)

    async def ask_owner(self, calls: Sequence[Call]) -> None:
        """Returns once each call has been refused, or approved and carried out."""
        if self._may_not_ask_because:
            return self.forbid_asking(self._may_not_ask_because)
        shared, origin, caller = self._shared, self.origin, self._spec.caller.name
        client_waits = (self._spec.deadline or math.inf) - time.monotonic()
        seconds = max(
            0, min(shared.settings.approval_timeout, client_waits - _AFTER_APPROVAL_SECONDS)
        )
        asker = Asker(caller, origin.request_id, self.id, origin.program, self._request.purpose)
        with shared.approvals.asking(calls, asker, seconds) as asked:
            if asked:
                self._stage = "waiting"
                with origin.timed("approval", instead_of="run"):
                    async with shared.admission.slot_released(caller):
                        for call in calls:
                            await call.wait_until_ended()
                self._stage = "running"
        return None

    async def record_write(self, call: Call) -> None:
        """Put the run and its program's state on the disk before a write, or refuse the write."""
        try:
            if self.program:
                if (
                    self._cancel_scope
                    and self._cancelled_because is None
                    and not self._cancel_scope.expired()
                ):
                    self._cancel_scope.reschedule(None)  # It must finish, also past the deadline.
                await self.program.before_write()
            if self._shared.keeper:
                await self._shared.keeper.save(self.record())
            if self.program and self._received.state and self._session.writes_sent != [call]:
                # From the second write on, so that a crash does not repeat the earlier ones
                await self.program.save(self._received.state)
        except Refused as refusal:
            raise CallRefused(
                f"it was not sent, since it could not be recorded: {refusal}"
            ) from None

    async def _save_state(self) -> None:
        """A failed run keeps its state only if it has sent a write, which must not be repeated."""
        received = self._received
        keeps = self._session.writes_sent or not (received.error_kind or self._request.dry_run)
        if self.program and received.state is not None and keeps:
            try:
                await self.program.save(received.state)
            except Refused as refusal:
                earlier = f"{received.error}. " if received.error else ""
                lost = f"{earlier}The state could not be saved: {refusal}"
                received.fail(received.error_kind or "result", lost)

    def _notes(self) -> list[str]:
        shared, state = self._shared, self._received.state
        notes = self._session.notes + timezones.notes(
            self._zone, shared.settings, shared.broker.tools
        )
        if self._request.dry_run and state and state.wake:
            moment = datetime.fromtimestamp(state.wake, zones.zone(self._zone))
            notes.append(
                f"wake: a real run would be followed by one at {moment:%Y-%m-%d %H:%M:%S}."
            )
        return notes

    async def _result(self) -> Result:
        received, session, shared = self._received, self._session, self._shared
        made, omitted = received.collected.results()
        shared.run_times.add(received.seconds)
        self._outcome = self._outcome or received.error_kind or "success"
        self._reply = ExecuteReply(
            success=received.error_kind is None,
            stdout=received.output["stdout"].decode(errors="ignore"),
            stderr=received.output["stderr"].decode(errors="ignore"),
            return_value=None,
            error=received.error,
            execution_time=round(received.seconds, 6),
            memory_used_mb=received.memory_mb,
            error_kind=received.error_kind,
            traceback=received.traceback,
            truncated=sorted(received.truncated, reverse=True),
            tool_calls=[call.entry for call in session.calls],
            isolation=shared.isolation,
            request_id=self.origin.request_id,
            run_id=self.id,
            program=self.origin.program,
            program_sha256=self.program.sha256 if self.program else None,
            dry_run=self._request.dry_run,
            planned=session.planned,
            note=_DRY_RUN if self._request.dry_run else None,
            notes=self._notes(),
            files_omitted=omitted,
            files=[],
        )
        printed = sum(map(len, received.output.values()))
        self._spec.memory.reply.set(sum(file.size for file in made) + len(received.value) + printed)
        if made and shared.keeper:
            with contextlib.suppress(Refused):  # The reply has the files, and /health the cause.
                for file, url in zip(
                    made, await shared.keeper.save(self.record(), made), strict=True
                ):
                    file.url = url
        return Result(self._reply, received.value, made)
