"""What a run needs from the store of past runs."""

from collections.abc import Sequence
from typing import Protocol

from homeiq_executor.execution.errors import Reason, RequestRefused
from homeiq_executor.execution.files import File
from homeiq_executor.execution.record import Record


class RunKeeper(Protocol):
    def started(self, record: Record) -> None:
        """The code is known. The record stays current, so a run that waits can be listed."""

    async def before_write(self, record: Record) -> None:
        """Return once the calls so far are on disk, or the store has given up. Never raises."""

    def keep_files(self, record: Record, files: Sequence[File]) -> list[str | None]:
        """Called just before the reply, so it must not wait. Gives each file's link."""

    def finished(self, record: Record) -> None:
        """Called once for each `started`, after the reply. `record.details` is then dropped."""

    async def files_of(self, run_id: str, caller: str) -> dict[str, bytes]:
        """The files of one of this caller's runs, by name. Raises `RequestRefused`."""


class KeepsNothing:
    """For the command, and for the runs of `python` tools."""

    def started(self, record: Record) -> None:
        pass

    async def before_write(self, record: Record) -> None:
        pass

    def keep_files(self, record: Record, files: Sequence[File]) -> list[str | None]:
        return [None] * len(files)

    def finished(self, record: Record) -> None:
        pass

    async def files_of(self, run_id: str, caller: str) -> dict[str, bytes]:
        raise RequestRefused(Reason.INVALID, "files_from needs a service that has STATE_DIR")
