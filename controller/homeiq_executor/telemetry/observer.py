"""Passes the service's events to the audit log, the metrics and the status page."""

import logging
from collections import deque
from dataclasses import replace

from aiohttp.http import HttpProcessingError

from homeiq_executor.events import Event, Finished
from homeiq_executor.record import Record
from homeiq_executor.settings import Settings
from homeiq_executor.telemetry.audit import AuditLog, is_audited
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

    def observe(self, event: Event) -> None:
        self.audit.observe(event)
        self.metrics.observe(event)
        if isinstance(event, Finished) and is_audited(record := event.record):
            by_a_caller = record.origin.method and record.origin.caller not in (None, ADMIN.name)
            if (by_a_caller or record.origin.trigger) and record.outcome:
                self.recent.append(replace(record, details=None))

    def close(self) -> None:
        """Write out what is still held."""
        self.audit.close()
