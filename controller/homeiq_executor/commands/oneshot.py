"""One run without a server, under the same checks and limits."""

import asyncio
import logging
import secrets

from homeiq_executor.errors import SetupError
from homeiq_executor.execution import intake
from homeiq_executor.execution.errors import RequestRefused
from homeiq_executor.execution.events import result_of
from homeiq_executor.execution.executor import Executor
from homeiq_executor.execution.record import Record
from homeiq_executor.sandbox.backends import backend_for
from homeiq_executor.schemas import ExecuteReply
from homeiq_executor.settings import Settings
from homeiq_executor.tools.callers import OPERATOR
from homeiq_executor.tools.config.loading import load_broker


def run_once(settings: Settings, body: bytes) -> ExecuteReply:
    """Raises `RequestRefused` for bad input, and `SetupError` if no sandbox can be made."""
    logging.basicConfig(level=logging.ERROR)
    broker = load_broker(settings)
    with backend_for(settings) as backend:
        return asyncio.run(_run(Executor(settings, backend, broker), body))


async def _run(executor: Executor, body: bytes) -> ExecuteReply:
    record = Record(secrets.token_hex(16), source="command line", route="run")
    job = executor.prepare(intake.parse_request(body), OPERATOR, record)
    async with executor.running():
        try:
            return (await result_of(executor.run(job, record))).reply()
        except RequestRefused:
            raise SetupError(executor.why_unavailable()) from None
