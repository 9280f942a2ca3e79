"""homeiq-executor status"""

import contextlib
import json
import time
from typing import TYPE_CHECKING, Annotated

import typer

from homeiq_executor.commands import remote
from homeiq_executor.display import boundary, duration
from homeiq_executor.errors import SetupError
from homeiq_executor.schemas import Health, Percentiles, PoolFigures, PoolReport
from homeiq_executor.settings import load_settings

if TYPE_CHECKING:  # Every command imports this module, and most need neither import.
    from rich.console import RenderableType

    from homeiq_executor.client import Client

_WATCH_SECONDS = 1


def status(
    url: remote.Url = None,
    watch: Annotated[bool, typer.Option("--watch", help="Refresh until Ctrl-C.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print /health and /pool.")] = False,
) -> None:
    """Show the health and the pool of a running service, with EXECUTOR_API_TOKEN.

    Exit status: 0 healthy, 1 degraded or unhealthy, 3 no answer or a refused token.
    """
    from rich.console import Console

    from homeiq_executor.client import ExecutorError

    if watch and as_json:
        raise typer.BadParameter("give --watch or --json, not both")
    with remote.connect(url, load_settings()) as client:
        try:
            if watch:
                with contextlib.suppress(KeyboardInterrupt):
                    _watch(client)
                return
            health, pool = client.health(), client.pool()
        except ExecutorError as error:
            raise SetupError(str(error)) from None
    if as_json:
        print(json.dumps({"health": health.model_dump(), "pool": pool.model_dump()}, indent=2))
    else:
        Console().print(_view(health, pool))
    raise typer.Exit(0 if health.status == "healthy" else 1)


def _watch(client: "Client") -> None:
    """Poll until interrupted, also across a restart of the service. A refused token ends it."""
    from rich.live import Live
    from rich.text import Text

    from homeiq_executor.client import ExecutorError

    with Live(auto_refresh=False, transient=True) as live:
        while True:
            try:
                view = _view(client.health(), client.pool())
            except ExecutorError as error:
                if error.status == 401:
                    raise
                view = Text(str(error), "red")
            if live.console.is_interactive:
                live.update(view, refresh=True)
            else:
                live.console.print(view, "")
            time.sleep(_WATCH_SECONDS)


def _view(health: Health, pool: PoolReport) -> "RenderableType":
    from rich.console import Group
    from rich.table import Column, Table
    from rich.text import Text

    colour = {"healthy": "green", "degraded": "yellow", "unhealthy": "red"}[health.status]
    headline = Text.assemble(
        f"{health.service} is ",
        (health.status, f"bold {colour}"),
        f", up {duration(health.uptime_seconds)}, on {boundary(health.isolation)}",
    )
    table = Table.grid(Column(style="bold", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for label, text in _rows(pool):
        table.add_row(label, Text(text))  # As `Text`, brackets in a failure's cause are not markup.
    return Group(headline, *(Text(problem, colour) for problem in health.problems), "", table)


def _rows(pool: PoolReport) -> list[tuple[str, str]]:
    failure = pool.last_failure
    sandboxes = (f"#{vm.id} {vm.state}, {duration(vm.age_seconds)} old" for vm in pool.vms)
    rows = {
        "Pool": f"{pool.ready} of {pool.target} ready, {pool.starting} starting, "
        f"{pool.busy} busy, {pool.queued} queued",
        "Runs": f"{pool.hits} found a sandbox ready, {pool.misses} waited for one",
        "Packages": pool.packages and _packages(pool.packages),
        "Run time": _spread(pool.run_seconds),
        "Start time": _spread(pool.restore_seconds),
        "Failures": f"{pool.failures}, last at {failure.time}: {failure.cause}" if failure else "0",
        "Snapshot": pool.snapshot_age_seconds and f"{duration(pool.snapshot_age_seconds)} old",
        "Versions": ", ".join(f"{name} {version}" for name, version in pool.versions.items()),
        "Sandboxes": "\n".join(sandboxes),
    }
    return [(label, str(text)) for label, text in rows.items() if text]


def _packages(pool: PoolFigures) -> str:
    state = "loaded" if pool.loaded else "loading" if pool.starting else "not loaded"
    failure = f"; the last failure: {pool.last_failure.cause}" if pool.last_failure else ""
    return (
        f"{state}; {pool.ready} of {pool.target} ready, {pool.busy} busy, "
        f"{pool.hits + pool.misses} runs{failure}"
    )


def _spread(times: Percentiles) -> str:
    if not times.count:
        return "none yet"
    ranks = f"p50 {duration(times.p50)}, p90 {duration(times.p90)}, p99 {duration(times.p99)}"
    return f"{ranks}, of the last {times.count}"
