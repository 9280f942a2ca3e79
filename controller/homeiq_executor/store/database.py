"""One SQLite file, used from threads of its own so that the event loop never waits for a disk.

A disk fault or a damaged file is never fatal. The call raises `StoreError`, `trouble` gives the
cause for /health, and a test write is retried every few seconds until it succeeds.
"""

import asyncio
import contextlib
import errno
import logging
import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from homeiq_executor.errors import Reason, Refused
from homeiq_executor.store import sqlitefile
from homeiq_executor.store.sqlitefile import NewerSchema, Result, Schema, SqliteFile, Work

log = logging.getLogger(__name__)

RETRY_SECONDS = 2
_SLOW_SECONDS = 3  # Work that takes longer shows in /health.
_GIVE_UP_SECONDS = 10
_OPEN_SECONDS = 45  # A migration that takes longer goes on while the service runs.
_SLOW = "is on a disk that is too slow"
_FULL = "cannot be written: the disk is full"


class StoreError(Refused):
    """The database cannot be used now. The text names the file and the cause, and no secret."""

    def __init__(self, message: str) -> None:
        super().__init__(Reason.UNAVAILABLE, message, retry_after=5)


class Database:
    def __init__(self, path: Path | None, schema: Schema) -> None:
        """The file is opened at the first call. With no `path`, the database is in memory."""
        self._path = path
        self._name = path.name if path else "The database in memory"
        self._schema = schema
        self._file = SqliteFile(path, schema)
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="database")
        self._readers = ThreadPoolExecutor(2, thread_name_prefix="database-reader")
        self._busy_since: float | None = None
        self._failure: str | None = None
        self._retrying: asyncio.Task[None] | None = None

    @property
    def trouble(self) -> str | None:
        """A sentence for /health, or None."""
        causes = [self._failure or (_SLOW if self._busy_for() > _SLOW_SECONDS else None)]
        if copies := ", ".join(self._file.damaged_copies):
            causes.append(
                f"was damaged, and was set aside as {copies}. Check what is missing, and then "
                "delete that file or move it away"
            )
        return ". ".join(f"{self._name} {cause}" for cause in causes if cause) or None

    @property
    def is_failing(self) -> bool:
        """True from a failed call until a test write has succeeded."""
        return self._failure is not None

    async def open(self) -> None:
        """Open and migrate the file now, so that /health shows its trouble from the start."""
        with contextlib.suppress(StoreError):
            await self._call(lambda _db: None, "BEGIN", seconds=_OPEN_SECONDS)

    async def read(self, work: Work[Result]) -> Result:
        """Call `work` on the database's thread, after every write that was asked for earlier."""
        return await self._call(work, "BEGIN")

    async def query(self, work: Work[Result]) -> Result:
        """Call `work` on a connection of its own, so that it neither delays nor awaits a write."""
        if self._path and self._busy_for() < _GIVE_UP_SECONDS:
            # After any fault, `read` tries again, and repairs or reports it.
            with contextlib.suppress(sqlite3.DatabaseError, OSError):
                async with asyncio.timeout(3 * _GIVE_UP_SECONDS):
                    reading = self._readers.submit(self._query, self._path, work)
                    return await asyncio.wrap_future(reading)
        return await self.read(work)

    async def write(self, work: Work[Result], *, durable: bool = True) -> Result:
        """Call `work` in one transaction. If `durable`, it survives a power cut once this returns.

        An exception rolls it back. Work that has begun goes on if its caller is cancelled or
        gives up on a slow disk. If the file proves damaged, `work` runs again on a new one.
        """
        return await self._call(work, "BEGIN IMMEDIATE", durable=durable)

    async def check_writable(self) -> None:
        """Raise `StoreError` if the file is locked, read-only or failing, or its disk is full.

        This writes nothing unless a call has failed. Then a test write can end the fault.
        """
        await self.write(self._check_free_space)
        if self._failure:
            await self.write(self._write_trial)
            self._failure = None

    async def close(self) -> None:
        if self._retrying:
            self._retrying.cancel()
        self._readers.shutdown(wait=False, cancel_futures=True)
        closed = asyncio.wrap_future(self._thread.submit(self._file.close))
        self._thread.shutdown(wait=False)
        await asyncio.wait([closed], timeout=_GIVE_UP_SECONDS)

    def _busy_for(self) -> float:
        since = self._busy_since
        return time.monotonic() - since if since else 0

    async def _call(
        self, work: Work[Result], begin: str, *, durable: bool = True, seconds: float = 0
    ) -> Result:
        try:
            if self._busy_for() > _GIVE_UP_SECONDS:
                raise TimeoutError  # Work queued behind a hung disk would fill the memory.
            async with asyncio.timeout(seconds or _GIVE_UP_SECONDS):
                running = self._thread.submit(self._run, work, begin, durable)
                return await asyncio.wrap_future(running)
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise  # The caller's mistake, and no fault of the disk
        except (sqlite3.DatabaseError, OSError) as error:
            if (cause := _cause(error)) != self._failure:
                log.error("%s %s", self._name, cause)
            self._failure = cause
            raise StoreError(f"{self._name} {cause}") from None
        finally:
            if (self._failure or self._file.damaged_copies) and not self._retrying:
                self._retrying = asyncio.create_task(self._retry())

    async def _retry(self) -> None:
        while self._failure or self._file.damaged_copies:
            await asyncio.sleep(RETRY_SECONDS)
            with contextlib.suppress(StoreError):
                await self.read(lambda _db: self._file.look_for_damaged_copies())
                if self._failure:
                    await self.check_writable()
        self._retrying = None

    # The rest runs on the threads.

    def _run(self, work: Work[Result], begin: str, durable: bool) -> Result:
        self._busy_since = time.monotonic()
        try:
            return self._file.run(work, begin, durable=durable)
        finally:
            self._busy_since = None

    def _query(self, path: Path, work: Work[Result]) -> Result:
        if not self._file.is_open():
            raise FileNotFoundError
        with sqlitefile.reading(path) as db:
            db.execute("BEGIN")
            return work(db)

    def _check_free_space(self, _db: sqlite3.Connection) -> None:
        if self._path and shutil.disk_usage(self._path).free < self._schema.free_bytes:
            raise OSError(errno.ENOSPC, _FULL)

    def _write_trial(self, db: sqlite3.Connection) -> None:
        """A real write also meets the faults that free space does not show, such as a quota."""
        db.execute("DROP TABLE IF EXISTS trial")
        db.execute(f"CREATE TABLE trial AS SELECT zeroblob({self._schema.free_bytes // 4})")
        db.commit()
        db.execute("DROP TABLE trial")


def _cause(error: Exception) -> str:
    if isinstance(error, NewerSchema):
        return str(error)
    if isinstance(error, TimeoutError):
        return _SLOW
    if isinstance(error, OSError):
        return _FULL if error.errno == errno.ENOSPC else f"cannot be opened: {error.strerror}"
    # SQLite's own message can quote a row, so only its name for the fault is passed on.
    name = getattr(error, "sqlite_errorname", "a row is damaged")
    return {
        sqlite3.SQLITE_BUSY: "is locked by another program",
        sqlite3.SQLITE_FULL: _FULL,
        sqlite3.SQLITE_IOERR: "cannot be used: the disk is full or failing",
        sqlite3.SQLITE_READONLY: "cannot be written: it is read-only",
    }.get(sqlitefile.error_code(error), f"cannot be used: {name}")
