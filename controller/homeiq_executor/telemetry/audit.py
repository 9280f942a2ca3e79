"""What the audit log says: one JSON object a line. `docs/monitoring.md` gives the format."""

import asyncio
import hashlib
import json
import time
from collections import Counter
from datetime import UTC, datetime

from homeiq_executor.events import CallChanged, Event, Finished, ProgramChanged, Rearmed
from homeiq_executor.record import Record, RecordedCall
from homeiq_executor.telemetry.destination import Stream
from homeiq_executor.telemetry.spool import Spool

FORMAT_VERSION = 1  # Raised when a field goes or changes its meaning, not when one is added
_UNAUTHENTICATED_WRITTEN = 10  # In each window; the rest are counted
_SOURCES_NAMED = 10


class AuditLog:
    def __init__(self, destination: Stream, *, window_seconds: float = 60) -> None:
        self.spool = Spool(destination, lambda lines: _line("lost", time.time(), lines=lines))
        self._window_seconds = window_seconds
        self._unauthenticated = 0
        self._unwritten: Counter[str] = Counter()

    def observe(self, event: Event) -> None:
        match event:
            case Finished(record) if is_audited(record):
                origin = record.origin
                if origin.caller or self._has_room_for_unauthenticated(origin.source):
                    self.spool.put(_request_line(record))
            case CallChanged() if event.is_about_its_question:
                self.spool.put(_question_line(event))
            case ProgramChanged():
                self.spool.put(_line("program", time.time(), **vars(event)))
            case Rearmed():
                self.spool.put(_line("rearmed", time.time(), **vars(event)))

    def close(self) -> None:
        self._end_window()
        self.spool.close()

    def _has_room_for_unauthenticated(self, source: str) -> bool:
        """Whoever has no token must not be able to fill the disk."""
        if not self._unauthenticated:
            asyncio.get_running_loop().call_later(self._window_seconds, self._end_window)
        self._unauthenticated += 1
        if self._unauthenticated <= _UNAUTHENTICATED_WRITTEN:
            return True
        named = source in self._unwritten or len(self._unwritten) < _SOURCES_NAMED
        self._unwritten[source if named else "others"] += 1
        return False

    def _end_window(self) -> None:
        if counts := self._unwritten:
            line = _line("unauthenticated", time.time(), requests=counts.total(), sources=counts)
            self.spool.put(line)
        self._unauthenticated, self._unwritten = 0, Counter()


def is_audited(record: Record) -> bool:
    """Probes, scrapes and the status page come every few seconds, and can run nothing."""
    origin = record.origin
    changes = origin.method in ("POST", "PUT", "DELETE") and origin.route != "unmatched"
    return changes or origin.status == 401 or record.run_id is not None


def _request_line(record: Record) -> bytes:
    origin = record.origin
    seconds = {"total": record.seconds, **origin.phases}
    return _line(
        "request",
        origin.received,
        request_id=origin.request_id,
        run_id=record.run_id,
        source=origin.source,
        caller=origin.caller,
        route=origin.route,
        status=origin.status,
        outcome=record.outcome,
        program=origin.program,
        program_sha256=record.program_sha256,
        trigger=origin.trigger,
        dry_run=record.dry_run,
        code_sha256=record.code_sha256,
        code_bytes=record.code_bytes,
        context_keys=record.context_keys,
        pool_hit=record.pool_hit,
        seconds={phase: round(value, 6) for phase, value in seconds.items()},
        tool_calls=[_tool_call(call) for call in record.calls],
    )


def _tool_call(call: RecordedCall) -> dict[str, object]:
    fields = call.entry.model_dump(
        exclude={"error"} if call.entry.approval else {"error", "approval"}
    )
    if not call.is_declared:
        fields["name"] = None
    return fields if call.arguments is None else fields | {"arguments": call.arguments}


def _question_line(change: CallChanged) -> bytes:
    assert change.question
    canonical = json.dumps(change.question.arguments, sort_keys=True, separators=(",", ":"))
    named = {"id", "tool", "caller", "request_id", "run_id", "program"}
    return _line(
        "approval",
        time.time(),
        **change.question.model_dump(include=named),
        state=change.state,
        by=change.by,
        arguments=change.audited or {},
        arguments_sha256=hashlib.sha256(canonical.encode()).hexdigest(),
    )


def _line(event: str, when: float, **fields: object) -> bytes:
    """ASCII only, so that a caller's text can neither break a line nor drive a terminal."""
    stamp = datetime.fromtimestamp(when, UTC).isoformat(timespec="milliseconds")
    entry = {"version": FORMAT_VERSION, "event": event, "time": stamp, **fields}
    return json.dumps(entry, separators=(",", ":")).encode() + b"\n"
