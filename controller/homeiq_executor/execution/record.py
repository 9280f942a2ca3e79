"""What is known about one request. It is filled in along the way, and holds nothing secret."""

import time
from dataclasses import dataclass, field

from homeiq_executor.schemas import ToolCall


@dataclass
class Record:
    request_id: str
    source: str  # The peer's address
    route: str
    received: float = field(default_factory=time.time)
    caller: str | None = None
    code_sha256: str | None = None
    code_bytes: int | None = None
    context_keys: list[str] = field(default_factory=list)
    status: int | None = None
    # `success` or an error kind once code has run; `abandoned` if the caller hung up first
    outcome: str | None = None
    pool_hit: bool | None = None
    # Seconds spent in each phase: check, queue, sandbox and run
    phases: dict[str, float] = field(default_factory=dict)
    tool_calls: list[ToolCall] = field(default_factory=list)
