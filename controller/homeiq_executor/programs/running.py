"""Runs a saved program: its arguments, its lock and its state. HTTP and MCP both come here."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace

from homeiq_executor.errors import Reason, Refused, bad_field
from homeiq_executor.events import Emit
from homeiq_executor.execution import intake
from homeiq_executor.execution.executor import Ticket
from homeiq_executor.execution.run import Run
from homeiq_executor.programs import arguments, tables
from homeiq_executor.programs.registry import Programs, no_such_program, version_for
from homeiq_executor.programs.tables import Saved
from homeiq_executor.programs.versions import Version
from homeiq_executor.schemas import ExecuteRequest, ProgramRequest, ProgramTrial
from homeiq_executor.system.offload import SMALL_BYTES
from homeiq_executor.tools.callers import ADMIN
from homeiq_executor.tools.failures import CallRefused

_NAMES_STATE = re.compile(r"(?<![\w.])state\b")


async def run_program(
    programs: Programs,
    ticket: Ticket,
    name: str,
    body: bytes | bytearray,
    listener: Emit,
    *,
    timeout: float | None = None,
    deadline: float | None = None,
) -> Run:
    """Start a run, as `Executor.start` does. `body` is the request's JSON. Raises `Refused`."""
    settings = programs.executor.settings
    saved = await programs.find(name, ticket.caller)
    ticket.origin.program = saved.name

    def read() -> tuple[Version, intake.Request]:
        shape = ProgramTrial if ticket.caller is ADMIN else ProgramRequest
        asked = intake.validated(shape, intake.parse_json(body, context_at_depth=1)[0])
        offered = saved if ticket.caller is ADMIN else replace(saved, proposal=None)
        version = version_for(offered, asked.sha256)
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
        return version, replace(intake.compact(request, settings), timeout=timeout)

    # Checking arguments against a schema can be slow even for a small body, so it never happens on
    # the event loop.
    with ticket.origin.timed("check"):
        if len(body) > SMALL_BYTES:
            version, request = await intake.off_the_loop(read, len(body), settings)
        else:
            version, request = await asyncio.to_thread(read)
    program = _Running(programs, saved, version, ticket.caller.name, request.dry_run)
    return programs.executor.start(ticket, request, listener, program=program, deadline=deadline)


@dataclass
class _Running:
    """One run's hold on its program. It implements `execution.spec.Program`."""

    programs: Programs
    saved: Saved
    version: Version
    caller: str
    dry_run: bool

    @property
    def sha256(self) -> str:
        return self.version.sha256

    def check(self) -> None:
        self.programs.refuse_unless_runnable(self.saved, self.sha256, dry_run=self.dry_run)

    @contextlib.asynccontextmanager
    async def locked(self) -> AsyncIterator[bytes]:
        name = self.saved.name
        async with contextlib.AsyncExitStack() as locks:
            if (
                not self.dry_run
            ):  # A dry run saves no state, so it need not wait or make others wait.
                await locks.enter_async_context(self.programs.locks.holding(name, self.caller))
            self.saved, state = await self.programs.database.read(
                lambda db: (tables.one(db, name), tables.state(db, name))
            )
            if state is None:
                raise no_such_program(name)
            self.check()  # The program may have been replaced or stopped while this run waited.
            if self.version.writes and not self.dry_run:
                await self.check_can_save()
            yield state.encode()

    async def check_can_save(self) -> None:
        if _NAMES_STATE.search(self.version.code):
            await self.programs.database.check_writable()

    async def save(self, state: bytes) -> None:
        name, text = self.saved.name, state.decode()
        if not await self.programs.database.write(lambda db: tables.set_state(db, name, text)):
            raise Refused(Reason.NOT_FOUND, "the program has been removed")
