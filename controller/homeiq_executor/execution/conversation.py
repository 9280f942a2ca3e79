"""The messages of one run. The guest may lie in any way, so the host enforces each limit itself."""

import asyncio
import contextlib
import logging
import signal
from dataclasses import dataclass, field
from typing import Any, cast, get_args

from executor_guest.boot import warmup
from executor_protocol import frames, messages
from executor_protocol.frames import ProtocolError
from executor_protocol.limits import (
    CHUNK_BYTES,
    MAX_ERROR_CHARS,
    MAX_OPEN_CALLS,
    MAX_TRACEBACK_CHARS,
)
from homeiq_executor.execution.clock import AskOwner, Checked, Clock
from homeiq_executor.execution.errors import Reason, RequestRefused
from homeiq_executor.execution.events import Emit, Stream
from homeiq_executor.execution.files import Collector
from homeiq_executor.execution.intake import Job
from homeiq_executor.offload import offload
from homeiq_executor.sandbox.base import Sandbox
from homeiq_executor.sandbox.link import Link
from homeiq_executor.schemas import ErrorKind, Output
from homeiq_executor.settings import Settings
from homeiq_executor.tools.call_context import Binary
from homeiq_executor.tools.failures import ToolFailure

log = logging.getLogger(__name__)

_STREAMS: tuple[Stream, ...] = get_args(Stream)
_LAST = (messages.Done, messages.Exit)
_GUEST_KINDS = ("exception", "policy", "memory", "result")


@dataclass
class Outcome:
    collected: Collector
    output: dict[Stream, bytearray] = field(
        default_factory=lambda: {stream: bytearray() for stream in _STREAMS}
    )
    truncated: list[Stream] = field(default_factory=list)
    value: bytes = b"null"
    error_kind: ErrorKind | None = None
    error: str | None = None
    traceback: str | None = None
    memory_mb: float = 0.0
    seconds: float = 0.0


async def warm_up(link: Link, *, packages: bool) -> None:
    """Run our own program, so that a caller's finds its pages mapped. It may fail on a limit."""
    link.send(messages.Run.warming_up(warmup.in_each_clone(packages=packages), warmup.CONTEXT))
    while not isinstance(message := await link.receive(), messages.Done | messages.Rejected):
        frames.expect(message, messages.Output)


async def _check_json(text: bytes) -> None:
    def check() -> None:
        frames.load_strictly(text)

    try:
        await offload(check, size=len(text), memory=2**26 + 64 * len(text))
    except MemoryError:
        raise ProtocolError("its result cannot be checked") from None


class NeverStarted(Exception):
    """The worker died before it took the code, so another sandbox may run it."""


