"""The messages of one run. The guest may lie in any way, so the host enforces each limit itself."""

import asyncio
import contextlib
import logging
import signal
from dataclasses import dataclass, field
from typing import NamedTuple, cast, get_args

from executor_guest.boot import warmup
from executor_protocol import frames, messages
from executor_protocol.frames import ProtocolError
from executor_protocol.limits import (
    CHUNK_BYTES,
    MAX_ERROR_CHARS,
    MAX_STATE_BYTES,
    MAX_TRACEBACK_CHARS,
    MAX_WAKE_TIME,
)
from homeiq_executor.calls.session import Session
from homeiq_executor.errors import Reason, Refused
from homeiq_executor.events import Emit, Printed
from homeiq_executor.execution.clock import Clock
from homeiq_executor.execution.files import Collector
from homeiq_executor.execution.memory import Account
from homeiq_executor.execution.toolcalls import ParentRun, ToolCalls
from homeiq_executor.record import Stream
from homeiq_executor.sandbox.base import Sandbox
from homeiq_executor.sandbox.link import Link
from homeiq_executor.schemas import ErrorKind
from homeiq_executor.settings import Settings
from homeiq_executor.system.offload import offload

log = logging.getLogger(__name__)

_STREAMS: tuple[Stream, ...] = get_args(Stream)
_LAST = (messages.Done, messages.Exit)
_GUEST_KINDS = ("exception", "policy", "memory", "result")


class ProgramGlobals(NamedTuple):
    state: str  # JSON
    trigger: str | None  # JSON, if the program has `when`
    may_wake: bool


@dataclass(frozen=True)
class Job:
    """What a sandbox is given."""

    source: str
    context: bytes
    files: dict[str, bytes]
    program: ProgramGlobals | None
    timeout: float  # As the request asked. EXECUTION_TIMEOUT caps it.
    tools: Session
    memory: Account
    timezone: str


@dataclass
class Received:
    """What has come from the sandbox so far."""

    collected: Collector
    output: dict[Stream, bytearray] = field(
        default_factory=lambda: {"stdout": bytearray(), "stderr": bytearray()}
    )
    truncated: list[Stream] = field(default_factory=list)
    value: bytes = b"null"
    state: messages.State | None = None  # A saved program's latest
    error_kind: ErrorKind | None = None
    error: str | None = None
    traceback: str | None = None
    memory_mb: float = 0.0
    seconds: float = 0.0

    def fail(self, kind: ErrorKind, error: str) -> None:
        self.error_kind, self.error, self.value = kind, error, b"null"


async def warm_up(link: Link, *, packages: bool) -> None:
    """Run our own program, so that a caller's finds its pages mapped. It may fail on a limit."""
    link.send(messages.Run.warming_up(warmup.in_each_clone(packages=packages), warmup.CONTEXT))
    while not isinstance(message := await link.receive(), messages.Done | messages.Rejected):
        frames.expect(message, messages.Output)


async def _check_json(text: bytes) -> None:
    def check() -> None:
        frames.load_strictly(text)

    try:
        await offload(check, size=len(text))
    except MemoryError:
        raise ProtocolError("its result cannot be checked") from None


class NeverStarted(Exception):
    """The worker died before it took the code, so another sandbox may run it."""


