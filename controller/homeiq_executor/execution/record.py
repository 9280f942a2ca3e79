"""What is known about one request. It is filled in along the way."""

import time
from dataclasses import dataclass, field

from homeiq_executor.schemas import ExecuteReply, ToolCall


@dataclass
class Details:
    """What only the admin may see. The rest of a record holds nothing secret."""

    code: str
    reply: ExecuteReply | None = None  # Without its value and files
    value: bytes = b""


@dataclass
class Record:
    request_id: str
    source: str  # The peer's address
    route: str
    method: str = ""
    received: float = field(default_factory=time.time)
    caller: str | None = None
    code_sha256: str | None = None
    code_bytes: int | None = None
    context_keys: list[str] = field(default_factory=list)
    status: int | None = None
    # `success` or an error kind once code has run; `abandoned` if the caller hung up first
    outcome: str | None = None
    pool_hit: bool | None = None
    seconds: float = 0.0  # From its headers to its reply
    # Seconds spent in each phase: check, queue, sandbox, run and approval
    phases: dict[str, float] = field(default_factory=dict)
    tool_calls: list[ToolCall] = field(default_factory=list)
    # The arguments that a tool's `audit` names, by the call's place in `tool_calls`
    tool_arguments: dict[int, dict[str, object]] = field(default_factory=dict)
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
