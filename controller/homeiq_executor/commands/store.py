"""homeiq-executor store backup, restore and delete-runs"""

import contextlib
import os
import sqlite3
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from homeiq_executor.errors import SetupError
from homeiq_executor.settings import load_settings
from homeiq_executor.store import folder, sqlitefile

app = typer.Typer(no_args_is_help=True, help="Back up, restore or delete what STATE_DIR holds.")

Yes = Annotated[bool, typer.Option("--yes", help="Do not ask first.")]


@app.command()
def backup(to: Annotated[Path, typer.Argument(help="A new or empty folder.")]) -> None:
    """Copy programs and runs to files that only you can read. The service may be running."""
    with _explaining_faults("No backup was made"):
        sources = _databases_in(folder.located(_state_dir()))
        if to.exists() and any(to.iterdir()):
            raise SetupError(f"{to} is not empty. Name a new folder for each backup.")
        if to.name == folder.SUBFOLDER:
            raise SetupError(f"The service would take a folder named {to.name} for its store.")
        to.mkdir(0o700, parents=True, exist_ok=True)
        with _copies(sources, to) as copies:
            for copy in copies:
                copy.rename(to / copy.name)
    print(f"Backed up {_names(sources)} to {to}")


@app.command()
def restore(
    backup: Annotated[Path, typer.Argument(help="A folder that `store backup` made.")],
    yes: Yes = False,
) -> None:
    """Replace each database with the backup's copy, if it has one. Stop the service first."""
    with _explaining_faults("The backup was not restored"):
        sources = _databases_in(backup)
        with folder.claimed(_state_dir()) as store:
            assert store
            if not yes:
                typer.confirm(f"Replace {_names(sources)} in {store}?", abort=True)
            owner = store.stat()
            with _copies(sources, store) as copies:
                for copy in copies:
                    if os.geteuid() == 0:
                        os.lchown(copy, owner.st_uid, owner.st_gid)
                    sqlitefile.remove(store / copy.name)
                    copy.rename(store / copy.name)
    print(f"Restored {_names(sources)} to {store}")


@app.command()
def delete_runs(yes: Yes = False) -> None:
    """Delete every kept run, with its files. Programs stay. The service may be running."""
    with _explaining_faults("The runs were not deleted"):
        store = folder.located(_state_dir())
        files = [*store.glob("runs.db"), *store.glob("runs.db.damaged-*")]
        if files and not yes:
            typer.confirm(f"Delete every run in {store}, for good?", abort=True)
        for file in files:
            sqlitefile.remove(file)
    print(f"Deleted the runs in {store}" if files else f"{store} holds no runs")


def _state_dir() -> Path:
    if state_dir := load_settings().state_dir:
        return state_dir
    raise SetupError("STATE_DIR is not set. Set it as for the service; scripts/run uses .state.")


def _databases_in(source: Path) -> list[Path]:
    if found := [source / name for name in folder.DATABASES if (source / name).exists()]:
        return found
    raise SetupError(f"{source} holds neither programs.db nor runs.db.")


def _names(paths: list[Path]) -> str:
    return " and ".join(path.name for path in paths)


@contextlib.contextmanager
def _copies(sources: list[Path], destination: Path) -> Iterator[list[Path]]:
    """Yield whole, private copies in a temporary folder, from which they can be renamed."""
    with tempfile.TemporaryDirectory(prefix="unfinished-", dir=destination) as scratch:
        copies = [Path(scratch, source.name) for source in sources]
        for source, copy in zip(sources, copies, strict=True):
            copy.touch(0o600)
            try:
                with sqlitefile.reading(source) as db:
                    if not db.execute("PRAGMA user_version").fetchone()[0]:
                        raise sqlite3.DatabaseError("it is empty, or not a database of ours")
                    db.execute("VACUUM INTO ?", [str(copy.absolute())])
            except sqlite3.DatabaseError as error:
                raise OSError(None, str(error), source) from None
            with copy.open("rb") as file:
                os.fsync(file.fileno())
        yield copies


@contextlib.contextmanager
def _explaining_faults(result: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        hint = " Try it with sudo." if isinstance(error, PermissionError) else ""
        raise SetupError(f"{result}. {error.filename}: {error.strerror}.{hint}") from None
