"""A log handler that never blocks, even if nobody reads standard error."""

import contextlib
import logging
import os
import select

_STDERR = 2


class DroppingHandler(logging.Handler):
    """Writes a line only if there is room for it now. The next line says how many were dropped."""

    _dropped = 0

    def emit(self, record: logging.LogRecord) -> None:
        notice = f"launcher: {self._dropped} log lines were dropped\n" if self._dropped else ""
        # A pipe that is ready for writing has room for PIPE_BUF bytes.
        text = (notice + self.format(record)).encode(errors="replace")[: select.PIPE_BUF - 1]
        self._dropped += 1
        with contextlib.suppress(OSError):
            if select.select([], [_STDERR], [], 0)[1]:
                os.write(_STDERR, text + b"\n")
                self._dropped = 0
