"""The state of one MCP request, and the work behind each MCP tool. This does not import the SDK."""

import asyncio
import contextlib
import json
import math
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from executor_protocol import frames
from homeiq_executor.api.mcp import messages
from homeiq_executor.api.mcp.clients import Client
from homeiq_executor.api.mcp.messages import BadInput, Envelope
from homeiq_executor.execution import intake
from homeiq_executor.execution.errors import Reason, RequestRefused
from homeiq_executor.execution.events import Result
from homeiq_executor.execution.executor import Executor
from homeiq_executor.execution.memory import Account
from homeiq_executor.execution.record import Record
from homeiq_executor.execution.run import Run
from homeiq_executor.execution.submission import Program, Submission
from homeiq_executor.programs.registry import Programs, version_for
from homeiq_executor.schemas import Approval, ProgramRequest, ProgramSummary, Proposal, SavedProgram
from homeiq_executor.tools import signatures
from homeiq_executor.tools.callers import Caller
from homeiq_executor.tools.tool import Tool

# For a client with a time limit: how long its run may wait for a run slot and a sandbox before the
# wait cuts into the run's own time.
_WAIT_SECONDS = 2
_CANCELLED = "the client cancelled it"


class Exchange:
    def __init__(
        self,
        executor: Executor,
        programs: Programs | None,
        caller: Caller,
        record: Record,
        client: Client,
        memory: Account,
    ) -> None:
        self.client = client
        self.settings = executor.settings  # The limits that this client is told
        self.imports = executor.imports
        if client.run_seconds and client.run_seconds < self.settings.execution_timeout:
            shorter = {"execution_timeout": client.run_seconds}
            self.settings = self.settings.model_copy(update=shorter)
        self.executor = executor
        self.programs = programs
        self.caller = caller
        self._record = record
        self._memory = memory
        self._request: intake.Request | str = ""  # A string says why the request is invalid.
        self._run: Run | None = None
        self._cancelled = False
        self._until_answered = contextlib.ExitStack()
        self.envelope = Envelope()
        self.message = b""  # The JSON-RPC message that the SDK is given
        self.approvals: list[Approval] = []  # The approvals that the run has asked for
        self.asked = asyncio.Future[None]()  # Resolves when the run first asks for approval

    @property
    def tools(self) -> dict[str, Tool]:
        return self.executor.broker.for_a_model(self.caller)

    def close(self) -> None:
        """Call this once the reply has been sent."""
        self._until_answered.close()

    async def read(self, body: bytearray) -> None:
        # A model writes this request, so it may not choose `tools`. The caller's grants are used as
        # that list, so a write tool is reachable only if a grant names it exactly.
        more = {"timeout": self.client.run_seconds, "tools": list(self.caller.grants)}
        settings = self.executor.settings
        with self._record.timed("check"):
            self.envelope, self.message, self._request = await intake.off_the_loop(
                lambda: messages.read(body, settings, more), len(body), settings
            )

    def cancel(self) -> None:
        self._cancelled = True
        if self._run:
            self._run.cancel(_CANCELLED)

    async def execute(self) -> Result:
        """Raises `BadInput`, or `RequestRefused` if the service has no room for the run."""
        with self._as_bad_input():
            if isinstance(self._request, str):
                raise BadInput(self._request)
            run = self._submit(self._request)
            # Drop our reference, so that the context and the files are freed once the sandbox has
            # them.
            self._request = ""
            return await self._result_of(run)

    async def run_program(self, arguments: dict[str, Any]) -> Result:
        assert self.programs
        with self._as_bad_input():
            name, fields = _named(arguments, "arguments", "dry_run")
            asked = intake.validated(ProgramRequest, fields)
            saved = await self.programs.find(name, self.caller)
            self._record.program = saved.name
            version = version_for(saved, None)
            request = await asyncio.to_thread(version.request, asked, self.executor.settings)
            program = self.programs.runnable(saved, version.sha256, dry_run=request.dry_run)
            run = self._submit(replace(request, timeout=self.client.run_seconds), program)
            return await self._result_of(run)

    async def propose_program(self, arguments: dict[str, Any]) -> SavedProgram:
        assert self.programs
        with self._as_bad_input():
            name, fields = _named(arguments, "input", "tools")
            proposal = intake.validated(Proposal, fields)
            return await self.programs.put(name, proposal, self.caller, self.tools)

    async def search(self, arguments: dict[str, Any]) -> str:
        if not isinstance(query := arguments.get("query"), str | None):
            raise BadInput("query: Input should be a valid string")
        programs: list[ProgramSummary] = []
        if self.programs and self.caller.programs:
            with contextlib.suppress(RequestRefused):  # The tools work without the database.
                programs = await self.programs.summaries(self.caller)
        found = {program.name: _described(program) for program in programs}
        return signatures.search(self.tools, query or "", found)

    @contextlib.contextmanager
    def _as_bad_input(self) -> Iterator[None]:
        try:
            yield
        except (BadInput, RequestRefused) as problem:
            if getattr(problem, "reason", None) in (Reason.BUSY, Reason.UNAVAILABLE):
                raise
            self._record.outcome = self._record.outcome or "refused"
            raise BadInput(frames.well_formed(str(problem))) from None

    def _submit(self, request: intake.Request, program: Program | None = None) -> Run:
        approve_by = time.monotonic() + (self.client.run_seconds or math.inf) - _WAIT_SECONDS
        submission = Submission(
            self.caller, request, self._record, self._memory, program, approve_by
        )
        self._run = run = self._until_answered.enter_context(self.executor.submit(submission))
        if self._cancelled:
            run.cancel(_CANCELLED)
        return run

    async def _result_of(self, run: Run) -> Result:
        seconds = self.client.run_seconds
        try:
            async with asyncio.timeout(seconds and seconds + _WAIT_SECONDS):
                return await run.result(self._note)
        except TimeoutError:
            raise BadInput(self._out_of_time()) from None

    def _note(self, event: object) -> None:
        if isinstance(event, Approval):
            self.approvals.append(event)
            if not self.asked.done():
                self.asked.set_result(None)

    def _out_of_time(self) -> str:
        record = self._record
        record.outcome = "timeout" if record.reached_sandbox else "refused"
        if not record.reached_sandbox:
            return "The service is busy, and the code did not run. Send it again."
        calls = json.dumps([call.model_dump() for call in record.tool_calls])
        return (
            "Execution timeout: the code had to wait, and did not end in the time that this client "
            f"allows. A call that was approved is still carried out. Its tool calls: {calls}"
        )


def _named(arguments: dict[str, Any], *structured: str) -> tuple[str, dict[str, Any]]:
    fields = messages.as_meant(arguments, *structured)
    if not isinstance(name := fields.pop("name", None), str):
        raise BadInput("name: give the program's name, as a string")
    return frames.well_formed(name), fields


def _described(program: ProgramSummary) -> str:
    status = {
        "active": "Run it with run_program; code cannot call it.",
        "proposed": "It waits for the owner's approval, and cannot run yet.",
        "stopped": f"It cannot run until the owner approves it again: {program.problem}.",
    }
    notes = [*program.description.splitlines(), f"A saved program. {status[program.status]}"]
    return "\n".join([f"program {program.signature}", *(f"    # {note}" for note in notes)])
