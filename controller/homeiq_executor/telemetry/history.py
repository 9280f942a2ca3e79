"""The latest runs with their code and output, for the admin. They are held in memory alone."""

from collections import deque
from datetime import UTC, datetime

from pydantic import BaseModel, Field, RootModel

from executor_protocol import frames
from homeiq_executor.execution.record import Details, Record
from homeiq_executor.schemas import ToolCall

_MAX_BYTES = 4 * 2**20
_MAX_TEXT_CHARS = 16_384


class PastCall(ToolCall):
    arguments: dict[str, object] | None = Field(description="Those that the tool's `audit` names")


class PastRun(BaseModel):
    """A text that was too long ends with a line that says so."""

    request_id: str
    time: str
    caller: str
    outcome: str
    seconds: float
    code: str
    stdout: str
    stderr: str
    error: str | None = Field(description="The traceback, or else the reply's `error`")
    result: str = Field(description="As JSON text")
    tool_calls: list[PastCall]


class PastRuns(RootModel[list[PastRun]]):
    pass


class History:
    def __init__(self, most_runs: int) -> None:
        self.most_runs = most_runs
        self._runs: deque[bytes] = deque(maxlen=most_runs)  # Each as JSON, newest first

    def add(self, record: Record, details: Details) -> None:
        reply = details.reply
        run = PastRun(
            request_id=record.request_id,
            time=datetime.fromtimestamp(record.received, UTC).isoformat(),
            caller=record.caller or "",
            outcome=record.verdict or "",
            seconds=round(record.seconds, 6),
            code=_cut(details.code),
            stdout=_cut(reply.stdout if reply else ""),
            stderr=_cut(reply.stderr if reply else ""),
            error=(reply.traceback or reply.error) if reply else None,
            result=_cut(details.value[: 4 * _MAX_TEXT_CHARS + 4].decode(errors="ignore")),
            tool_calls=[
                PastCall(**dict(call), arguments=record.tool_arguments.get(place))
                for place, call in enumerate(record.tool_calls)
            ],
        )
        self._runs.appendleft(run.model_dump_json().encode())
        while sum(map(len, self._runs)) > _MAX_BYTES:
            self._runs.pop()

    def as_json(self) -> bytes:
        return b"[" + b",".join(self._runs) + b"]"


def _cut(text: str) -> str:
    more = "\n[The rest was not kept.]" if len(text) > _MAX_TEXT_CHARS else ""
    return frames.well_formed(text[:_MAX_TEXT_CHARS]) + more
