"""homeiq-executor connect"""

from typing import Annotated

import typer

from homeiq_executor.commands import showing
from homeiq_executor.errors import SetupError


def connect(
    url: Annotated[
        str | None, typer.Argument(help="Home Assistant's address, as your browser shows it.")
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="The module that code imports; `home` for the first house.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Take each suggested answer.")] = False,
    token_stdin: Annotated[
        bool, typer.Option("--token-stdin", help="Read the token from standard input; as --yes.")
    ] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Take back what `connect` made.")] = False,
) -> None:
    """Connect a Home Assistant: make its users, and write tools.yaml and .env in this folder.

    It says what it will change before it does. Exit status: 0 done, 1 declined, 3 failed.
    """
    from homeiq_executor.commands.connect import dialogue, setup, undoing

    if url and undo:
        raise SetupError("--undo takes no address. For a second house, give its --name.")
    showing.use_utf8()
    owner = dialogue.Dialogue(yes=yes or token_stdin, token_stdin=token_stdin)
    if undo:
        undoing.undo(name, owner)
    else:
        setup.set_up(url, name, owner)
