"""What is kept of a run. Stored rows have this shape too, so a new field needs a default."""

import time
from datetime import UTC, datetime

from pydantic import BaseModel, Field, RootModel

from executor_protocol import frames
from homeiq_executor.execution.record import Record
from homeiq_executor.schemas import OmittedFile, ToolCall

EPOCH = datetime.fromtimestamp(0, UTC)


class PastCall(ToolCall):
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


class PastRuns(RootModel[list[PastRun]]):
    pass


def snapshot(record: Record, max_chars: int) -> PastRun:
    """Copy the run's current state. A text over `max_chars` is truncated, and says so."""
    details = record.details
    assert details
    assert record.run_id
    reply = details.reply
    raw: list[tuple[str, bytes | bytearray]] = [*details.output.items(), ("result", details.value)]
    texts = {name: data[: 4 * max_chars + 4].decode(errors="ignore") for name, data in raw}
    texts["code"] = frames.well_formed(details.code[: max_chars + 1])
    cut = [name for name, text in texts.items() if len(text) > max_chars]
    texts |= {name: texts[name][:max_chars] + "\n[The rest was not kept.]" for name in cut}
    return PastRun(
        run_id=record.run_id,
        request_id=record.request_id,
        time=datetime.fromtimestamp(record.received, UTC).isoformat(timespec="milliseconds"),
        caller=record.caller or "",
        outcome=record.outcome or record.stage,
        seconds=round(record.seconds or time.time() - record.received, 6),
        purpose=details.purpose and frames.well_formed(details.purpose),
        program=record.program,
        program_sha256=record.program_sha256,
        dry_run=record.dry_run,
        context_keys=list(map(frames.well_formed, record.context_keys)),
        code=texts["code"],
        stdout=texts["stdout"],
        stderr=texts["stderr"],
        error=(reply.traceback or reply.error) if reply else None,
        refusal=details.refusal and frames.well_formed(details.refusal),
        result=texts["result"],
        truncated=list(reply.truncated) if reply else [],
        cut=cut,
        tool_calls=[
            PastCall.model_validate(
                dict(call)
                | {
                    "error": record.tool_causes.get(place),
                    "arguments": record.tool_arguments.get(place),
                }
            )
            for place, call in enumerate(record.tool_calls)
        ],
        notes=reply.notes if reply else [],
        files=[],
        files_omitted=reply.files_omitted if reply else [],
    )
