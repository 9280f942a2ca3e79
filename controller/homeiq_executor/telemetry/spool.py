"""A queue of log lines that a thread writes out, so that no disk or pipe can delay a request.

While the destination fails or blocks, up to MAX_HELD_BYTES of lines wait in memory, in order.
Further lines are dropped, and one line that gives their number is written in their place.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable

from homeiq_executor.telemetry.destination import Stream

log = logging.getLogger(__name__)

MAX_HELD_BYTES = 4 * 2**20
_BLOCKED_AFTER_SECONDS = 5.0
_RETRY_SECONDS = 0.5
_CLOSING_SECONDS = 5.0


class Spool:
    def __init__(
        self,
        destination: Stream,
        notice_of_loss: Callable[[int], bytes],
        *,
        logs_trouble: bool = True,  # False for the service's log, which cannot report to itself
    ) -> None:
        self._logs_trouble = logs_trouble
        self._destination = destination
        self._notice_of_loss = notice_of_loss
        self._changed = threading.Condition()
        self._held: deque[bytes] = deque()
        self._unreported = 0
        self._closing = threading.Event()
        self._failure: str | None = None
        self._writing_since: float | None = None
        # Started by the first line: a process with threads cannot unshare its mount namespace.
        self._thread = threading.Thread(target=self._work, name="spool", daemon=True)
        self.held_bytes = 0
        self.lost = 0

    @property
    def trouble(self) -> str | None:
        """The current fault, worded to follow "The audit log". It names no path."""
        since = self._writing_since
        if since is not None and time.monotonic() - since > _BLOCKED_AFTER_SECONDS:
            return "is blocked"
        return self._failure or self._destination.trouble

    def put(self, line: bytes) -> None:
        with self._changed:
            if self._held and (self._unreported or self.held_bytes + len(line) > MAX_HELD_BYTES):
                self.lost += 1
                self._unreported += 1
                return
            self._hold(line)
            self._changed.notify()
        if self._thread.ident is None:
            self._thread.start()

    def close(self) -> None:
        """Write the queued lines, unless the destination still fails or blocks."""
        with self._changed:
            self._closing.set()
            self._changed.notify()
        if self._thread.ident is not None:
            self._thread.join(_CLOSING_SECONDS)
        if not self._thread.is_alive():
            self._destination.close()
        if self._held and self._logs_trouble:
            log.error("%d audit lines were never written", len(self._held) + self._unreported)

    def _hold(self, line: bytes) -> None:
        self._held.append(line)
        self.held_bytes += len(line)

    def _work(self) -> None:
        while line := self._next():
            last_chance = self._closing.is_set()
            if self._write(line):
                self._release()
            elif last_chance:
                return
            else:
                self._closing.wait(_RETRY_SECONDS)

    def _next(self) -> bytes | None:
        with self._changed:
            self._changed.wait_for(lambda: self._held or self._closing.is_set())
            return self._held[0] if self._held else None

    def _release(self) -> None:
        with self._changed:
            self.held_bytes -= len(self._held.popleft())
            if self._unreported:
                self._hold(self._notice_of_loss(self._unreported))
                self._unreported = 0

    def _write(self, line: bytes) -> bool:
        failure = None
        self._writing_since = time.monotonic()
        try:
            self._destination.write(line)
        except OSError as error:
            failure = f"cannot be written: {error.strerror}"
        self._writing_since = None
        changed, self._failure = failure != self._failure, failure
        if changed and self._logs_trouble:
            log.warning("The audit log %s", failure or "is being written again")
        return failure is None
