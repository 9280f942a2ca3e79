"""Reaching a running service from a command."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from homeiq_executor.commands import showing
from homeiq_executor.commands.deployed import Deployed
from homeiq_executor.errors import SetupError
from homeiq_executor.settings import Settings

if TYPE_CHECKING:  # Every command imports this module, and most need no client.
    from homeiq_executor.client import Client

CALLER, ADMIN = "EXECUTOR_API_TOKEN", "ADMIN_TOKEN"
OWNER = "ADMIN_TOKEN if it is set, or else EXECUTOR_API_TOKEN"
REFUSED_INPUT = (400, 413, 422)
_REPLY_SECONDS = 30
Url = Annotated[
    str | None, typer.Option(help="By default, this house's NUC, or SERVICE_HOST and SERVICE_PORT.")
]


@contextlib.contextmanager
def connect(
    url: str | None, settings: Settings, token_name: str = CALLER, timeout: float = _REPLY_SECONDS
) -> Iterator["Client"]:
    """To `url`, or else to the host that has this folder's house, or else to our own service."""
    from homeiq_executor.client import Client

    deployed = None if url else Deployed.read()
    tokens = deployed.tokens if deployed else settings.secrets
    if token_name == OWNER:
        token_name = ADMIN if ADMIN in tokens else CALLER
    if token_name not in tokens:
        raise SetupError(f"Set {token_name} to the service's token.")
    with contextlib.ExitStack() as stack:
        url = stack.enter_context(deployed.reached()) if deployed else url or settings.own_url
        try:
            client = Client(url, tokens[token_name], timeout=timeout)
        except ValueError as error:
            raise SetupError(str(error)) from None
        yield stack.enter_context(client)


@contextlib.contextmanager
def asking(url: str | None, settings: Settings, token_name: str) -> Iterator["Client"]:
    """Exits with 1 for what is missing or has changed, 2 for refused input, and otherwise 3."""
    from homeiq_executor.client import ExecutorError

    with connect(url, settings, token_name) as client:
        try:
            yield client
        except ExecutorError as error:
            if error.status in (403, 404, 409):
                showing.stop(error.detail, showing.EXIT_FAILED)
            if error.status in REFUSED_INPUT:
                showing.stop(error.detail, showing.EXIT_REFUSED)
            raise SetupError(str(error)) from None
