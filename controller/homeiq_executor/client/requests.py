"""Each request that the two clients can make, and how its answer is parsed."""

import base64
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar
from urllib.parse import quote

import pydantic

from homeiq_executor import schemas
from homeiq_executor.client import values
from homeiq_executor.client.outcome import ExecuteReply

_T = TypeVar("_T")
# Either a mapping from file names to contents or paths, or a list of paths or of the API's file
# objects.
Files = Mapping[str, str | bytes | Path] | Sequence[str | Path | Mapping[str, str]]


@dataclass(frozen=True)
class Request(Generic[_T]):
    method: str
    path: str
    parse: Callable[[bytes], _T]
    body: bytes | None = None
    retried: bool = False  # Whether to retry it when it certainly did not run


class Requests:
    """Each method becomes a method of `Client` and of `AsyncClient` that sends the request."""

    def execute(
        self,
        code: str,
        context: Mapping[str, Any] | None = None,
        *,
        timeout: float | None = None,
        tools: Sequence[str] | None = None,
        files: Files | None = None,
        files_from: str | None = None,
        purpose: str | None = None,
        dry_run: bool = False,
    ) -> Request[ExecuteReply]:
        """Run code. If the code itself fails, the reply says so and nothing is raised."""
        body = _body(
            code=code,
            context=None if context is None else dict(context),
            timeout=timeout,
            tools=_names(tools),
            files=_files(files),
            files_from=files_from,
            purpose=purpose,
        )
        # Use the route and not a `dry_run` field. A service without dry runs would ignore the field
        # and write for real, whereas it answers the unknown route with 404.
        path = "/dry-run" if dry_run else "/execute"
        return Request("POST", path, _as(ExecuteReply), body, retried=True)

    def tools(self) -> Request[list[schemas.ToolView]]:
        """The tools that this token may call."""
        return Request("GET", "/tools", lambda data: _as(schemas.ToolList)(data).tools)

    def prompt(self) -> Request[str]:
        """What to tell a model that writes code for this service."""
        return Request("GET", "/prompt", bytes.decode)

    def programs(self) -> Request[list[schemas.ProgramSummary]]:
        """The programs that this token may run or has proposed."""
        return Request("GET", "/programs", _as(list[schemas.ProgramSummary]))

    def program(self, name: str) -> Request[schemas.Program]:
        """One program, with its code."""
        return Request("GET", _program(name), _as(schemas.Program))

    def save_program(
        self,
        name: str,
        code: str,
        description: str,
        *,
        input: Mapping[str, Any] | None = None,
        tools: Sequence[str] | None = None,
        when: Sequence[Mapping[str, Any]] | None = None,
        allow: Sequence[str] | None = None,
        sensor: schemas.Sensor | Mapping[str, str | None] | None = None,
    ) -> Request[schemas.SavedProgram]:
        """With ADMIN_TOKEN this version is active at once. With a caller's, it is a proposal."""
        body = _body(
            code=code,
            description=description,
            input=input,
            tools=_names(tools),
            when=when,
            allow=_names(allow),
            sensor=None if sensor is None else dict(sensor),
        )
        return Request("PUT", _program(name), _SAVED, body)

    def run_program(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        files: Files | None = None,
        purpose: str | None = None,
        dry_run: bool = False,
        trigger: Mapping[str, Any] | None = None,
    ) -> Request[ExecuteReply]:
        """Run a program's active version. `trigger` is one to try it with, as if that had fired."""
        body = _body(
            arguments=dict(arguments or {}),
            files=_files(files),
            purpose=purpose,
            dry_run=dry_run,
            trigger=trigger,
        )
        path = f"{_program(name)}/run"
        return Request("POST", path, _as(ExecuteReply), body, retried=True)

    def try_program(
        self, name: str, sha256: str, *, trigger: Mapping[str, Any] | None = None
    ) -> Request[ExecuteReply]:
        """A dry run of its proposal, or of its active version. Needs ADMIN_TOKEN."""
        body = _body(sha256=sha256, dry_run=True, trigger=trigger)
        return Request("POST", f"{_program(name)}/try", _as(ExecuteReply), body)

    def approve_program(
        self, name: str, sha256: str, writes: list[str] | None = None
    ) -> Request[schemas.SavedProgram]:
        """Needs ADMIN_TOKEN. Raises `NotRun` if the proposal no longer has this hash.

        With `writes`, it also does if other tools of the program write by now.
        """
        body = _body(sha256=sha256, writes=writes)
        return Request("POST", f"{_program(name)}/approve", _SAVED, body)

    def reject_program(self, name: str, sha256: str) -> Request[schemas.SavedProgram]:
        """Drop the proposal that has this hash. Needs ADMIN_TOKEN."""
        return Request("POST", f"{_program(name)}/reject", _SAVED, _body(sha256=sha256))

    def pause_program(self, name: str) -> Request[schemas.ProgramSummary]:
        """Stop its triggers. It can still be run by hand. Needs ADMIN_TOKEN."""
        return Request("POST", f"{_program(name)}/pause", _as(schemas.ProgramSummary))

    def resume_program(self, name: str) -> Request[schemas.ProgramSummary]:
        """Let its triggers run it again. Needs ADMIN_TOKEN."""
        return Request("POST", f"{_program(name)}/resume", _as(schemas.ProgramSummary))

    def remove_program(self, name: str) -> Request[schemas.SavedProgram]:
        """Forget its versions and its state. Needs ADMIN_TOKEN."""
        return Request("DELETE", _program(name), _SAVED)

    def approvals(self) -> Request[list[schemas.Approval]]:
        """The calls that wait. Needs ADMIN_TOKEN."""
        return Request("GET", "/approvals", _as(list[schemas.Approval]))

    def ended_approvals(self) -> Request[list[schemas.EndedApproval]]:
        """What became of the latest questions, newest first. Needs ADMIN_TOKEN."""
        return Request("GET", "/approvals/ended", _as(list[schemas.EndedApproval]))

    def decide(self, approval_id: str, *, approve: bool) -> Request[None]:
        """Needs ADMIN_TOKEN. Raises `NotRun` if that call waits no longer."""
        body = schemas.Decision(approve=approve).model_dump_json().encode()
        return Request("POST", f"/approvals/{_part(approval_id)}", _decided, body)

    def reload(self) -> Request[schemas.Reloaded]:
        """Have the service read its tools file again. Needs ADMIN_TOKEN."""
        return Request("POST", "/reload", _as(schemas.Reloaded))

    def health(self) -> Request[schemas.Health]:
        return Request("GET", "/health", _as(schemas.Health))

    def pool(self) -> Request[schemas.PoolReport]:
        return Request("GET", "/pool", _as(schemas.PoolReport))


