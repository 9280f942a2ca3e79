"""homeiq-executor doctor"""

from typing import Annotated

import typer

from homeiq_executor.settings import load_settings

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object for each check.")]


def doctor(as_json: AsJson = False) -> None:
    """Check this host for the backend in use, down to running code. Exits with 1 if a check fails.

    With Firecracker, that needs root.
    """
    from homeiq_executor.checks.doctor import examine
    from homeiq_executor.checks.findings import report

    raise typer.Exit(0 if report(examine(load_settings()), as_json=as_json) else 1)
