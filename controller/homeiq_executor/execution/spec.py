"""What a run is given: by its request, by its saved program, and by the service."""

import asyncio
import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from executor_protocol.messages import State
from executor_protocol.templates import TemplateName
from homeiq_executor.calls.approvals import Approvals
from homeiq_executor.calls.broker import Broker
from homeiq_executor.execution.admission import Admission
from homeiq_executor.execution.conversation import ProgramGlobals
from homeiq_executor.execution.files import File
from homeiq_executor.execution.memory import Account
from homeiq_executor.execution.samples import Samples
from homeiq_executor.execution.supply import TemplatePool
from homeiq_executor.record import Origin, Record
from homeiq_executor.schemas import Isolation
from homeiq_executor.settings import Settings
from homeiq_executor.tools.call_context import CallContext
from homeiq_executor.tools.callers import Caller


class Program(Protocol):
    """One version of a saved program. Each method may raise `Refused`."""

    @property
    def sha256(self) -> str: ...

    @property
    def allow(self) -> Sequence[str]:
        """The entities and actions that this run may use unasked."""

    def check(self) -> None:
        """Refuse a version that may not run."""

    def locked(self) -> contextlib.AbstractAsyncContextManager[ProgramGlobals]:
        """Wait until its earlier runs are over."""

    async def before_write(self) -> None:
        """Refuse a write that could not be remembered, and so might be repeated."""

    async def save(self, state: State) -> None: ...


class Keeper(Protocol):
    """The store of runs. Each method may raise `Refused`."""

    async def save(self, record: Record, files: Sequence[File] = ()) -> list[str | None]:
        """Return once the run is on the disk, with a link for each file that was kept."""

    async def files_of(self, run_id: str, caller: str) -> dict[str, bytes]:
        """The files of one of this caller's runs, by name."""


@dataclass(frozen=True)
class RunSpec:
    caller: Caller
    origin: Origin
    memory: Account
    program: Program | None = None
    deadline: float | None = None  # By `time.monotonic`, for a client that will not wait long
    for_a_tool: bool = False  # The snippet of a `python` tool


@dataclass(frozen=True)
class Resources:
    """The parts of the service that all runs share."""

    settings: Settings
    isolation: Isolation
    supplies: Mapping[TemplateName, TemplatePool]
    admission: Admission
    tool_slots: asyncio.Semaphore  # For the sandboxes of `python` and `command` tools
    broker: Broker
    tool_context: CallContext
    approvals: Approvals
    keeper: Keeper | None
    run_times: Samples
