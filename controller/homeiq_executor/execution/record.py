"""What is known about one request, and about its run if it has one. It is filled in on the way."""

import time
from dataclasses import dataclass, field
from typing import Literal

from homeiq_executor.schemas import ExecuteReply, ToolCall

Stream = Literal["stdout", "stderr"]


@dataclass
class Details:
    """What only the admin may see. The rest of a record holds nothing secret."""

    code: str
    purpose: str | None = None
    # What the code has printed so far
    output: dict[Stream, bytearray] = field(
        default_factory=lambda: {"stdout": bytearray(), "stderr": bytearray()}
    )
    reply: ExecuteReply | None = None  # Without its value and files
    value: bytes = b""
    refusal: str | None = None  # Why the code did not run, or why the run was cancelled


@dataclass
class Record:
    request_id: str
    source: str  # The peer's address
    route: str
    method: str = ""  # Empty if it did not come over HTTP
    origin: str = ""  # The scheme and host at which the request reached us
    received: float = field(default_factory=time.time)
    caller: str | None = None
    run_id: str | None = None  # None until it has been submitted
    stage: Literal["queued", "running", "waiting"] = "queued"  # `waiting` is for the owner.
    program: str | None = None
    program_sha256: str | None = None
    dry_run: bool = False
    code_sha256: str | None = None
    code_bytes: int | None = None
    context_keys: list[str] = field(default_factory=list)
    status: int | None = None
    # `success` or an error kind once code has run; `abandoned` if the caller hung up or cancelled
    outcome: str | None = None
    pool_hit: bool | None = None
    seconds: float = 0.0  # From its headers to its reply
    # Seconds spent in each phase: check, queue, sandbox, run and approval
    phases: dict[str, float] = field(default_factory=dict)
    tool_calls: list[ToolCall] = field(default_factory=list)
    # The arguments that a tool's `audit` names, by the call's index in `tool_calls`
    tool_arguments: dict[int, dict[str, object]] = field(default_factory=dict)
    tool_causes: dict[int, str] = field(default_factory=dict)
    details: Details | None = None

    @property
    def reached_sandbox(self) -> bool:
        return "run" in self.phases

    @property
    def verdict(self) -> str | None:
        """The outcome, or why there is none. None for a request that brought no code."""
        if self.outcome:
            return self.outcome
        if self.status == 500 or self.reached_sandbox:
            return "internal_error"
        return "refused" if self.code_sha256 or (self.status or 0) >= 400 else None

    def timed(self, phase: str, instead_of: str | None = None) -> "_Stopwatch":
        """Add the block's time to a phase, and take it from the enclosing phase `instead_of`."""
        return _Stopwatch(self.phases, phase, instead_of)


@dataclass
class _Stopwatch:
    phases: dict[str, float]
    phase: str
    instead_of: str | None

    def __enter__(self) -> None:
        self._began = time.perf_counter()

    def __exit__(self, *_error: object) -> None:
        phases, seconds = self.phases, time.perf_counter() - self._began
        phases[self.phase] = phases.get(self.phase, 0) + seconds
        if self.instead_of:
            phases[self.instead_of] = phases.get(self.instead_of, 0) - seconds