class Conversation:
    def __init__(
        self, sandbox: Sandbox, job: Job, settings: Settings, emit: Emit, ask_owner: AskOwner
    ) -> None:
        self._link = sandbox.link
        self._clock = Clock(sandbox, job.timeout, ask_owner)
        self._job = job
        self._limits = settings.guest_limits
        self._report_seconds = settings.start_timeout / 10
        self._emit = emit
        self._outcome = Outcome(Collector(self._limits))
        self._heard = False  # Whether anything has come that shows the code to be running
        self._calls: set[asyncio.Task[None]] = set()
        self._answering = asyncio.Semaphore(MAX_OPEN_CALLS)
        self._calls_made = 0
        self._calls_unanswered = 0

    async def run(self) -> Outcome:
        """Raises `NeverStarted`, or `RequestRefused` if the code does not compile."""
        overdue = False
        sending = self._send_job()
        try:
            async with self._clock.running():
                while await self._handle(await self._link.receive()):
                    self._heard = True
        except TimeoutError:
            self._time_out()
            overdue = True
        except EOFError:
            self._fail("crashed", "The sandbox ended before the code did")
        except ProtocolError as error:
            log.warning("A guest broke the protocol: %s", error)
            self._fail("crashed", f"The sandbox was ended because {error}")
        finally:
            self._outcome.seconds = self._clock.used()
            if sending:
                sending.cancel()
            await self._cancel_calls()
        if overdue:
            await self._await_last_report()
        return self._outcome

    def _send_job(self) -> "asyncio.Task[None] | None":
        job, tools = self._job, self._job.tools
        sizes = {name: len(content) for name, content in job.files.items()}
        run = messages.Run(
            job.source, False, tools.offer, tools.modules, sizes, float(job.timeout), job.context
        )
        self._link.send(run)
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
            case messages.Output():
                self._keep_output(message)
            case messages.Call():
                self._start_call(message)
            case messages.Pause():
                self._clock.pause()
            case messages.File():
                self._outcome.collected.announce(message)
            case messages.Data(chunk):
                await self._job.memory.reply.reserve(self._outcome.collected.total_bytes)
                self._outcome.collected.add(chunk)
            case messages.Done():
                await self._finish(message)
            case messages.Rejected(detail) if not self._heard:
                raise RequestRefused(Reason.INVALID, detail[:MAX_TRACEBACK_CHARS])
            case messages.Exit(had_code=False) if not self._heard:
                raise NeverStarted
            case messages.Exit():
                self._note_death(message)
            case _:
                raise ProtocolError(f"a '{frames.name_of(message)}' frame came during the run")
        return not isinstance(message, messages.Done | messages.Exit)

    async def _await_last_report(self) -> None:
        """The guest's own timer ends the code a moment after ours. Only its memory counts now."""
        with contextlib.suppress(TimeoutError, EOFError, ProtocolError):
            async with asyncio.timeout(self._report_seconds):
                while not isinstance(last := await self._link.receive(), _LAST):
                    await asyncio.sleep(0)
            self._note_memory(last.memory_kb)

    def _keep_output(self, output: messages.Output) -> None:
        stream, text = cast("Stream", output.stream), output.text.encode()
        # Each frame must use up some of the limit, so that their number is bounded too.
        if stream not in _STREAMS or stream in self._outcome.truncated or not (text or output.cut):
            raise ProtocolError("output came for a stream that is unknown or already cut")
        kept = self._outcome.output[stream]
        room = self._limits.max_output_bytes - len(kept)
        kept += text[:room]
        if output.cut or len(text) > room:
            self._outcome.truncated.append(stream)
        if shown := text[:room].decode(errors="ignore"):
            self._emit(Output(stream=stream, text=shown))

    def _start_call(self, call: messages.Call) -> None:
        self._calls_made += 1
        self._calls_unanswered += 1
        # One call over the limit is let through to the broker, which refuses and records it.
        if self._calls_made > self._limits.max_tool_calls + 1:
            raise ProtocolError("it made tool calls past the limit")
        if self._calls_unanswered > MAX_OPEN_CALLS:
            raise ProtocolError("it had too many tool calls open")
        text, has_stdin, stdin = call.arguments.partition(b"\0")
        if not isinstance(arguments := frames.load_strictly(text), dict):
            raise ProtocolError("a tool call's arguments are not an object")
        if has_stdin:
            if not (name := self._job.tools.offer.get(call.name, {}).get("stdin")):
                raise ProtocolError("it sent bytes to a tool that takes none")
            arguments[name] = Binary(stdin, "latin-1")
        checked = self._clock.expect_call()
        task = asyncio.create_task(self._answer(call.id, call.name, arguments, checked))
        self._calls.add(task)
        task.add_done_callback(self._calls.discard)

    async def _answer(
        self, number: int, name: str, arguments: dict[str, Any], checked: Checked
    ) -> None:
        # An answer keeps its slot and its memory until the guest has read it.
        async with self._answering:
            with self._job.memory.answer() as hold, contextlib.suppress(EOFError):
                value, binary, error = b"null", False, None
                try:
                    value, binary = await self._job.tools.call(
                        name,
                        arguments,
                        seconds_left=self._clock.left,
                        reserve=hold.reserve,
                        on_checked=checked.set_result,
                        on_end=self._emit,
                    )
                except ToolFailure as failure:
                    error = str(failure)
                    if not checked.done():
                        checked.set_result(None)
                hold.set(len(value))
                self._calls_unanswered -= 1
                self._link.send(messages.Answer(number, error, binary, value))
                del value
                await self._link.drain()

    async def _cancel_calls(self) -> None:
        for task in self._calls:  # Not at once: a new task must first record its call.
            asyncio.get_running_loop().call_soon(task.cancel)
        if self._calls:
            await asyncio.wait(self._calls, timeout=1)

    async def _finish(self, done: messages.Done) -> None:
        kind, error = done.error_kind, done.error
        if (kind is None) != (error is None) or kind not in (None, *_GUEST_KINDS):
            raise ProtocolError("it reported an outcome that does not exist")
        if not self._outcome.collected.complete:
            raise ProtocolError("a file's content is missing")
        self._note_memory(done.memory_kb)
        if error is not None:
            self._fail(cast("ErrorKind", kind), " ".join(error[:MAX_ERROR_CHARS].splitlines()))
            if done.traceback:
                self._outcome.traceback = done.traceback[-MAX_TRACEBACK_CHARS:]
        elif len(done.value) > self._limits.max_result_bytes:
            raise ProtocolError("its result is over the limit")
        else:
            await _check_json(done.value)
            # In valid JSON a line end can only be spacing. Without any, a reply is one line.
            self._outcome.value = done.value.translate(None, b"\r\n")

    def _note_death(self, report: messages.Exit) -> None:
        self._note_memory(report.memory_kb)
        if report.out_of_cpu:
            limit = (
                f"{self._limits.cpu_seconds:g} CPU seconds (MAX_CPU_PERCENT of EXECUTION_TIMEOUT)"
            )
            self._fail("cpu", f"CPU timeout: the code used over {limit}")
        elif report.status == -signal.SIGALRM:
            self._time_out()
        else:
            names = {-number: f" ({number.name})" for number in signal.Signals}
            self._fail("crashed", f"The interpreter crashed{names.get(report.status, '')}")

    def _time_out(self) -> None:
        seconds = self._job.timeout
        self._fail("timeout", f"Execution timeout: the code ran for over {seconds:g} seconds")

    def _note_memory(self, kb: int) -> None:
        self._outcome.memory_mb = round(min(max(kb, 0), 2**30) / 1024, 2)

    def _fail(self, kind: ErrorKind, error: str) -> None:
        self._outcome.error_kind, self._outcome.error = kind, error
