"""homeiq-executor run"""

import base64
import io
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from executor_protocol import frames
from executor_protocol.filenames import printable
from homeiq_executor import textfiles
from homeiq_executor.commands import outfolder
from homeiq_executor.errors import SetupError
from homeiq_executor.execution.errors import RequestRefused
from homeiq_executor.schemas import Approval, ExecuteReply, Output
from homeiq_executor.settings import Settings, load_settings

if TYPE_CHECKING:
    from homeiq_executor.client import Client

EXIT_FAILED, EXIT_REFUSED, EXIT_UNKNOWN = 1, 2, 4
_REFUSED_INPUT = (400, 413, 422)
_OnEvent = Callable[[object], None]


def run(
    file: Annotated[
        Path | None, typer.Argument(help="A file of code; - or none reads stdin.")
    ] = None,
    code: Annotated[str | None, typer.Option("-c", "--code", help="The code itself.")] = None,
    context: Annotated[Path | None, typer.Option(help="A file with a JSON object.")] = None,
    timeout: Annotated[float | None, typer.Option(help="Seconds, up to EXECUTION_TIMEOUT.")] = None,
    tool: Annotated[
        list[str] | None, typer.Option(help="A tool or glob to allow; repeatable.")
    ] = None,
    attached: Annotated[
        list[Path] | None, typer.Option("--file", help="A file for the code to read; repeatable.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="The folder for the files that it makes.")
    ] = None,
    url: Annotated[
        str | None, typer.Option(help="Use this service, with EXECUTOR_API_TOKEN.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole reply as JSON.")] = False,
) -> None:
    """Run code once, in a sandbox of its own unless --url names a service.

    Exit status: 0 success, 1 the code failed, 2 the input was refused, 3 nothing could run it,
    4 the service was lost and the code may have run.
    """
    if file and code is not None:
        raise typer.BadParameter("give a file or -c, not both")
    try:
        fields = {
            "code": _read_code(file) if code is None else code,
            "context": _read_context(context) if context else None,
            "timeout": timeout,
            "tools": tool or None,
            "files": [_read_file(path) for path in attached] if attached else None,
        }
        if out:
            _make_folder(out)
    except SetupError as error:
        _stop(str(error), EXIT_REFUSED, as_json=as_json)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # No locale may lose the code's output.
    on_event = _say_what_waits if as_json else _show_event
    try:
        if url:
            reply = _run_remotely(url, fields, on_event, as_json=as_json)
        else:
            reply = _run_here(fields, on_event, out)
    except RequestRefused as refusal:
        _stop(refusal.detail, EXIT_REFUSED, as_json=as_json)
    if as_json:
        print(reply.model_dump_json(indent=2))
    else:
        _show(reply)
    saved = _save_files(reply, out, quietly=as_json)
    raise typer.Exit(0 if reply.success and saved else EXIT_FAILED)


def _read_code(file: Path | None) -> str:
    if file and str(file) != "-":
        return textfiles.read_text(file)
    if sys.stdin.isatty():
        print("Type the code, then Ctrl-D.", file=sys.stderr)
    return textfiles.decode(sys.stdin.buffer.read(), "Standard input")


def _read_context(file: Path) -> dict[str, Any]:
    from homeiq_executor.execution.intake import parse_json

    try:
        context, _ = parse_json(textfiles.read_text(file).encode(), context_at_depth=0)
    except RequestRefused as refusal:
        detail = refusal.detail
        raise SetupError(
            f"{file}: {detail[0]['msg'] if isinstance(detail, list) else detail}"
        ) from None
    if not isinstance(context, dict):
        raise SetupError(f'{file} must hold a JSON object, such as {{"rows": [1, 2]}}')
    return context


def _read_file(path: Path) -> dict[str, str]:
    return {"name": path.name, "content": base64.b64encode(textfiles.read_bytes(path)).decode()}


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(f"Cannot make the folder {folder}: {error.strerror}") from None


def _save_files(reply: ExecuteReply, folder: Path | None, *, quietly: bool) -> bool:
    """Say what became of each file. False if one could not be written."""
    notes = [f"{printable(file.name)} was left out: {file.reason}" for file in reply.files_omitted]
    failures = []
    for file in reply.files:
        name = printable(file.name)
        if folder is None:
            notes.append(f"{name} was not saved: pass --out FOLDER")
            continue
        try:
            outfolder.save(file, folder)
            notes.append(f"Saved {folder / name}")
        except (OSError, ValueError) as error:
            failures.append(f"{name} was not saved: {error}")
    for note in failures if quietly else notes + failures:
        print(f"[{note}]", file=sys.stderr)
    return not failures


def _run_here(fields: dict[str, Any], on_event: _OnEvent, out: Path | None) -> ExecuteReply:
    from homeiq_executor.commands import oneshot

    # Running code makes a process give up root, which it may need for writing to --out.
    run_once = oneshot.run_in_a_child if out and os.geteuid() == 0 else oneshot.run_once
    return run_once(load_settings(), frames.dump(fields), on_event)


def _run_remotely(
    url: str, fields: dict[str, Any], on_event: _OnEvent, *, as_json: bool
) -> ExecuteReply:
    from homeiq_executor.client import NotRun, OutcomeUnknown

    settings = load_settings()
    # Before its next event, a request may wait for a run slot, a sandbox, the code or the owner.
    patience = 2 * settings.queue_timeout + settings.execution_timeout + 30
    patience += settings.approval_timeout
    try:
        with connect(url, settings, patience) as client:
            for event in client.stream(**fields):
                on_event(event)
        assert isinstance(event, ExecuteReply)
        return event
    except NotRun as error:
        if error.status in _REFUSED_INPUT:
            _stop(error.detail, EXIT_REFUSED, as_json=as_json)
        raise SetupError(str(error)) from None
    except OutcomeUnknown as error:
        _stop(error.detail, EXIT_UNKNOWN, as_json=as_json)


def connect(
    url: str, settings: Settings, timeout: float, token_name: str = "EXECUTOR_API_TOKEN"
) -> "Client":
    from homeiq_executor.client import Client

    if token_name not in settings.secrets:
        raise SetupError(f"Set {token_name} to the service's token.")
    try:
        return Client(url, settings.secrets[token_name], timeout=timeout)
    except ValueError as error:
        raise SetupError(str(error)) from None


def _say_what_waits(event: object) -> None:
    if isinstance(event, Approval):
        print(f"[{event.tool} waits for approval: {event.id}]", file=sys.stderr, flush=True)


def _show_event(event: object) -> None:
    _say_what_waits(event)
    if isinstance(event, Output):
        print(event.text, end="", file=getattr(sys, event.stream), flush=True)


def _show(reply: ExecuteReply) -> None:
    """All but its output, which has been shown."""
    if reply.return_value is not None:
        if reply.stdout and not reply.stdout.endswith("\n"):
            print()
        print(json.dumps(reply.return_value, indent=2, ensure_ascii=False))
    sys.stdout.flush()
    for stream in reply.truncated:
        print(f"[{stream} was cut at MAX_OUTPUT_BYTES]", file=sys.stderr)
    sys.stderr.write(reply.traceback or "")
    if reply.error and reply.error not in (reply.traceback or ""):
        print(reply.error, file=sys.stderr)


def _stop(detail: object, status: int, *, as_json: bool) -> NoReturn:
    if as_json:
        print(json.dumps({"detail": detail}, indent=2))
    elif isinstance(detail, list):
        for problem in detail:
            print(f"{problem['loc'][-1]}: {problem['msg']}", file=sys.stderr)
    else:
        print(detail, file=sys.stderr)
    raise typer.Exit(status)
