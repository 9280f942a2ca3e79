"""Reads one MCP message. Code, context and files are checked here, as /execute checks them.

The SDK never sees those three. That way both routes parse them identically, and a queued request
holds no parsed copy of them in memory.
"""

from typing import Any, NamedTuple

from executor_protocol import frames
from homeiq_executor.errors import Reason, Refused, bad_field
from homeiq_executor.execution import intake
from homeiq_executor.schemas import ExecuteRequest
from homeiq_executor.settings import Settings
from homeiq_executor.system.offload import SMALL_BYTES

EXECUTE = "execute_python"
_FROM_A_MODEL = ("code", "context", "files", "files_from", "purpose")
RequestId = str | int


class Envelope(NamedTuple):
    id: RequestId | None = None
    is_notification: bool = False
    cancels: RequestId | None = None
    progress_token: RequestId | None = None

    @classmethod
    def of(cls, message: object) -> "Envelope":
        match message:
            case {"id": str() | int() as id_, "params": {"_meta": {"progressToken": token}}}:
                return cls(id_, progress_token=token if isinstance(token, str | int) else None)
            case {"id": str() | int() as id_}:
                return cls(id_)
            case {
                "method": "notifications/cancelled",
                "params": {"requestId": str() | int() as id_},
            }:
                return cls(is_notification=True, cancels=id_)
        return cls(is_notification=isinstance(message, dict) and "method" in message)


class Message(NamedTuple):
    envelope: Envelope
    for_the_sdk: bytes  # Without the arguments of execute_python
    calls_a_tool: bool
    request: intake.Request | Refused | None  # Those arguments, or what is wrong with them


def read(body: bytearray, settings: Settings, more: dict[str, Any]) -> Message:
    """Parse a message. `more` holds the request fields that the model may not set."""
    message, _ = intake.parse_json(body, context_at_depth=3)
    request = None
    match message:
        case {"method": "tools/call", "params": {"name": name, "arguments": dict(arguments)}}:
            if name == EXECUTE:
                request = _request(arguments, settings, more)
                message["params"]["arguments"] = {}
    if len(rest := frames.dump(message)) > SMALL_BYTES:
        raise Refused(Reason.TOO_LARGE, f"The message is over {SMALL_BYTES} bytes")
    calls_a_tool = isinstance(message, dict) and message.get("method") == "tools/call"
    return Message(Envelope.of(message), rest, calls_a_tool, request)


def coerce(arguments: dict[str, Any], *structured: str) -> dict[str, Any]:
    """Decode each `structured` argument that came as a JSON string, and drop null arguments.

    Some clients and models send an object as JSON in a string, and null or "" for no value.
    """
    fields = dict(arguments)
    for name in structured:
        if isinstance(text := fields.get(name), str):
            try:
                data = text.strip().encode("utf-8", "surrogatepass") or b"null"
                fields[name] = intake.parse_json(data, context_at_depth=0)[0]
            except Refused as refusal:
                raise bad_field(name, refusal.message) from None
    return {name: value for name, value in fields.items() if value is not None}


def _request(
    arguments: dict[str, Any], settings: Settings, more: dict[str, Any]
) -> intake.Request | Refused:
    try:
        fields = coerce(arguments, "context", "files", "dry_run")
        # Drop unknown fields, except a misspelt `dry_run`: validation must reject that, or the run
        # would write for real.
        fields = {k: v for k, v in fields.items() if k in _FROM_A_MODEL or intake.DRY_RUN.match(k)}
        return intake.compact(
            intake.validated(ExecuteRequest, fields).model_copy(update=more), settings
        )
    except Refused as refusal:
        return refusal.with_traceback(None)
