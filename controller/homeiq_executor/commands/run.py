"""homeiq-executor run, and the parts of it that `programs run` shares"""

import base64
import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from executor_protocol import frames
from homeiq_executor.commands import remote, showing
from homeiq_executor.errors import Refused, SetupError
from homeiq_executor.schemas import ExecuteReply
from homeiq_executor.settings import load_settings
from homeiq_executor.system import textfiles

if TYPE_CHECKING:
    from homeiq_executor.client import Client

Attached = Annotated[
    list[Path] | None, typer.Option("--file", help="A file for the code to read; repeatable.")
]
Out = Annotated[Path | None, typer.Option(help="The folder for the files that it makes.")]
Purpose = Annotated[str | None, typer.Option(help="One line for the service's list of runs.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="List the writes, and send none.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the whole reply as JSON.")]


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
    attached: Attached = None,
    files_from: Annotated[
        str | None, typer.Option(metavar="RUN_ID", help="Start with that run's files; needs --url.")
    ] = None,
    out: Out = None,
    purpose: Purpose = None,
    dry_run: DryRun = False,
    url: Annotated[
        str | None, typer.Option(help="Use this service, with EXECUTOR_API_TOKEN.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run code once, in a sandbox of its own unless --url names a service.

    Exit status: 0 success, 1 the code failed, 2 the input was refused, 3 nothing could run it,
    4 the service was lost and the code may have run.
    """
    if file and code is not None:
        raise typer.BadParameter("give a file or -c, not both")
    if files_from and not url:
        raise typer.BadParameter("--files-from needs --url, since only a service keeps runs")
    with reading_input(as_json=as_json):
        fields: dict[str, Any] = {
            "code": _read_code(file) if code is None else code,
            "context": read_object(context) if context else None,
            "timeout": timeout,
            "tools": tool or None,
            "files": read_files(attached),
            "files_from": files_from,
            "purpose": purpose,
            "dry_run": dry_run,
        }
        make_folder(out)
    showing.use_utf8()
    if url:
        reply = run_remotely(url, lambda client: client.stream(**fields), as_json=as_json)
    else:
        reply = _run_here(fields, out, as_json=as_json)
    showing.finish(reply, out, as_json=as_json)


@contextlib.contextmanager
def reading_input(*, as_json: bool = False) -> Iterator[None]:
    """Exit with the status for refused input, not for bad set-up, if a local file is unusable."""
    try:
        yield
    except SetupError as error:
        showing.stop(str(error), showing.EXIT_REFUSED, as_json=as_json)


def _read_code(file: Path | None) -> str:
    if file and str(file) != "-":
        return textfiles.read_text(file)
    if sys.stdin.isatty():
        print("Type the code, then Ctrl-D.", file=sys.stderr)
    return textfiles.decode(sys.stdin.buffer.read(), "Standard input")


def read_object(file: Path) -> dict[str, Any]:
    from homeiq_executor.execution.intake import parse_json

    try:
        context, _ = parse_json(textfiles.read_text(file).encode(), context_at_depth=0)
    except Refused as refusal:
        raise SetupError(f"{file}: {refusal}") from None
    if not isinstance(context, dict):
        raise SetupError(f'{file} must hold a JSON object, such as {{"rows": [1, 2]}}')
    return context


def read_files(paths: list[Path] | None) -> list[dict[str, str]] | None:
    return [
        {"name": path.name, "content": base64.b64encode(textfiles.read_bytes(path)).decode()}
        for path in paths or ()
    ] or None


def make_folder(folder: Path | None) -> None:
    try:
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(f"Cannot make the folder {folder}: {error.strerror}") from None


def _run_here(fields: dict[str, Any], out: Path | None, *, as_json: bool) -> ExecuteReply:
    from homeiq_executor.commands import oneshot

    # The process that runs the code gives up root, and writing to --out may need root. So fork.
    run_once = oneshot.run_in_a_child if out and os.geteuid() == 0 else oneshot.run_once
    on_event = functools.partial(showing.show_event, as_json=as_json)
    try:
        return run_once(load_settings(), frames.dump(fields), on_event)
    except Refused as refusal:
        showing.stop(refusal.detail, showing.EXIT_REFUSED, as_json=as_json)


def run_remotely(
    url: str | None, start: Callable[["Client"], Iterable[object]], *, as_json: bool
) -> ExecuteReply:
    from homeiq_executor.client import NotRun, OutcomeUnknown

    settings = load_settings()
    # Before its next event, a request may wait for a run slot, a sandbox, the code or the owner.
    try:
        with remote.connect(url, settings, timeout=settings.longest_request_seconds) as client:
            for event in start(client):
                showing.show_event(event, as_json=as_json)
        assert isinstance(event, ExecuteReply)
        return event
    except NotRun as error:
        if error.status in remote.REFUSED_INPUT:
            showing.stop(error.detail, showing.EXIT_REFUSED, as_json=as_json)
        raise SetupError(str(error)) from None
    except OutcomeUnknown as error:
        showing.stop(error.detail, showing.EXIT_UNKNOWN, as_json=as_json)
