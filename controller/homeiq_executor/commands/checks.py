"""homeiq-executor doctor, and homeiq-executor verify"""

from pathlib import Path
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


def verify(
    host: Annotated[
        str | None, typer.Argument(help="As for ssh, with an optional :PORT. None: this host.")
    ] = None,
    ssh_config: Annotated[
        Path | None, typer.Option("--ssh-config", "-F", help="In place of ~/.ssh/config.")
    ] = None,
    ask_password: Annotated[
        bool, typer.Option("--ask-sudo-password", "-K", help="If sudo on the host wants one.")
    ] = False,
    self_test: Annotated[
        bool, typer.Option("--self-test", help="Only run one snippet on this host's service.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Check a deployed host as `doctor` does, then try auth, a run and the limits on its service.

    Exit status: 0 all passed, 1 a check failed, 3 the host could not be reached.
    """
    from homeiq_executor.checks.findings import report
    from homeiq_executor.checks.probes import Probes
    from homeiq_executor.checks.verify import verify_here, verify_remotely

    if host is None:
        settings = load_settings()
        findings = Probes(settings).self_test() if self_test else verify_here(settings)
    elif self_test:
        raise typer.BadParameter("--self-test is for this host alone")
    else:
        password = (
            typer.prompt("sudo password", hide_input=True, err=True) if ask_password else None
        )
        findings = verify_remotely(host, ssh_config, password)
    raise typer.Exit(0 if report(findings, as_json=as_json) else 1)
