"""The tools file: its format, and reading it. Every problem is reported with its line."""

import difflib
import keyword
import os
import re
import stat
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_core import ErrorDetails

from executor_guest.policy import imports, rules
from homeiq_executor.errors import SetupError
from homeiq_executor.home.entry import HomeAssistantEntry
from homeiq_executor.settings import MAKE_A_TOKEN, Settings
from homeiq_executor.system import keptfiles, textfiles
from homeiq_executor.tools.callers import OPERATOR, Caller
from homeiq_executor.tools.kinds.command import CommandTool
from homeiq_executor.tools.kinds.http import HttpTool
from homeiq_executor.tools.kinds.mcp import McpTool
from homeiq_executor.tools.kinds.python import PythonTool
from homeiq_executor.tools.kinds.sql import SqlTool
from homeiq_executor.tools.tool import Ask, Entry, Tool
from homeiq_executor.tools.variables import Filled, Variables
from homeiq_executor.tools.yamlfile import Document, YamlError

VERSION = 1
_NAME = re.compile(r"[A-Za-z]\w*(\.[A-Za-z]\w*)+", re.ASCII)
_NAME_RULE = "a tool's name is Python names joined by dots, such as data.get_devices"
_MAX_NAME_LENGTH = 100
_MAX_INSTRUCTIONS = 8_000  # Characters. A model reads them with every request.
_Problem = tuple[Sequence[str | int], str]


def tool_name(name: str) -> str:
    parts = name.split(".")
    if not _NAME.fullmatch(name) or len(name) > _MAX_NAME_LENGTH:
        raise ValueError(_NAME_RULE)
    for part in parts:
        if keyword.iskeyword(part) or rules.access(part) is rules.Access.REFUSED:
            raise ValueError(f"code cannot write '{part}' as a name; choose another")
    if parts[0] in {*imports.STRICT, *rules.REFUSED_BUILTINS, "tools", "context"}:
        raise ValueError(f"the namespace would shadow '{parts[0]}'; choose another")
    return name


def _entry_name(name: str) -> str:
    """A name without a dot is a namespace, which only `kind: home_assistant` can fill."""
    tool_name(name if "." in name else f"{name}.overview")
    return name


def caller_name(name: str) -> str:
    if name == OPERATOR.name:
        raise ValueError("this name stands for EXECUTOR_API_TOKEN; choose another")
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,64}", name):
        raise ValueError("a caller's name is up to 64 letters, digits, dots, _ and -")
    return name


def _grant(pattern: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_.*]+", pattern) or "**" in pattern:
        raise ValueError("a grant is one tool's name, in which * may stand for any text")
    return pattern


def _program_grant(pattern: str) -> str:
    if not re.fullmatch(r"[a-z0-9_*]+", pattern) or "**" in pattern:
        raise ValueError("it must be one program's name, in which * may stand for any text")
    return pattern


def _kind_in_lower_case(entry: Any) -> Any:
    if isinstance(entry, dict) and isinstance(kind := entry.get("kind"), str):
        return entry | {"kind": kind.lower()}
    return entry


class _CallerEntry(Entry):
    token: Filled = Field(repr=False)
    tools: list[Annotated[str, AfterValidator(_grant)]] = Field(default_factory=list)
    programs: list[Annotated[str, AfterValidator(_program_grant)]] = Field(default_factory=list)

    @model_validator(mode="after")
    def _has_a_grant(self) -> Self:
        if not self.model_fields_set & {"tools", "programs"}:
            raise ValueError("it needs `tools` or `programs`; write `tools: []` to grant nothing")
        return self


class _Content(Entry):
    version: int = VERSION
    instructions: str = Field("", max_length=_MAX_INSTRUCTIONS)
    tools: dict[
        Annotated[str, AfterValidator(_entry_name)],
        Annotated[
            HttpTool | McpTool | SqlTool | PythonTool | CommandTool | HomeAssistantEntry,
            Field(discriminator="kind"),
            BeforeValidator(_kind_in_lower_case),
        ],
    ] = Field(default_factory=dict)
    callers: dict[Annotated[str, AfterValidator(caller_name)], _CallerEntry] = Field(
        default_factory=dict
    )

    @model_validator(mode="before")
    @classmethod
    def _sections(cls, content: Any) -> Any:
        """Drop the `x-` sections, which hold anchors, and those that were left empty."""
        if not isinstance(content, dict):
            raise ValueError("it must be a mapping with `tools:` at the top")
        if content.get("version", VERSION) not in (VERSION, str(VERSION)):
            # Report only the version, since errors in an unknown format would mislead.
            return {"version": content["version"]}
        return {k: v for k, v in content.items() if v is not None and not k.startswith("x-")}

    @field_validator("version")
    @classmethod
    def _known(cls, version: int) -> int:
        if version != VERSION:
            raise ValueError(f"this release reads format {VERSION}; upgrade it to read {version}")
        return version


@dataclass(frozen=True, repr=False)
class ToolsFile:
    tools: dict[str, Tool]
    callers: dict[str, Caller]  # By token
    variables: dict[str, str]  # The ${NAME} variables that the file uses
    instructions: str = ""  # The owner's text for the model

    @property
    def secrets(self) -> set[str]:
        credentials = (secret for tool in self.tools.values() for secret in tool.credentials())
        return {*self.variables.values(), *self.callers, *credentials}


