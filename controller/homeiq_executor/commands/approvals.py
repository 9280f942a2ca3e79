"""homeiq-executor approvals"""

import json
from datetime import UTC, datetime
from typing import Annotated

import typer

from homeiq_executor.commands import remote, showing
from homeiq_executor.display import visible
from homeiq_executor.schemas import Approval, EndedApproval
from homeiq_executor.settings import load_settings

app = typer.Typer(no_args_is_help=True)
_Id = Annotated[str, typer.Argument(metavar="ID", help="As `approvals list` shows it.")]
_CALLS = {
    "sending": "the call is being sent",
    "sent": "the call was sent",
    "failed": "the call failed, and may still have taken effect",
    "not_sent": "the call was not sent",
}


@app.callback()
def _group() -> None:
    """List and decide the calls that wait for the owner, with ADMIN_TOKEN.

    Exit status: 0 done, 1 that call waits no longer, 3 no answer or a refused token.
    """


@app.command("list")
def list_(
    url: remote.Url = None,
    ended: Annotated[bool, typer.Option("--ended", help="What became of past questions.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print /approvals.")] = False,
) -> None:
    """Show each call that waits, with exactly what it will send."""
    with remote.asking(url, load_settings(), remote.ADMIN) as client:
        approvals = client.ended_approvals() if ended else client.approvals()
    if as_json:
        print(json.dumps([approval.model_dump() for approval in approvals], indent=2))
    else:
        nothing = "No question has ended lately." if ended else "Nothing waits."
        print("\n".join(map(_described, approvals)) or nothing)


@app.command()
def approve(approval_id: _Id, url: remote.Url = None) -> None:
    """Let one call be made."""
    _decide(approval_id, url, approve=True)
    print("Approved.")


@app.command()
def deny(approval_id: _Id, url: remote.Url = None) -> None:
    """Refuse one call. The code gets a ToolError."""
    _decide(approval_id, url, approve=False)
    print("Denied.")


def _decide(approval_id: str, url: str | None, *, approve: bool) -> None:
    from homeiq_executor.client import NotRun

    with remote.asking(url, load_settings(), remote.ADMIN) as client:
        try:
            client.decide(approval_id, approve=approve)
        except NotRun:
            for one in client.ended_approvals():
                if one.id == approval_id:
                    late = f"No such call waits any more:\n{_described(one)}"
                    showing.stop(late, showing.EXIT_FAILED)
            raise


def _described(approval: Approval) -> str:
    if isinstance(approval, EndedApproval):
        by = f" by {approval.by}" if approval.by else ""
        why = f" ({approval.error})" if approval.error else ""
        state = f"{approval.state}{by}; {_CALLS[approval.call]}{why}"
    else:
        left = (datetime.fromisoformat(approval.expires) - datetime.now(UTC)).total_seconds()
        state = f"{max(left, 0):.0f} s left"
    program = f" in the program {approval.program}" if approval.program else ""
    head = f"{approval.id}  {approval.tool}, for {approval.caller}{program}, {state}"
    lines = [visible(head), showing.as_json_line(approval.arguments), visible(approval.why or "")]
    return "\n    ".join(filter(None, lines))
