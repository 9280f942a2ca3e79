"""What a run needs from the store of past runs."""

from collections.abc import Sequence
from typing import Protocol

from homeiq_executor.execution.errors import Reason, RequestRefused
from homeiq_executor.execution.files import File
from homeiq_executor.execution.record import Record


class StoreError(Exception):
    """The database cannot be used now. The text names the file and the cause, and no secret."""


class RunKeeper(Protocol):
    async def save(self, record: Record, files: Sequence[File] = ()) -> list[str | None]:
        """Store the run as it is now, and return each file's link. Raises `StoreError`."""

    async def files_of(self, run_id: str, caller: str) -> dict[str, bytes]:
        """The files of one of this caller's runs, by name. Raises `RequestRefused`."""


class KeepsNothing:
    """For the command, and for the runs of `python` tools."""

    async def save(self, record: Record, files: Sequence[File] = ()) -> list[str | None]:
        return [None] * len(files)

    async def files_of(self, run_id: str, caller: str) -> dict[str, bytes]:
        raise RequestRefused(Reason.INVALID, "files_from needs a service that has STATE_DIR")
