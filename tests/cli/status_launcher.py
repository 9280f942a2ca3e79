"""`homeiq-executor status` on its own."""

import sys

import typer

from homeiq_executor.cli import EXIT_SETUP
from homeiq_executor.commands.status import status
from homeiq_executor.errors import SetupError

if __name__ == "__main__":
    del sys.argv[1]
    try:
        typer.run(status)
    except SetupError as error:
        print(f"homeiq-executor: {error}", file=sys.stderr)
        sys.exit(EXIT_SETUP)
