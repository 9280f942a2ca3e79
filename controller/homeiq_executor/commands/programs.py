"""homeiq-executor programs"""

import contextlib
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from homeiq_executor.commands import programfile, remote, reviewing, run, showing, standin
from homeiq_executor.display import visible
from homeiq_executor.errors import SetupError
from homeiq_executor.schemas import Program, ProgramVersion
from homeiq_executor.settings import load_settings
from homeiq_executor.system import textfiles
from homeiq_executor.tools.failures import CallRefused

if TYPE_CHECKING:
    from homeiq_executor.client import Client

app = typer.Typer(no_args_is_help=True)
_Name = Annotated[str, typer.Argument(metavar="NAME")]
_Hash = Annotated[
    str | None, typer.Option(metavar="HASH", help="Only the version with this hash, unasked.")
]


@app.callback()
def _group() -> None:
    """Keep programs on a service, and run them again.

    `run` uses EXECUTOR_API_TOKEN. The others use ADMIN_TOKEN where it is set.

    Exit status: 0 done, 1 failed, missing or changed, 2 refused input, 3 no answer or a bad token.
    """
    showing.use_utf8()


@contextlib.contextmanager
def _asking(url: str | None, token: str = remote.OWNER) -> Iterator["Client"]:
    with standin.unless_served(url), remote.asking(url, load_settings(), token) as client:
        yield client


@app.command("list")
def list_(url: remote.Url = None, as_json: run.AsJson = False) -> None:
    """Show each program, and whether a proposal waits."""
    with _asking(url) as client:
        programs = client.programs()
    if as_json:
        print(json.dumps([program.model_dump() for program in programs], indent=2))
        return
    for program in programs:
        print(reviewing.summary(program))
    if not programs:
        print("There are no programs.")


@app.command()
def show(
    name: _Name,
    proposal: Annotated[bool, typer.Option("--proposal", help="The version that waits.")] = False,
    url: remote.Url = None,
    as_json: run.AsJson = False,
) -> None:
    """Print a program as the file that `save` takes."""
    with _asking(url) as client:
        program = client.program(name)
    if as_json:
        print(program.model_dump_json(indent=2))
        return
    version = _proposal_of(program) if proposal or not program.active else program.active
    print(reviewing.heading(program, version), file=sys.stderr)
    text = programfile.write(version.model_dump())
    print(reviewing.escaped(text) if sys.stdout.isatty() else text, end="")


@app.command()
def save(
    file: Annotated[Path, typer.Argument(help="Python, with or without a program's header.")],
    name: Annotated[str | None, typer.Option(help="By default, the file's own.")] = None,
    description: Annotated[str | None, typer.Option(help="In place of the header's.")] = None,
    tool: Annotated[
        list[str] | None, typer.Option(help="A tool that it calls, in place of the header's.")
    ] = None,
    schema: Annotated[
        Path | None, typer.Option("--input", help="A file with its arguments' JSON Schema.")
    ] = None,
    propose: Annotated[bool, typer.Option("--propose", help="Use EXECUTOR_API_TOKEN.")] = False,
    url: remote.Url = None,
) -> None:
    """Save a program. With ADMIN_TOKEN it is active at once, and otherwise it awaits approval."""
    from homeiq_executor.client import NotRun

    with run.reading_input():
        try:
            fields = programfile.parse(text := textfiles.read_text(file))
        except ValueError as error:
            raise SetupError(f"{file}, {error}") from None
        flags = {"description": description, "tools": tool}
        fields |= {key: value for key, value in flags.items() if value}
        if schema:
            fields["input"] = run.read_object(schema)
        if "description" not in fields:
            raise SetupError(f"{file} has no header with a description: pass --description TEXT")
    with _asking(url, remote.CALLER if propose else remote.OWNER) as client:
        try:
            saved = client.save_program(name or file.stem, **fields)
        except NotRun as refusal:
            header = len(text.splitlines()) - len(fields["code"].splitlines())
            if header and refusal.status in (400, 422):
                print(
                    f"[Any line number leaves out the {header} lines of the header]",
                    file=sys.stderr,
                )
            raise
        print(f"{saved.name} is {saved.status}: {saved.sha256}")
        if saved.when_text and saved.status == "active":
            _show_running(client.program(saved.name))


