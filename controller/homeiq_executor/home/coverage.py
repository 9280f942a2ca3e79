"""Which hours a statistic really covers, and its figure for each period. There is no I/O here.

For five-minute rows, "hour" here and in `meters.py` means five minutes.
"""

import itertools
import math
from bisect import bisect_left
from collections.abc import Sequence
from operator import attrgetter
from statistics import fmean
from typing import NamedTuple

import msgspec

from homeiq_executor.home.meters import Meter
from homeiq_executor.home.periods import Question
from homeiq_executor.home.times import Range

ALWAYS = Range(0, 2**32)


class Row(msgspec.Struct, gc=False):
    """As Home Assistant sends it."""

    start: float  # In milliseconds
    change: float | None = None
    mean: float | None = None
    min: float | None = None
    max: float | None = None


class Figure(NamedTuple):
    hours: Range
    change: float | None = None
    mean: float | None = None
    min: float | None = None
    max: float | None = None


class Kind(NamedTuple):
    is_meter: bool
    circular: bool = False  # A mean of angles, as for the wind's direction
    imported: bool = False  # By a supplier's integration, which may give one row for a whole day
    plausible: float = 0  # No change up to this much in an hour is a spike.
    shares_a_column: bool = False  # With another meter, which may count its other tariff


class Coverage(msgspec.Struct):
    step: int
    hours: Range | None  # From its first row to its last, margins included
    lacks: list[Range]  # In order: hours with no figure, or with the figure of other hours too
    spikes: dict[float, float] = {}  # The change in each hour that is implausible
    stands_still: bool = False  # From inside the range to the end of the window, with more to read
    counting: list[float] = []  # The hours in which it counted, if it shares a column

    def lacks_in(self, period: Range) -> list[Range]:
        """An hour belongs to the period in which it starts, also where zones differ by a half."""
        if not self.lacks or self.lacks[-1].end <= period.start:
            return []
        first = bisect_left(self.lacks, period.start + self.step, key=lambda lack: lack.end)
        return self.lacks[first : bisect_left(self.lacks, (period.end,))]

    def figure(self, period: Range, figures: dict[float, Figure], question: Question) -> Figure:
        """The period's figure. It ends early where the rest is lacking."""
        figure, lacks = figures.get(period.start), self.lacks_in(period)
        hours = period
        if question.by_step and self.hours:  # Rows are on UTC's hours, which India's are not.
            start = period.start + (self.hours.start - period.start) % self.step
            hours = Range(start, start + self.step)
        if not figure:  # A meter that lacks nothing was idle.
            counts = self.hours and self.hours.start < period.end and not lacks
            return Figure(hours, 0.0 if counts else None)
        if lacks and lacks[-1].end > figure.hours.end:
            hours = Range(hours.start, figure.hours.end)
        return figure if hours == figure.hours else Figure(hours, *figure[1:])

    def set_beginning(self, first_ever: float) -> None:
        """The very first row follows no gap, unless it holds a meter's whole earlier reading."""
        if self.hours and self.hours.start > first_ever:
            self.spikes.pop(self.hours.start, None)  # It caught up a long gap.
        elif self.hours and first_ever not in self.spikes:
            self.lacks[0] = Range(ALWAYS.start, first_ever)

    def allow_for_turns_with(self, other: "Coverage") -> None:
        """If the two count different tariffs, this one lacks no hour in which the other counted."""
        mine, theirs = self.counting, other.counting
        if not mine or not theirs or mine[-1] <= theirs[0] or theirs[-1] <= mine[0]:
            return
        # A tariff may change in the middle of an hour.
        if len(set(mine).intersection(theirs)) > min(len(mine), len(theirs)) / 4:
            return
        lacks, self.lacks = self.lacks, []
        for start, end in lacks:
            turns = theirs[bisect_left(theirs, start) : bisect_left(theirs, end)]
            turns = sorted(set(turns).difference(mine))
            starts = [start, *(hour + self.step for hour in turns)]
            parts = map(Range, starts, [*turns, end])
            self.lacks += [part for part in parts if part.start < part.end]

    def count_only(self, life: Range) -> None:
        """Outside `life` the meter counts as nothing, and so lacks nothing."""
        clipped = (Range(max(start, life.start), min(end, life.end)) for start, end in self.lacks)
        self.lacks = [lack for lack in clipped if lack.start < lack.end]


def summarise(
    rows: list[Row], question: Question, kind: Kind
) -> tuple[Coverage, dict[float, Figure]]:
    """From the rows in the question's window. The figures are by the start of their period."""
    step, until = question.step, question.window.end
    values = list(map(attrgetter("change" if kind.is_meter else "mean"), rows))
    if None in values:
        known = [row for row, value in zip(rows, values, strict=True) if value is not None]
        return summarise(known, question, kind)
    if not rows:
        return Coverage(step, None, [Range(ALWAYS.start, until)]), {}
    hours = Range(rows[0].start / 1000, rows[-1].start / 1000 + step)
    starts: Sequence[float] = range(int(hours.start), int(hours.end), step)
    if len(starts) != len(rows):
        starts = [row.start / 1000 for row in rows]
    if kind.is_meter:
        meter = Meter(starts, values, question)
        lacks = [Range(ALWAYS.start, hours.start + step), *meter.lacks(imported=kind.imported)]
        coverage = Coverage(step, hours, lacks, dict(meter.spikes(kind.plausible)))
        last_hours = values[bisect_left(starts, question.asked.end - step) :]
        coverage.stands_still = until < question.recorded and set(last_hours) == {0}
        if kind.shares_a_column:
            coverage.counting = list(itertools.compress(starts, values))
        if question.period == "5minute":  # With the rows before it purged, it holds the whole sum.
            values, starts = values[1:], starts[1:]
            coverage.spikes.pop(hours.start, None)
    else:
        gaps = (gap for _, gap in question.gaps(starts))
        coverage = Coverage(step, hours, [Range(ALWAYS.start, hours.start), *gaps])
    figures = {}
    for period in question.periods(hours.start):
        first, last = bisect_left(starts, period.start), bisect_left(starts, period.end)
        if first < last:
            span = Range(starts[first], starts[last - 1] + step)
            figures[period.start] = (
                Figure(span, round(math.fsum(values[first:last]), 9))
                if kind.is_meter
                else _mean(span, rows[first:last], kind)
            )
    return coverage, figures


def _mean(hours: Range, rows: list[Row], kind: Kind) -> Figure:
    means = [row.mean or 0 for row in rows]
    mean = fmean(means)
    if kind.circular:
        east, north = (sum(map(part, map(math.radians, means))) for part in (math.sin, math.cos))
        mean = math.degrees(math.atan2(east, north)) % 360
    lowest = min((row.min for row in rows if row.min is not None), default=None)
    highest = max((row.max for row in rows if row.max is not None), default=None)
    return Figure(hours, None, round(mean, 9), lowest, highest)
