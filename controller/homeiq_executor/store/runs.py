"""Keeps runs and their files: in runs.db under STATE_DIR, or else in a database in memory.

A run in progress is stored with the outcome `interrupted`, and this process shows its real stage
from memory instead. So after a crash the database is correct without a recovery step.
"""

import asyncio
import contextlib
import functools
import logging
import secrets
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from homeiq_executor.execution.errors import Reason, RequestRefused
from homeiq_executor.execution.files import File
from homeiq_executor.execution.record import Record
from homeiq_executor.settings import Settings
from homeiq_executor.store import links, tables
from homeiq_executor.store.database import Database, StoreError
from homeiq_executor.store.kept import PastFile, PastRun, snapshot
from homeiq_executor.store.sqlitefile import Schema
from homeiq_executor.store.tables import CHUNK_BYTES, Found
from homeiq_executor.store.writer import Writer

log = logging.getLogger(__name__)

_CHARS_IN_MEMORY, _CHARS_ON_DISK = 16_384, 131_072  # Of each text


@dataclass
class _Live:
    record: Record
    id: int
    link_key: bytes
    files: Sequence[PastFile] = ()
    stored_at: tuple[str, int] | None = None  # Its stage and number of calls, when last stored


class RunStore:
    """The service's `RunKeeper`. The methods that read runs may raise `StoreError`."""

    def __init__(self, settings: Settings, folder: Path | None) -> None:
        self._settings = settings
        self._file = folder and folder / "runs.db"
        self._on_disk = bool(folder and settings.keep_runs_days and settings.run_history)
        # Without a disk no files are kept, so runs are worth keeping only if an admin can read
        # them.
        self._keeps = self._on_disk or bool(settings.run_history and settings.admin_token)
        self._max_chars = _CHARS_ON_DISK if self._on_disk else _CHARS_IN_MEMORY
        self._database = Database(self._file if self._on_disk else None, Schema(tables.MIGRATIONS))
        self._writer = Writer(self._database, settings, self._store_changed, on_disk=self._on_disk)
        self._live: dict[str | None, _Live] = {}
        self._last_id = 0

    @property
    def trouble(self) -> str | None:
        return self._writer.trouble

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        if self._on_disk:
            log.info("Runs are kept in %s for %d days", self._file, self._settings.keep_runs_days)
            await self._database.open()
        elif self._file and self._file.exists():
            log.warning(
                "No new run is kept in %s. Its runs stay until `homeiq-executor store delete-runs`",
                self._file,
            )
        writing = self._keeps and asyncio.create_task(self._writer.work())
        try:
            yield
        finally:
            if writing:
                writing.cancel()
                try:
                    await self._writer.write_all()
                except StoreError as error:
                    log.error("The latest runs or files were not kept: %s", error)
            await self._database.close()

    def started(self, record: Record) -> None:
        if self._keeps:
            now = int(1000 * time.time())
            # The id is the current millisecond, or the last id plus one if that is taken. If the
            # clock was set back by a minute or more, follow the clock.
            self._last_id = self._last_id + 1 if 0 <= self._last_id - now < 60_000 else now
            self._live[record.run_id] = _Live(record, self._last_id, secrets.token_bytes(32))

    async def before_write(self, record: Record) -> None:
        if self._on_disk and (live := self._live.get(record.run_id)):
            self._store(live)
            # /health reports a failure, and the writer retries. If each write waited for the same
            # failure, a chore would time out half done.
            if not self._database.is_failing:
                with contextlib.suppress(StoreError):
                    await self._writer.write_rows()

    def keep_files(self, record: Record, files: Sequence[File]) -> list[str | None]:
        if not (live := self._live.get(record.run_id)):
            return [None] * len(files)
        live.files = [PastFile(name=f.name, media_type=f.media_type, size=f.size) for f in files]
        contents = [file.data for file in files] if self._on_disk else []
        found = self._writer.add_files(self._store(live), live.link_key, contents)
        return [file.url for file in self.with_links(found, record.origin).files]

    def finished(self, record: Record) -> None:
        if live := self._live.pop(record.run_id, None):
            self._store(live, record.verdict or "internal_error")
            if any(call.effect == "write" for call in record.tool_calls):
                self._writer.hurry.set()

    def _store(self, live: _Live, outcome: str | None = None) -> PastRun:
        record = live.record
        live.stored_at = record.stage, len(record.tool_calls)
        outcome = outcome or record.outcome or "interrupted"
        run = snapshot(record, live.id, outcome, live.files, self._max_chars)
        self._writer.add(tables.row_of(live.id, live.link_key, run))
        return run

    def _store_changed(self) -> None:
        for live in self._live.values():
            if live.stored_at != (live.record.stage, len(live.record.tool_calls)):
                self._store(live)

    async def files_of(self, run_id: str, caller: str) -> dict[str, bytes]:
        def refusal(why: str) -> RequestRefused:
            return RequestRefused(Reason.INVALID, f"files_from: {why}")

        if not self._on_disk:
            raise refusal("this service keeps no files. It needs STATE_DIR and KEEP_RUNS_DAYS")
        try:
            found = await self.find(run_id)
            if found is None or found.run.caller != caller:
                raise refusal("none of your runs that this host keeps has this run_id")
            if found.run.outcome in ("queued", "running", "waiting"):
                raise refusal("that run has not ended yet")
            files = {}
            for place, file in enumerate(found.run.files):
                files[file.name] = b"".join([part async for part in self.read(found, place)])
        except FileNotFoundError as error:
            raise refusal(f"that run's file {error} is not kept. Run its code again") from None
        except StoreError as error:
            raise RequestRefused(Reason.UNAVAILABLE, f"files_from: {error}", 5) from None
        return files

    def is_live(self, run_id: str) -> bool:
        return run_id in self._live and not self._live[run_id].record.outcome

    async def find(self, run_id: str) -> Found | None:
        if unwritten := self._writer.files.get(run_id):
            return unwritten.found  # A link must work before its file is on the disk.
        self._store_changed()
        oldest, row = self._writer.oldest(), self._writer.rows.get(run_id)
        found = await self._database.read(lambda db: tables.find(db, run_id, oldest, row))
        return found and self._up_to_date(found)

    async def page(
        self, text: str, tags: Mapping[str, str], before: int | None, limit: int
    ) -> tuple[list[Found], bool]:
        """The newest runs that hold the text and have the tags, and whether there are more."""
        self._store_changed()
        if not self._on_disk:
            await self._writer.write_rows()  # This applies RUN_HISTORY.
        ids = range(self._writer.oldest(), 2**62 if before is None else before)
        query, rows = tables.Query(text, tags, ids, limit), list(self._writer.rows.values())
        found, more = await self._database.read(lambda db: tables.page(db, query, rows))
        return list(map(self._up_to_date, found)), more

    def _up_to_date(self, found: Found) -> Found:
        run_id = found.run.run_id
        if live := self._live.get(run_id):
            outcome = live.record.outcome or live.record.stage
            found.run = snapshot(live.record, live.id, outcome, live.files, self._max_chars)
        elif row := self._writer.rows.get(run_id):  # The run ended during the query.
            found.run = PastRun.model_validate_json(row.json)
        if unwritten := self._writer.files.get(run_id):
            found.kept_files |= unwritten.found.kept_files
        return found

    def with_links(self, found: Found, origin: str) -> PastRun:
        run, files = found.run, list(found.run.files)
        for place in found.kept_files:
            path = links.path(found.link_key, run.run_id, place, files[place].name)
            url = (self._settings.public_url or origin) + path
            files[place] = files[place].model_copy(update={"url": url})
        return run.model_copy(update={"files": files})

    async def read(self, found: Found, place: int) -> AsyncIterator[bytes]:
        """Yield a file in chunks. Raises FileNotFoundError if it is deleted, even part way."""
        run_id, file = found.run.run_id, found.run.files[place]
        for number, start in enumerate(range(0, file.size or 1, CHUNK_BYTES)):
            unwritten = self._writer.files.get(run_id)
            if unwritten and place in unwritten.contents:
                piece: bytes | None = bytes(unwritten.contents[place][start : start + CHUNK_BYTES])
            else:
                work = functools.partial(tables.chunk, run_id=run_id, place=place, number=number)
                piece = await self._database.read(work)
            del unwritten  # A slow reader must not keep all of the run's files in memory.
            if piece is None:
                raise FileNotFoundError(file.name)
            yield piece

    async def forget(self, run_id: str) -> bool:
        """Delete a run that has ended. Returns False if there is no such run."""
        self._live.pop(run_id, None)  # An ended run stays in `_live` while its reply is being sent.
        return await self._writer.forget(run_id)
