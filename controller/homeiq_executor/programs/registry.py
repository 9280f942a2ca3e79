"""Who may propose, approve, see and run a program."""

import asyncio
import contextlib
import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from sqlite3 import Connection
from typing import Literal

from homeiq_executor.errors import Reason, Refused
from homeiq_executor.events import Event, Finished, ProgramChanged
from homeiq_executor.execution.executor import Executor
from homeiq_executor.programs import history, tables, versions
from homeiq_executor.programs.arming import Arming
from homeiq_executor.programs.locks import ProgramLocks
from homeiq_executor.programs.tables import Saved
from homeiq_executor.programs.versions import Version
from homeiq_executor.record import Record
from homeiq_executor.schemas import Program, ProgramSummary, ProgramVersion, Proposal, SavedProgram
from homeiq_executor.store.database import Database
from homeiq_executor.store.runs import RunStore
from homeiq_executor.tools.callers import ADMIN, Caller, covers
from homeiq_executor.tools.tool import Tool

MAX_PROGRAMS = 100
MAX_PROPOSALS = 20  # Pending proposals from one caller


class Programs:
    def __init__(self, executor: Executor, runs: RunStore, folder: Path) -> None:
        self.database = Database(folder / "programs.db", tables.SCHEMA)
        self.executor = executor
        self.runs = runs
        self.locks = ProgramLocks(executor.settings)
        self.changed = asyncio.Event()  # Set when the owner may need to be told of something
        self.arming = Arming(self.database, executor, self.changed.set)
        self._noting: set[asyncio.Task[None]] = set()
        executor.events.subscribe(self._observe)

    def _observe(self, event: Event) -> None:
        match event:
            case Finished(record) if record.origin.program and record.run_id and not record.dry_run:
                self._noting.add(task := asyncio.create_task(self._note(record)))
                task.add_done_callback(self._noting.remove)

    async def _note(self, record: Record) -> None:
        with contextlib.suppress(Refused):
            if await self.database.write(lambda db: history.note(db, record), durable=False):
                self.changed.set()

    async def close(self) -> None:
        await asyncio.gather(*self._noting, return_exceptions=True)
        await self.database.close()

    @property
    def _tools(self) -> Mapping[str, Tool]:
        return self.executor.broker.tools

    @property
    def _tools_are_on(self) -> bool:
        settings = self.executor.settings
        return bool(settings.tools_file and settings.enable_mcp_network_tools)

    async def put(
        self, name: str, proposal: Proposal, caller: Caller, callable_: Mapping[str, Tool]
    ) -> SavedProgram:
        """Save a version. The admin's is active at once; any other's is a proposal.

        `callable_` holds the tools that this caller may call.
        """
        if not covers(caller.programs, name):
            detail = f"This token's `programs` in the tools file do not cover '{name[:64]}'"
            raise Refused(Reason.FORBIDDEN, detail)
        settings = self.executor.settings
        version = await versions.checked(name, proposal, caller.name, callable_, settings)
        _refuse_unless_shown(version.writes, proposal.writes)

        def propose(db: Connection) -> list[ProgramChanged]:
            others = [one.proposal for one in tables.every(db) if one.name != name]
            if sum(bool(one and one.by == caller.name) for one in others) >= MAX_PROPOSALS:
                raise _conflict(
                    f"{MAX_PROPOSALS} proposals of this token wait already. The owner must approve "
                    "or reject some first"
                )
            saved = tables.one(db, name)
            if saved.proposal and saved.proposal.by != caller.name:
                raise _conflict(
                    f"Another caller's proposal for '{name}' waits. Choose another name, or wait "
                    "until the owner has decided"
                )
            saved.proposal = version
            tables.put(db, saved)
            return [ProgramChanged("proposed", name, version.sha256, caller.name)]

        def save(db: Connection) -> list[ProgramChanged]:
            _activate(db, tables.one(db, name), version)
            return [ProgramChanged("saved", name, version.sha256, ADMIN.name)]

        await self._change(save if caller is ADMIN else propose)
        status: Literal["active", "proposed"] = "active" if caller is ADMIN else "proposed"
        return SavedProgram(
            name=name, sha256=version.sha256, status=status, when_text=version.when_text
        )

    async def approve(
        self, name: str, sha256: str, writes: list[str] | None = None
    ) -> SavedProgram:
        """Make the proposal active, or start a stopped program again."""
        tools = self._tools

        def approve(db: Connection) -> list[ProgramChanged]:
            saved = _existing(db, name)
            stopped = saved.active if _why_stopped(saved, tools) else None
            version = _with_hash(sha256, saved.proposal, stopped)
            if missing := version.missing(tools):
                raise _conflict(f"It cannot be approved, since {missing}")
            _refuse_unless_shown(version.writes_now(tools), writes)
            _activate(db, saved, version.model_copy(update={"writes": version.writes_now(tools)}))
            return [ProgramChanged("approved", name, sha256, ADMIN.name)]

        await self._change(approve)
        return SavedProgram(name=name, sha256=sha256, status="active")

    async def reject(self, name: str, sha256: str) -> SavedProgram:
        def reject(db: Connection) -> list[ProgramChanged]:
            saved = _existing(db, name)
            _with_hash(sha256, saved.proposal)
            saved.proposal = None
            tables.put(db, saved)
            return [ProgramChanged("rejected", name, sha256, ADMIN.name)]

        await self._change(reject)
        return SavedProgram(name=name, sha256=sha256, status="rejected")

    async def remove(self, name: str) -> SavedProgram:
        """Delete a program with its versions and state, and cancel its runs and their questions."""

        def remove(db: Connection) -> list[ProgramChanged]:
            active = _existing(db, name).active
            tables.put(db, Saved(name))
            return [ProgramChanged("removed", name, active.sha256 if active else None, ADMIN.name)]

        [change] = await self._change(remove)
        return SavedProgram(name=name, sha256=change.sha256, status="removed")

    async def pause(self, name: str, limit: str | None = None) -> None:
        """Disarm a program: for the owner, or because it has met this limit."""
        await self._set_paused(name, paused=True, limit=limit)

    async def resume(self, name: str) -> None:
        await self._set_paused(name, paused=False, limit=None)

    async def _set_paused(self, name: str, *, paused: bool, limit: str | None) -> None:
        def change(db: Connection) -> list[ProgramChanged]:
            saved = _existing(db, name)
            if not saved.active:
                raise _conflict(f"'{name}' is only a proposal, so nothing makes it run yet")
            if saved.activity.paused == paused and (limit or not saved.activity.limit):
                return []
            tables.note(db, name, paused=paused, limit=limit, heard=None)
            by = None if limit else ADMIN.name
            return [
                ProgramChanged("paused" if paused else "resumed", name, saved.active.sha256, by)
            ]

        await self._change(change)

    async def stop_outdated(self) -> None:
        """Stop each program whose approval the current tools file has invalidated.

        Call this whenever the file is loaded. A program stays stopped even if the file changes
        back. A start with tools switched off changes no approval.
        """
        if not self._tools_are_on:
            return
        tools = self._tools

        def stop(db: Connection) -> list[ProgramChanged]:
            changes = []
            for saved in tables.every(db):
                if saved.active and not saved.stopped and (why := saved.active.why_unsafe(tools)):
                    tables.put(db, replace(saved, stopped=why))
                    changes.append(ProgramChanged("stopped", saved.name, saved.active.sha256, None))
            return changes

        # Ignore a database failure: /health reports it, and each run repeats the check.
        with contextlib.suppress(Refused):
            await self._change(stop)
        await self.arming.update()

    async def summaries(self, caller: Caller, url: str = "") -> list[ProgramSummary]:
        """`url` is where the request came to, for the links to files."""
        seen = (_as_seen_by(caller, saved) for saved in await self.database.read(tables.every))
        return [await self._summary(one, caller, url) for one in seen if one.active or one.proposal]

    async def details(self, name: str, caller: Caller, url: str) -> Program:
        def read(db: Connection) -> tuple[Saved, list[Version], str | None]:
            if caller is ADMIN:
                return _existing(db, name), tables.earlier(db, name), tables.state(db, name)
            return _as_seen_by(caller, tables.one(db, name)), [], None

        saved, earlier, state = await self.database.read(read)
        if not (shown := saved.active or saved.proposal):
            raise no_such_program(name)
        return Program(
            **(await self._summary(saved, caller, url)).model_dump(exclude={"proposal"}),
            code=shown.code,
            active=self._view(saved.active) if saved.active else None,
            proposal=self._view(saved.proposal) if saved.proposal else None,
            versions=[self._view(version) for version in earlier],
            state=json.loads(state) if state else None,
        )

    async def find(self, name: str, caller: Caller) -> Saved:
        """A program that this caller may run. Only the admin may try one that is not active."""
        saved = await self.database.read(lambda db: tables.one(db, name))
        if not covers(caller.programs, name):
            raise no_such_program(name)
        if saved.active or (saved.proposal and caller is ADMIN):
            return saved
        if saved.proposal and saved.proposal.by == caller.name:
            raise Refused(Reason.NOT_FOUND, f"The owner has not approved '{name}' yet")
        raise no_such_program(name)

    def refuse_unless_runnable(self, saved: Saved, sha256: str, *, dry_run: bool) -> None:
        if saved.active and saved.active.sha256 == sha256:
            if reason := _why_stopped(saved, self._tools):
                until = "until the owner approves it again" if self._tools_are_on else "for now"
                raise _conflict(f"'{saved.name}' is stopped {until}: {reason}")
        elif not dry_run:
            if saved.proposal and saved.proposal.sha256 == sha256:
                raise _conflict("A proposal can only have a dry run. Approve it first")
            raise _conflict(f"'{saved.name}' was replaced before this run began. Run it again")

    def _view(self, version: Version) -> ProgramVersion:
        return ProgramVersion(**{**dict(version), "writes": version.writes_now(self._tools)})

    async def _summary(self, saved: Saved, caller: Caller, url: str) -> ProgramSummary:
        shown = saved.active or saved.proposal
        assert shown
        problem = _why_stopped(saved, self._tools)
        has_triggers = bool(saved.active and saved.active.when)
        why_not_armed = self.arming.why_not_armed(saved) if has_triggers else None
        wake, last_run = saved.activity.wake, saved.activity.last_run
        if last_run:
            live = [run.record()] if (run := self.executor.runs.get(last_run.run_id or "")) else []
            last_run = await history.shown(last_run, caller, self.runs, live, url)
        return ProgramSummary.model_validate(
            dict(shown)
            | {
                "name": saved.name,
                "status": "stopped" if problem else "active" if saved.active else "proposed",
                "problem": problem,
                "proposal": dict(saved.proposal) if saved.proposal else None,
                "armed": has_triggers and not why_not_armed,
                "why_not_armed": why_not_armed,
                "paused": saved.activity.paused,
                "next_wake": wake and datetime.fromtimestamp(wake, UTC).isoformat(),
                "last_run": last_run,
            }
        )

    async def _change(
        self, work: Callable[[Connection], list[ProgramChanged]]
    ) -> list[ProgramChanged]:
        """Write and announce a change, shielded so that a disconnect cannot skip the audit."""

        async def write() -> list[ProgramChanged]:
            changes = await self.database.write(work)
            for change in changes:
                self.executor.events.emit(change)
                self._stop_runs(change)
            if changes:
                await self.arming.update()
            return changes

        return await asyncio.shield(write())

    def _stop_runs(self, change: ProgramChanged) -> None:
        for run in list(self.executor.runs.values()):
            if run.program and run.origin.program == change.name:
                if change.action == "removed":
                    run.cancel("the owner removed the program")
                elif change.action == "stopped":
                    run.cancel("a reload of the tools file stopped the program")
                elif change.action in ("saved", "approved") and run.program.sha256 != change.sha256:
                    run.forbid_asking("the owner saved a new version of the program")


