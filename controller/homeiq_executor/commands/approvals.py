"""homeiq-executor approvals"""

import contextlib
import json
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from homeiq_executor.commands.run import connect
from homeiq_executor.errors import SetupError
from homeiq_executor.settings import load_settings
from homeiq_executor.telemetry.display import visible

if TYPE_CHECKING:
    from homeiq_executor.client import Client

app = typer.Typer(no_args_is_help=True)
_REPLY_SECONDS = 30
_Url = Annotated[
    str | None, typer.Option(help="The service; by default, SERVICE_HOST and SERVICE_PORT.")
]
_Id = Annotated[str, typer.Argument(metavar="ID", help="As `approvals list` shows it.")]


@app.callback()
def _group() -> None:
    """List and decide the calls that wait for the owner, with ADMIN_TOKEN.

    Exit status: 0 done, 1 that call waits no longer, 3 no answer or a refused token.
    """


@contextlib.contextmanager
def _as_admin(url: str | None) -> Iterator["Client"]:
    from homeiq_executor.client import ExecutorError

    settings = load_settings()
    with connect(url or settings.own_url, settings, _REPLY_SECONDS, "ADMIN_TOKEN") as client:
        try:
            yield client
        except ExecutorError as error:
            if error.status != 404:
                raise SetupError(str(error)) from None
            typer.echo(str(error), err=True)
            raise typer.Exit(1) from None


@app.command("list")
def list_(
    url: _Url = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print /approvals.")] = False,
) -> None:
    """Show each call that waits, with exactly what it will send."""
    with _as_admin(url) as client:
        waiting = client.approvals()
    if as_json:
        print(json.dumps([approval.model_dump() for approval in waiting], indent=2))
        return
    for approval in waiting:
        left = (datetime.fromisoformat(approval.expires) - datetime.now(UTC)).total_seconds()
        print(f"{approval.id}  {approval.tool}, for {approval.caller}, {max(left, 0):.0f} s left")
        print("   ", visible(json.dumps(approval.arguments, ensure_ascii=False)))
    if not waiting:
        print("Nothing waits.")


@app.command()
def approve(approval_id: _Id, url: _Url = None) -> None:
    """Let one call be made."""
    with _as_admin(url) as client:
        client.decide(approval_id, approve=True)
    print("Approved.")


@app.command()
def deny(approval_id: _Id, url: _Url = None) -> None:
    """Refuse one call. The code gets a ToolError."""
    with _as_admin(url) as client:
        client.decide(approval_id, approve=False)
    print("Denied.")