@app.command("run")
def run_(
    name: _Name,
    arg: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="An argument; repeatable.")
    ] = None,
    arguments: Annotated[Path | None, typer.Option(help="A file with a JSON object.")] = None,
    attached: run.Attached = None,
    out: run.Out = None,
    purpose: run.Purpose = None,
    dry_run: run.DryRun = False,
    triggered: Annotated[
        bool, typer.Option("--triggered", help="As if its first trigger had fired.")
    ] = False,
    url: remote.Url = None,
    as_json: run.AsJson = False,
) -> None:
    """Run a program's active version. The output and the exit status are those of `run`."""
    with run.reading_input(as_json=as_json):
        given = run.read_object(arguments) if arguments else {}
        files = run.read_files(attached)
        run.make_folder(out)
    if any("=" not in pair for pair in arg or ()):
        raise typer.BadParameter("--arg takes KEY=VALUE, such as days=7")

    def start(client: "Client") -> Any:
        typed = _typed(arg, client.program(name).input) if arg else {}
        options: dict[str, Any] = {"files": files, "purpose": purpose, "dry_run": dry_run}
        if triggered and (version := client.program(name).active):
            options["trigger"] = version.sample_trigger or {}
        return client.stream_program(name, given | typed, **options)

    with standin.unless_served(url):
        reply = run.run_remotely(url, start, as_json=as_json)
    showing.finish(reply, out, as_json=as_json)


@app.command()
def approve(name: _Name, sha256: _Hash = None, url: remote.Url = None) -> None:
    """Show a proposal or a stopped program, ask, and approve exactly what was shown."""
    from homeiq_executor.client import NotRun

    writes = None
    with _asking(url, remote.ADMIN) as client:
        if sha256 is None:
            program = client.program(name)
            stopped = program.status == "stopped" and not program.proposal
            version = program.active if stopped and program.active else _proposal_of(program)
            print(reviewing.for_review(program, version))
            if version.sample_trigger and version is program.proposal:
                with contextlib.suppress(NotRun):  # Approving gives the same cause.
                    print(
                        reviewing.trial(
                            client.try_program(name, version.sha256, trigger=version.sample_trigger)
                        )
                    )
            typer.confirm(f"Approve {name}?", abort=True)
            sha256, writes = version.sha256, version.writes
        client.approve_program(name, sha256, writes)
        print(f"{name} is active: {sha256}")
        _show_running(client.program(name))


@app.command()
def pause(name: _Name, url: remote.Url = None) -> None:
    """Keep a program from running by itself. It can still be run by hand."""
    with _asking(url, remote.ADMIN) as client:
        print(reviewing.summary(client.pause_program(name)))


@app.command()
def resume(name: _Name, url: remote.Url = None) -> None:
    """Let a paused program run by itself again."""
    with _asking(url, remote.ADMIN) as client:
        print(reviewing.summary(client.resume_program(name)))


@app.command()
def reject(name: _Name, sha256: _Hash = None, url: remote.Url = None) -> None:
    """Drop a proposal. The active version stays."""
    with _asking(url, remote.ADMIN) as client:
        sha256 = sha256 or _proposal_of(client.program(name)).sha256
        client.reject_program(name, sha256)
    print(f"Rejected {sha256}")


@app.command()
def remove(name: _Name, url: remote.Url = None) -> None:
    """Forget a program, with its versions and its state."""
    with _asking(url, remote.ADMIN) as client:
        client.remove_program(name)
    print(f"Removed {name}")


def _show_running(program: Program) -> None:
    for line in reviewing.running(program):
        print(visible(line))


def _proposal_of(program: Program) -> ProgramVersion:
    if not program.proposal:
        showing.stop(f"No proposal for {program.name} waits", showing.EXIT_FAILED)
    return program.proposal


def _typed(pairs: list[str], schema: dict[str, Any]) -> dict[str, Any]:
    """Parse KEY=VALUE pairs. A value is decoded as JSON, unless the schema wants it as text."""
    from homeiq_executor.tools.arguments import fits
    from homeiq_executor.tools.budget import Budget

    arguments: dict[str, Any] = {}
    for pair in pairs:
        key, _, text = pair.partition("=")
        arguments[key] = text
        rule = schema.get("properties", {}).get(key, True)
        if not (isinstance(rule, dict) and rule.get("type") == "string"):
            with contextlib.suppress(ValueError, CallRefused):
                value = json.loads(text)
                if fits(value, rule, schema, Budget()) or not fits(text, rule, schema, Budget()):
                    arguments[key] = value
    return arguments
