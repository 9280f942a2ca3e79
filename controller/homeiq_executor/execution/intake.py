"""From the bytes of a request to a checked job. Nothing here waits, and all of it is linear."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

import pydantic
import pydantic_core

from executor_guest.policy import rules, validator
from executor_protocol import frames, nesting
from executor_protocol.templates import TemplateName
from homeiq_executor import textfiles
from homeiq_executor.execution import files
from homeiq_executor.execution.errors import Reason, RequestRefused
from homeiq_executor.execution.record import Record
from homeiq_executor.schemas import ExecuteRequest
from homeiq_executor.settings import Settings
from homeiq_executor.tools.broker import Session

MAX_CONTEXT_DEPTH = 32
MAX_CONTEXT_CONTAINERS = 200_000
_BODY_ALLOWANCE = 2**20  # For the code and the other fields, beside the context
_ENVELOPE_CONTAINERS = 300  # The request itself, its lists, and an object for each file
_KEYS_RECORDED = 32
# What the text at the place of a JSON error says about its cause
_JSON_SLIPS = (
    (("```",), "remove the Markdown fence"),
    (("//", "/*", "#"), "JSON has no comments"),
    (("'",), "JSON strings take double quotes"),
    (("True", "False", "None"), "JSON spells these true, false and null"),
    (("}", "]"), "look for a comma or a missing value before it"),
)


@dataclass(frozen=True)
class Job:
    """All that a queued request holds. The context is bytes, never a parsed copy."""

    source: str
    context: bytes
    files: dict[str, bytes]
    template: TemplateName
    timeout: float
    tools: Session


def max_body_bytes(settings: Settings) -> int:
    # Base64 adds a third to a file. Escapes add less to any usual text.
    files = settings.max_files_bytes * 3 // 2 if settings.folder_mib else 0
    return settings.max_context_bytes + _BODY_ALLOWANCE + files


def parse_json(body: bytes, *, context_at_depth: int) -> tuple[Any, int]:
    """Parse a body that holds a context so many levels down. Also gives its containers' count."""
    try:
        encoding = textfiles.encoding_of(body)
        utf8 = body if encoding == "utf-8" else body.decode(encoding).encode()
        most = MAX_CONTEXT_CONTAINERS + _ENVELOPE_CONTAINERS
        depth, containers = nesting.measure(utf8, most_containers=most)
        if depth > context_at_depth + MAX_CONTEXT_DEPTH:
            raise RequestRefused(
                Reason.INVALID, f"Context nesting is over {MAX_CONTEXT_DEPTH} levels: flatten it"
            )
        if containers > most:
            raise _too_many_containers()
        return json.loads(utf8.decode("utf-8", "surrogatepass")), containers
    except ValueError as error:
        if isinstance(error, UnicodeError):
            cause = "the body is not UTF-8"
        elif isinstance(error, json.JSONDecodeError):
            cause = _explain(error)
        else:
            cause = "a number has over 4300 digits"
        problem = {"type": "json_invalid", "loc": ["body"], "msg": f"JSON decode error: {cause}"}
        raise RequestRefused(Reason.MALFORMED, [problem]) from None


def _explain(error: json.JSONDecodeError) -> str:
    if error.pos >= len(error.doc):
        return f"{error}; the text is empty or cut short"
    slips = (slip for starts, slip in _JSON_SLIPS if error.doc.startswith(starts, error.pos))
    return "; ".join([str(error), *slips])


def parse_request(body: bytes) -> ExecuteRequest:
    fields, containers = parse_json(body, context_at_depth=1)
    request = check_shape(fields)
    envelope = 1 + (request.tools is not None) + (request.files is not None)
    if containers - envelope - len(request.files or ()) > MAX_CONTEXT_CONTAINERS:
        raise _too_many_containers()
    return request


def check_shape(fields: object) -> ExecuteRequest:
    try:
        return ExecuteRequest.model_validate(fields)
    except pydantic.ValidationError as error:
        problems = [
            {"type": problem["type"], "loc": ["body", *problem["loc"]], "msg": problem["msg"]}
            for problem in error.errors(include_input=False)[:20]
        ]
        raise RequestRefused(Reason.MALFORMED, problems) from None


def make_job(request: ExecuteRequest, tools: Session, settings: Settings, record: Record) -> Job:
    context = request.context or {}
    code = request.code.encode("utf-8", "surrogatepass")
    record.code_sha256, record.code_bytes = hashlib.sha256(code).hexdigest(), len(code)
    record.context_keys = [
        frames.well_formed(key[:64]) for key, _ in zip(context, range(_KEYS_RECORDED), strict=False)
    ]
    try:
        source, packages = validator.validate(
            request.code,
            max_bytes=settings.max_code_bytes,
            max_nodes=settings.max_ast_nodes,
            imports=settings.allowed_imports,
            tool_modules=tools.modules,
            context_keys=context,
        )
    except validator.CodeRejected as rejection:
        raise RequestRefused(Reason.INVALID, rejection.detail) from None
    timeout = min(request.timeout or settings.execution_timeout, settings.execution_timeout)
    return Job(
        source,
        _encode_context(context, settings.max_context_bytes),
        files.decode_input(request.files or [], settings),
        "packages" if packages else "lean",
        timeout,
        tools,
    )


def _encode_context(context: dict[str, Any], max_bytes: int) -> bytes:
    if reserved := next(filter(rules.is_reserved_key, context), None):
        raise RequestRefused(
            Reason.INVALID,
            f"Context key '{reserved[:100]}' is reserved: rename it, or nest it under another key",
        )
    try:
        encoded = pydantic_core.to_json(context, inf_nan_mode="constants")
    except (pydantic_core.PydanticSerializationError, UnicodeError):
        encoded = frames.dump(context)  # Slower, and it keeps lone surrogates.
    if len(encoded) > max_bytes:
        raise RequestRefused(
            Reason.TOO_LARGE,
            f"Context is {len(encoded)} bytes; limit is {max_bytes} bytes (MAX_CONTEXT_BYTES)",
        )
    return encoded


def _too_many_containers() -> RequestRefused:
    return RequestRefused(
        Reason.TOO_LARGE,
        f"Context is too large; limit is {MAX_CONTEXT_CONTAINERS} arrays and objects",
    )