def no_such_program(name: str) -> Refused:
    """Also used for a program that is not granted, so that a caller cannot tell that it exists."""
    message = f"There is no program '{name[:64]}' that is approved and granted to this token"
    return Refused(Reason.NOT_FOUND, message)


def _conflict(message: str) -> Refused:
    return Refused(Reason.CONFLICT, message)


def _refuse_unless_shown(writes: list[str], shown: list[str] | None) -> None:
    if shown is not None and (changed := ", ".join(sorted(set(writes) ^ set(shown)))):
        raise _conflict(f"The tools file has changed whether {changed} writes. Read it again")


def version_for(saved: Saved, sha256: str | None) -> Version:
    """The active version, or the version that the owner names."""
    if sha256 is None and saved.active:
        return saved.active
    return _with_hash(sha256, saved.active, saved.proposal)


def _with_hash(sha256: str | None, *candidates: Version | None) -> Version:
    for version in candidates:
        if version and version.sha256 == sha256:
            return version
    raise _conflict("That version has been replaced or decided already. Read the program again")


def _existing(db: Connection, name: str) -> Saved:
    saved = tables.one(db, name)
    if not (saved.active or saved.proposal):
        raise Refused(Reason.NOT_FOUND, f"There is no program '{name[:64]}'")
    return saved


def _activate(db: Connection, saved: Saved, version: Version) -> None:
    if not saved.active and sum(bool(one.active) for one in tables.every(db)) >= MAX_PROGRAMS:
        raise _conflict(f"There are {MAX_PROGRAMS} programs already. Remove some first")
    tables.activate(db, saved, version)


def _why_stopped(saved: Saved, tools: Mapping[str, Tool]) -> str | None:
    return saved.stopped or (saved.active.why_unsafe(tools) if saved.active else None)


def _as_seen_by(caller: Caller, saved: Saved) -> Saved:
    """A caller sees the active version if it may run it, and a proposal if it is its own."""
    if caller is ADMIN:
        return saved
    own = saved.proposal if saved.proposal and saved.proposal.by == caller.name else None
    if covers(caller.programs, saved.name):
        return Saved(saved.name, saved.active, own, saved.stopped, saved.activity)
    return Saved(saved.name, proposal=own)
