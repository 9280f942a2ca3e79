"""What the audit log, the metrics and the store are told about a request and its run."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from homeiq_executor.schemas import CallFacts, ExecuteReply, ToolCall

Stream = Literal["stdout", "stderr"]
Stage = Literal["queued", "running", "waiting"]  # A run is `waiting` for the owner.


@dataclass
class Origin:
    """The request that asked for something. Whoever received the request fills it in."""

    request_id: str
    source: str  # The peer's address
    route: str
    method: str = ""  # Empty if it did not come over HTTP
    url: str = ""  # The scheme and host at which the request reached us
    caller: str | None = None
    program: str | None = None  # The saved program that it named
    trigger: dict[str, Any] | None = None  # What started that program, without any state
    status: int | None = None  # Of the HTTP reply. None if the caller hung up.
    outcome: str | None = None  # Why no run came of it, if that was an error
    received: float = field(default_factory=time.time)
    # Seconds spent in each phase: check, queue, sandbox, run and approval
    phases: dict[str, float] = field(default_factory=dict)
    _began: float = field(default_factory=time.perf_counter)

    def seconds(self) -> float:
        return time.perf_counter() - self._began

    def timed(self, phase: str, instead_of: str | None = None) -> "_Stopwatch":
        """Add a block's time to a phase, and take it from the enclosing phase `instead_of`."""
        return _Stopwatch(self.phases, phase, instead_of)


class _Stopwatch:
    """A class, since each run has five, and `contextmanager` is several times slower."""

    def __init__(self, phases: dict[str, float], phase: str, instead_of: str | None) -> None:
        self._phases, self._phase, self._instead_of = phases, phase, instead_of

    def __enter__(self) -> None:
        self._began = time.perf_counter()

    def __exit__(self, *_error: object) -> None:
        seconds, phases = time.perf_counter() - self._began, self._phases
        phases[self._phase] = phases.get(self._phase, 0) + seconds
        if self._instead_of:
            phases[self._instead_of] = phases.get(self._instead_of, 0) - seconds


@dataclass(frozen=True)
class RecordedCall:
    entry: ToolCall  # As the reply has it. Its `error` may quote data.
    is_declared: bool  # If not, its name is the code's own text, and could be anything.
    cause: str | None  # Its error, without quoted data
    arguments: dict[str, object] | None  # Those that the tool's `audit` names
    facts: CallFacts = field(default_factory=CallFacts)


@dataclass(frozen=True)
class Details:
    """What only the admin may see. The rest of a record holds nothing secret."""

    code: str
    purpose: str | None = None
    output: Mapping[Stream, bytes | bytearray] = field(
        default_factory=lambda: {"stdout": b"", "stderr": b""}
    )
    reply: ExecuteReply | None = None  # Without its value and files
    value: bytes = b""
    refusal: str | None = None  # Why the code did not run
    secrets: Collection[str] = ()  # Such as a lock's code. They are masked in what is kept.


@dataclass(frozen=True)
class Record:
    """One moment of a run, or the end of a request that had no run."""

    origin: Origin
    seconds: float  # Since the request's headers came
    # None while it goes on. Then `success`, an error kind, `refused`, `abandoned` (the caller hung
    # up, or the run was cancelled) or `internal_error`.
    outcome: str | None
    run_id: str | None = None
    stage: Stage = "queued"
    program_sha256: str | None = None
    dry_run: bool = False
    code_sha256: str | None = None
    code_bytes: int | None = None
    context_keys: Sequence[str] = ()
    pool_hit: bool | None = None
    calls: Sequence[RecordedCall] = ()
    details: Details | None = None

    @property
    def reached_sandbox(self) -> bool:
        return "run" in self.origin.phases
