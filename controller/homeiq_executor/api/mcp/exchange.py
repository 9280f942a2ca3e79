"""One MCP message, and what the two tools make of it. The SDK is not needed here."""

import asyncio
import dataclasses
import json
import time
from typing import Any

from executor_protocol import frames
from homeiq_executor.api.mcp.clients import Client
from homeiq_executor.execution import intake
from homeiq_executor.execution.errors import Reason, RequestRefused
from homeiq_executor.execution.events import Result
from homeiq_executor.execution.executor import Executor, timed
from homeiq_executor.execution.intake import Job
from homeiq_executor.execution.memory import Account
from homeiq_executor.execution.record import Record
from homeiq_executor.offload import SMALL_BYTES
from homeiq_executor.schemas import Approval
from homeiq_executor.settings import Settings
from homeiq_executor.tools import signatures
from homeiq_executor.tools.callers import Caller

EXECUTE, SEARCH = "execute_python", "search_tools"
_WAIT_SECONDS = 2  # For a run slot and a sandbox, before a hurried client's run loses time


class BadInput(Exception):
    """The model can mend this, so it is a tool's result rather than an HTTP status."""


def _from_text(name: str, text: str) -> Any:
    """Some clients and models send an object as JSON in a string, and an empty one for none."""
    try:
        data = text.strip().encode("utf-8", "surrogatepass") or b"null"
        return intake.parse_json(data, context_at_depth=0)[0]
    except RequestRefused as refusal:
        if isinstance(refusal.detail, list):
            raise BadInput(f"{name}: {refusal.detail[0]['msg']}") from None
        raise


def _split(
    body: bytearray, settings: Settings, more: dict[str, Any]
) -> tuple[bytes, intake.Request | str]:
    """The message without the code and its data, and those as a request, or why they are none."""
    message, _ = intake.parse_json(body, context_at_depth=3)
    request: intake.Request | str = "The arguments must be an object with `code`"
    match message:
        case {"method": "tools/call", "params": {"name": name, "arguments": dict(arguments)}}:
            if name == EXECUTE:
                request = _request(arguments, settings, more)
                message["params"]["arguments"] = {}
    if len(rest := frames.dump(message)) > SMALL_BYTES:
        raise RequestRefused(Reason.TOO_LARGE, f"The message is over {SMALL_BYTES} bytes")
    return rest, request


def _request(
    arguments: dict[str, Any], settings: Settings, more: dict[str, Any]
) -> intake.Request | str:
    try:
        fields = {key: arguments[key] for key in ("code", "context", "files") if key in arguments}
        for key in ("context", "files"):
            if isinstance(fields.get(key), str):
                fields[key] = _from_text(key, fields[key])
        return intake.compact(intake.check_shape(fields).model_copy(update=more), settings)
    except (BadInput, RequestRefused) as problem:
        return _worded(problem)


def _worded(problem: BadInput | RequestRefused) -> str:
    if isinstance(problem, RequestRefused) and isinstance(problem.detail, list):
        return "; ".join(
            f"{'.'.join(map(str, one['loc'][1:]))}: {one['msg']}" for one in problem.detail
        )
    return str(problem)


class Exchange:
    """Code, context and files are checked here, as /execute checks them, and kept from the SDK.

    So both routes read them alike, and a request that waits holds no parsed copy of them.
    """

    def __init__(self, executor: Executor, caller: Caller, record: Record, client: Client) -> None:
        self.client = client
        self.settings = executor.settings  # As this client should be told them
        self.imports = executor.imports
        if client.run_seconds and client.run_seconds < self.settings.execution_timeout:
            shorter = {"execution_timeout": client.run_seconds}
            self.settings = self.settings.model_copy(update=shorter)
        self._executor = executor
        self._caller = caller
        self._record = record
        self._job: Job | str = ""  # Or why there is none
        self.message = b""  # For the SDK
        self.approvals: list[Approval] = []  # Those that the run has asked for
        self.asked = asyncio.Future[None]()  # Done at the first of them

    async def read(self, body: bytearray, memory: Account) -> None:
        # A model writes this request, so it has no say in `tools`. The grant stands in for
        # that list, and so reaches a write tool only where it names it exactly.
        more = {"timeout": self.client.run_seconds, "tools": list(self._caller.grants)}
        settings = self._executor.settings
        with timed(self._record, "check"):
            self.message, request = await intake.off_the_loop(
                lambda: _split(body, settings, more), len(body), settings
            )
        if isinstance(request, str):
            self._job = request
            return
        try:
            self._job = self._executor.prepare(request, self._caller, self._record, memory)
        except RequestRefused as refusal:
            self._job = _worded(refusal)

    async def execute(self) -> Result:
        """Raises `BadInput`, or `RequestRefused` if the service has no room for the run."""
        if isinstance(self._job, str):
            self._record.outcome = "refused"
            raise BadInput(frames.well_formed(self._job))
        job, patience = self._job, None
        if seconds := self.client.run_seconds:
            patience = seconds + _WAIT_SECONDS
            job = dataclasses.replace(job, approve_by=time.monotonic() + seconds - _WAIT_SECONDS)
        try:
            async with asyncio.timeout(patience):
                return await self._executor.run(job, self._record, self._note)
        except TimeoutError:
            raise BadInput(self._out_of_time()) from None
        except RequestRefused as refusal:
            if refusal.reason is Reason.INVALID:  # The code does not compile.
                raise BadInput(str(refusal)) from None
            raise

    def _note(self, event: object) -> None:
        if isinstance(event, Approval):
            self.approvals.append(event)
            if not self.asked.done():
                self.asked.set_result(None)

    def _out_of_time(self) -> str:
        record = self._record
        record.outcome = "timeout" if record.reached_sandbox else "refused"
        if not record.reached_sandbox:
            return "The service is busy, and the code did not run. Send it again."
        calls = json.dumps([call.model_dump() for call in record.tool_calls])
        return (
            "Execution timeout: the code had to wait, and did not end in the time "
            f"that this client allows. Its tool calls: {calls}"
        )

    def search(self, query: object) -> str:
        if not isinstance(query, str | None):
            raise BadInput("query: Input should be a valid string")
        broker = self._executor.broker
        names = broker.session(self._caller, self._caller.grants).names
        return signatures.search({name: broker.tools[name] for name in names}, query or "")
