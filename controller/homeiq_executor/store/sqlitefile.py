"""One SQLite file and its writing connection: opening, migrating, and replacing it if damaged.

Everything here blocks, and runs on the thread of a `Database`.
"""

import contextlib
import errno
import glob
import logging
import os
import sqlite3
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from sqlite3 import Connection
from typing import TypeVar

log = logging.getLogger(__name__)

Result = TypeVar("Result")
Work = Callable[[Connection], Result]

LOCK_SECONDS = 2  # How long to wait for another program's lock
_PRAGMAS = """
    PRAGMA journal_mode = WAL;
    PRAGMA secure_delete = ON;     -- Deleted rows are overwritten with zeros.
    PRAGMA temp_store = MEMORY;    -- Nothing is written outside STATE_DIR.
    PRAGMA wal_autocheckpoint = 64;
"""


@dataclass(frozen=True)
class Schema:
    migrations: Sequence[str]  # The SQL at index n takes the file from version n to n + 1.
    on_opening: Work[None] | None = None  # Called outside a transaction. May raise `Damaged`.
    # Fills a new file from the bytes of a damaged one.
    salvage: Callable[[Connection, bytes], None] | None = None
    # With less free disk space than this, the file counts as not writable.
    free_bytes: int = 2**18


class Damaged(sqlite3.DatabaseError):
    """A row makes no sense, although SQLite could read it."""

    sqlite_errorcode = sqlite3.SQLITE_CORRUPT


class NewerSchema(sqlite3.DatabaseError):
    pass


class SqliteFile:
    def __init__(self, path: Path | None, schema: Schema) -> None:
        self._path = path
        self._schema = schema
        self._connection: Connection | None = None
        self._inode: int | None = None
        self.damaged_copies: list[str] = []  # The names of the files that were set aside

    def run(self, work: Work[Result], begin: str, *, durable: bool = True) -> Result:
        """Call `work` in a transaction. If the file proves damaged, call it again on a new one."""
        try:
            return self._transact(work, begin, durable)
        except sqlite3.DatabaseError as error:
            if error_code(error) == sqlite3.SQLITE_FULL and self._connection:
                empty_log(self._connection)  # Free the disk space that the failed write took.
            if not (self._path and is_damage(error)):
                raise
        self._replace(self._path)
        return self._transact(work, begin, durable)

    def is_open(self) -> bool:
        """False also if the file was removed or replaced, so that writes to it would be lost."""
        try:
            same = self._path is None or self._path.stat().st_ino == self._inode
        except FileNotFoundError:
            return False
        return same and self._connection is not None

    def look_for_damaged_copies(self) -> None:
        if self._path:
            found = self._path.parent.glob(f"{glob.escape(self._path.name)}.damaged-*[0-9a-f]")
            self.damaged_copies = sorted(path.name for path in found)

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def _transact(self, work: Work[Result], begin: str, durable: bool) -> Result:
        if not (self._connection and self.is_open()):
            self.close()
            self._connection = self._open()
        with self._connection as connection:
            # With FULL, a commit survives a power cut. With NORMAL, it survives a kill.
            connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            connection.execute(begin)
            return work(connection)

    def _open(self) -> Connection:
        if path := self._path:
            if not path.exists() and _replacement(path).exists():  # `_replace` was interrupted.
                _replacement(path).rename(path)
            self.look_for_damaged_copies()
        connection = _connect(path, self._schema)
        self._inode = path.stat().st_ino if path else None
        return connection

    def _replace(self, path: Path) -> None:
        """Keep the damaged file under another name, and put what can be salvaged in its place."""
        self.close()
        new = _replacement(path)
        if self._schema.salvage:
            # Closing the last connection moves the write-ahead log into the file.
            last = sqlite3.connect(path)
            with contextlib.closing(last), contextlib.suppress(sqlite3.DatabaseError):
                last.execute("PRAGMA user_version")
            _require_no_log(path)
            remove(new)
            with contextlib.closing(_connect(new, self._schema)) as connection, connection:
                connection.execute("BEGIN IMMEDIATE")
                self._schema.salvage(connection, path.read_bytes())
            _require_no_log(new)
        name = f"{path.name}.damaged-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
        for suffix in ("-wal", "-shm", ""):
            with contextlib.suppress(FileNotFoundError):
                os.rename(f"{path}{suffix}", path.with_name(name + suffix))
        log.error("%s was damaged, and was set aside as %s", path.name, name)


def _replacement(path: Path) -> Path:
    return path.with_name(f"{path.name}.new")


def _require_no_log(path: Path) -> None:
    with contextlib.suppress(FileNotFoundError):
        if os.path.getsize(f"{path}-wal"):
            raise OSError(errno.EBUSY, "it is damaged, and in use or on a full disk")


def _connect(path: Path | None, schema: Schema) -> Connection:
    version, latest = _version(path) if path else 0, len(schema.migrations)
    if version > latest:
        raise NewerSchema(
            f"has schema version {version}, and this release knows only version {latest}. "
            "It was left untouched: upgrade, or move it away"
        )
    connection = sqlite3.connect(path or ":memory:", LOCK_SECONDS, isolation_level=None)
    try:
        if not version:
            connection.execute("PRAGMA auto_vacuum = FULL")  # The file shrinks when rows go.
        connection.executescript(_PRAGMAS)
        for number, script in enumerate(schema.migrations[version:], version + 1):
            connection.executescript(
                f"BEGIN IMMEDIATE; {script}; PRAGMA user_version = {number}; COMMIT"
            )
        connection.execute("PRAGMA foreign_keys = ON")
        if schema.on_opening:
            schema.on_opening(connection)
    except BaseException:
        connection.close()
        raise
    return connection


def _version(path: Path) -> int:
    """Return the schema version, and create the file with mode 0600 if it is missing.

    SQLite gives the -wal and -shm files the same mode.
    """
    if not path.exists():
        path.touch(0o600)
    path.chmod(0o600)
    # Closing a writable connection would move the log into a file that may be too new for us.
    with reading(path) as connection:
        return int(connection.execute("PRAGMA user_version").fetchone()[0])


def reading(path: Path) -> contextlib.AbstractContextManager[Connection]:
    address = f"{path.absolute().as_uri()}?mode=ro"
    return contextlib.closing(sqlite3.connect(address, LOCK_SECONDS, uri=True))


def remove(path: Path) -> None:
    """Delete a database with its log."""
    for suffix in ("-wal", "-shm", "-journal", ""):
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def empty_log(connection: Connection) -> bool:
    """Truncate the write-ahead log, which holds deleted rows. False if a reader blocks that."""
    connection.execute("PRAGMA busy_timeout = 0")  # Do not wait: a backup may read for minutes.
    try:
        return not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
    finally:
        connection.execute(f"PRAGMA busy_timeout = {int(1000 * LOCK_SECONDS)}")


def error_code(error: Exception) -> int:
    """SQLite's primary result code, or 0."""
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def is_damage(error: Exception) -> bool:
    if isinstance(error, sqlite3.OperationalError) and not error_code(error):
        return True  # Python raises this itself, for text that is not UTF-8.
    return error_code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
