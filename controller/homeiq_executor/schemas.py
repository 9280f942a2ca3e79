"""The bodies of requests and replies. The API, its OpenAPI document and the client share them."""

import base64
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Literal

from pydantic import BaseModel, Field, RootModel, SerializerFunctionWrapHandler, model_serializer

Isolation = Literal["microvm", "process"]
ErrorKind = Literal["exception", "policy", "timeout", "cpu", "memory", "result", "crashed"]
SandboxState = Literal["starting", "ready", "busy", "stopping"]
CallOutcome = Literal["ok", "error", "refused", "cancelled"]
Decided = Literal["approved", "denied", "expired", "withdrawn"]
Ended = Literal[
    "answered",
    "failed",
    "refused",
    "planned",
    "denied",
    "expired",
    "withdrawn",
    "cancelled",
    "unknown",
]
CallState = Literal["new", "checked", "asked", "approved", "sent"] | Ended
HealthStatus = Literal["healthy", "degraded", "unhealthy"]
_SHOWN_WRITES = "The tools that were shown as writes: 409 if others write. No part of `sha256`."


class InputFile(BaseModel, strict=True):
    name: str = Field(description="Its name in the code's working folder")
    text: str | None = Field(default=None, description="Its content, to be written as UTF-8")
    content: str | None = Field(default=None, description="Or else its content in Base64")


class ExecuteRequest(BaseModel, strict=True):
    code: str = Field(description="Python source")
    context: dict[str, Any] | None = Field(
        default=None, description="Each key is a global, and the whole is the global `context`"
    )
    timeout: float | None = Field(
        default=None, gt=0, allow_inf_nan=False, description="Seconds, capped at EXECUTION_TIMEOUT"
    )
    tools: list[str] | None = Field(
        default=None,
        max_length=256,
        description="Names or globs that narrow what the token may call",
    )
    files: list[InputFile] | None = None
    files_from: str | None = Field(
        default=None,
        max_length=64,
        description="The `run_id` of a run of this caller, whose files start in the working folder",
    )
    purpose: str | None = Field(
        default=None, max_length=1000, description="One line on what the person asked"
    )
    dry_run: bool | None = Field(default=None, description="Plan the writes, and send none")


class OutputFile(BaseModel):
    name: str = Field(description="With `/` in it, if the code made a folder")
    media_type: str
    size: int
    url: str | None = Field(default=None, description="Opens it for a day, with no token")
    content: str = Field(description="Base64", repr=False)

    @property
    def data(self) -> bytes:
        return base64.b64decode(self.content)


class OmittedFile(BaseModel):
    name: str
    size: int
    reason: str


class ToolCall(BaseModel):
    name: str
    effect: Literal["read", "write"] | None = Field(description="Null for an unknown tool")
    outcome: CallOutcome = Field(
        description="A write that ends in `error` or `cancelled` may still have happened"
    )
    time: float = Field(description="Seconds, with any wait for approval")
    approval: Literal["approved", "denied", "expired"] | None = None
    error: str | None = Field(default=None, description="The text of its `ToolError`")
    ended: Ended | None = Field(
        default=None, description="`cancelled` was never sent. `unknown` was, and got no answer."
    )


class Change(BaseModel):
    """What a write did to one entity of the house."""

    entity_id: str
    before: Any
    after: Any = Field(description="Null if the entity could not be read")
    attributes: dict[str, list[Any]] = Field(description="Each that changed, as [before, after]")
    confirmed: bool | None = Field(description="Whether it shows what was asked, if a state can")


class CallFacts(BaseModel):
    """What kept runs and `?calls` tell of a call, beyond its entry in the reply."""

    state: CallState = "new"
    sent: bool = Field(default=False, description="Whether it may have reached the upstream")
    changes: list[Change] = []
    changes_omitted: int = Field(default=0, description="Further entities, beyond the first 100")


class CallProgress(ToolCall, CallFacts):
    """A call has a new state. Only a stream that was asked for with `?calls` has these."""

    number: int = Field(description="Its place among the run's calls, from 0")
    arguments: dict[str, object] | None = Field(description="Those that the tool's `audit` names")


class PlannedCall(BaseModel):
    """A write of a dry run."""

    name: str
    arguments: dict[str, Any] = Field(description="Exactly what would be sent")
    needs_approval: bool
    why: str | None = Field(default=None, description="The rule by which it needs approval")


class Output(BaseModel):
    """A piece of what the code printed."""

    stream: Literal["stdout", "stderr"]
    text: str
    cut: bool = Field(
        default=False,
        exclude_if=lambda cut: not cut,
        description="On a stream's last piece, if the rest was dropped",
    )


class Sending(BaseModel):
    """A write is about to be sent. Only a stream that was asked for with `?sending` has these."""

    name: str