def _as(kind: type[_T]) -> Callable[[bytes], _T]:
    # Python's own parser keeps integers of any size exact.
    return lambda data: pydantic.TypeAdapter(kind).validate_python(json.loads(data))


_SAVED = _as(schemas.SavedProgram)


def _decided(data: bytes) -> None:
    """Validate the reply to a decision, so that a proxy's own page is not mistaken for success."""
    schemas.Decision.model_validate_json(data)


def _body(**fields: object) -> bytes:
    return values.to_json({name: value for name, value in fields.items() if value is not None})


def _part(text: str) -> str:
    """Escape one path segment, dots included: a bare `..` would lead to another route."""
    return quote(text, safe="").replace(".", "%2E")


def _program(name: str) -> str:
    return f"/programs/{_part(name)}"


def _names(tools: Sequence[str] | None) -> Sequence[str] | None:
    """Convert to a list, but pass a bare string on for the service to reject.

    `list("data.*")` would contain "*", which allows every read tool.
    """
    return tools if tools is None or isinstance(tools, str) else list(tools)


def _files(files: Files | None) -> list[Mapping[str, str]] | None:
    if not files:
        return None
    if isinstance(files, Mapping):
        return [_file(name, content) for name, content in files.items()]
    if isinstance(files, str | os.PathLike):
        raise TypeError("`files` takes a list of paths, or a dict of contents or paths by name")
    return [
        dict(one) if isinstance(one, Mapping) else _file(Path(one).name, Path(one)) for one in files
    ]


def _file(name: str, content: str | bytes | Path) -> Mapping[str, str]:
    if isinstance(content, str):
        return {"name": name, "text": content}
    data = Path(content).read_bytes() if isinstance(content, os.PathLike) else content
    try:
        return {"name": name, "content": base64.b64encode(data).decode()}
    except TypeError:
        kind = type(content).__name__
        raise TypeError(f"The file {name!r} must be text, bytes or a Path, not {kind}") from None
