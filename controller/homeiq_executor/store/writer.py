"""Takes runs and files from memory to the database in batches, and keeps it within its limits."""

import asyncio
import contextlib
import functools
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from sqlite3 import Connection

from homeiq_executor.settings import Settings
from homeiq_executor.store import tables
from homeiq_executor.store.database import RETRY_SECONDS, Database, StoreError
from homeiq_executor.store.kept import PastRun
from homeiq_executor.store.sqlitefile import Work
from homeiq_executor.store.tables import Found, Row

log = logging.getLogger(__name__)

_MIB = 2**20
_BATCH_SECONDS = 0.5
_SWEEP_SECONDS = 3600
_MAX_UNWRITTEN_ROW_BYTES = 8 * _MIB
_MAX_BYTES_IN_MEMORY = 4 * _MIB  # Without STATE_DIR
_LOG_BYTES = 384 * 1024  # The part of STATE_MAX_BYTES that is left for the write-ahead log


@dataclass
class UnwrittenFiles:
    found: Found
    contents: dict[int, bytearray]  # By each file's place in the run

    @property
    def size(self) -> int:
        """The bytes held in memory. The run counts too, so that empty files are also bounded."""
        run = self.found.run
        texts = sum(map(len, (run.code, run.stdout, run.stderr, run.result)))
        return sum(map(len, self.contents.values())) + 4 * texts + 2**16


