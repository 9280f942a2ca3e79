"""Runs the program of a `command` tool, in a sandbox that is started for that one call."""

import asyncio
from collections.abc import Awaitable, Callable

from executor_protocol import frames
from executor_protocol.limits import MAX_ERROR_CHARS
from executor_protocol.messages import Command, Data, Finished
from homeiq_executor.execution.pool import Pool, Unavailable
from homeiq_executor.execution.supply import NO_SANDBOX
from homeiq_executor.sandbox.base import Backend, Sandbox
from homeiq_executor.sandbox.link import Link
from homeiq_executor.settings import Settings
from homeiq_executor.tools.call_context import Reserve
from homeiq_executor.tools.failures import CallRefused, ToolFailure


class Commands:
    def __init__(
        self,
        backend: Backend,
        slots: asyncio.Semaphore,
        settings: Settings,
        time_zone: Callable[[], Awaitable[str]],
    ) -> None:
        """`slots` is the tools' own semaphore; sharing the runs' would deadlock."""
        self._slots = slots
        self._max_bytes = settings.max_tool_result_bytes
        self._time_zone = time_zone
        self.pool = Pool(
            backend.templates["lean"].load,
            backend.start_for_command,
            _no_warm_up,
            target=0,
            capacity=settings.max_concurrent_executions,
            parallel_starts=2,
            on_empty=backend.templates["lean"].prestart_process,
        )

    async def run(
        self, argv: list[str], stdin: bytes, seconds: float, make_room: Reserve
    ) -> tuple[int, bytes, bytes]:
        command = Command(argv, int(self._max_bytes), await self._time_zone(), stdin)
        try:
            async with self._slots:
                with self.pool.using((await self.pool.take())[0]) as sandbox:
                    return await _converse(sandbox.link, command, seconds, make_room)
        except Unavailable:
            raise CallRefused(NO_SANDBOX) from None
        except TimeoutError:
            raise ToolFailure(f"it ran past its timeout of {seconds:g} seconds") from None
        except (EOFError, frames.ProtocolError):
            raise ToolFailure("its sandbox ended before it did") from None


async def _no_warm_up(_sandbox: Sandbox) -> None:
    pass


async def _converse(
    link: Link, command: Command, seconds: float, make_room: Reserve
) -> tuple[int, bytes, bytes]:
    link.send(command)
    async with asyncio.timeout(seconds):
        finished = frames.expect(await link.receive(), Finished)
    if finished.failure is not None:
        raise ToolFailure("{}", finished.failure[:MAX_ERROR_CHARS])
    size = finished.stdout_bytes + finished.stderr_bytes
    if not 0 <= finished.stdout_bytes <= size <= command.max_output_bytes:
        raise frames.ProtocolError("its output is over the limit")
    await make_room(size)
    both = bytearray()
    while len(both) < size:  # The calling run's own deadline bounds this.
        both += frames.expect(await link.receive(), Data).chunk
    view = memoryview(both)
    cut = finished.stdout_bytes
    return finished.exit_code, bytes(view[:cut]), bytes(view[cut:size])
