"""Samples as Markdown tables."""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from benchmark import snippets

Row = tuple[str, ...]


@dataclass(frozen=True)
class Run:
    isolation: str
    emulated: bool
    host: str
    samples: dict[str, list[float]]

    @property
    def name(self) -> str:
        if self.isolation == "local":
            return "`local`"
        return "Firecracker, emulated" if self.emulated else "Firecracker"

    def p50(self, measure: str) -> float:
        return statistics.median(self.samples[measure])

    def p99(self, measure: str) -> float:
        ordered = sorted(self.samples[measure])
        return ordered[math.ceil(0.99 * len(ordered)) - 1]


def ms(seconds: float) -> str:
    return f"{seconds * 1000:,.{2 if seconds < 0.01 else 1 if seconds < 0.1 else 0}f} ms"


def _table(head: Row, rows: Sequence[Row]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [head, ("---",) * len(head), *rows])


def _targets(run: Run) -> Iterator[Row]:
    def faster(title: str, ours: str, theirs: str, target: float) -> Row:
        ratio = run.p50(theirs) / run.p50(ours)
        measured = f"{ratio:.1f} times faster ({ms(run.p50(ours))} against {ms(run.p50(theirs))})"
        return row(title, f"{target} times faster", measured, ratio >= target)

    def at_most(title: str, ours: str, theirs: str, target: float) -> Row:
        ratio = run.p50(ours) / run.p50(theirs)
        measured = f"{ratio:.2f} times ({ms(run.p50(ours))} against {ms(run.p50(theirs))})"
        return row(title, f"at most {target} times", measured, ratio <= target)

    def row(title: str, target: str, measured: str, met: bool) -> Row:
        return title, run.name, target, measured, "yes" if met else "**no**"

    local = run.isolation == "local"
    yield faster("Pool hit, `_ = 42`", "trivial", "trivial.baseline", 15 if local else 10)
    yield faster("Pool hit, median ordinary case", "ordinary", "ordinary.baseline", 8)
    for kind in ("context", "output", "result"):
        yield at_most(f"Ten times the {kind}", f"{kind}.x10", f"{kind}.x1", 12)
    if local:
        for name in snippets.COMPUTE:
            title = f"Compute against plain CPython: {name}"
            yield at_most(title, f"compute.{name}", f"compute.{name}.baseline", 1.5)
        return
    yield faster("Restore to ready, against our cold boot", "boot.restore", "boot", 8)
    yield at_most("Whole cycle with an empty pool", "cycle", "cycle.baseline", 3)
    memory, idle = run.p50("anonymous_mib"), run.p50("idle_share")
    yield row("Anonymous memory of an idle VM", "at most 12 MiB", f"{memory:.1f} MiB", memory <= 12)
    yield row("An idle pool of four", "under 2% of a core", f"{idle:.1%}", idle < 0.02)


def _latencies(runs: Sequence[Run]) -> list[Row]:
    titles = {
        "floor": "Empty route, the floor",
        "trivial": "Pool hit, `_ = 42`",
        "trivial.http": "… HTTP, auth and the reply",
        "trivial.check": "… parsing and validation",
        "trivial.queue": "… admission",
        "trivial.sandbox": "… taking a sandbox",
        "trivial.run": "… in the sandbox, there and back",
        "trivial.baseline": "Fresh process, `_ = 42`",
        "ordinary": "Pool hit, ordinary cases",
        "ordinary.check": "… parsing and validation",
        "ordinary.run": "… in the sandbox, there and back",
        "ordinary.baseline": "Fresh process, ordinary cases",
        "burst": "Four requests at once, to a pool of four",
        "cycle": "Whole cycle with an empty pool",
    }
    rows = [
        (title, *(f"{ms(run.p50(name))} / {ms(run.p99(name))}" for run in runs))
        for name, title in titles.items()
    ]
    return [
        *rows,
        (
            "Start to ready, for a refill",
            *(f"{ms(r.p50('restore.p50'))} / {ms(r.p50('restore.p99'))}" for r in runs),
        ),
        ("Sustained runs a second", *(f"{run.p50('runs_per_second'):.2f}" for run in runs)),
        ("Bytes written to disk for each run", *(f"{run.p50('disk_bytes'):,.0f}" for run in runs)),
    ]


def _monty(run: Run) -> str:
    ran = f"{len(run.samples['ordinary.monty'])} of {len(snippets.ordinary())}"
    titles = {"trivial": "`_ = 42`", "ordinary": f"Ordinary cases, of which Monty ran {ran}"}
    titles |= {f"compute.{name}": f"Compute: {name}" for name in snippets.COMPUTE}
    rows: list[Row] = [
        (
            title,
            ms(run.p50(name)),
            ms(run.p50(f"{name}.monty")) if run.samples[f"{name}.monty"] else "fails",
        )
        for name, title in titles.items()
    ]
    return _table(("p50", run.name, "Monty"), rows)


def markdown(runs: Sequence[Run]) -> str:
    targets = [row for run in runs for row in _targets(run)]
    parts = [
        "".join(
            f"- {run.name}: {run.host}; {len(run.samples['trivial'])} rounds.\n" for run in runs
        ),
        _table(("Measure (p50)", "Where", "Target", "Measured", "Met"), targets),
        _table(("p50 / p99", *(run.name for run in runs)), _latencies(runs)),
        *(_monty(run) for run in runs if run.samples.get("trivial.monty")),
    ]
    return "\n".join(parts)
