"""The `homeiq-executor` command."""

import sys

import typer

from homeiq_executor import __version__
from homeiq_executor.commands import (
    approvals,
    build,
    callers,
    checks,
    connect,
    programs,
    run,
    status,
    store,
    tools,
)
from homeiq_executor.errors import SetupError
from homeiq_executor.settings import load_settings

EXIT_SETUP = 3


def _version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


def _options(
    _: bool = typer.Option(False, "--version", callback=_version, help="Print the version."),
) -> None:
    """Run model-written Python in throw-away Firecracker microVMs."""


def serve(triggers: bool = typer.Option(True, help="Let programs run by themselves.")) -> None:
    """Serve the HTTP API until SIGTERM, with settings from the environment or .env."""
    from homeiq_executor import service

    service.serve(load_settings(), triggers=triggers)


def main() -> None:
    app = typer.Typer(
        callback=_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    app.command()(connect.connect)
    app.command()(serve)
    app.command()(run.run)
    app.command()(status.status)
    app.command()(build.build)
    app.command()(build.bundle)
    app.command()(checks.doctor)
    app.command()(checks.verify)
    app.add_typer(approvals.app, name="approvals")
    app.add_typer(callers.app, name="callers")
    app.add_typer(programs.app, name="programs")
    app.add_typer(store.app, name="store")
    app.add_typer(tools.app, name="tools")
    try:
        app(prog_name="homeiq-executor")
    except SetupError as error:
        print(f"homeiq-executor: {error}", file=sys.stderr)
        sys.exit(EXIT_SETUP)