class Writer:
    def __init__(
        self,
        database: Database,
        settings: Settings,
        before_batch: Callable[[], None],
        *,
        on_disk: bool,
    ) -> None:
        self._before_batch = before_batch
        self._database = database
        self._settings = settings
        self._on_disk = on_disk
        self._room = settings.state_max_bytes - _LOG_BYTES
        # What is not in the database yet, by run_id
        self.rows: dict[str, Row] = {}
        self.files: dict[str, UnwrittenFiles] = {}
        self._row_bytes = 0
        self.hurry = asyncio.Event()  # Set it to have the next batch written at once.
        self._failure: str | None = None
        self._lost = 0  # Since the last batch that was written
        self._next_sweep = 0.0
        # These start as True on disk: the previous process may have had other limits, or may have
        # been killed before it cleaned up.
        self._over_limit = self._must_compact = self._must_empty_log = on_disk
        self._scrubbing = asyncio.Lock()

    @property
    def trouble(self) -> str | None:
        lost = f"Runs or files that were not kept: {self._lost}" if self._lost else None
        return ". ".join(filter(None, [self._database.trouble or self._failure, lost])) or None

    def oldest(self) -> int:
        """The lowest id that has not expired."""
        days = self._settings.keep_runs_days
        return int(1000 * (time.time() - 86_400 * days)) if self._on_disk else 0

    def add(self, row: Row) -> None:
        """Queue a row, replacing the run's earlier one. If the queue is full, drop the oldest."""
        self._remove(row.run_id)
        self.rows[row.run_id] = row
        self._row_bytes += _size(row)
        while self._row_bytes > _MAX_UNWRITTEN_ROW_BYTES and len(self.rows) > 1:
            self._remove(oldest := next(iter(self.rows)))
            self.files.pop(oldest, None)
            self._lost += 1
        if self._row_bytes > _MIB:
            self.hurry.set()

    def add_files(self, run: PastRun, link_key: bytes, contents: Sequence[bytearray]) -> Found:
        """Queue the files that fit both in STATE_MAX_BYTES and in the queue's memory limit."""
        waiting = sum(files.size for files in self.files.values())
        in_memory = self._settings.max_files_bytes + 16 * _MIB - waiting
        on_disk = self._room * 3 // 4
        taken = {}
        for place, data in enumerate(contents):
            if len(data) <= min(in_memory, on_disk):
                taken[place] = data
                in_memory, on_disk = in_memory - len(data), on_disk - len(data)
            elif len(data) <= on_disk:
                self._lost += 1
        found = Found(run, link_key, set(taken))
        if taken:
            self.files[run.run_id] = UnwrittenFiles(found, taken)
            self.hurry.set()
        return found

    def _remove(self, run_id: str) -> None:
        if row := self.rows.pop(run_id, None):
            self._row_bytes -= _size(row)

    async def work(self) -> None:
        """Write a batch twice a second, until cancelled."""
        while True:
            self.hurry.clear()
            failures = [await _failure_of(step) for step in (self.write_all, self._tidy)]
            failure = next(filter(None, failures), None)
            if failure and failure != self._failure and not self._database.trouble:
                log.error("%s", failure)
            self._failure = failure
            if failure:
                await asyncio.sleep(RETRY_SECONDS)
            elif self._lost:
                log.error("Runs or files that were not kept: %d", self._lost)
                self._lost = 0
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_BATCH_SECONDS):
                    await self.hurry.wait()

    async def write_rows(self) -> None:
        """Write the queued rows, and dequeue them once committed. Concurrent calls are safe."""
        if rows := list(self.rows.values()):
            used = await self._database.write(functools.partial(self._put, rows))
            self._over_limit = self._on_disk and used > self._room
            for row in rows:
                if self.rows.get(row.run_id) is row:
                    self._remove(row.run_id)

    def _put(self, rows: Sequence[Row], db: Connection) -> int:
        tables.put_runs(db, rows)
        if not self._on_disk:
            tables.keep_newest(db, self._settings.run_history, _MAX_BYTES_IN_MEMORY)
        return tables.used_bytes(db)

    async def write_all(self) -> None:
        """Write the rows, then the files in separate transactions, so a file cannot block a row."""
        self._before_batch()
        with_files = list(self.files)
        await self.write_rows()
        written = [await self._write_files(run_id) for run_id in with_files]
        if not all(written):
            raise StoreError("runs.db cannot take the latest files: the disk is full")

    async def _write_files(self, run_id: str) -> bool:
        if files := self.files.get(run_id):
            if not await self._database.write(
                lambda db: tables.put_files(db, run_id, files.contents)
            ):
                return False
            await self._make_room(spare=run_id)
            # Only now, so that the last batch makes the room if a shutdown cancels this one.
            self.files.pop(run_id, None)
            self._must_empty_log = True
        return True

    async def forget(self, run_id: str) -> bool:
        await self.write_rows()
        found = await self._database.write(lambda db: tables.forget(db, run_id))
        if found:
            self.files.pop(run_id, None)
            self._must_compact = True
            with contextlib.suppress(StoreError):  # The run is deleted, and `_tidy` tries again.
                await self._scrub()
        return found

    async def _tidy(self) -> None:
        if time.monotonic() >= self._next_sweep:
            await self._expire(self.oldest())
            self._next_sweep = time.monotonic() + _SWEEP_SECONDS
        if self._over_limit:
            await self._make_room(spare="")
        await self._scrub()

    async def _make_room(self, spare: str) -> None:
        """Get within STATE_MAX_BYTES by deleting the oldest files, and then the oldest runs.

        The run `spare` keeps its files.
        """
        database = self._database
        while await database.read(tables.used_bytes) > self._room:
            self._must_empty_log = True
            if not await database.write(lambda db: tables.drop_oldest_files(db, spare)):
                end = await database.read(lambda db: tables.end_of_oldest_tenth(db, spare))
                if not await self._expire(end):
                    break
                await self._scrub()  # Deleting rows grows the search index until it is compacted.
        self._over_limit = False

    async def _expire(self, oldest: int) -> bool:
        expired = await self._repeat(lambda db: tables.expire(db, oldest))
        self._must_compact |= expired
        return expired

    async def _scrub(self) -> None:
        """Erase what deleted runs left in the search index and in the write-ahead log."""
        async with self._scrubbing:
            if self._must_compact:
                self._must_compact, self._must_empty_log = False, True
                try:
                    await self._database.write(tables.start_compacting)
                    await self._repeat(tables.compact)
                except BaseException:
                    self._must_compact = True
                    raise
            if self._must_empty_log:
                self._must_empty_log = not await self._database.empty_log()

    async def _repeat(self, step: Work[bool]) -> bool:
        """Repeat `step` until it returns False, and return whether it did any work.

        Each step is a short transaction, since a write tool's call waits for its run to be stored.
        """
        did_work = False
        while await self._database.write(step):
            did_work = True
        return did_work


async def _failure_of(step: Callable[[], Awaitable[None]]) -> str | None:
    try:
        await step()
    except StoreError as error:
        return str(error)
    except Exception as error:  # The writer must go on, and the error's text could quote a run.
        return f"Runs cannot be kept: {type(error).__name__}"
    return None


def _size(row: Row) -> int:
    return len(row.json) + 4 * len(row.text)
