"""homeiq-executor tools"""

import sys
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Column, Table

from homeiq_executor.errors import SetupError
from homeiq_executor.settings import load_settings
from homeiq_executor.tools.callers import OPERATOR

app = typer.Typer(no_args_is_help=True)


@app.callback()
def _group() -> None:
    """Review the tools that code may call."""


@app.command()
def check(
    file: Annotated[Path | None, typer.Argument(help="The default is TOOLS_FILE.")] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on a warning too.")] = False,
) -> None:
    """Check a tools file, warn of risky definitions, and show which caller may call what.

    It reads secrets as the service does, and connects to nothing.
    Exit status: 0 usable, 1 warnings with --strict, 3 unusable.
    """
    from homeiq_executor.tools.config import review, toolfile

    settings = load_settings()
    if (path := file or settings.tools_file) is None:
        raise SetupError("Name a tools file, or set TOOLS_FILE.")
    content = toolfile.read(path, settings)
    headings = ("Caller", "Tool", "Kind", "Effect", "Through")
    table = Table(*(Column(heading, overflow="fold") for heading in headings), box=None)
    for caller in (OPERATOR, *content.callers.values()):
        rows: list[tuple[str, ...]] = [
            (name, tool.kind, tool.effect, routes)
            for name, tool in content.tools.items()
            if (routes := review.access(caller, name, tool))
        ]
        for row in rows or [("(none)",)]:
            table.add_row(caller.name, *row)
    Console(width=None if sys.stdout.isatty() else 250).print(table)
    warnings = list(review.warnings(content))
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)
    print(f"\n{path} is usable. Tools: {len(content.tools)}. Warnings: {len(warnings)}.")
    if not settings.enable_mcp_network_tools:
        print("No call is made until ENABLE_MCP_NETWORK_TOOLS is true.")
    raise typer.Exit(1 if strict and warnings else 0)
