"""Keeps runs and their files: in runs.db under STATE_DIR, or else in a database in memory.

A run that has not ended is stored as `interrupted`, and the executor's live record is shown in its
place. So after a crash the database is correct without a recovery step.
"""

import asyncio
import contextlib
import errno
import functools
import logging
import time
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from sqlite3 import Connection

from homeiq_executor.errors import Reason, Refused
from homeiq_executor.execution.files import File
from homeiq_executor.record import Record
from homeiq_executor.settings import Settings
from homeiq_executor.store import links, room, tables
from homeiq_executor.store.database import RETRY_SECONDS, Database, StoreError
from homeiq_executor.store.kept import EPOCH, PastFile, PastRun, snapshot
from homeiq_executor.store.schema import SCHEMA
from homeiq_executor.store.tables import CHUNK_BYTES, MICROSECOND, Found

log = logging.getLogger(__name__)

_CHARS_IN_MEMORY, _CHARS_ON_DISK = 16_384, 131_072  # Of each text
_MAX_BYTES_IN_MEMORY = 4 * 2**20  # Without STATE_DIR
_MAX_WAITING_BYTES = 8 * 2**20  # Of runs that wait for the disk. Writes and files get twice this.


class RunStore:
    """The methods that read runs may raise `StoreError`."""

    def __init__(self, settings: Settings, folder: Path | None) -> None:
        self._settings = settings
        self._file = folder and folder / "runs.db"
        self._on_disk = bool(folder and settings.keep_runs_days and settings.run_history)
        # Without a disk no file is kept, so runs are worth keeping only if an admin can read them.
        self._keeps = self._on_disk or bool(settings.run_history and settings.admin_token)
        self._max_chars = _CHARS_ON_DISK if self._on_disk else _CHARS_IN_MEMORY
        self._database = Database(self._file if self._on_disk else None, SCHEMA)
        self._waiting_bytes = 0
        self._failed_saves = 0  # Since the store last had no trouble

    @property
    def trouble(self) -> str | None:
        failed = self._failed_saves and f"Times that a run could not be kept: {self._failed_saves}"
        return ". ".join(filter(None, [self._database.trouble, failed or None])) or None

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(self._database.close)
            if self._on_disk:
                days = self._settings.keep_runs_days
                log.info("Runs are kept in %s for %d days", self._file, days)
                await self._database.open()
                stack.callback(asyncio.create_task(self._keep_tidy()).cancel)
            elif self._file and self._file.exists():
                how = "homeiq-executor store delete-runs"
                log.warning("No new run is kept in %s. Its runs stay until `%s`", self._file, how)
            yield

    async def save(self, record: Record, files: Sequence[File] = ()) -> list[str | None]:
        """Insert or update a run, and return each file's link, or None if it is not kept.

        Without `files`, earlier files stay. A run with a write or a file is on the disk when this
        returns. Raises `StoreError`, unless runs are not kept on disk.
        """
        if not self._keeps:
            return [None] * len(files)
        found = self._snapshot(record)
        run = found.run
        run.outcome = record.outcome or "interrupted"
        run.files = [PastFile(name=f.name, media_type=f.media_type, size=f.size) for f in files]
        durable = bool(files) or tables.has_write(run)
        size = 4096 + sum(map(len, (run.code, run.stdout, run.stderr, run.result)))
        self._waiting_bytes += size
        try:
            if self._waiting_bytes > _MAX_WAITING_BYTES * (2 if durable else 1):
                raise StoreError("runs.db is on a disk that is too slow")
            if self._database.is_failing and not durable:  # It would only delay those that are.
                raise StoreError(str(self._database.trouble))
            await self._database.write(lambda db: self._put(db, found, files), durable=durable)
        except StoreError:
            if self._on_disk:
                self._failed_saves += 1
                raise
        finally:
            self._waiting_bytes -= size
        return [file.url for file in self.with_links(found, record.origin.url).files]

    def _put(self, db: Connection, found: Found, files: Sequence[File]) -> None:
        run, settings, contents = found.run, self._settings, {}
        row = tables.row_of(run, found.began)
        if self._on_disk:
            most, sizes = settings.state_max_bytes, [file.size for file in files]
            places = room.files_that_fit(db, most, run.caller, sizes) if files else []
            size = row["size"] + sum(sizes[place] for place in places)
            room.make(db, most, size, run.caller, spare=run.run_id)
            if room.disk_takes(db, size):
                contents = {place: files[place].data for place in places}
            elif not room.disk_takes(db, row["size"]):
                raise OSError(errno.ENOSPC, "the disk is full")
        found.link_key, found.kept_files = tables.put(db, row, contents), set(contents)
        if not self._on_disk:
            room.keep_newest(db, settings.run_history, _MAX_BYTES_IN_MEMORY)

    async def _keep_tidy(self) -> None:
        def tidy(db: Connection) -> bool:
            expired = room.delete(db, "began < ?", [self._oldest()])
            return expired or room.make(db, self._settings.state_max_bytes)

        while True:
            with contextlib.suppress(StoreError):
                while await self._database.write(tidy):
                    pass
                await self._database.check_writable()
                if self._failed_saves:
                    log.error("Times that a run could not be kept: %d", self._failed_saves)
                    self._failed_saves = 0
            await asyncio.sleep(RETRY_SECONDS)

    def _oldest(self) -> int:
        """Runs that began before this microsecond have expired."""
        days = self._settings.keep_runs_days
        return int(1e6 * (time.time() - 86_400 * days)) if self._on_disk else 0

    def _snapshot(self, record: Record) -> Found:
        return Found(snapshot(record, self._max_chars), round(1e6 * record.origin.received))

    async def find(self, run_id: str, live: Iterable[Record] = ()) -> Found | None:
        now = next((self._snapshot(record) for record in live if record.run_id == run_id), None)
        return await self._database.query(lambda db: tables.find(db, run_id, self._oldest(), now))

    async def page(
        self,
        text: str,
        tags: Mapping[str, str],
        before: datetime | None,
        limit: int,
        live: Iterable[Record] = (),
        since: datetime = EPOCH,
    ) -> tuple[list[Found], datetime | None]:
        """The newest runs that hold the text and have the tags, and `before` for the next page."""
        first = max(self._oldest(), (since - EPOCH) // MICROSECOND)
        began = range(first, (before - EPOCH) // MICROSECOND if before else 2**62)
        query, now = tables.Query(text, tags, began, limit), list(map(self._snapshot, live))
        found, more = await self._database.query(lambda db: tables.page(db, query, now))
        return found, found[-1].moment if more else None

    def with_links(self, found: Found, origin: str) -> PastRun:
        run = found.run
        for place in found.kept_files:
            path = links.path(found.link_key, run.run_id, place, run.files[place].name)
            run.files[place].url = (self._settings.public_url or origin) + path
        return run

    async def read(self, found: Found, place: int) -> AsyncIterator[bytes]:
        """Yield a file in chunks. Raises FileNotFoundError if it is deleted, even part way."""
        run_id, file = found.run.run_id, found.run.files[place]
        for number, _ in enumerate(range(0, file.size or 1, CHUNK_BYTES)):
            work = functools.partial(tables.chunk, run_id=run_id, place=place, number=number)
            if (piece := await self._database.query(work)) is None:
                raise FileNotFoundError(file.name)
            yield piece

    async def files_of(self, run_id: str, caller: str) -> dict[str, bytes]:
        """The files of one of this caller's runs, by name. Raises `Refused`."""

        def refusal(why: str) -> Refused:
            return Refused(Reason.INVALID, f"files_from: {why}")

        if not self._on_disk:
            raise refusal("this service keeps no files. It needs STATE_DIR and KEEP_RUNS_DAYS")
        # `read` comes after the run's last save, which may still be waiting for the disk.
        found = await self._database.read(lambda db: tables.find(db, run_id, self._oldest()))
        if found is None or found.run.caller != caller:
            raise refusal("none of your ended runs that this host keeps has this run_id")
        if found.run.outcome == "interrupted":
            raise refusal("that run has not ended yet, or was interrupted")
        try:
            return {
                file.name: b"".join([part async for part in self.read(found, place)])
                for place, file in enumerate(found.run.files)
            }
        except FileNotFoundError as error:
            raise refusal(f"that run's file {error} is not kept. Run its code again") from None

    async def forget(self, run_id: str) -> bool:
        """Delete a run that has ended. Returns False if there is no such run."""
        return await self._database.write(lambda db: room.delete(db, "run_id = ?", [run_id]))
