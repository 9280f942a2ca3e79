"""Runs a saved program: its arguments, its lock and its state. HTTP and MCP both come here."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from sqlite3 import Connection

from executor_protocol import frames
from executor_protocol.messages import State
from homeiq_executor.errors import Reason, Refused, bad_field
from homeiq_executor.events import Emit
from homeiq_executor.execution import intake
from homeiq_executor.execution.conversation import ProgramGlobals
from homeiq_executor.execution.executor import Ticket
from homeiq_executor.execution.run import Run
from homeiq_executor.home.entry import houses
from homeiq_executor.home.house import Json
from homeiq_executor.home.triggers import firing
from homeiq_executor.home.triggers.config import WAKE
from homeiq_executor.programs import arguments, history, tables
from homeiq_executor.programs.registry import Programs, no_such_program, version_for
from homeiq_executor.programs.tables import Saved
from homeiq_executor.programs.versions import Version
from homeiq_executor.schemas import ExecuteRequest, ProgramRequest, ProgramTrial
from homeiq_executor.system.offload import SMALL_BYTES
from homeiq_executor.tools.callers import ADMIN, OPERATOR, TRIGGER, Caller
from homeiq_executor.tools.failures import CallRefused, ToolFailure

_NAMES_STATE = re.compile(r"(?<![\w.])(state|wake)\b")
_MAX_TRIGGER_BYTES = 2**20


async def run_program(
    programs: Programs,
    ticket: Ticket,
    name: str,
    body: bytes | bytearray,
    listener: Emit | None = None,
    *,
    timeout: float | None = None,
    deadline: float | None = None,
) -> Run:
    """Start a run, as `Executor.start` does. `body` is the request's JSON. Raises `Refused`."""
    settings = programs.executor.settings
    saved = await programs.find(name, ticket.caller)
    ticket.origin.program = saved.name

    def read() -> tuple[Version, intake.Request, Json | None]:
        shape = ProgramTrial if ticket.caller in (ADMIN, TRIGGER) else ProgramRequest
        asked = intake.validated(shape, intake.parse_json(body, context_at_depth=1)[0])
        offered = saved if ticket.caller is ADMIN else replace(saved, proposal=None)
        version = version_for(offered, asked.sha256)
        if asked.trigger is not None and not version.when:
            raise bad_field("trigger", "only a program with `when` has one")
        if len(frames.dump(asked.trigger)) > _MAX_TRIGGER_BYTES:
            raise bad_field("trigger", f"it may take {_MAX_TRIGGER_BYTES} bytes")
        try:
            context = arguments.checked(asked.arguments or {}, version.input, version.tools)
        except CallRefused as refusal:
            raise bad_field("arguments", f"{refusal}. It takes {version.signature}") from None
        request = ExecuteRequest.model_construct(
            code=version.code,
            context=context,
            tools=version.tools,
            files=asked.files,
            purpose=asked.purpose,
            dry_run=asked.dry_run,
        )
        return version, replace(intake.compact(request, settings), timeout=timeout), asked.trigger

    # Checking arguments against a schema can be slow even for a small body, so it never happens on
    # the event loop.
    with ticket.origin.timed("check"):
        if len(body) > SMALL_BYTES:
            version, request, trigger = await intake.off_the_loop(read, len(body), settings)
        else:
            version, request, trigger = await asyncio.to_thread(read)
    program = _Running(programs, saved, version, ticket.caller, request.dry_run, trigger)
    return programs.executor.start(ticket, request, listener, program=program, deadline=deadline)


@dataclass
class _Running:
    """One run's hold on its program. It implements `execution.spec.Program`."""

    programs: Programs
    saved: Saved
    version: Version
    caller: Caller
    dry_run: bool
    trigger: Json | None
    _ends_wake: bool = False  # The wake that started this run is still on the list.

    @property
    def sha256(self) -> str:
        return self.version.sha256

    @property
    def allow(self) -> list[str]:
        """The owner approved these together with the triggers, as in "unlock when I arrive"."""
        if self.version.house_triggers and self.caller not in (TRIGGER, ADMIN, OPERATOR):
            return []  # Or a model could use them at a time of its own choosing.
        # A made-up trigger must not aim the program at an entity that the owner did not see.
        when = self.version.when or []
        is_made_up = self.trigger and not firing.could_come_from(self.trigger, when)
        return [] if is_made_up and self.caller is not TRIGGER else self.version.allow or []

    def check(self) -> None:
        self.programs.refuse_unless_runnable(self.saved, self.sha256, dry_run=self.dry_run)
        if self.caller is TRIGGER and self.saved.activity.paused:
            raise Refused(Reason.CONFLICT, "The program was paused before this run began")

    @contextlib.asynccontextmanager
    async def locked(self) -> AsyncIterator[ProgramGlobals]:
        name = self.saved.name
        async with contextlib.AsyncExitStack() as locks:
            # A dry run saves no state, so it need not wait or make others wait.
            if not self.dry_run:
                await locks.enter_async_context(self.programs.locks.holding(name, self.caller.name))
            self.saved, state = await self.programs.database.read(
                lambda db: (tables.one(db, name), tables.state(db, name))
            )
            if state is None:
                raise no_such_program(name)
            self.check()  # The program may have been replaced or stopped while this run waited.
            if self.caller is TRIGGER and self.trigger and self.trigger["kind"] == WAKE:
                if not history.is_due(self.saved.activity.wake):
                    raise Refused(Reason.CONFLICT, "An earlier run has moved or cancelled the wake")
                await self._require_houses()
                self._ends_wake = True
            if self.version.writes and not self.dry_run:
                await self._check_can_save()
            trigger = (
                frames.dump(self.trigger).decode(errors="replace") if self.version.when else None
            )
            yield ProgramGlobals(state, trigger, self.version.may_wake)
            # A run that the service's stop has cut off is woken again at the next start.
            if not self.programs.executor.admission.closed:
                with contextlib.suppress(Refused):
                    await self._end_wake()

    async def _require_houses(self) -> None:
        """After a power cut, Home Assistant may start after us. A failed run would end the wake."""
        tools = self.programs.executor.broker.tools
        try:
            for entry in houses({name: tools[name] for name in self.version.tools}).values():
                await entry.snapshot()
        except ToolFailure as failure:
            message = f"Its wake is kept, and is tried each minute: {failure.cause}"
            raise Refused(Reason.UNAVAILABLE, message) from None

    async def before_write(self) -> None:
        await self._end_wake()
        await self._check_can_save()

    async def _end_wake(self) -> None:
        if self._ends_wake:
            await self.programs.database.write(
                lambda db: tables.note(db, self.saved.name, wake=None)
            )
            self._ends_wake = False

    async def _check_can_save(self) -> None:
        if _NAMES_STATE.search(self.version.code):
            await self.programs.database.check_writable()

    async def save(self, state: State) -> None:
        name = self.saved.name

        def save(db: Connection) -> bool:
            if self._ends_wake or (self.version.may_wake and state.wake is not None):
                tables.note(db, name, wake=state.wake or None)
            return tables.set_state(db, name, state.value.decode())

        if not await self.programs.database.write(save):
            raise Refused(Reason.NOT_FOUND, "the program has been removed")
        self._ends_wake = False
