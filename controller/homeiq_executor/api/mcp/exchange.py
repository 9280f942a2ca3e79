"""The state of one MCP request, and the work behind each MCP tool. This does not import the SDK."""

import asyncio
import contextlib
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from executor_protocol import frames
from homeiq_executor.api import guide
from homeiq_executor.api.mcp import messages
from homeiq_executor.api.mcp.messages import Envelope
from homeiq_executor.api.route import Incoming
from homeiq_executor.errors import Refused, bad_field
from homeiq_executor.events import CallChanged, Event
from homeiq_executor.execution import intake
from homeiq_executor.execution.result import Result
from homeiq_executor.execution.run import Run
from homeiq_executor.programs.running import run_program
from homeiq_executor.schemas import ProgramSummary, Proposal, SavedProgram
from homeiq_executor.tools import signatures
from homeiq_executor.tools.tool import Tool

# Home Assistant's MCP client times out after 30 seconds, handshake included. End the run before
# that: our timeout reply gives its model the output so far and the calls that were made.
_HOME_ASSISTANT_SECONDS = 25
# For a client with a time limit: how long its run may wait for a run slot and a sandbox before the
# wait cuts into the run's own time.
_WAIT_SECONDS = 2
_CANCELLED = "the client cancelled it"


class Client(NamedTuple):
    """What a request's headers say about the client's limits."""

    run_seconds: float | None  # The longest run that the client will wait for, if it has a limit
    sees_pictures: bool
    # True for Basic auth, which comes from a token in the URL. Such a client must get no HTTP
    # error: Home Assistant passes the error's text, with the URL and so the token, to its model.
    token_in_url: bool

    @classmethod
    def of(cls, headers: Mapping[str, str]) -> "Client":
        named = headers.get("User-Agent", "").startswith("HomeAssistant/")
        # Basic auth exists for Home Assistant, so it identifies that client even if a proxy has
        # changed the User-Agent.
        basic = headers.get("Authorization", "").lower().startswith("basic ")
        # Home Assistant would pass a picture to its model as Base64 text, so it gets none.
        return cls(_HOME_ASSISTANT_SECONDS if named or basic else None, not named, basic)


class Exchange:
    """Each tool's method raises `Refused` for what the model can fix, or if the service is busy."""

    def __init__(self, incoming: Incoming) -> None:
        assert incoming.ticket
        self.ticket = incoming.ticket
        self.executor = executor = incoming.executor
        self.programs = incoming.service.programs
        self.caller = incoming.caller
        self.client = client = Client.of(incoming.http.headers)
        self.settings = executor.settings  # The limits that this client is told
        if client.run_seconds and client.run_seconds < self.settings.execution_timeout:
            shorter = {"execution_timeout": client.run_seconds}
            self.settings = self.settings.model_copy(update=shorter)
        self._request: intake.Request | Refused | None = None
        self._cancelled = False
        self.envelope = Envelope()
        self.message = b""  # The JSON-RPC message that the SDK is given
        self.calls_a_tool = False
        self.asked = asyncio.Future[None]()  # Resolves when the run first asks for approval

    @property
    def tools(self) -> dict[str, Tool]:
        return self.executor.broker.for_a_model(self.caller)

    async def texts(self) -> guide.McpTexts:
        return await guide.for_mcp(self.executor, self.tools, self.settings)

    async def read(self, body: bytearray) -> None:
        # A model writes this request, so it may not choose `tools`. The caller's grants are used as
        # that list, so a write tool is reachable only if a grant names it exactly.
        more = {"timeout": self.client.run_seconds, "tools": list(self.caller.grants)}
        settings = self.executor.settings
        with self.ticket.origin.timed("check"):
            (
                self.envelope,
                self.message,
                self.calls_a_tool,
                self._request,
            ) = await intake.off_the_loop(
                lambda: messages.read(body, settings, more), len(body), settings
            )

    def cancel(self) -> None:
        self._cancelled = True
        if self.ticket.run:
            self.ticket.run.abandon(_CANCELLED)

    async def execute(self) -> Result:
        if not isinstance(self._request, intake.Request):
            raise self._request or bad_field([], "The arguments must be an object with `code`")
        run = self.executor.start(
            self.ticket, self._request, self._listen, deadline=self._deadline()
        )
        self._request = None  # Only the run keeps the context and the files, while it needs them.
        return await self._result_of(run)

    async def run_program(self, arguments: dict[str, Any]) -> Result:
        assert self.programs
        name, fields = _named(arguments, "arguments", "dry_run", "trigger")
        limits = {"timeout": self.client.run_seconds, "deadline": self._deadline()}
        body = frames.dump(fields)
        run = await run_program(self.programs, self.ticket, name, body, self._listen, **limits)
        return await self._result_of(run)

    async def propose_program(self, arguments: dict[str, Any]) -> SavedProgram:
        assert self.programs
        name, fields = _named(arguments, "input", "tools", "when", "allow", "sensor")
        proposal = intake.validated(Proposal, fields)
        return await self.programs.put(name, proposal, self.caller, self.tools)

    async def search(self, arguments: dict[str, Any]) -> str:
        if not isinstance(query := arguments.get("query"), str | None):
            raise bad_field("query", "Input should be a valid string")
        programs: list[ProgramSummary] = []
        if self.programs and self.caller.programs:
            with contextlib.suppress(Refused):  # The tools work without the database.
                programs = await self.programs.summaries(self.caller)
        found = {program.name: _described(program) for program in programs}
        rest = [] if (query or "").strip() else (await self.texts()).rest
        return "\n\n".join([signatures.search(self.tools, query or "", found), *rest])

    def _deadline(self) -> float | None:
        seconds = self.client.run_seconds
        return seconds and time.monotonic() + seconds + _WAIT_SECONDS

    async def _result_of(self, run: Run) -> Result:
        if self._cancelled:
            run.abandon(_CANCELLED)
        return await run.result()

    def _listen(self, event: Event) -> None:
        if isinstance(event, CallChanged) and event.state == "asked" and not self.asked.done():
            self.asked.set_result(None)


def _named(arguments: dict[str, Any], *structured: str) -> tuple[str, dict[str, Any]]:
    fields = messages.coerce(arguments, *structured)
    if not isinstance(name := fields.pop("name", None), str):
        raise bad_field("name", "give the program's name, as a string")
    return frames.well_formed(name), fields


def _described(program: ProgramSummary) -> str:
    status = {
        "active": "Run it with run_program; code cannot call it.",
        "proposed": "It waits for the owner's approval, and cannot run yet.",
        "stopped": f"It cannot run until the owner approves it again: {program.problem}.",
    }
    notes = [*program.description.splitlines(), f"A saved program. {status[program.status]}"]
    if program.when_text:
        notes.append(f"Its triggers: {'; '.join(program.when_text.splitlines())}.")
    if program.why_not_armed:
        notes.append(f"They are not armed: {program.why_not_armed}.")
    if (last := program.last_run) and last.trigger:
        notes.append(f"Its last run, at {last.trigger['time']}: {last.error or 'success'}")
    return "\n".join([f"program {program.signature}", *(f"    # {note}" for note in notes)])
