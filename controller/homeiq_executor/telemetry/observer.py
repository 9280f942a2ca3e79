"""Receives the record of each finished request, and each question to the owner."""

import logging
from collections import deque
from collections.abc import Container

from aiohttp.http import HttpProcessingError

from homeiq_executor.calls.call import Call
from homeiq_executor.execution.record import Record
from homeiq_executor.settings import Settings
from homeiq_executor.telemetry.audit import AuditLog
from homeiq_executor.telemetry.destination import open_destination
from homeiq_executor.telemetry.metrics import Metrics
from homeiq_executor.tools.callers import ADMIN

RECENT_RUNS = 60


def _is_our_fault(entry: logging.LogRecord) -> bool:
    """aiohttp would log each malformed request and quote its bad header, which may be a token."""
    return not (entry.exc_info and isinstance(entry.exc_info[1], HttpProcessingError))


class Telemetry:
    def __init__(self, settings: Settings) -> None:
        """Opens the audit log, or raises `SetupError`. It starts no thread."""
        self.audit = AuditLog(open_destination(settings.audit_log))
        self.metrics = Metrics()
        self.recent: deque[Record] = deque(maxlen=RECENT_RUNS)  # Oldest first
        logging.getLogger("aiohttp.server").addFilter(_is_our_fault)

    def observe(self, record: Record, declared_tools: Container[str]) -> None:
        if not record.method:  # The run of a `python` tool
            self.audit.add(record)
            return
        # Probes, scrapes and the status page come every few seconds, and can run nothing.
        changes = record.method in ("POST", "PUT", "DELETE") and record.route != "unmatched"
        if changes or record.status == 401:
            self.audit.add(record, declared_tools)
            if record.caller not in (None, ADMIN.name) and record.verdict:
                self.recent.append(record)
        self.metrics.add(record)

    def observe_question(self, call: Call) -> None:
        self.audit.add_question(call)
        self.metrics.add_question(call)

    def close(self) -> None:
        """Write out what is still held."""
        self.audit.close()
