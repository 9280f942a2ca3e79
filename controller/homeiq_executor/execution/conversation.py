"""One run, as the host sees it. The guest may lie in any way; the host keeps every limit itself."""

import asyncio
import contextlib
import logging
import os
import signal
import time
from dataclasses import dataclass, field
from typing import Any, Literal

from executor_guest import rehearsal, wire
from executor_guest.limits import Limits
from executor_guest.wire import ProtocolError
from homeiq_executor.execution.intake import Job
from homeiq_executor.sandbox.link import Link
from homeiq_executor.schemas import ErrorKind
from homeiq_executor.tools.failures import ToolFailure

log = logging.getLogger(__name__)

_Stream = Literal["stdout", "stderr"]
_STREAMS: tuple[_Stream, ...] = ("stdout", "stderr")
_GUEST_KINDS = ("exception", "policy", "memory", "result")


@dataclass
class Outcome:
    output: dict[_Stream, bytearray] = field(
        default_factory=lambda: {stream: bytearray() for stream in _STREAMS}
    )
    truncated: list[_Stream] = field(default_factory=list)
    value: Any = None
    error_kind: ErrorKind | None = None
    error: str | None = None
    traceback: str | None = None
    memory_mb: float = 0.0
    seconds: float = 0.0


async def set_up(link: Link, limits: Limits) -> None:
    """Give a guest that has answered its own time, entropy and limits."""
    link.send("setup", now=time.time(), entropy=os.urandom(64).hex(), limits=limits._asdict())
    await link.expect("ready")


async def rehearse(link: Link) -> None:
    """Run our own program down the path that a caller's will take. Limits may fail it: no harm."""
    link.send(
        "run",
        code=rehearsal.CODE,
        context=rehearsal.CONTEXT,
        rehearsal=True,
        tools=[],
        tool_modules=[],
    )
    while (kind := (await link.receive())["type"]) != "done":
        if kind != "output":
            raise ProtocolError(f"a rehearsal ended in a '{kind}' frame")


class Conversation:
    def __init__(self, link: Link, job: Job, limits: Limits) -> None:
        self._link = link
        self._job = job
        self._limits = limits
        self._outcome = Outcome()
        self._calls: set[asyncio.Task[None]] = set()
        self._calls_made = 0
        self._calls_unanswered = 0

    async def run(self) -> Outcome:
        job = self._job
        began = time.monotonic()
        try:
            async with asyncio.timeout(job.timeout):
                self._link.send(
                    "run",
                    code=job.source,
                    context=job.context,
                    rehearsal=False,
                    tools=job.tools.names,
                    tool_modules=job.tools.modules,
                )
                while self._handle(await self._link.receive()):
                    pass
        except TimeoutError:
            self._fail(
                "timeout", f"Execution timeout: the code ran for over {job.timeout:g} seconds"
            )
        except EOFError:
            self._fail("crashed", "The sandbox ended before the code did")
        except ProtocolError as error:
            log.warning("A guest broke the protocol: %s", error)
            self._fail("crashed", f"The sandbox was ended because {error}")
        finally:
            self._outcome.seconds = time.monotonic() - began
            await self._cancel_calls()
        return self._outcome

    def _handle(self, message: wire.Message) -> bool:
        """Returns whether the run goes on."""
        match message["type"]:
            case "output":
                self._keep_output(message["stream"], message["text"].encode(), cut=message["cut"])
            case "call":
                self._start_call(message)
            case "done":
                self._finish(message)
            case "exit":
                self._note_death(message)
            case kind:
                raise ProtocolError(f"a '{kind}' frame came during the run")
        return message["type"] in ("output", "call")

    def _keep_output(self, stream: _Stream, text: bytes, *, cut: bool) -> None:
        # Each frame must use up some of the limit, so that their number is bounded too.
        if stream not in _STREAMS or stream in self._outcome.truncated or not (text or cut):
            raise ProtocolError("output came for a stream that is unknown or already cut")
        kept = self._outcome.output[stream]
        room = self._limits.max_output_bytes - len(kept)
        kept += text[:room]
        if cut or len(text) > room:
            self._outcome.truncated.append(stream)

    def _start_call(self, call: wire.Message) -> None:
        self._calls_made += 1
        self._calls_unanswered += 1
        # One call over the limit is let through to the broker, which refuses and records it.
        if self._calls_made > self._limits.max_tool_calls + 1:
            raise ProtocolError("it made tool calls past the limit")
        if (
            self._calls_unanswered > wire.MAX_OPEN_CALLS
            or len(self._calls) > 2 * wire.MAX_OPEN_CALLS
        ):
            raise ProtocolError("it had too many tool calls open")
        task = asyncio.create_task(self._answer(call["id"], call["name"], call["arguments"]))
        self._calls.add(task)
        task.add_done_callback(self._calls.discard)

    async def _answer(self, number: int, name: str, arguments: dict[str, Any]) -> None:
        value, error = b"null", None
        try:
            value = await self._job.tools.call(name, arguments)
        except ToolFailure as failure:
            error = str(failure)
        self._calls_unanswered -= 1
        self._link.send("answer", id=number, value=value, error=error)
        with contextlib.suppress(EOFError):
            await self._link.drain()  # Answers that the guest does not read count as open calls.

    async def _cancel_calls(self) -> None:
        for task in self._calls:  # After its first step, in which a call is recorded
            asyncio.get_running_loop().call_soon(task.cancel)
        if self._calls:
            await asyncio.wait(self._calls, timeout=1)

    def _finish(self, done: wire.Message) -> None:
        kind, error = done["error_kind"], done["error"]
        if (kind is None) != (error is None) or kind not in (None, *_GUEST_KINDS):
            raise ProtocolError("it reported an outcome that does not exist")
        self._note_memory(done["memory_kb"])
        if kind:
            self._fail(kind, " ".join(error[: wire.MAX_ERROR_CHARS].splitlines()))
            if traceback := done["traceback"]:
                self._outcome.traceback = traceback[-wire.MAX_TRACEBACK_CHARS :]
        elif len(wire.dump(done["value"])) > self._limits.max_result_bytes:
            raise ProtocolError("its result is over the limit")
        else:
            self._outcome.value = done["value"]

    def _note_death(self, report: wire.Message) -> None:
        self._note_memory(report["memory_kb"])
        if report["out_of_cpu"]:
            limit = (
                f"{self._limits.cpu_seconds:g} CPU seconds (MAX_CPU_PERCENT of EXECUTION_TIMEOUT)"
            )
            self._fail("cpu", f"CPU timeout: the code used over {limit}")
        else:
            names = {-number: f" ({number.name})" for number in signal.Signals}
            self._fail("crashed", f"The interpreter crashed{names.get(report['status'], '')}")

    def _note_memory(self, kb: int) -> None:
        self._outcome.memory_mb = round(min(max(kb, 0), 2**30) / 1024, 2)

    def _fail(self, kind: ErrorKind, error: str) -> None:
        self._outcome.error_kind, self._outcome.error = kind, error
