"""The folder's own programs.db."""

import contextlib
import os
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from homeiq_executor.errors import SetupError
from homeiq_executor.programs import tables
from homeiq_executor.settings import CLONE_STATE_DIR, Settings
from homeiq_executor.store import folder, sqlitefile

_NAME = "programs.db"


@contextlib.contextmanager
def held(settings: Settings) -> Iterator[Path | None]:
    """Yield the store, if there is one. No service can start on it during the block."""
    state_dir = (settings.state_dir or CLONE_STATE_DIR).expanduser()
    if state_dir.exists() and not os.access(state_dir, os.R_OK):
        print(f"{state_dir} was served as root, so sudo must give it back.", file=sys.stderr)
        owner, path = f"{os.getuid()}:{os.getgid()}", str(state_dir.absolute())
        chown = ["sudo", "flock", "--nonblock", path, "chown", "-hR", owner, path]
        if subprocess.call(chown, stdout=sys.stderr):
            raise SetupError(f"{state_dir} is still another user's. Stop scripts/run first.")
    with contextlib.ExitStack() as stack:
        try:
            store = stack.enter_context(folder.claimed(state_dir if state_dir.exists() else None))
        except SetupError as error:
            if not isinstance(error.__context__, BlockingIOError):
                raise
            raise SetupError(
                "This folder's service is running, and only one service may hold the programs' "
                "triggers. Stop it, with Ctrl+C where scripts/run runs, and deploy again."
            ) from None
        yield store


def require_idle(settings: Settings) -> None:
    with held(settings):
        pass


def copy_of(store: Path | None) -> bytes:
    """A consistent copy, in this release's format. The store itself is only read."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, _NAME)
        try:
            if store and (store / _NAME).exists():
                _copy(store / _NAME, copy)
            with contextlib.closing(sqlitefile.SqliteFile(copy, tables.SCHEMA)) as file:
                file.run(tables.every, "BEGIN")
                if list(Path(scratch).glob("*.damaged-*")):
                    raise sqlite3.DatabaseError("it is damaged, and scripts/run would salvage it")
        except sqlite3.DatabaseError as error:
            raise SetupError(f"{store}/{_NAME} cannot be taken along: {error}.") from None
        return copy.read_bytes()


def replace(store: Path, content: bytes) -> Path | None:
    """Put this database in the store. Returns where the earlier one is kept."""
    current, new, earlier = store / _NAME, store / f"{_NAME}.new", None
    if current.exists():
        earlier = store / f"{_NAME}.before-move"
        sqlitefile.remove(earlier)
        _copy(current, earlier)
    new.touch(0o600)
    with new.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    sqlitefile.remove(current)
    new.rename(current)
    return earlier


def _copy(source: Path, copy: Path) -> None:
    copy.touch(0o600)
    # Unlike a read-only connection, this leaves no -wal or -shm file behind.
    with contextlib.closing(sqlite3.connect(source)) as db:
        db.execute("VACUUM INTO ?", [str(copy)])