class Conversation:
    def __init__(
        self,
        sandbox: Sandbox,
        job: Job,
        settings: Settings,
        received: Received,
        emit: Emit,
        run: ParentRun,
    ) -> None:
        self._link = sandbox.link
        self._seconds = float(min(job.timeout, settings.execution_timeout))
        self._clock = Clock(sandbox, self._seconds)
        self._job = job
        self._limits = settings.guest_limits
        self._report_seconds = settings.start_timeout / 10
        self._emit = emit
        self._received = received
        self._heard = False  # Whether anything has come that shows the code to be running
        self._run = run
        self._states = 0
        self._calls: ToolCalls | None = None  # Made at the first call, since many runs have none

    async def run(self) -> None:
        """Fill in `received`. Raises `NeverStarted`, or `Refused` if the code does not compile."""
        overdue = False
        sending = self._send_job()
        try:
            async with self._clock:
                while await self._handle(await self._link.receive()):
                    self._heard = True
        except TimeoutError:
            self._time_out()
            overdue = True
        except EOFError:
            self._received.fail("crashed", "The sandbox ended before the code did")
        except ProtocolError as error:
            log.warning("A guest broke the protocol: %s", error)
            self._received.fail("crashed", f"The sandbox was ended because {error}")
        finally:
            self._received.seconds = self._clock.used()
            if sending:
                sending.cancel()
            if self._calls:
                await self._calls.close()
        if overdue:
            await self._await_last_report()

    def _send_job(self) -> "asyncio.Task[None] | None":
        job, tools = self._job, self._job.tools.grant
        sizes = {name: len(content) for name, content in job.files.items()}
        state, trigger, may_wake = job.program or (None, None, False)
        self._link.send(
            messages.Run(
                job.source,
                False,
                tools.offer,
                tools.modules,
                sizes,
                self._seconds,
                job.timezone,
                state,
                trigger,
                may_wake,
                job.context,
            )
        )
        return asyncio.create_task(self._send_files()) if sizes else None

    async def _send_files(self) -> None:
        with contextlib.suppress(EOFError):
            for content in self._job.files.values():
                for start in range(0, len(content), CHUNK_BYTES):
                    self._link.send(messages.Data(content[start : start + CHUNK_BYTES]))
                    await self._link.drain()

    async def _handle(self, message: messages.FromGuest) -> bool:
        """Returns whether the run goes on."""
        match message:
            case messages.Done():
                await self._finish(message)
            case messages.Output():
                self._keep_output(message)
            case messages.Call():
                self._tool_calls().start(message)
            case messages.Cancel():
                self._tool_calls().cancel(message)
            case messages.Pause():
                self._tool_calls().pause(message)
            case messages.State() if self._job.program:
                self._keep_state(message)
            case messages.File():
                self._received.collected.announce(message)
            case messages.Data(chunk):
                await self._job.memory.reply.reserve(self._received.collected.total_bytes)
                self._received.collected.add(chunk)
            case messages.Rejected(detail) if not self._heard:
                raise Refused(Reason.INVALID, detail[:MAX_TRACEBACK_CHARS])
            case messages.Exit(had_code=False) if not self._heard:
                raise NeverStarted
            case messages.Exit():
                self._note_death(message)
            case _:
                raise ProtocolError(f"a '{frames.name_of(message)}' frame came during the run")
        return not isinstance(message, _LAST)

    def _tool_calls(self) -> ToolCalls:
        job = self._job
        self._calls = self._calls or ToolCalls(
            self._link, self._clock, job.tools, job.memory, self._run, self._limits
        )
        return self._calls

    async def _await_last_report(self) -> None:
        """A guest that timed out lives a moment longer, to report its state and memory."""
        with contextlib.suppress(TimeoutError, EOFError, ProtocolError):
            async with asyncio.timeout(self._report_seconds):
                while not isinstance(last := await self._link.receive(), _LAST):
                    if isinstance(last, messages.State) and self._job.program:
                        self._keep_state(last)
                    await asyncio.sleep(0)
            self._note_memory(last.memory_kb)

    def _keep_output(self, output: messages.Output) -> None:
        stream, text = cast("Stream", output.stream), output.text.encode()
        # Each frame must use up some of the limit, so that their number is bounded too.
        if stream not in _STREAMS or stream in self._received.truncated or not (text or output.cut):
            raise ProtocolError("output came for a stream that is unknown or already cut")
        kept = self._received.output[stream]
        room = self._limits.max_output_bytes - len(kept)
        kept += text[:room]
        if cut := output.cut or len(text) > room:
            self._received.truncated.append(stream)
        if (shown := text[:room].decode(errors="ignore")) or cut:
            self._emit(Printed(stream, shown, cut))

    def _keep_state(self, state: messages.State) -> None:
        wake, value = state
        self._states += 1
        # The guest may send its state before each call and each pause, and at the end.
        if self._states > 3 * self._limits.max_tool_calls + 5:
            raise ProtocolError("it sent its state too often")
        if len(value) > MAX_STATE_BYTES or not isinstance(frames.load_strictly(value), dict):
            raise ProtocolError("its state is not a JSON object within the limit")
        if wake is not None and not 0 <= wake < MAX_WAKE_TIME:
            raise ProtocolError("its time to wake is out of range")
        self._received.state = state

    async def _finish(self, done: messages.Done) -> None:
        kind, error = done.error_kind, done.error
        if (kind is None) != (error is None) or kind not in (None, *_GUEST_KINDS):
            raise ProtocolError("it reported an outcome that does not exist")
        if not self._received.collected.complete:
            raise ProtocolError("a file's content is missing")
        self._note_memory(done.memory_kb)
        if error is not None:
            self._received.fail(
                cast("ErrorKind", kind), " ".join(error[:MAX_ERROR_CHARS].splitlines())
            )
            if done.traceback:
                self._received.traceback = done.traceback[-MAX_TRACEBACK_CHARS:]
        elif len(done.value) > self._limits.max_result_bytes:
            raise ProtocolError("its result is over the limit")
        else:
            await _check_json(done.value)
            # In valid JSON a line end can only be spacing. Without any, a reply is one line.
            self._received.value = done.value.translate(None, b"\r\n")

    def _note_death(self, report: messages.Exit) -> None:
        self._note_memory(report.memory_kb)
        if report.out_of_cpu:
            limit = (
                f"{self._limits.cpu_seconds:g} CPU seconds (MAX_CPU_PERCENT of EXECUTION_TIMEOUT)"
            )
            self._received.fail("cpu", f"CPU timeout: the code used over {limit}{self._cap()}")
        elif report.status == -signal.SIGALRM:
            self._time_out()
        else:
            names = {-number: f" ({number.name})" for number in signal.Signals}
            self._received.fail("crashed", f"The interpreter crashed{names.get(report.status, '')}")

    def _time_out(self) -> None:
        error = f"Execution timeout: the code ran for over {self._seconds:g} seconds"
        self._received.fail("timeout", f"{error}{self._cap()}")

    def _cap(self) -> str:
        if (asked := self._job.timeout) <= self._seconds:
            return ""
        return f". The timeout of {asked:g} was capped at EXECUTION_TIMEOUT, {self._seconds:g}"

    def _note_memory(self, kb: int) -> None:
        self._received.memory_mb = round(min(max(kb, 0), 2**30) / 1024, 2)
