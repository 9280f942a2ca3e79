"""What is kept of a run."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Self

from pydantic import BaseModel, Field, RootModel, model_validator

from executor_protocol import frames
from homeiq_executor.record import Details, Record, RecordedCall
from homeiq_executor.schemas import CallFacts, Ended, OmittedFile, ToolCall
from homeiq_executor.tools.redaction import in_prose, masking

EPOCH = datetime.fromtimestamp(0, UTC)
_WRITTEN_CODE = re.compile(
    r"""\b(?:(?:\w+_)?pin|(?:user_?|pass|lock_|door_|alarm_|pin_?)?code)["']?\s*[=:]\s*["']?(\d{4,})""",
    re.I,
)


class PastCall(ToolCall, CallFacts):
    error: str | None = Field(default=None, description="Its cause, without any quoted data")
    arguments: dict[str, object] | None = Field(description="Those that the tool's `audit` names")


class PastFile(BaseModel):
    name: str
    media_type: str
    size: int
    url: str | None = Field(default=None, description="Null if its content is not kept")


class PastRun(BaseModel):
    run_id: str
    request_id: str
    time: str
    caller: str
    outcome: str = Field(
        description="As in the audit log, or `queued`, `waiting`, `running` or `interrupted`"
    )
    seconds: float
    purpose: str | None
    program: str | None
    program_sha256: str | None
    dry_run: bool
    context_keys: list[str]
    code: str
    stdout: str
    stderr: str
    error: str | None = Field(description="The traceback, or else the reply's `error`")
    refusal: str | None = Field(description="Why the code did not run")
    result: str = Field(description="As JSON text")
    truncated: list[str] = Field(description="As in the reply")
    cut: list[str] = Field(description="The texts that were too long to keep whole")
    tool_calls: list[PastCall]
    notes: list[str] = []
    files: list[PastFile]
    files_omitted: list[OmittedFile]

    @model_validator(mode="after")
    def _complete_calls(self) -> Self:
        for call in self.tool_calls:
            if "state" not in call.model_fields_set:  # Version 1 of runs.db did not keep it.
                call.state = call.ended = call.ended or _ended_in_version_1(call, self.dry_run)
                call.sent = call.state in ("answered", "failed", "unknown")
            elif self.outcome == "interrupted" and not call.ended:  # The service died meanwhile.
                call.state = call.ended = "unknown" if call.sent else "cancelled"
        return self


def _ended_in_version_1(call: PastCall, dry_run: bool) -> Ended:
    if call.approval == "denied" or call.approval == "expired":
        return call.approval
    if call.outcome == "refused" and not call.error:
        return "unknown" if call.approval else "planned" if dry_run else "cancelled"
    ends: dict[str, Ended] = {"ok": "answered", "error": "failed", "refused": "refused"}
    return ends.get(call.outcome, "unknown")


class PastRuns(RootModel[list[PastRun]]):
    pass


def snapshot(record: Record, max_chars: int) -> PastRun:
    """Copy the run as it is now, without its secrets. A text over `max_chars` is cut, and says so.

    The outcome of a run that has not ended is its stage. The files are the store's to fill in.
    """
    details, origin = record.details, record.origin
    assert details
    assert record.run_id
    reply, mask = details.reply, masking_for(record, details)
    raw: list[tuple[str, bytes | bytearray]] = [*details.output.items(), ("result", details.value)]
    texts = {name: data[: 4 * max_chars + 4].decode(errors="ignore") for name, data in raw}
    texts["code"] = frames.well_formed(details.code[: max_chars + 1])
    cut = [name for name, text in texts.items() if len(text) > max_chars]
    texts = {name: mask(text) for name, text in texts.items()}
    texts |= {name: texts[name][:max_chars] + "\n[The rest was not kept.]" for name in cut}
    error = reply and (reply.traceback or reply.error)
    return PastRun(
        run_id=record.run_id,
        request_id=origin.request_id,
        time=datetime.fromtimestamp(origin.received, UTC).isoformat(timespec="milliseconds"),
        caller=origin.caller or "",
        outcome=record.outcome or record.stage,
        seconds=round(record.seconds, 6),
        purpose=details.purpose and mask(details.purpose),
        program=origin.program,
        program_sha256=record.program_sha256,
        dry_run=record.dry_run,
        context_keys=list(record.context_keys),
        code=texts["code"],
        stdout=texts["stdout"],
        stderr=texts["stderr"],
        error=mask(error) if error else None,
        refusal=details.refusal and mask(frames.well_formed(details.refusal)),
        result=texts["result"],
        truncated=list(reply.truncated) if reply else [],
        cut=cut,
        tool_calls=[_past_call(call, mask) for call in record.calls],
        notes=list(map(mask, reply.notes)) if reply else [],
        files=[],
        files_omitted=reply.files_omitted if reply else [],
    )


def _past_call(call: RecordedCall, mask: Callable[[str], str]) -> PastCall:
    name, cause = call.entry.name, call.cause
    if not call.is_declared:
        name, cause = mask(name), cause and mask(cause)
    masked = {"name": name, "error": cause, "arguments": call.arguments}
    return PastCall.model_validate(
        dict(call.entry) | in_prose(call.facts.model_dump(), mask) | masked
    )


def masking_for(record: Record, details: Details) -> Callable[[str], str]:
    """A function that masks the run's secrets.

    They are a lock's or an alarm's code, and any name of an unknown tool that the code did not
    spell out, since that may be a value from the context.
    """
    unknown = (call.entry.name for call in record.calls if not call.is_declared)
    secrets = {*details.secrets, *(name for name in unknown if name not in details.code)}
    if "lock" in details.code or "alarm" in details.code:  # The run may end before its call.
        secrets.update(_WRITTEN_CODE.findall(details.code))
    return masking(secrets)
