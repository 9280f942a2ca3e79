"""One run without a server, under the same checks and limits."""

import asyncio
import contextlib
import logging
import os
import secrets

from homeiq_executor.errors import Reason, Refused, SetupError
from homeiq_executor.events import Emit, Events
from homeiq_executor.execution.executor import Executor
from homeiq_executor.record import Origin
from homeiq_executor.sandbox.backends import backend_for
from homeiq_executor.schemas import ExecuteReply
from homeiq_executor.settings import Settings
from homeiq_executor.telemetry.audit import AuditLog
from homeiq_executor.telemetry.destination import open_destination
from homeiq_executor.toolfile.loading import load_broker
from homeiq_executor.tools.callers import OPERATOR


def run_once(settings: Settings, body: bytes, on_event: Emit) -> ExecuteReply:
    """Raises `Refused` for bad input, and `SetupError` if no sandbox can be made."""
    logging.basicConfig(level=logging.ERROR)
    alone = {"pool_size": 0, "packages_pool_size": 0, "max_concurrent_executions": 1}
    patient = {"queue_timeout": settings.template_timeout("packages")}
    settings = settings.model_copy(update=alone | patient)
    broker = load_broker(settings)
    events = Events()
    with contextlib.ExitStack() as stack:
        if settings.audit_log:  # Not by default: standard output carries the code's output.
            audit = AuditLog(open_destination(settings.audit_log))
            stack.callback(audit.close)
            events.subscribe(audit.observe)
        executor = Executor(settings, stack.enter_context(backend_for(settings)), broker, events)
        return asyncio.run(_run(executor, body, on_event))


def run_in_a_child(settings: Settings, body: bytes, on_event: Emit) -> ExecuteReply:
    """Call `run_once` in a forked child, so that this process does not give up root.

    If the run raises, the child reports the error, and this process exits with the child's status.
    """
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        with open(writing, "wb") as pipe:
            pipe.write(run_once(settings, body, on_event).model_dump_json().encode())
        os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        reply = pipe.read()
    if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
        raise SystemExit(status)
    return ExecuteReply.model_validate_json(reply)


async def _run(executor: Executor, body: bytes, on_event: Emit) -> ExecuteReply:
    origin = Origin(secrets.token_hex(16), "command line", route="run", caller=OPERATOR.name)
    executor.approvals.close("it needs approval, and only a service can ask for that: use --url")
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(executor.drain, executor.settings.execution_timeout)
        ticket = stack.enter_context(executor.admitted(OPERATOR, origin))
        run = executor.start(ticket, await executor.read(body, origin), on_event)
        await stack.enter_async_context(executor.running())
        try:
            return (await run.result()).reply()
        except Refused as refusal:
            if refusal.reason is not Reason.UNAVAILABLE:
                raise
            raise SetupError(executor.why_unavailable()) from None