def read(path: Path | None, settings: Settings) -> ToolsFile:
    """The file, with the callers of CALLERS_FILE. Raises `SetupError`, which quotes no secret."""
    file = _read_one(path, settings) if path else ToolsFile({}, {}, {})
    if not (more_path := settings.callers_file):
        return file
    more = _read_one(more_path, settings)
    if more.tools or more.instructions:
        raise SetupError(f"{more_path} is CALLERS_FILE, and may hold only `callers`")
    for token, caller in more.callers.items():
        if token in file.callers or any(one.name == caller.name for one in file.callers.values()):
            raise SetupError(
                f"The caller {caller.name} of {more_path} has the name or the token of one in the "
                "tools file. Remove one of the two."
            )
    # Its tokens are written out, and count as variables so that no review warns of them.
    tokens = {f"callers/{caller.name}": token for token, caller in more.callers.items()}
    return replace(file, callers=file.callers | more.callers, variables=file.variables | tokens)


def _read_one(path: Path, settings: Settings) -> ToolsFile:
    text = textfiles.read_text(path)
    refuse_if_others_may_write(path)
    variables = Variables()
    try:
        document = Document(text)
        content = _Content.model_validate(document.value, context=variables)
    except YamlError as error:
        raise SetupError(f"{path} {error}") from None
    except ValidationError as error:
        raise _unusable(
            path, document, [_problem_of(problem) for problem in error.errors()]
        ) from None
    checks = (_name_problems, _token_problems, _approval_problems, _snippet_problems)
    if problems := [problem for check in checks for problem in check(content, settings)]:
        raise _unusable(path, document, problems)
    callers = {
        holder.token: Caller(name, tuple(holder.tools), tuple(holder.programs), holder.token)
        for name, holder in content.callers.items()
    }
    tools = {
        name: tool
        for key, entry in content.tools.items()
        for name, tool in _tools_of(key, entry, settings).items()
    }
    return ToolsFile(tools, callers, variables.used, content.instructions.strip())


def _tools_of(
    name: str, entry: Tool | HomeAssistantEntry, settings: Settings
) -> Mapping[str, Tool]:
    if isinstance(entry, HomeAssistantEntry):
        return entry.tools(name, owner_can_decide="ADMIN_TOKEN" in settings.secrets)
    return {name: entry}


def refuse_if_others_may_write(path: Path) -> None:
    """Refuse a tools file that others can change: they could send its secrets anywhere."""
    real = path.resolve() if os.path.islink(path) else path
    file, folder = keptfiles.status_of(path, "read"), keptfiles.status_of(real.parent, "folder")
    ours = {"0", str(os.geteuid()), os.environ.get("SUDO_UID")}
    if file.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise SetupError(f"Others may write to {path}. Run: chmod go-w {path}")
    if str(file.st_uid) not in ours:
        raise SetupError(f"Another user owns {path}, and may write to it. Run: chown root {path}")
    if folder.st_mode & stat.S_IWOTH and not folder.st_mode & stat.S_ISVTX:
        raise SetupError(f"Others may replace {path}. Run: chmod o-w {real.parent.absolute()}")


def _name_problems(content: _Content, settings: Settings) -> Iterator[_Problem]:
    for key, entry in content.tools.items():
        for name in _tools_of(key, entry, settings):
            if "." not in name:
                yield ("tools", name), _NAME_RULE
            elif name != key and name in content.tools:
                yield ("tools", name), f"the entry `{key}` has a tool of this name; choose another"


def _token_problems(content: _Content, settings: Settings) -> Iterator[_Problem]:
    holders = {token: name for name, token in settings.secrets.items()}
    for name, holder in content.callers.items():
        where = ("callers", name, "token")
        try:
            settings.check_token(holder.token, "the token")
        except SetupError as error:
            yield where, str(error)
        if (first := holders.setdefault(holder.token, name)) != name:
            yield where, f"it is the same as that of {first}; each caller needs its own"


def _approval_problems(content: _Content, settings: Settings) -> Iterator[_Problem]:
    admin = settings.secrets.get("ADMIN_TOKEN")
    for name, tool in content.tools.items():
        for field in ("approval", "ask"):
            if getattr(tool, field, None) and not admin:
                yield (
                    ("tools", name, field),
                    f"nobody could decide: set ADMIN_TOKEN. {MAKE_A_TOKEN}",
                )
        if admin and admin in tool.credentials():
            cause = "it holds ADMIN_TOKEN, with which code could approve its own calls"
            yield ("tools", name), f"{cause}; if you mean another secret, rename that"


def _snippet_problems(content: _Content, settings: Settings) -> Iterator[_Problem]:
    for name, tool in content.tools.items():
        if isinstance(tool, PythonTool) and (rejection := tool.rejection(settings)):
            yield ("tools", name, "code"), rejection


def _problem_of(error: ErrorDetails) -> _Problem:
    where = [step for step in error["loc"] if step != "[key]"]
    if where[:1] == ["tools"]:
        del where[2:3]  # The kind, which pydantic adds
    if error["type"] == "extra_forbidden":
        kinds = (HttpTool, McpTool, SqlTool, PythonTool, CommandTool, HomeAssistantEntry)
        entries = (_Content, _CallerEntry, Ask, *kinds)
        known = {name for entry in entries for name in entry.model_fields} - {where[-1]}
        near = difflib.get_close_matches(str(where[-1]).lower(), sorted(known), 1)
        return where, f"there is no such field here{f'; is it `{near[0]}`?' if near else ''}"
    if error["type"].startswith("union_tag"):
        return where, "`kind` must be http, mcp, sql, python or command, or else home_assistant"
    if error["type"] in ("model_type", "model_attributes_type", "dict_type"):
        return where, "it must be a mapping of `name: value` lines"
    return where, error["msg"].removeprefix("Value error, ")


def _unusable(path: Path, document: Document, problems: list[_Problem]) -> SetupError:
    lines = (
        ": ".join(
            filter(None, [f"{path} line {document.line_of(at)}", "/".join(map(str, at)), problem])
        )
        for at, problem in problems
    )
    return SetupError("\n".join(lines))
