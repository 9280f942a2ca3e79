"""From the bytes of a request to a checked `Request`. All of it takes linear time."""

import hashlib
import json
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

import pydantic
import pydantic_core

from executor_guest.policy import rules, validator
from executor_protocol import frames, nesting
from homeiq_executor.errors import Reason, Refused, bad_field
from homeiq_executor.execution import files
from homeiq_executor.schemas import ExecuteRequest
from homeiq_executor.settings import Settings
from homeiq_executor.system import textfiles
from homeiq_executor.system.offload import offload

_MAX_DEPTH, _MAX_CONTAINERS = 32, 200_000  # Of a context
_BODY_ALLOWANCE = 2**20  # For the code and the other fields, beside the context
_ENVELOPE_CONTAINERS = 300  # The request itself, its lists, and an object for each file
_KEYS_RECORDED = 32
_LONGEST_TOOL_NAME = 300  # Anything this long matches no tool.
# What the text at the place of a JSON error says about its cause
_JSON_SLIPS = (
    (("```",), "remove the Markdown fence"),
    (("//", "/*", "#"), "JSON has no comments"),
    (("'",), "JSON strings take double quotes"),
    (("True", "False", "None"), "JSON spells these true, false and null"),
    (("}", "]"), "look for a comma or a missing value before it"),
)
DRY_RUN = re.compile(r"dry.?run", re.IGNORECASE)
# The parser's warnings quote a caller's code, so keep them out of the service's log.
warnings.filterwarnings("ignore", module=re.escape(rules.FILENAME))

_Parsed = TypeVar("_Parsed")
_Model = TypeVar("_Model", bound=pydantic.BaseModel)


@dataclass(frozen=True)
class Request:
    """A request of the right shape, with its context and files as bytes and nothing else large."""

    code: str  # Empty if it is over the limit
    code_sha256: str
    code_bytes: int
    first_keys: list[str]  # Of the context, for the audit log
    shadowed: list[str]  # The builtins that keys of the context stand in for
    timeout: float | None
    tools: list[str] | None
    context: bytes
    files: dict[str, bytes]
    problem: Refused | None  # With the context or files. It is raised once the code has passed.
    purpose: str | None
    files_from: str | None
    dry_run: bool

    @property
    def size(self) -> int:
        return len(self.context) + sum(map(len, self.files.values()))


def max_body_bytes(settings: Settings) -> int:
    # Base64 adds a third to a file. Escapes add less to any usual text.
    files = settings.max_files_bytes * 3 // 2 if settings.folder_mib else 0
    return settings.max_context_bytes + _BODY_ALLOWANCE + files


