"""What the audit log says: one JSON object a line. `docs/monitoring.md` gives the format."""

import asyncio
import hashlib
import json
import time
from collections import Counter
from collections.abc import Container, Mapping
from datetime import UTC, datetime

from homeiq_executor.calls.call import Call
from homeiq_executor.execution.record import Record
from homeiq_executor.schemas import ToolCall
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

    def add(self, record: Record, declared_tools: Container[str] = ()) -> None:
        if record.caller is None and not self._has_room_for_unauthenticated(record.source):
            return
        self.spool.put(_request_line(record, declared_tools))

    def add_question(self, call: Call) -> None:
        canonical = json.dumps(call.arguments, sort_keys=True, separators=(",", ":"))
        line = _line(
            "approval",
            time.time(),
            **call.shown.model_dump(
                include={"id", "tool", "caller", "request_id", "run_id", "program"}
            ),
            state=call.state,
            by=call.by,
            arguments=call.audited or {},
            arguments_sha256=hashlib.sha256(canonical.encode()).hexdigest(),
        )
        self.spool.put(line)

    def add_program(self, change: Mapping[str, object]) -> None:
        self.spool.put(_line("program", time.time(), **change))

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


def _request_line(record: Record, declared_tools: Container[str]) -> bytes:
    return _line(
        "request",
        record.received,
        request_id=record.request_id,
        run_id=record.run_id,
        source=record.source,
        caller=record.caller,
        route=record.route,
        status=record.status,
        outcome=record.verdict,
        program=record.program,
        program_sha256=record.program_sha256,
        dry_run=record.dry_run,
        code_sha256=record.code_sha256,
        code_bytes=record.code_bytes,
        context_keys=record.context_keys,
        pool_hit=record.pool_hit,
        seconds={
            phase: round(seconds, 6)
            for phase, seconds in {"total": record.seconds, **record.phases}.items()
        },
        tool_calls=[
            _tool_call(call, declared_tools, record.tool_arguments.get(place))
            for place, call in enumerate(record.tool_calls)
        ],
    )


def _tool_call(
    call: ToolCall, declared_tools: Container[str], arguments: dict[str, object] | None
) -> dict[str, object]:
    # The name of a tool that does not exist is the code's own text, and could be a context value.
    # A call with an effect found its tool, though a reload may have removed that since.
    name = call.name if call.effect or call.name in declared_tools else None
    entry = {"name": name, "effect": call.effect, "outcome": call.outcome, "time": call.time}
    if call.approval:
        entry["approval"] = call.approval
    return {**entry} if arguments is None else {**entry, "arguments": arguments}


def _line(event: str, when: float, **fields: object) -> bytes:
    """ASCII only, so that a caller's text can neither break a line nor drive a terminal."""
    stamp = datetime.fromtimestamp(when, UTC).isoformat(timespec="milliseconds")
    entry = {"version": FORMAT_VERSION, "event": event, "time": stamp, **fields}
    return json.dumps(entry, separators=(",", ":")).encode() + b"\n"