class Approval(BaseModel):
    """A call that waits for the owner's decision."""

    id: str
    tool: str
    arguments: dict[str, Any] = Field(description="What will be sent, with a lock's code masked")
    caller: str
    request_id: str
    expires: str = Field(description="ISO 8601")
    run_id: str | None = None
    program: str | None = Field(default=None, description="The saved program that makes the call")
    purpose: str | None = Field(default=None, description="The caller's own words, unchecked")
    why: str | None = Field(default=None, description="The rule by which it needs approval")


class EndedApproval(Approval):
    state: Decided
    by: str | None = Field(description="Who approved or denied it")
    ended: str = Field(description="ISO 8601")
    call: Literal["sending", "sent", "failed", "not_sent"] = "not_sent"
    error: str | None = Field(default=None, description="Why the call failed or was not sent")


class ApprovalList(RootModel[list[Approval]]):
    pass


class EndedApprovalList(RootModel[list[EndedApproval]]):
    pass


class Decision(BaseModel, strict=True):
    approve: bool


class ExecuteReply(BaseModel):
    success: bool
    stdout: str
    stderr: str
    return_value: Any
    error: str | None = Field(description="One line")
    execution_time: float = Field(description="Seconds from sending the code to its end")
    memory_used_mb: float = Field(description="Peak memory above the idle worker's")
    error_kind: ErrorKind | None
    traceback: str | None
    truncated: list[Literal["stdout", "stderr"]]
    tool_calls: list[ToolCall]
    isolation: Isolation
    request_id: str
    run_id: str | None = Field(default=None, description="Chosen by the service, and unique")
    program: str | None = Field(default=None, description="The saved program that ran")
    program_sha256: str | None = None
    dry_run: bool = False
    planned: list[PlannedCall] = Field(default=[], description="A dry run's writes")
    note: str | None = Field(default=None, description="For a dry run: that nothing was changed")
    notes: list[str] = Field(
        default=[], description="What the tools had to say of this run's data and actions"
    )
    files_omitted: list[OmittedFile] = Field(default=[], description="Those that a limit left out")
    files: list[OutputFile] = Field(
        default=[], description="Each new or changed file, and each figure"
    )


NDJSON = "application/x-ndjson"
Event = Output | ToolCall | Approval | ExecuteReply
# By the `type` of a line in a streamed reply
EVENT_TYPES: Mapping[str, type[Event]] = MappingProxyType(
    {"output": Output, "tool_call": ToolCall, "approval": Approval, "reply": ExecuteReply}
)


class ToolView(BaseModel):
    name: str
    description: str
    effect: Literal["read", "write"] = Field(
        description="A request must list a `write` tool in `tools` by its exact name"
    )
    signature: str = Field(description="The call, as Python")
    input: dict[str, Any] = Field(description="JSON Schema of the arguments")
    output: dict[str, Any] | None = Field(description="JSON Schema of the answer, if declared")
    approval: Literal["always", "sometimes"] | None = Field(
        description="Whether a call waits for the owner"
    )


class Reloaded(BaseModel):
    tools: int
    callers: int


class ToolList(BaseModel):
    tools: list[ToolView]


class Sensor(BaseModel, strict=True, extra="forbid"):
    """How Home Assistant shows a program's result, or the result's key `value`."""

    unit: str | None = Field(default=None, min_length=1, max_length=32)
    device_class: str | None = Field(default=None, pattern="^[a-z0-9_]{1,64}$")
    state_class: Literal["measurement", "measurement_angle", "total", "total_increasing"] | None = (
        None
    )

    @model_serializer(mode="wrap")
    def _without_nulls(self, fields: SerializerFunctionWrapHandler) -> dict[str, str]:
        return {key: value for key, value in fields(self).items() if value is not None}


class Proposal(BaseModel, strict=True, extra="forbid"):
    """The fields that a program's `sha256` covers."""

    code: str = Field(description="Python source. The arguments are its context.")
    writes: list[str] | None = Field(default=None, exclude=True, description=_SHOWN_WRITES)
    description: str = Field(min_length=1, max_length=2000)
    input: dict[str, Any] | None = Field(default=None, description="JSON Schema of the arguments")
    tools: list[str] | None = Field(
        default=None, max_length=64, description="The exact names of the tools that it may call"
    )
    when: list[dict[str, Any]] | None = Field(
        default=None, max_length=20, description="Home Assistant's triggers, or `wake`"
    )
    allow: list[str] | None = Field(
        default=None, max_length=100, description="Exact entities and actions that it uses unasked"
    )
    sensor: Sensor | None = None


class VersionMark(BaseModel):
    sha256: str
    by: str = Field(description="The caller that proposed it, or `(admin)`")
    time: str = Field(description="ISO 8601")


class ProgramVersion(VersionMark):
    code: str
    description: str
    input: dict[str, Any]
    tools: list[str]
    writes: list[str] = Field(description="Those of its tools that write")
    when: list[dict[str, Any]] | None = None
    when_text: str | None = Field(default=None, description="A line for each trigger")
    allow: list[str] | None = None
    allow_text: list[str] = Field(default=[], description="`allow`, with each entity's name")
    sensor: Sensor | None = None
    sample_trigger: dict[str, Any] | None = Field(default=None, description="For a dry run")


