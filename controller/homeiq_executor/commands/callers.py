"""homeiq-executor callers"""

import contextlib
import os
import re
import secrets
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from homeiq_executor.commands import chat_clients, remote, showing
from homeiq_executor.commands.deployed import Deployed
from homeiq_executor.errors import SetupError
from homeiq_executor.settings import Settings, load_settings
from homeiq_executor.tools import variables
from homeiq_executor.tools.callers import Caller, covers

if TYPE_CHECKING:  # Every command imports this module, and the tools' libraries are slow to import.
    from homeiq_executor.toolfile.reading import ToolsFile

app = typer.Typer(no_args_is_help=True)
_Name = Annotated[str, typer.Argument(metavar="NAME", help="As runs and questions will show it.")]
_NEW_TOOLS_FILE = Path("tools.yaml")


@app.callback()
def _group() -> None:
    """Give each model or app a token of its own. Run it in the clone, or with sudo on the NUC.

    Exit status: 0 done, 1 the name is taken or unknown, or a removed token still works, 3 unusable.
    """


@app.command()
def add(
    name: _Name,
    read_only: Annotated[
        bool, typer.Option("--read-only", help="Grant no write and no program.")
    ] = False,
    client: Annotated[
        str | None, typer.Option(help=f"One of {', '.join(chat_clients.CLIENTS)}.")
    ] = None,
    url: Annotated[
        str | None, typer.Option(help="The service's address, as that client reaches it.")
    ] = None,
) -> None:
    """Make a token with its own grant, and print the settings for a client."""
    from homeiq_executor.toolfile import editing, reading

    settings = load_settings()
    instructions = chat_clients.named(client or name, required=bool(client))
    deployed = _deployed(settings)
    served = _as_served_by(deployed, settings) if deployed else settings
    address = chat_clients.address_of(url, served)
    try:
        reading.caller_name(name)
    except ValueError as error:
        raise SetupError(f"{name!r}: {error}") from None
    path, file = _edited_path(settings), _read(settings)
    if any(caller.name == name for caller in file.callers.values()):
        showing.stop(f"There is a caller {name} already. Remove it first.", showing.EXIT_FAILED)
    caller = _with_a_grant(name, file, read_only)
    editor = editing.ToolsEditor(path)
    entry = {"token": caller.token, "tools": list(caller.grants), "programs": list(caller.programs)}
    if settings.callers_file:
        editor.set(("callers", name), entry)
        editing.save(editor)
    else:
        # A name that was never used: a service's environment may hold an old value, and would win.
        variable = re.sub(r"\W", "_", f"CALLER_{name}_{secrets.token_hex(2)}").upper()
        env = editing.EnvEditor()
        env.set(variable, caller.token)
        if not settings.tools_file:
            env.set("TOOLS_FILE", str(path))
        editor.set(("callers", name), entry | {"token": f"${{{variable}}}"})
        editing.save(env, editor)

    print(f"Added {_described(caller, file)}")
    if not file.tools:
        print("There are no tools yet. Once the house is connected, remove it and add it again.")
    if not read_only and (left_out := [tool for tool in file.tools if tool not in caller.grants]):
        print(f"Left out, since they would never ask: {', '.join(left_out)}. Add any in {path}.")
    if deployed:
        print(f"The house is on {deployed.host}. The token works once you run:")
        print(f"  {deployed.command}")
    else:
        print(_after_adding(settings, caller.token))
    print(f"\n{instructions(chat_clients.Connection(address, caller.token, settings))}")
    if note := chat_clients.note_on(
        address, served, on_a_nuc=bool(deployed or settings.callers_file)
    ):
        print(f"\n{note}")


@app.command("list")
def list_() -> None:
    """Show each caller and what it may do. No token is shown."""
    settings = load_settings()
    file = _read(settings)
    described = [_described(caller, file) for caller in file.callers.values()]
    if deployed := _deployed(settings):
        print(*described or ["This folder has no callers."], _on_the_nuc(deployed), sep="\n")
    else:
        print("\n".join(described) or "There are no callers yet.")


