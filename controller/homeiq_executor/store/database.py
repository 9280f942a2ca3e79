"""One SQLite file, used from a thread of its own so that the event loop never waits for a disk.

A disk fault or a damaged file is never fatal. The call raises `StoreError`, `trouble` gives the
cause for /health, and a test write is retried every few seconds until it succeeds.
"""

import asyncio
import contextlib
import logging
import os
import sqlite3
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

log = logging.getLogger(__name__)

_Result = TypeVar("_Result")
Work = Callable[[sqlite3.Connection], _Result]

RETRY_SECONDS = 2
_LOCK_SECONDS = 2  # How long to wait for another program's lock
_SLOW_SECONDS = 3  # Work that takes longer shows in /health.
_GIVE_UP_SECONDS = 10
_SLOW = "is on a disk that is too slow"
_PRAGMAS = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;     -- A commit survives a power cut.
    PRAGMA secure_delete = ON;     -- Deleted rows are overwritten with zeros.
    PRAGMA foreign_keys = ON;
    PRAGMA temp_store = MEMORY;    -- Nothing is written outside STATE_DIR.
    PRAGMA wal_autocheckpoint = 64;
"""


class StoreError(Exception):
    """The database cannot be used now. The text names the file and the cause, and no secret."""


class _NewerSchema(Exception):
    pass


class Database:
    def __init__(self, path: Path | None, migrations: Sequence[str]) -> None:
        """The file is opened lazily, at the first call. With no `path`, the database is in memory.

        `migrations[n]` is the SQL that takes the schema from version n to n + 1.
        """
        self._path = path
        self._name = path.name if path else "The database in memory"
        self._migrations = migrations
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="database")
        self._connection: sqlite3.Connection | None = None
        self._inode: int | None = None
        self._busy_since: float | None = None
        self._failure: str | None = None
        self._damage: str | None = None  # Reported until the service restarts
        self._retrying: asyncio.Task[None] | None = None

    @property
    def trouble(self) -> str | None:
        """A sentence for /health, or None."""
        slow = _SLOW if self._busy_for() > _SLOW_SECONDS else None
        causes = " and ".join(filter(None, [self._damage, self._failure or slow]))
        return f"{self._name} {causes}" if causes else None

    @property
    def is_failing(self) -> bool:
        """True from a failed call until a retry has succeeded."""
        return self._failure is not None

    async def open(self) -> None:
        """Open and migrate the file now, so that /health shows its trouble from the start."""
        with contextlib.suppress(StoreError):
            await self.read(lambda _connection: None)

    async def read(self, work: Work[_Result]) -> _Result:
        """Call `work` on the database's thread. Calls run one at a time, in the order made."""
        return await self._call(work, "BEGIN")

    async def write(self, work: Work[_Result]) -> _Result:
        """Call `work` in one transaction, which is on the disk when this returns.

        An exception rolls it back. Work that has begun goes on if its caller is cancelled or
        gives up on a slow disk. If the file proves damaged, `work` runs again on a new one.
        """
        return await self._call(work, "BEGIN IMMEDIATE")

    async def empty_log(self) -> bool:
        """Truncate the write-ahead log, which holds deleted rows. False if a reader blocks that."""
        return await self._call(_empty_log, "")

    async def close(self) -> None:
        if self._retrying:
            self._retrying.cancel()
        closed = asyncio.wrap_future(self._thread.submit(self._disconnect))
        self._thread.shutdown(wait=False)
        await asyncio.wait([closed], timeout=_GIVE_UP_SECONDS)

    def _busy_for(self) -> float:
        since = self._busy_since
        return time.monotonic() - since if since else 0

    async def _call(self, work: Work[_Result], begin: str) -> _Result:
        try:
            if self._busy_for() > _GIVE_UP_SECONDS:
                raise TimeoutError  # Work queued behind a hung disk would fill the memory.
            async with asyncio.timeout(_GIVE_UP_SECONDS):
                return await asyncio.wrap_future(self._thread.submit(self._run, work, begin))
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise  # The caller's mistake, and no fault of the disk
        except (sqlite3.DatabaseError, OSError, _NewerSchema) as error:
            cause = _cause(error)
        if cause != self._failure:
            log.error("%s %s", self._name, cause)
        self._failure = cause
        self._retrying = self._retrying or asyncio.create_task(self._retry())
        raise StoreError(f"{self._name} {cause}")

    async def _retry(self) -> None:
        trial = f"PRAGMA user_version = {len(self._migrations)}"
        while self._failure:
            await asyncio.sleep(RETRY_SECONDS)
            with contextlib.suppress(StoreError):
                await self.write(lambda db: db.execute(trial).close())
                self._failure = None
        self._retrying = None

    # The rest runs on the database's thread.

    def _run(self, work: Work[_Result], begin: str) -> _Result:
        self._busy_since = time.monotonic()
        try:
            return self._transact(work, begin)
        except sqlite3.DatabaseError as error:
            if _code(error) == sqlite3.SQLITE_FULL and self._connection:
                _empty_log(self._connection)  # Free the disk space that the failed write took.
            if _code(error) not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise
            self._set_aside()
            return self._transact(work, begin)
        finally:
            self._busy_since = None

    def _transact(self, work: Work[_Result], begin: str) -> _Result:
        if self._path and not (self._path.exists() and self._path.stat().st_ino == self._inode):
            self._disconnect()  # The file was removed or replaced, so writes to it would be lost.
        self._connection = self._connection or self._connect()
        with self._connection as connection:
            connection.execute(begin)
            return work(connection)

    def _connect(self) -> sqlite3.Connection:
        version = self._version_on_disk(self._path) if self._path else 0
        if version > len(self._migrations):
            raise _NewerSchema(
                f"has schema version {version}, and this release knows only version "
                f"{len(self._migrations)}. It was left untouched: upgrade, or move it away"
            )
        connection = sqlite3.connect(self._path or ":memory:", _LOCK_SECONDS, isolation_level=None)
        try:
            if not version:
                connection.execute("PRAGMA auto_vacuum = FULL")  # The file shrinks when rows go.
            connection.executescript(_PRAGMAS)
            for number, script in enumerate(self._migrations[version:], version + 1):
                connection.executescript(
                    f"BEGIN IMMEDIATE; {script}; PRAGMA user_version = {number}; COMMIT"
                )
        except BaseException:
            connection.close()
            raise
        return connection

    def _version_on_disk(self, path: Path) -> int:
        """Return the schema version, and create the file with mode 0600 if it is missing.

        SQLite gives the -wal and -shm files the same mode.
        """
        os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
        path.chmod(0o600)
        self._inode = path.stat().st_ino
        # Open read-only. Closing a writable connection checkpoints the write-ahead log, which would
        # modify a file whose schema may be too new for us.
        address = f"{path.absolute().as_uri()}?mode=ro"
        with contextlib.closing(sqlite3.connect(address, _LOCK_SECONDS, uri=True)) as connection:
            return int(connection.execute("PRAGMA user_version").fetchone()[0])

    def _set_aside(self) -> None:
        assert self._path is not None
        name = f"{self._name}.damaged-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
        # Rename before closing, since closing would checkpoint the log into the damaged file.
        for suffix in ("-wal", "-shm", ""):
            with contextlib.suppress(FileNotFoundError):
                os.rename(f"{self._path}{suffix}", self._path.with_name(name + suffix))
        self._disconnect()
        self._damage = f"was damaged, and was set aside as {name}"
        log.error("%s %s", self._name, self._damage)

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None


def _empty_log(connection: sqlite3.Connection) -> bool:
    connection.execute("PRAGMA busy_timeout = 0")  # Do not wait: a backup may read for minutes.
    try:
        return not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
    finally:
        connection.execute(f"PRAGMA busy_timeout = {int(1000 * _LOCK_SECONDS)}")


def _code(error: Exception) -> int:
    """SQLite's primary result code, or 0."""
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def _cause(error: Exception) -> str:
    if isinstance(error, _NewerSchema):
        return str(error)
    if isinstance(error, TimeoutError):
        return _SLOW
    if isinstance(error, OSError):
        return f"cannot be opened: {error.strerror}"
    # SQLite's own message can quote a row, so only its name for the fault is passed on.
    return {
        sqlite3.SQLITE_BUSY: "is locked by another program",
        sqlite3.SQLITE_FULL: "cannot be written: the disk is full",
        sqlite3.SQLITE_IOERR: "cannot be used: the disk is full or failing",
        sqlite3.SQLITE_READONLY: "cannot be written: it is read-only",
    }.get(_code(error), f"cannot be used: {getattr(error, 'sqlite_errorname', 'a row is damaged')}")
