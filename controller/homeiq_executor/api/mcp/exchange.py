"""One MCP message, and what the two tools make of it. The SDK is not needed here."""

from typing import Any

from executor_protocol import frames
from homeiq_executor.execution import intake
from homeiq_executor.execution.errors import RequestRefused
from homeiq_executor.execution.events import result_of
from homeiq_executor.execution.executor import Executor, timed
from homeiq_executor.execution.intake import Job
from homeiq_executor.execution.record import Record
from homeiq_executor.schemas import ExecuteReply
from homeiq_executor.tools import signatures
from homeiq_executor.tools.callers import Caller

EXECUTE, SEARCH = "execute_python", "search_tools"


class BadInput(Exception):
    """The model can mend this, so it is a tool's result rather than an HTTP status."""


class Exchange:
    """Code and context are checked here, as /execute checks them, and kept from the SDK.

    So both routes read them alike, and a request that waits holds no parsed copy of them.
    """

    def __init__(self, executor: Executor, caller: Caller, record: Record, body: bytes) -> None:
        self.settings = executor.settings
        self._executor = executor
        self._caller = caller
        self._record = record
        self._job: Job | str = "The arguments must be an object with `code`"
        with timed(record, "check"):
            message, _ = intake.parse_json(body, context_at_depth=3)
        match message:
            case {"method": "tools/call", "params": {"name": name, "arguments": dict(arguments)}}:
                if name == EXECUTE:
                    self._job = self._prepare(arguments)
                    message["params"]["arguments"] = {}
        self.message = frames.dump(message)

    def _prepare(self, arguments: dict[str, Any]) -> Job | str:
        """The job, or why there is none."""
        try:
            request = intake.check_shape(
                {key: arguments[key] for key in ("code", "context") if key in arguments}
            )
            # A model writes this request, so it has no say in `tools`. The grant stands in for
            # that list, and so reaches a write tool only where it names it exactly.
            request = request.model_copy(update={"tools": list(self._caller.grants)})
            return self._executor.prepare(request, self._caller, self._record)
        except RequestRefused as refusal:
            if isinstance(refusal.detail, list):
                return "; ".join(f"{one['loc'][-1]}: {one['msg']}" for one in refusal.detail)
            return str(refusal.detail)

    async def execute(self) -> ExecuteReply:
        """Raises `BadInput`, or `RequestRefused` if the service has no room for the run."""
        if isinstance(self._job, str):
            self._record.outcome = "refused"
            raise BadInput(frames.well_formed(self._job))
        return (await result_of(self._executor.run(self._job, self._record))).reply()

    def search(self, query: object) -> str:
        if not isinstance(query, str | None):
            raise BadInput("query: Input should be a valid string")
        broker = self._executor.broker
        names = broker.session(self._caller, self._caller.grants).names
        return signatures.search({name: broker.tools[name] for name in names}, query or "")
