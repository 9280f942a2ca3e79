"""The file or stream that a spool writes to. Writes can block, so only its thread may write."""

import contextlib
import errno
import os
import sys
from pathlib import Path

from homeiq_executor.errors import SetupError
from homeiq_executor.system import keptfiles

_DISK_FULL = (errno.ENOSPC, errno.EDQUOT)


class Stream:
    """An open descriptor. If a line is only partly written, the retry writes the rest."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._sent = 0  # Bytes of the current line that have been written
        self.trouble: str | None = None  # A fault that does not stop lines from being written

    def write(self, line: bytes) -> None:
        """After an `OSError`, call again with the same line."""
        while self._sent < len(line):
            self._sent += os.write(self._descriptor, line[self._sent :])
        self._sent = 0

    def close(self) -> None:
        with contextlib.suppress(OSError):
            os.close(self._descriptor)


class File(Stream):
    """A file that logrotate may rename, and that an operator may truncate or delete."""

    def __init__(self, path: Path) -> None:
        super().__init__(-1)
        self._path = path
        self._ends_mid_line = False
        self._size_at_failure = 0
        try:
            self._open()
        except OSError as error:
            if error.errno not in _DISK_FULL:
                raise SetupError(f"AUDIT_LOG: cannot open {path}: {error.strerror}") from None

    def write(self, line: bytes) -> None:
        self._reopen_if_rotated()
        if self._ends_mid_line:
            os.write(self._descriptor, b"\n")
            self._ends_mid_line = False
        try:
            super().write(line)
        except OSError:
            self._size_at_failure = os.fstat(self._descriptor).st_size
            raise

    def _reopen_if_rotated(self) -> None:
        """Reopen the path after a rotation. If that fails, keep writing to the renamed file."""
        opened = os.fstat(self._descriptor) if self._descriptor >= 0 else None
        try:
            if not opened or self._is_stale(opened):
                self._open()
        except OSError as error:
            if not opened or not opened.st_nlink:
                raise
            self.trouble = f"cannot be reopened, so the old file grows: {error.strerror}"
        else:
            self.trouble = None

    def _is_stale(self, opened: os.stat_result) -> bool:
        try:
            named = os.stat(self._path)
        except OSError:  # The file is gone, or only the keeper process may still reach it.
            named = keptfiles.status_of(self._path, "append")
        emptied = self._sent > 0 and opened.st_size != self._size_at_failure
        return emptied or not os.path.samestat(named, opened)

    def _open(self) -> None:
        descriptor = keptfiles.open_file(self._path, "append")
        super().close()
        self._descriptor, self._sent = descriptor, 0
        size = os.fstat(descriptor).st_size
        self._ends_mid_line = size > 0 and os.pread(descriptor, 1, size - 1) != b"\n"


def open_destination(path: Path | None) -> Stream:
    if path:
        return File(path)
    if sys.stdout is None:
        raise SetupError("Standard output is closed: set AUDIT_LOG to a file.")
    return Stream(os.dup(sys.stdout.fileno()))
