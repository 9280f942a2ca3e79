"""Prints a run as it happens, and then its reply, and saves its files."""

import contextlib
import io
import json
import os
import secrets
import sys
from pathlib import Path
from typing import NoReturn, TextIO

import typer

from executor_protocol import filenames
from executor_protocol.filenames import printable
from homeiq_executor.display import visible
from homeiq_executor.events import Printed
from homeiq_executor.schemas import Approval, ExecuteReply, Output, OutputFile

EXIT_FAILED, EXIT_REFUSED, EXIT_UNKNOWN = 1, 2, 4


def use_utf8() -> None:
    """Write standard output as UTF-8, so that the locale cannot make the code's output fail."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")


def as_json_line(value: object) -> str:
    return visible(json.dumps(value, ensure_ascii=False))


def show_event(event: object, *, as_json: bool) -> None:
    if isinstance(event, Approval):
        _note(f"{event.tool} waits for approval: {event.id}")
    elif isinstance(event, Output | Printed) and not as_json:
        _write(getattr(sys, event.stream), event.text)


def finish(reply: ExecuteReply, folder: Path | None, *, as_json: bool) -> NoReturn:
    """Save the files, print the reply and exit. Saving is first, in case printing fails."""
    notes, failures = _save_files(reply, folder)
    if as_json:
        _write(sys.stdout, reply.model_dump_json(indent=2) + "\n")
    else:
        _show_reply(reply)
    for note in failures if as_json else notes + failures:
        _note(note)
    raise typer.Exit(0 if reply.success and not failures else EXIT_FAILED)


def stop(detail: object, status: int, *, as_json: bool = False) -> NoReturn:
    if as_json:
        print(json.dumps({"detail": detail}, indent=2))
    elif isinstance(detail, list):
        for problem in detail:
            print(f"{problem['loc'][-1]}: {problem['msg']}", file=sys.stderr)
    else:
        print(detail, file=sys.stderr)
    raise typer.Exit(status)


def _write(stream: TextIO, text: str) -> None:
    """Write text. After a broken pipe, as with `| head -1`, discard output and keep running."""
    try:
        print(text, end="", file=stream, flush=True)
    except BrokenPipeError:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


def _note(text: str) -> None:
    _write(sys.stderr, f"[{text}]\n")


def _show_reply(reply: ExecuteReply) -> None:
    """Print the reply, except for stdout and stderr, which were printed as they streamed."""
    for note in reply.notes:
        if note not in reply.stderr:  # It was cut off, or the code had redirected stderr.
            _note(visible(f"Note from {note}"))
    if reply.return_value is not None:
        if reply.stdout and not reply.stdout.endswith("\n"):
            _write(sys.stdout, "\n")
        _write(sys.stdout, json.dumps(reply.return_value, indent=2, ensure_ascii=False) + "\n")
    for stream in reply.truncated:
        _note(f"{stream} was cut at MAX_OUTPUT_BYTES")
    _write(sys.stderr, reply.traceback or "")
    if reply.error and reply.error not in (reply.traceback or ""):
        _write(sys.stderr, f"{reply.error}\n")
    for call in reply.planned:
        after = ", after approval" if call.needs_approval else ""
        _note(f"Would call {call.name} with {as_json_line(call.arguments)}{after}")
        if call.why:
            _note(visible(call.why))
    if reply.dry_run:
        _note("This was a dry run: nothing was changed")


def _save_files(reply: ExecuteReply, folder: Path | None) -> tuple[list[str], list[str]]:
    """Save the reply's files. Return the notes for the user, and the errors from failed writes."""
    notes = [f"{printable(file.name)} was left out: {file.reason}" for file in reply.files_omitted]
    failures = []
    for file in reply.files:
        name = printable(file.name)
        if folder is None:
            link = f", or open {printable(file.url)} " if file.url else ""
            notes.append(f"{name} was not saved: pass --out FOLDER{link}")
            continue
        try:
            _write_file(file, folder)
            notes.append(f"Saved {folder / name}")
        except (OSError, ValueError) as error:
            failures.append(f"{name} was not saved: {error}")
    return notes, failures


def _write_file(file: OutputFile, folder: Path) -> None:
    """Write the file atomically, replacing any of the same name and following no symlink.

    Raises OSError or ValueError.
    """
    if problem := filenames.path_problem(file.name):  # A service at --url could send anything.
        raise ValueError(problem)
    *subfolders, name = file.name.split("/")
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, here := os.open(folder, os.O_DIRECTORY))
        for subfolder in subfolders:
            with contextlib.suppress(FileExistsError):
                os.mkdir(subfolder, dir_fd=here)
            here = os.open(subfolder, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=here)
            stack.callback(os.close, here)
        draft = f".{secrets.token_hex(8)}.part"
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=here)
        try:
            with open(descriptor, "wb") as stream:
                stream.write(file.data)
            os.replace(draft, name, src_dir_fd=here, dst_dir_fd=here)
        except BaseException:
            os.unlink(draft, dir_fd=here)
            raise
