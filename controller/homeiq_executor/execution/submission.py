"""What is handed to `Executor.submit`."""

import contextlib
import math
from dataclasses import dataclass
from typing import Protocol

from homeiq_executor.execution.intake import Request
from homeiq_executor.execution.memory import Account
from homeiq_executor.execution.record import Record
from homeiq_executor.tools.callers import Caller


class StateNotSaved(Exception):
    """The message says why. The program's old state stands."""


class Program(Protocol):
    """What a run needs from the saved program that it is a run of."""

    @property
    def name(self) -> str: ...

    @property
    def sha256(self) -> str: ...

    def check(self) -> None:
        """Raises `RequestRefused` if this version may not run."""

    def turn(self) -> contextlib.AbstractAsyncContextManager[bytes]:
        """Wait until its earlier runs are over, and give its state. Raises `RequestRefused`."""

    async def save(self, state: bytes) -> None:
        """Called inside `turn`. Raises `StateNotSaved`."""


@dataclass(frozen=True)
class Submission:
    caller: Caller
    request: Request
    record: Record
    memory: Account
    program: Program | None = None
    approve_by: float = math.inf  # By `time.monotonic`, for a client that will not wait long
    for_a_tool: bool = False  # The snippet of a `python` tool, whose caller holds a run slot
