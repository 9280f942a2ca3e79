"""What a reviewer of the tools file should see: risky definitions, and who may call what."""

import re
from collections.abc import Iterator
from urllib.parse import unquote

from homeiq_executor.sandbox.local import bubblewrap
from homeiq_executor.settings import Settings
from homeiq_executor.toolfile.reading import ToolsFile
from homeiq_executor.tools.arguments import Schema, parts
from homeiq_executor.tools.callers import Caller, covers
from homeiq_executor.tools.kinds.command import CommandTool
from homeiq_executor.tools.redaction import MIN_SECRET_LENGTH
from homeiq_executor.tools.tool import Tool
from homeiq_launcher.images import PROGRAMS

_SPELT_OUT = "is written in the file; use ${NAME}"
_LIST_INSTEAD = "list what needs no approval, with enum or pattern"
_LOOSE = {
    "not": f"is built on `not`, which lets other spellings through; {_LIST_INSTEAD}",
    "if": f"is built on `if`, which sends other spellings to `else`; {_LIST_INSTEAD}",
    "contains": "uses `contains`, which lets a list's other items through; use `items`",
    "format": "uses `format`, which is not checked; use `pattern`",
}


def access(caller: Caller, name: str, tool: Tool) -> str:
    """The routes by which this caller reaches the tool; empty if there is none."""
    if not covers(caller.grants, name):
        return ""
    if tool.effect == "read":
        return "/execute, /mcp"
    return "/execute if listed" + (", /mcp" if name in caller.grants else "")


def warnings(file: ToolsFile) -> Iterator[str]:
    for name, tool in file.tools.items():
        yield from (f"{name}: {risk}" for risk in dict.fromkeys(_tool_risks(tool, file)))
    for token, caller in file.callers.items():
        yield from (f"{caller.name}: {risk}" for risk in _caller_risks(token, caller, file))


def missing_programs(file: ToolsFile, settings: Settings) -> Iterator[tuple[bool, str]]:
    """For each `command` whose sandbox may lack its program: whether that is certain, and why."""
    listing = settings.images / PROGRAMS
    for name, tool in file.tools.items():
        if not isinstance(tool, CommandTool):
            continue
        program = tool.argv[0]
        if settings.isolation == "local":
            if not bubblewrap.shows_program(program):
                cause = f"{program} is not in the image, which on `local` is this host's /usr."
                yield True, f"{name}: {cause} Install it there."
        elif not listing.is_file():
            cause = f"There are no images in {settings.images} to look for {program} in."
            yield False, f"{name}: {cause} Run `homeiq-executor build`."
        elif re.sub("^(?=/s?bin/)", "/usr", program) not in listing.read_text().splitlines():
            remedy = "Add its package to EXTRA_DEBIAN_PACKAGES, and build or deploy again."
            yield True, f"{name}: {program} is not in the image. {remedy}"


def _tool_risks(tool: Tool, file: ToolsFile) -> Iterator[str]:
    yield from tool.risks()
    if tool.input.get("additionalProperties", True) is True:
        yield "it takes arguments that `input` does not name; add `additionalProperties: false`"
    if tool.approval and (unless := tool.approval.unless):
        always_there = {
            *unless.get("required", ()),
            *tool.input.get("required", ()),
            *tool.defaults,
        }
        for name in unless.get("properties", {}).keys() - always_there:
            yield f"a call without `{name}` needs no approval; list it in approval.unless.required"
        used = {keyword for part in parts(unless) for keyword in part}
        yield from (f"approval.unless {risk}" for word, risk in _LOOSE.items() if word in used)
    if tool.effect == "write" and tool.asks != "always":
        for name, rule in tool.parameters.items():
            if _takes_any_text(rule):
                yield f"it writes, and `{name}` takes any text; narrow it with enum or pattern"
    for secret in tool.credentials():
        if _spelt_out(secret, file):
            yield f"a credential {_SPELT_OUT}"
        if len(secret) < MIN_SECRET_LENGTH:
            yield f"a credential of under {MIN_SECRET_LENGTH} characters cannot be redacted"


def _takes_any_text(rule: Schema) -> bool:
    narrowed = rule.keys() & {
        "enum",
        "const",
        "pattern",
        "$ref",
        "allOf",
        "anyOf",
        "oneOf",
        "x-bytes",
    }
    return not narrowed and "string" in rule.get("type", "string")


def _caller_risks(token: str, caller: Caller, file: ToolsFile) -> Iterator[str]:
    if _spelt_out(token, file):
        yield f"the token {_SPELT_OUT}"
    for grant in caller.grants:
        matched = [name for name in file.tools if covers([grant], name)]
        if not matched:
            yield f"the grant '{grant}' matches no tool"
        for name in matched:
            if file.tools[name].effect == "write" and name not in caller.grants:
                yield f"the grant '{grant}' takes in the write tool {name}; name what you mean"


def _spelt_out(secret: str, file: ToolsFile) -> bool:
    values = (unquote(value) for value in file.variables.values())
    return not any(unquote(secret) in value or value in secret for value in values)