def parse_json(body: bytes | bytearray, *, context_at_depth: int) -> tuple[Any, int]:
    """Parse a body that holds a context so many levels down.

    Also counts its containers. A count far below the limit may be too high.
    """
    try:
        encoding = textfiles.encoding_of(body)
        utf8 = body if encoding == "utf-8" else body.decode(encoding).encode()
        most = _MAX_CONTAINERS + _ENVELOPE_CONTAINERS
        depth = containers = utf8.count(b"[") + utf8.count(b"{")  # At most
        if depth > _MAX_DEPTH:
            depth, containers = nesting.measure(utf8, most_containers=most)
        if depth > context_at_depth + _MAX_DEPTH:
            raise Refused(
                Reason.INVALID, f"Context nesting is over {_MAX_DEPTH} levels: flatten it"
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
        raise bad_field([], f"JSON decode error: {cause}", "json_invalid") from None


def _explain(error: json.JSONDecodeError) -> str:
    if error.pos >= len(error.doc):
        return f"{error}; the text is empty or cut short"
    slips = (slip for starts, slip in _JSON_SLIPS if error.doc.startswith(starts, error.pos))
    return "; ".join([str(error), *slips])


def read_request(body: bytes | bytearray, settings: Settings) -> Request:
    fields, containers = parse_json(body, context_at_depth=1)
    request = validated(ExecuteRequest, fields)
    envelope = 1 + (request.tools is not None) + (request.files is not None)
    if containers - envelope - len(request.files or ()) > _MAX_CONTAINERS:
        raise _too_many_containers()
    return compact(request, settings)


def validated(model: type[_Model], fields: object) -> _Model:
    """Raises `Refused`. Unknown fields are ignored, except a misspelt `dry_run`."""
    for name in fields if isinstance(fields, dict) else ():
        if name != "dry_run" and DRY_RUN.fullmatch(name):
            raise bad_field(name, "write `dry_run`", "extra_forbidden")
    try:
        return model.model_validate(fields)
    except pydantic.ValidationError as error:
        problems = [
            bad_field(problem["loc"], problem["msg"], problem["type"])
            for problem in error.errors(include_input=False)[:20]
        ]
        message = "; ".join(problem.message for problem in problems)
        raise Refused(
            Reason.MALFORMED, message, [problem.fields[0] for problem in problems]
        ) from None


async def off_the_loop(read: Callable[[], _Parsed], body_bytes: int, settings: Settings) -> _Parsed:
    """Call a function that parses a body, in a child process if the body is large."""
    # As objects, a context can take forty times its size. A file is copied a few times.
    memory = 2**26 + 40 * min(body_bytes, settings.max_context_bytes) + 8 * body_bytes
    try:
        return await offload(read, size=body_bytes, memory=memory)
    except MemoryError:
        limit = f"limit is {settings.max_context_bytes:d} bytes (MAX_CONTEXT_BYTES)"
        raise Refused(Reason.TOO_LARGE, f"Context is too large; {limit}") from None


def compact(request: ExecuteRequest, settings: Settings) -> Request:
    context = request.context or {}
    code = request.code.encode("utf-8", "surrogatepass")
    encoded, contents, problem = b"", {}, None
    try:
        encoded = _encode_context(context, settings.max_context_bytes) if context else b"{}"
        contents = files.decode_input(request.files, settings) if request.files else {}
    except Refused as refusal:
        problem = refusal.with_traceback(None)
    return Request(
        code=request.code if len(code) <= settings.max_code_bytes else "",
        code_sha256=hashlib.sha256(code).hexdigest(),
        code_bytes=len(code),
        first_keys=[frames.well_formed(key[:64]) for key in islice(context, _KEYS_RECORDED)],
        shadowed=[name for name in (*rules.REFUSED_BUILTINS, "type") if name in context],
        timeout=request.timeout,
        tools=request.tools and [name[:_LONGEST_TOOL_NAME] for name in request.tools],
        context=encoded,
        files=contents,
        problem=problem,
        purpose=frames.well_formed(" ".join((request.purpose or "").split())) or None,
        files_from=frames.well_formed(request.files_from or "") or None,
        dry_run=bool(request.dry_run),
    )


def check_code(request: Request, tool_modules: list[str], settings: Settings) -> validator.Checked:
    try:
        validator.check_size(request.code_bytes, settings.max_code_bytes)
        return validator.validate(
            request.code,
            max_bytes=settings.max_code_bytes,
            max_nodes=settings.max_ast_nodes,
            imports=settings.importable_set,
            tool_modules=tool_modules,
            context_keys=request.shadowed,
        )
    except validator.CodeRejected as rejection:
        raise Refused(Reason.INVALID, rejection.detail) from None


def _encode_context(context: dict[str, Any], max_bytes: int) -> bytes:
    if reserved := next(filter(rules.is_reserved_key, context), None):
        raise Refused(
            Reason.INVALID,
            f"Context key '{reserved[:100]}' is reserved: rename it, or nest it under another key",
        )
    try:
        encoded = pydantic_core.to_json(context, inf_nan_mode="constants")
    except (pydantic_core.PydanticSerializationError, UnicodeError):
        encoded = frames.dump(context)  # Slower, and it keeps lone surrogates.
    if len(encoded) > max_bytes:
        raise Refused(
            Reason.TOO_LARGE,
            f"Context is {len(encoded)} bytes; limit is {max_bytes} bytes (MAX_CONTEXT_BYTES)",
        )
    return encoded


def _too_many_containers() -> Refused:
    return Refused(
        Reason.TOO_LARGE,
        f"Context is too large; limit is {_MAX_CONTAINERS} arrays and objects",
    )
