"""Keeps each house subscribed to the triggers of the programs that may run by themselves."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from sqlite3 import Connection

from homeiq_executor.errors import Refused
from homeiq_executor.execution.executor import Executor
from homeiq_executor.home.entry import HomeAssistantEntry, houses
from homeiq_executor.home.triggers.subscriptions import Program, Subscriptions
from homeiq_executor.programs import tables
from homeiq_executor.programs.tables import Saved
from homeiq_executor.store.database import RETRY_SECONDS, Database

_NO_HOUSE = "the tools file no longer has its house, or tools are switched off"


class Arming:
    def __init__(
        self, database: Database, executor: Executor, on_change: Callable[[], None]
    ) -> None:
        self._database = database
        self._executor = executor
        self._on_change = on_change
        self._houses: dict[str, Subscriptions] = {}
        self._wanted: dict[str, str] = {}  # Each program that should be armed, with its house
        self._updating = asyncio.Lock()
        self._retry: asyncio.Task[None] | None = None
        self._is_running = False

    def entry_of(self, name: str) -> HomeAssistantEntry | None:
        house = self._house_of(name)
        return house.entry if house else None

    def _house_of(self, name: str) -> Subscriptions | None:
        return self._houses.get(self._wanted.get(name, ""))

    def why_not_armed(self, saved: Saved) -> str | None:
        """For a program whose active version has `when`."""
        assert saved.active
        if saved.stopped or saved.active.why_unsafe(self._executor.broker.tools):
            return "it is stopped"
        if saved.activity.paused:
            limit = saved.activity.limit
            return f"it was paused, since {limit}" if limit else "it is paused"
        if not self._is_running:
            return "this service holds no triggers"
        return self._why_not_subscribed(saved.name) if saved.active.house_triggers else None

    def _why_not_subscribed(self, name: str) -> str | None:
        if (house := self._house_of(name)) and name in house.programs:
            return house.why_not_armed(name)
        return _NO_HOUSE if name in self._wanted and not house else "its triggers are being armed"

    def fault(self, name: str) -> str | None:
        """Why a program is not armed, if waiting for Home Assistant will not mend that."""
        if not (house := self._house_of(name)):
            return _NO_HOUSE if name in self._wanted else None
        program = house.programs.get(name)
        return program.fault if program and program.fault_counts_from <= time.monotonic() else None

    @property
    def trouble(self) -> str | None:
        """For /health, which anyone can read, so it names no program and no entity."""
        count = sum(bool(self._why_not_subscribed(name)) for name in self._wanted)
        return f"Programs whose triggers are not armed: {count}" if count else None

    async def start(self) -> None:
        self._is_running = True
        await self.update()

    async def update(self) -> None:
        """Call this after each change to the programs or to the tools file."""
        async with self._updating:
            if not self._is_running:
                return
            try:
                await self._update(await self._database.read(tables.every))
                if self._wanted:
                    await self._database.write(self._note_first_arming, durable=False)
            except Refused:  # /health has the cause.
                if not self._retry or self._retry.done() or self._retry is asyncio.current_task():
                    self._retry = asyncio.create_task(self._update_later())
        self._on_change()

    async def _update_later(self) -> None:
        await asyncio.sleep(RETRY_SECONDS)
        await self.update()

    async def _update(self, every: list[Saved]) -> None:
        tools = self._executor.broker.tools
        entries = houses(tools)
        wanted: dict[str, dict[str, Program]] = {name: {} for name in entries}
        self._wanted = {}
        for saved in every:
            version, activity = saved.active, saved.activity
            if saved.stopped or activity.paused or not version:
                continue
            if version.house and version.house_triggers:
                self._wanted[saved.name] = version.house
                if version.house in entries and not version.why_unsafe(tools):
                    program = Program(version.sha256, version.house_triggers, activity.heard)
                    wanted[version.house][saved.name] = program
        for name, house in list(self._houses.items()):
            if name not in entries or _login(entries[name]) != _login(house.entry):
                await self._houses.pop(name).close()
        for name, entry in entries.items():
            if name not in self._houses:
                self._houses[name] = Subscriptions(
                    entry, self._executor.events.emit, self._on_change
                )
            await self._houses[name].update(entry, wanted[name])

    def _note_first_arming(self, db: Connection) -> None:
        for name in self._wanted:
            if tables.activity(db, name).heard is None:
                tables.note(db, name, heard=time.time())

    async def close(self) -> None:
        """Disarm, and note until when each program's triggers were heard."""
        self._is_running = False
        async with self._updating:
            for house in self._houses.values():
                await house.close()
        programs = [pair for house in self._houses.values() for pair in house.programs.items()]

        def note(db: Connection) -> None:
            for name, program in programs:
                if program.heard:
                    tables.note(db, name, heard=program.heard)

        with contextlib.suppress(Refused):
            if programs:
                await self._database.write(note)


def _login(entry: HomeAssistantEntry) -> object:
    """A reload that leaves this as it was keeps the connection."""
    return entry.url, entry.admin_token or entry.token, entry.headers, entry.private
