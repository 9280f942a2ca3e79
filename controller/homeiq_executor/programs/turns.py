"""Serialises the runs of each program, so that each starts with the previous run's state."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

from homeiq_executor.execution.errors import Reason, RequestRefused
from homeiq_executor.execution.submission import StateNotSaved
from homeiq_executor.programs import tables
from homeiq_executor.programs.errors import as_unavailable, no_such_program
from homeiq_executor.programs.tables import Saved
from homeiq_executor.settings import Settings
from homeiq_executor.store.database import Database, StoreError


class Turns:
    """One lock for each program. A run takes this lock before it asks for a run slot."""

    def __init__(self, settings: Settings) -> None:
        self._most_waiting = settings.max_queued_executions
        self._seconds = settings.queue_timeout
        self._locks: dict[str, asyncio.Lock] = {}
        self._runs: Counter[str] = Counter()  # By program: the runs that hold or await its lock

    @contextlib.asynccontextmanager
    async def taking(self, name: str) -> AsyncIterator[None]:
        if self._runs[name] > self._most_waiting:
            raise _busy(f"{self._most_waiting} runs of {name} wait (MAX_QUEUED_EXECUTIONS)")
        lock = self._locks.setdefault(name, asyncio.Lock())
        self._runs[name] += 1
        try:
            try:
                async with asyncio.timeout(self._seconds):
                    await lock.acquire()
            except TimeoutError:
                waited = f"{self._seconds:g} s (QUEUE_TIMEOUT)"
                raise _busy(f"Earlier runs of {name} did not end within {waited}") from None
            try:
                yield
            finally:
                lock.release()
        finally:
            self._runs[name] -= 1
            if not self._runs[name]:
                del self._runs[name], self._locks[name]


@dataclass
class RunnableProgram:
    """A run's handle on its program's lock and state. Implements `execution.submission.Program`."""

    saved: Saved
    sha256: str
    refuse_unless_runnable: Callable[[Saved], None]
    database: Database
    turns: Turns
    _state: bytes = b""

    @property
    def name(self) -> str:
        return self.saved.name

    def check(self) -> None:
        self.refuse_unless_runnable(self.saved)

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[bytes]:
        async with self.turns.taking(self.name):
            with as_unavailable():
                self.saved, state = await self.database.read(
                    lambda db: (tables.one(db, self.name), tables.state(db, self.name))
                )
            if state is None:
                raise no_such_program(self.name)
            self.check()  # The program may have been replaced or stopped while this run waited.
            self._state = state.encode()
            yield self._state

    async def save(self, state: bytes) -> None:
        if state == self._state:
            return
        try:
            text = state.decode()
            found = await self.database.write(lambda db: tables.set_state(db, self.name, text))
        except StoreError as error:
            raise StateNotSaved(str(error)) from None
        if not found:
            raise StateNotSaved("the program has been removed")


def _busy(detail: str) -> RequestRefused:
    return RequestRefused(Reason.BUSY, detail, retry_after=1)
