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
    rounds: int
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
    """A row for each target whose part was measured."""

    def faster(title: str, ours: str, target: float, theirs: str = "") -> Iterator[Row]:
        if run.samples.get(ours):
            mine, other = run.p50(ours), run.p50(theirs or f"{ours}.baseline")
            measured = f"{other / mine:.1f} times faster ({ms(mine)} against {ms(other)})"
            yield row(title, f"{target} times faster", measured, other / mine >= target)

    def at_most(title: str, ours: str, target: float, theirs: str = "") -> Iterator[Row]:
        if run.samples.get(ours):
            mine, other = run.p50(ours), run.p50(theirs or f"{ours}.baseline")
            measured = f"{mine / other:.2f} times ({ms(mine)} against {ms(other)})"
            yield row(title, f"at most {target} times", measured, mine / other <= target)

    def under(title: str, ours: str, target: float, form: str) -> Iterator[Row]:
        if run.samples.get(ours):
            value = run.p50(ours)
            yield row(title, f"at most {form.format(target)}", form.format(value), value <= target)

    def row(title: str, target: str, measured: str, met: bool) -> Row:
        return title, run.name, target, measured, "yes" if met else "**no**"

    local = run.isolation == "local"
    yield from at_most("Whole cycle with an empty pool", "cycle", 0.5 if local else 1.0)
    yield from faster("Pool hit, `_ = 42`", "trivial", 25 if local else 20)
    yield from faster("Pool hit, median ordinary case", "ordinary", 18 if local else 12)
    yield from faster("Pool hit, a small pandas groupby", "groupby", 25 if local else 15)
    yield from faster("Pool hit, a line chart as PNG", "chart", 4)
    yield from at_most("Fifty tool calls, against warm CPython", "calls", 2)
    yield from at_most("A week's readings drawn, against warm CPython", "week", 1.25)
    yield from at_most("The same from Home Assistant, by `home.history`", "history", 1.25)
    if run.samples.get("trigger"):
        mine, other = run.p50("trigger"), run.p50("trigger.baseline")
        measured = f"{ms(mine - other)} more ({ms(mine)} against {ms(other)})"
        title = "From a change of state to a program's write, against an automation"
        yield row(title, "at most 25 ms more", measured, mine - other <= 0.025)
    yield from under(
        "99 more armed programs, as a share of a core", "trigger.idle", 0.001, "{:.2%}"
    )
    yield from at_most("Fifty `home.state` calls, against fifty REST reads", "states", 4)
    yield from at_most("The same with 5,000 entities of 41,000 registered", "many.states", 4)
    yield from at_most("There, `entities(area=…)` against `get_states`", "many.area", 1, "many.all")
    yield from at_most("There, planning a write against `get_states`", "many.plan", 1, "many.all")
    yield from under("There, the controller's peak memory", "many.mib", 300, "{:.0f} MiB")
    yield from under("There, the idle controller's share of a core", "many.idle", 0.02, "{:.1%}")
    stall = "Longest wait of `/ready` beside a 4 MiB context, against `json.loads`"
    yield from at_most(stall, "large.ready", 0.5, "large.baseline")
    yield from under("An idle VM's own memory", "anonymous_mib", 4, "{:.1f} MiB")
    yield from under("The same with packages", "packages_mib", 17, "{:.1f} MiB")
    for kind in ("context", "output", "result"):
        yield from at_most(f"Ten times the {kind}", f"{kind}.x10", 12, f"{kind}.x1")
    for name in snippets.COMPUTE:
        yield from at_most(f"Compute against plain CPython: {name}", f"compute.{name}", 1.5)
    yield from faster("Restore to ready, against our cold boot", "boot.restore", 8, "boot")
    if not local and run.samples.get("sustained.baseline"):
        ours, theirs = run.p50("sustained"), run.p50("sustained.baseline")
        measured = f"{ours / theirs:.2f} times ({ours:.2f} against {theirs:.2f})"
        title = "Sustained runs a second, against fresh processes in a row"
        yield row(title, "at least 0.75 times", measured, ours / theirs >= 0.75)
    if not local:
        yield from under("An idle pool of four, as a share of a core", "idle_share", 0.02, "{:.1%}")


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
        "ten": "Ten calls in a row, in all",
        "cycle": "Whole cycle with an empty pool",
        "cycle.spare": "… and until the next jailed process stands ready",
        "calls": "Fifty tool calls in a row",
        "week": "A week's readings from a tool, resampled and drawn",
        "month": "A month's CSV, summed by pandas",
    }
    rates = {
        "sustained": ("Sustained runs a second, `_ = 42`", ".2f"),
        "sustained.packages": ("Sustained runs a second, the groupby", ".2f"),
        "sustained.disk": ("Bytes written to disk for each run", ",.0f"),
    }
    taken = runs[0].samples
    rows: list[Row] = [
        (title, *(f"{ms(run.p50(name))} / {ms(run.p99(name))}" for run in runs))
        for name, title in titles.items()
        if name in taken
    ]
    if "restore.p50" in taken:
        times = (f"{ms(run.p50('restore.p50'))} / {ms(run.p50('restore.p99'))}" for run in runs)
        rows.append(("Start to ready, for a refill", *times))
    return rows + [
        (title, *(format(run.p50(name), form) for run in runs))
        for name, (title, form) in rates.items()
        if name in taken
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
        "".join(f"- {run.name}: {run.host}; {run.rounds} rounds.\n" for run in runs),
        _table(("Measure (p50)", "Where", "Target", "Measured", "Met"), targets),
        _table(("p50 / p99", *(run.name for run in runs)), _latencies(runs)),
        *(
            _monty(run)
            for run in runs
            if run.samples.get("trivial.monty") and "trivial" in run.samples
        ),
    ]
    return "\n".join(parts)
