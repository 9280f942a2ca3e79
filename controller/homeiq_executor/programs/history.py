"""A program's last run: noted when it ends, and shown with what the store of runs has of it."""

import contextlib
import json
import time
from datetime import UTC, datetime
from sqlite3 import Connection

from executor_protocol.frames import well_formed
from homeiq_executor.errors import Refused
from homeiq_executor.home.triggers.config import WAKE
from homeiq_executor.programs import tables
from homeiq_executor.record import Record
from homeiq_executor.schemas import LastRun, LinkedFile
from homeiq_executor.store import kept
from homeiq_executor.store.runs import RunStore
from homeiq_executor.tools.callers import ADMIN, Caller

_MAX_RESULT_CHARS = 16_384
_MAX_ERROR_CHARS = 1000


def note(db: Connection, record: Record) -> bool:
    """Returns whether the owner may need to be told, or an alert may be over."""
    origin, run = record.origin, _last_run(record)
    saved = tables.one(db, origin.program or "")
    if not saved.active or saved.active.sha256 != run.sha256:
        return False
    before = saved.activity
    changes: dict[str, object] = {"last_run": run}
    if run.success:
        changes |= {"failure": None, "missed": None}
    # These two are no failures: the owner said no, or an earlier run moved the wake.
    was_denied = any(call.entry.ended == "denied" for call in record.calls)
    was_woken = (origin.trigger or {}).get("kind") == WAKE
    was_moved = was_woken and not record.reached_sandbox and not is_due(before.wake)
    run.harmless = not run.success and (was_denied or was_moved)
    if (trigger := origin.trigger) and not (before.paused or saved.stopped):
        if trigger["kind"] != WAKE:
            moment = datetime.fromisoformat(trigger["time"]).timestamp()
            changes["heard"] = max(before.heard or 0, moment)
        if "missed" in trigger:
            changes["missed"] = " ".join([trigger["kind"], trigger.get("entity_id", "")]).strip()
        elif not (run.success or run.harmless):
            changes["failure"] = run.error
    tables.note(db, saved.name, **changes)
    return any(getattr(before, key) or changes.get(key) for key in ("failure", "missed"))


def is_due(wake: float | None) -> bool:
    return wake is not None and wake <= time.time()


def _last_run(record: Record) -> LastRun:
    origin, details = record.origin, record.details
    assert details
    assert record.outcome
    error = details.refusal or (details.reply.error if details.reply else None)
    if record.outcome != "success":
        error = kept.masking_for(record, details)(error or record.outcome)[:_MAX_ERROR_CHARS]
    return LastRun(
        run_id=record.run_id,
        sha256=record.program_sha256,
        time=datetime.fromtimestamp(origin.received, UTC).isoformat(timespec="milliseconds"),
        caller=origin.caller or "",
        trigger=origin.trigger,
        outcome=record.outcome,
        success=record.outcome == "success",
        error=error and well_formed(error),
    )


async def shown(
    run: LastRun, caller: Caller, runs: RunStore, live: list[Record], url: str
) -> LastRun:
    """Another caller's arguments may show in its result and its error, so those are left out."""
    left_out = run.model_copy(update={"result_omitted": True})
    if not (caller is ADMIN or run.trigger or run.caller == caller.name):
        return left_out.model_copy(update={"error": None})
    with contextlib.suppress(Refused):
        if found := await runs.find(run.run_id or "", live):
            past = runs.with_links(found, url)
            left_out.files = [LinkedFile.model_validate(dict(file)) for file in past.files]
            with contextlib.suppress(ValueError):  # It is cut, or a masked code has broken it.
                if len(past.result) <= _MAX_RESULT_CHARS:
                    result = json.loads(past.result or "null")
                    return run.model_copy(update={"result": result, "files": left_out.files})
    return left_out
