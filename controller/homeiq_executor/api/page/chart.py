"""The geometry of the latency chart, in percent, so that it fits any width and its text stays put.

Runs take from a millisecond to half a minute, so the scale is logarithmic. Such a scale has no
zero for a bar to start from, so each run is a dot.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from homeiq_executor.record import Record

_SHORTEST = 1e-4
_FEWEST_COLUMNS = 12


@dataclass(frozen=True)
class Chart:
    lines: list[tuple[float, float]]  # The seconds and y of each power of ten
    dots: list[tuple[Record, float, float]]  # Each run, with its x and y


def latency_chart(runs: Sequence[Record]) -> Chart | None:
    if not runs:
        return None
    powers = [math.log10(max(run.seconds, _SHORTEST)) for run in runs]
    low, high = math.floor(min(powers)), math.floor(max(powers)) + 1
    columns = max(len(runs), _FEWEST_COLUMNS)

    def y(power: float) -> float:
        return round(100 * (high - power) / (high - low), 2)

    return Chart(
        lines=[(10.0**power, y(power)) for power in range(low, high + 1)],
        dots=[
            (run, round(100 * (column + 0.5) / columns, 2), y(power))
            for column, (run, power) in enumerate(
                zip(runs, powers, strict=True), columns - len(runs)
            )
        ],
    )
