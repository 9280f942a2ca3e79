"""The bodies of requests and replies. The API, its OpenAPI document and the client share them."""

import base64
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Literal

from pydantic import BaseModel, Field, RootModel

Isolation = Literal["microvm", "process"]
ErrorKind = Literal["exception", "policy", "timeout", "cpu", "memory", "result", "crashed"]
SandboxState = Literal["starting", "ready", "busy", "stopping"]
HealthStatus = Literal["healthy", "degraded", "unhealthy"]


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


class OutputFile(BaseModel):
    name: str = Field(description="With `/` in it, if the code made a folder")
    media_type: str
    size: int
    content: str = Field(description="Base64")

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
    outcome: Literal["ok", "error", "refused", "cancelled"] = Field(
        description="A write that ends in `error` or `cancelled` may still have happened"
    )
    time: float = Field(description="Seconds, with any wait for approval")
    approval: Literal["approved", "denied", "expired"] | None = None


class Output(BaseModel):
    """A piece of what the code printed."""

    stream: Literal["stdout", "stderr"]
    text: str


class Approval(BaseModel):
    """A call that waits for the owner's decision."""

    id: str
    tool: str
    arguments: dict[str, Any] = Field(description="Exactly what will be sent")
    caller: str
    request_id: str
    expires: str = Field(description="ISO 8601")


class ApprovalList(RootModel[list[Approval]]):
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
