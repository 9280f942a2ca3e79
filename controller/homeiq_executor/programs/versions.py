"""One version of a program: how a proposal is checked and hashed."""

import asyncio
import difflib
import hashlib
import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, Literal

from executor_guest.policy import rules
from homeiq_executor.errors import Refused, bad_field
from homeiq_executor.execution import intake
from homeiq_executor.home.triggers.config import WAKE
from homeiq_executor.programs import arguments, rebinding, unattended
from homeiq_executor.schemas import ExecuteRequest, ProgramVersion, Proposal
from homeiq_executor.settings import Settings
from homeiq_executor.system.offload import SMALL_BYTES, offload
from homeiq_executor.tools import signatures
from homeiq_executor.tools.arguments import Schema
from homeiq_executor.tools.budget import Budget
from homeiq_executor.tools.callers import covers
from homeiq_executor.tools.failures import CallRefused
from homeiq_executor.tools.tool import Tool

MAX_SCHEMA_BYTES = 16_384
_NAME = re.compile(r"[a-z][a-z0-9_]{0,63}")


class _Parameters(Tool):
    """Reuses `Tool`'s check of a schema, and its signature, for a program. It is never called."""

    kind: str = "program"
    description: str = "A program"
    effect: Literal["read", "write"] = "read"

    async def call(self, *_arguments: object) -> Any:
        raise NotImplementedError


class Version(ProgramVersion):
    """A stored version. `writes` lists the tools that wrote when it was proposed or approved."""

    signature: str
    house: str | None = None  # The entry that `when` and `allow` refer to

    @property
    def may_wake(self) -> bool:
        return any(trigger["trigger"] == WAKE for trigger in self.when or ())

    @property
    def house_triggers(self) -> list[dict[str, Any]]:
        return [trigger for trigger in self.when or () if trigger["trigger"] != WAKE]

    def writes_now(self, tools: Mapping[str, Tool]) -> list[str]:
        return [name for name in self.tools if name in tools and tools[name].effect == "write"]

    def missing(self, tools: Mapping[str, Tool]) -> str | None:
        gone = [name for name in self.tools if name not in tools]
        if gone and not tools:
            return "this service has no tools; see TOOLS_FILE and ENABLE_MCP_NETWORK_TOOLS"
        return f"the tools file no longer has {', '.join(gone)}" if gone else None

    def why_unsafe(self, tools: Mapping[str, Tool]) -> str | None:
        """Describe the change to the tools file that invalidates the owner's approval, if any."""
        new = [name for name in self.writes_now(tools) if name not in self.writes]
        return self.missing(tools) or (f"{', '.join(new)} has become a write" if new else None)


async def checked(
    name: str, proposal: Proposal, by: str, callable_: Mapping[str, Tool], settings: Settings
) -> Version:
    """Validate and hash a proposal. Raises `Refused` with a cause that a model can fix."""
    if not _NAME.fullmatch(name):
        raise bad_field("name", "use a-z, 0-9 and _, start with a letter, and take at most 64")
    tools = sorted(set(proposal.tools or ()))
    for tool in tools:
        if tool not in callable_:
            raise bad_field("tools", _why_not(tool[:200], callable_))
    # Python reads all three line ends alike, and git may turn one into another.
    code = re.sub(r"\r\n?", "\n", proposal.code)
    request = intake.compact(ExecuteRequest(code=code), settings)
    source = _check_code(request, tools, callable_, settings)
    schema, signature = await _checked_schema(name, proposal.input, settings)
    _canonical(proposal.when, "when")
    more = await unattended.checked(proposal, tools, callable_)
    unattended.check_code(source, more["when"] or (), schema, list(arguments.declared(schema)))
    more["sensor"] = proposal.sensor.model_dump() if proposal.sensor else None
    fields = {"code": code, "description": proposal.description, "input": schema, "tools": tools}
    # A field that is not given is not hashed, so a program without these keeps its hash.
    fields |= {key: more[key] for key in ("when", "allow", "sensor") if more[key] is not None}
    return Version.model_validate(
        fields
        | more
        | {
            "sha256": hashlib.sha256(_canonical(fields, "description")).hexdigest(),
            "writes": [tool for tool in tools if callable_[tool].effect == "write"],
            "signature": signature,
            "by": by,
            "time": datetime.now(UTC).isoformat(),
        }
    )


def _why_not(name: str, callable_: Mapping[str, Tool]) -> str:
    if matches := [tool for tool in callable_ if covers([name], tool)]:
        return f"name each tool exactly, since a glob could grow: {', '.join(matches[:30])}"
    if not callable_:
        return (
            f"{name!r} is not a tool that this token can call. It can call none: check "
            "TOOLS_FILE, ENABLE_MCP_NETWORK_TOOLS and the token's grant"
        )
    near = difflib.get_close_matches(name, callable_, 1)
    hint = f"; is it {near[0]}?" if near else ""
    return f"{name!r} is not a tool that this token can call{hint}"


def _check_code(
    request: intake.Request, tools: list[str], callable_: Mapping[str, Tool], settings: Settings
) -> str:
    def modules(names: Mapping[str, Tool] | list[str]) -> list[str]:
        return sorted({name.partition(".")[0] for name in names})

    # Check first with all of the caller's tool modules allowed. The second check can then fail only
    # because the code imports a tool that is not listed.
    intake.check_code(request, modules(callable_), settings)
    try:
        source, _ = intake.check_code(request, modules(tools), settings)
    except Refused as refusal:
        hint = "List each tool that the code calls in `tools`"
        raise Refused(refusal.reason, f"{hint}. {refusal}") from None
    if line := rebinding.first_line(source, callable_):
        raise bad_field(
            "code",
            f"line {line} would replace `state`, the dict that the program keeps between its runs. "
            "Give that variable another name",
        )
    return source


async def _checked_schema(
    name: str, given: Schema | None, settings: Settings
) -> tuple[Schema, str]:
    """Return the validated schema and the program's signature.

    This runs in a child process, since compiling a hostile schema can take unbounded time and
    memory.
    """
    if len(_canonical(given, "input")) > MAX_SCHEMA_BYTES:
        raise bad_field("input", f"the schema may take {MAX_SCHEMA_BYTES} bytes")

    def check() -> tuple[Schema, str]:
        parameters = intake.validated(_Parameters, {"input": given} if given else {})
        for key in arguments.declared(parameters.input):
            if key == "state" or rules.is_reserved_key(key):
                raise bad_field("input", f"the name '{key[:100]}' is reserved: choose another")
        try:
            arguments.checked_defaults(parameters.input, Budget(), but={})
        except CallRefused as refusal:
            raise bad_field("input", str(refusal)) from None
        return parameters.input, signatures.signature(name, parameters)

    try:
        async with asyncio.timeout(settings.start_timeout):
            return await offload(check, size=SMALL_BYTES + 1, memory=2**26)
    except (TimeoutError, MemoryError, RecursionError):
        raise bad_field("input", "the schema takes too much work to check; simplify it") from None


def _canonical(value: object, field: str) -> bytes:
    try:
        text = json.dumps(
            value, sort_keys=True, separators=(",", ":"), ensure_ascii=False, allow_nan=False
        )
        return text.encode()
    except ValueError:
        raise bad_field(field, "it holds NaN, Infinity or a lone surrogate") from None
