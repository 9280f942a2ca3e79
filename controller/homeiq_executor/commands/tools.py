"""homeiq-executor tools"""

import asyncio
import sys
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Column, Table

from homeiq_executor.errors import SetupError
from homeiq_executor.settings import load_settings
from homeiq_executor.system import textfiles
from homeiq_executor.tools.callers import OPERATOR

app = typer.Typer(no_args_is_help=True)


@app.callback()
def _group() -> None:
    """Draft and review the tools that code may call."""


@app.command()
def check(
    file: Annotated[Path | None, typer.Argument(help="The default is TOOLS_FILE.")] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on a warning too.")] = False,
    connect: Annotated[
        bool, typer.Option("--connect", help="Try each upstream. No write tool is called.")
    ] = False,
) -> None:
    """Check a tools file, warn of risky definitions, and show which caller may call what.

    It reads secrets as the service does, and connects to nothing without --connect.
    Exit status: 0 usable, 3 unusable, and 1 for a command whose program is missing, a warning
    with --strict, or a failure with --connect.
    """
    from homeiq_executor.checks.doctor import phones
    from homeiq_executor.toolfile import probing, reading, review

    settings = load_settings()
    if (path := file or settings.tools_file) is None:
        raise SetupError("Name a tools file, or set TOOLS_FILE.")
    content = reading.read(path, settings)
    headings = ("Caller", "Tool", "Kind", "Effect", "Through")
    table = Table(*(Column(heading, overflow="fold") for heading in headings), box=None)
    for caller in (OPERATOR, *content.callers.values()):
        rows: list[tuple[str, ...]] = [
            (name, tool.kind, tool.effect, f"{routes}; {tool.asks} asks" if tool.asks else routes)
            for name, tool in content.tools.items()
            if (routes := review.access(caller, name, tool))
        ]
        for row in rows or [("(none)",)]:
            table.add_row(caller.name, *row)
    Console(width=None if sys.stdout.isatty() else 250).print(table)
    probes = asyncio.run(probing.probe_all(content, settings)) if connect else []
    warnings = [*review.warnings(content), *probing.warnings(probes, settings)]
    missing: list[str] = []
    for certain, text in review.missing_programs(content, settings):
        (missing if certain else warnings).append(text)
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)
    for problem in missing:
        print(f"error: {problem}", file=sys.stderr)
    verdict = "names programs that are missing" if missing else "is usable"
    print(f"\n{path} {verdict}. Tools: {len(content.tools)}. Warnings: {len(warnings)}.")
    if not settings.enable_mcp_network_tools:
        print("No call is made until ENABLE_MCP_NETWORK_TOOLS is true.")
    failed = sum(not probe.works for probe in probes)
    if connect:
        print()
        for probe in probes:
            print(f"{'ok' if probe.works else 'fail':<5}{probe.tool}: {probe.finding}")
        for finding in (more := phones(settings, content.tools.values())):
            print(f"{finding.status:<5}approvals on a phone: {finding.detail}")
            failed += finding.status == "fail"
        for probe in probes:
            if probe.unasked:
                print(f"\n{probe.tool} works these switches and covers without asking.")
                print("Put any that opens or guards something under `ask`:")
                print(*(f"  {name}" for name in probe.unasked), sep="\n")
        print(f"\nTried: {len(probes) + len(more)}. Failed: {failed}.")
    raise typer.Exit(1 if failed or missing or (strict and warnings) else 0)


@app.command("import")
def import_(
    document: Annotated[
        str | None, typer.Argument(help="An OpenAPI 3 file, in JSON or YAML.")
    ] = None,
    namespace: Annotated[str, typer.Option(help="The module that code imports.")] = "api",
    url: Annotated[
        str | None, typer.Option(help="Where the API is. The default is the document's server.")
    ] = None,
    mcp: Annotated[
        str | None, typer.Option(metavar="URL", help="An MCP server, in place of a document.")
    ] = None,
    header: Annotated[
        list[str] | None,
        typer.Option(help="For --mcp, such as 'Authorization: Bearer ${TOKEN}'. May be repeated."),
    ] = None,
) -> None:
    """Print a draft tools file for an OpenAPI document or an MCP server. Secrets are variables.

    Only --mcp connects, to read the server's list. Exit status: 0 drafted, 3 unusable.
    """
    from homeiq_executor.importer import mcp_draft
    from homeiq_executor.importer.drafts import Unusable
    from homeiq_executor.importer.openapi.draft import draft
    from homeiq_executor.toolfile import reading

    if bool(document) == bool(mcp):
        raise SetupError("Name an OpenAPI file, or give --mcp URL, but not both.")
    if (mcp and url) or (document and header):
        raise SetupError("--url goes with an OpenAPI file, and --header with --mcp.")
    if document and document.startswith(("http://", "https://")):
        raise SetupError(
            "Save the document first, as with curl -o openapi.json, and name the file. "
            "For an MCP server, use --mcp."
        )
    try:
        reading.tool_name(f"{namespace}.{'x' * 66}")  # As long as a drafted name can be
    except ValueError as error:
        raise SetupError(f"--namespace {namespace}: {error}") from None
    try:
        if mcp:
            made = asyncio.run(mcp_draft.draft(mcp, header or [], namespace))
        else:
            made = draft(textfiles.read_text(Path(str(document))), namespace, url)
    except Unusable as error:
        raise SetupError(f"{document or '--mcp'}: {error}") from None
    sys.stdout.buffer.write(made.text().encode())  # A tools file is UTF-8, whatever the locale.
    for warning in made.warnings():
        print(f"warning: {warning}", file=sys.stderr)