class LinkedFile(BaseModel):
    name: str
    media_type: str
    url: str | None = None


class LastRun(BaseModel):
    """Only the admin and the run's own caller see `error`, `result` and `files`, unless a trigger
    started it."""

    run_id: str | None = None
    time: str = Field(description="ISO 8601")
    caller: str
    trigger: dict[str, Any] | None = None
    outcome: str = Field(description="As in the audit log")
    success: bool
    error: str | None = None
    harmless: bool = Field(
        default=False, description="It failed, but the owner denied a call or its wake had moved"
    )
    sha256: str | None = Field(default=None, description="Of the version that ran, or was to run")
    result: Any = None
    result_omitted: bool = Field(
        default=False, description="It is over 16 KiB, another caller's, or no longer kept"
    )
    files: list[LinkedFile] = []


class ProgramSummary(BaseModel):
    """The fields are the active version's, or the proposal's where none is active."""

    name: str
    status: Literal["active", "proposed", "stopped"]
    sha256: str
    description: str
    input: dict[str, Any]
    tools: list[str]
    signature: str
    problem: str | None = Field(description="Why it is stopped")
    proposal: VersionMark | None
    when: list[dict[str, Any]] | None = None
    when_text: str | None = None
    allow: list[str] | None = None
    sensor: Sensor | None = None
    armed: bool = Field(default=False, description="Whether its triggers would run it now")
    why_not_armed: str | None = None
    paused: bool = False
    next_wake: str | None = Field(default=None, description="ISO 8601")
    last_run: LastRun | None = None


class ProgramList(RootModel[list[ProgramSummary]]):
    pass


class Program(ProgramSummary):
    code: str
    active: ProgramVersion | None
    proposal: ProgramVersion | None
    versions: list[ProgramVersion] = Field(description="For the admin: earlier ones, newest first")
    state: dict[str, Any] | None = Field(description="For the admin")


class SavedProgram(BaseModel):
    name: str
    sha256: str | None
    status: Literal["active", "proposed", "rejected", "removed"]
    when_text: str | None = Field(default=None, description="What makes this version run")


class ProgramDecision(BaseModel, strict=True):
    sha256: str = Field(max_length=64, description="Of the version that the owner has read")


class ProgramApproval(ProgramDecision):
    writes: list[str] | None = Field(default=None, description=_SHOWN_WRITES)


class ProgramRequest(BaseModel, strict=True, extra="forbid"):
    sha256: str | None = Field(default=None, max_length=64, description="409 for another version")
    arguments: dict[str, Any] | None = None
    files: list[InputFile] | None = None
    purpose: str | None = Field(default=None, max_length=1000)
    dry_run: bool | None = None
    trigger: dict[str, Any] | None = Field(default=None, description="One to try it with")


class ProgramTrial(ProgramRequest):
    """The owner's run of the active version, or dry run of that or of the proposal."""

    sha256: str = Field(max_length=64, description="Of the version that the owner has read")


class FieldProblem(BaseModel):
    type: str
    loc: list[str | int]
    msg: str


class Problem(BaseModel):
    detail: str | list[FieldProblem]


class Health(BaseModel):
    status: HealthStatus
    service: str
    version: str
    uptime_seconds: float
    timestamp: str
    mcp_initialized: bool = Field(description="True once the pool has had a ready sandbox")
    isolation: Isolation
    questions_waiting: int = Field(default=0, description="Calls that wait for the owner")
    problems: list[str] = Field(description="Why the status is not `healthy`")


class Readiness(BaseModel):
    ready: bool


class Percentiles(BaseModel):
    """Seconds, over the latest samples."""

    count: int
    p50: float | None
    p90: float | None
    p99: float | None


class SandboxView(BaseModel):
    id: int
    state: SandboxState
    age_seconds: float


class Failure(BaseModel):
    time: str
    cause: str


class PoolFigures(BaseModel):
    """One template's pool."""

    loaded: bool = Field(description="Whether the template has started")
    target: int
    ready: int
    starting: int
    busy: int
    hits: int
    misses: int
    failures: int
    last_failure: Failure | None
    restore_seconds: Percentiles
    snapshot_age_seconds: float | None
    vms: list[SandboxView]


class PoolReport(BaseModel):
    """The lean pool and the queue. The other pool is under `packages`."""

    isolation: Isolation
    target: int
    ready: int
    starting: int
    busy: int
    queued: int
    hits: int
    misses: int
    failures: int
    last_failure: Failure | None
    restore_seconds: Percentiles
    run_seconds: Percentiles
    snapshot_age_seconds: float | None
    versions: dict[str, str]
    vms: list[SandboxView]
    packages: PoolFigures | None = Field(
        default=None, description="Null where no package is offered"
    )
