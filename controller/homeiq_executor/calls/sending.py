"""Sends a call that has passed its checks, and readies its answer for the sandbox."""

import asyncio
import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

from homeiq_executor.system.offload import offload
from homeiq_executor.tools import answers
from homeiq_executor.tools.call_context import Arguments, CallContext, Noted, Unparsed
from homeiq_executor.tools.failures import ToolFailure, Transient, too_slow
from homeiq_executor.tools.redaction import Redactor
from homeiq_executor.tools.tool import Tool

_BACKOFF_SECONDS = (0.1, 0.4)  # Before the second and the third attempt at a read


class Answer(NamedTuple):
    value: bytes = b"null"
    binary: bool = False  # Or else the value is JSON
    notes: Sequence[str] = ()


async def send(
    tool: Tool,
    arguments: Arguments,
    context: CallContext,
    seconds_left: Callable[[], float],
    *,
    once: bool,
) -> Unparsed:
    """Make the call within the tool's timeout. Unless `once`, retry a transient failure."""
    await tool.load()
    try:
        async with asyncio.timeout(tool.call_timeout) as limit:
            for backoff in () if once else _BACKOFF_SECONDS:
                try:
                    return await tool.call(arguments, context)
                except Transient as failure:
                    if asked := failure.retry_after or 0:
                        if asked >= seconds_left():
                            raise
                        # Retry-After counts against the run's timeout, so extend the tool's.
                        limit.reschedule((limit.when() or 0) + asked)
                await asyncio.sleep(asked or backoff * random.uniform(0.5, 1.5))
            return await tool.call(arguments, context)
    except TimeoutError:
        raise too_slow(tool.timeout, writes=tool.effect == "write") from None


async def encode(unparsed: Unparsed, redactor: Redactor, max_bytes: int) -> Answer:
    """Parse and redact an answer, in a child process if it is large."""

    def encode() -> Answer:
        value = unparsed.parse()
        value, notes = value if isinstance(value, Noted) else (value, ())
        return Answer(answers.encode(value, redactor, max_bytes), isinstance(value, bytes), notes)

    try:
        return await offload(encode, size=unparsed.size)
    except MemoryError:
        raise ToolFailure("the answer takes too much memory to read; ask for less") from None