@app.command()
def remove(name: _Name) -> None:
    """Delete a caller and its token."""
    from homeiq_executor.toolfile import editing

    settings = load_settings()
    editor, deployed = editing.ToolsEditor(_edited_path(settings)), _deployed(settings)
    if not isinstance(entry := editor.get("callers", name), dict):
        if any(caller.name == name for caller in _read(settings).callers.values()):
            showing.stop(
                f"{name} came with a deployment, and the next one would bring it back. Run this "
                "command in the clone, and then scripts/deploy.",
                showing.EXIT_FAILED,
            )
        where = f" in this folder. {_on_the_nuc(deployed)}" if deployed else "."
        showing.stop(f"There is no caller {name}{where}", showing.EXIT_FAILED)
    written, token = str(entry.get("token", "")), ""
    with contextlib.suppress(ValueError):  # Its variable may be unset.
        token = variables.Variables().fill(written)
    editor.remove(("callers", name))
    env = editing.EnvEditor()
    for variable in set(variables.names_in(written)) - set(variables.names_in(editor.text)):
        if variable.lower() not in Settings.model_fields:
            env.remove(variable)
    if not editor.get():  # The service refuses a file with nothing in it.
        editor.set(("version",), 1)
    editing.save(editor, env)

    print(f"Removed {name}.")
    if deployed:
        still = f"{deployed.host} accepts the token until you run: {deployed.command}"
        showing.stop(still, showing.EXIT_FAILED)
    accepted, problem = _reload_and_try(settings, token)
    if accepted or problem:
        still = f"{problem}The running service may accept the token until you restart it."
        showing.stop(still, showing.EXIT_FAILED)
    if accepted is None:
        print(f"No service answers at {settings.own_url}. A NUC needs scripts/deploy.")
    else:
        print("The running service refuses the token.")


def _deployed(settings: Settings) -> Deployed | None:
    """The NUC that has this folder's house, unless the command runs as that NUC's own."""
    return None if settings.callers_file else Deployed.read()


def _on_the_nuc(deployed: Deployed) -> str:
    return f"For callers that were added on {deployed.host}, run this command there, with sudo."


def _edited_path(settings: Settings) -> Path:
    if (path := settings.callers_file) and not os.access(path, os.W_OK):
        raise SetupError(f"Cannot write {path}. On a NUC, run the command with sudo.")
    return path or settings.tools_file or _NEW_TOOLS_FILE


def _read(settings: Settings) -> "ToolsFile":
    from homeiq_executor.toolfile import reading

    not_yet_set = not settings.tools_file and not settings.callers_file and _NEW_TOOLS_FILE.exists()
    return reading.read(_NEW_TOOLS_FILE if not_yet_set else settings.tools_file, settings)


def _with_a_grant(name: str, file: "ToolsFile", read_only: bool) -> Caller:
    """Every read, and each write that is under the owner's rules for approval.

    The grant has exact names, since a glob would let a request to /execute list any write in it.
    """
    grants = tuple(
        tool_name
        for tool_name, tool in file.tools.items()
        if tool.effect == "read" or (tool.asks and not read_only)
    )
    return Caller(name, grants, () if read_only else ("*",), secrets.token_hex(24))


def _described(caller: Caller, file: "ToolsFile") -> str:
    granted = [item for item in file.tools.items() if covers(caller.grants, item[0])]
    may = {
        "reads": [name for name, tool in granted if tool.effect == "read"],
        "writes": [name for name, tool in granted if tool.effect == "write"],
        "programs": ["all" if name == "*" else name for name in caller.programs],
    }
    lines = (f"  {kind}: {', '.join(names) or 'none'}" for kind, names in may.items())
    return "\n".join([caller.name, *lines])


def _as_served_by(deployed: Deployed, settings: Settings) -> Settings:
    by_name = deployed.address in chat_clients.EVERY_ADDRESS and deployed.host != "localhost"
    host = deployed.host if by_name else deployed.address
    there = {"service_host": host, "service_port": deployed.port, "public_url": deployed.public_url}
    return settings.model_copy(update=there)


def _after_adding(settings: Settings, token: str) -> str:
    accepted, problem = _reload_and_try(settings, token)
    if accepted is None:
        return f"No service answers at {settings.own_url}. The token works once it starts."
    if accepted:
        return "The running service accepts the token."
    return f"{problem}Restart the service, so that it accepts the token."


def _reload_and_try(settings: Settings, token: str) -> tuple[bool | None, str]:
    """Have the service on this computer read its files again.

    Returns whether it then accepts the token, or None if no service answers, and a line on why it
    did not reload.
    """
    from homeiq_executor.client import Client, ExecutorError

    problem = ""
    try:
        with remote.connect(settings.own_url, settings, remote.ADMIN) as admin:
            admin.reload()
    except (SetupError, ExecutorError) as error:
        problem = f"The service could not be told: {str(error).rstrip('.')}.\n"
    try:
        with Client(settings.own_url, token) as client:
            client.tools()
    except ExecutorError as error:
        if error.status is None:
            return None, ""
        if error.status != 401:
            problem = f"The token could not be tried: the service answered {error.status}.\n"
        return False, problem
    return True, problem
