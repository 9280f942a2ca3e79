"""Writes the service's log from a thread, so that a blocked standard error cannot stall it."""

import logging
import os
import sys

from homeiq_executor.telemetry.destination import Stream
from homeiq_executor.telemetry.spool import Spool


class _SpoolingHandler(logging.Handler):
    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self.spool = Spool(Stream(descriptor), self._notice_of_loss, logs_trouble=False)

    def emit(self, record: logging.LogRecord) -> None:
        try:
            self.spool.put(self._line(record))
        except Exception:
            self.handleError(record)

    def close(self) -> None:
        """`logging` calls this at exit. It waits a few seconds at most."""
        self.spool.close()
        super().close()

    def _line(self, record: logging.LogRecord) -> bytes:
        return f"{self.format(record)}\n".encode(errors="backslashreplace")

    def _notice_of_loss(self, lines: int) -> bytes:
        text = f"{lines} log lines were dropped, because standard error was not being read"
        return self._line(logging.makeLogRecord({"levelname": "WARNING", "msg": text}))


def write_in_background() -> None:
    """Replace the handler that `logging.basicConfig` made, and keep its format.

    Call this after giving up root: the next line starts a thread, and a process with threads
    cannot unshare its mount namespace.
    """
    if sys.stderr is None:
        return
    handler = _SpoolingHandler(os.dup(sys.stderr.fileno()))
    handler.setFormatter(logging.root.handlers[0].formatter)
    logging.root.handlers = [handler]
    logging.captureWarnings(True)


def lost_lines() -> int:
    return sum(h.spool.lost for h in logging.root.handlers if isinstance(h, _SpoolingHandler))
