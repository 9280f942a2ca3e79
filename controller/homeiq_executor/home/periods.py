"""A question about statistics: its range, its periods, and the rows that are read to answer it."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from homeiq_executor.home.times import DAY, HOUR, WEEK, Clock, Range


@dataclass(frozen=True)
class Question:
    clock: Clock
    asked: Range  # It starts on a whole hour, and ends on one or at `recorded`.
    period: str
    recorded: float  # The end of the last hour of which Home Assistant can have a row
    ahead: int = 0  # So much more than the margin is read after the range.

    @property
    def step(self) -> int:
        return 300 if self.period == "5minute" else HOUR

    @property
    def by_step(self) -> bool:
        return self.period in ("5minute", "hour")

    @property
    def margin(self) -> int:
        """This much is read before and after the range, to judge gaps by."""
        return 2 * DAY if self.period == "5minute" else 2 * WEEK

    @property
    def window(self) -> Range:
        start, end = self.asked
        return Range(start - self.margin, min(end + self.margin + self.ahead, self.recorded))

    def widened(self) -> "Question":
        """For a meter that stands still beyond the margin, and may yet turn out to have frozen."""
        return replace(self, ahead=26 * self.margin)

    def period_at(self, when: float) -> Range:
        """The period that holds this time, clipped to the range."""
        if self.by_step:
            start = when - (when - self.asked.start) % self.step
            return Range(start, start + self.step)
        start, end = self.clock.floor(when, self.period), self.clock.next(when, self.period)
        return Range(max(start, self.asked.start), min(end, self.asked.end))

    def periods(self, since: float) -> Iterator[Range]:
        start = self.period_at(max(since, self.asked.start)).start
        while start < self.asked.end and start + self.step <= self.recorded:
            yield (period := self.period_at(start))
            start = period.end

    def gaps(self, starts: Sequence[float]) -> Iterator[tuple[int, Range]]:
        """Each gap after the first of these rows, with the index of the row that follows it."""
        step, until = self.step, self.window.end
        if until - starts[0] < (len(starts) + 1) * step:
            return
        for index, (start, end) in enumerate(itertools.pairwise([*starts, until]), 1):
            if end - start >= 2 * step:
                yield index, Range(start + step, end)
