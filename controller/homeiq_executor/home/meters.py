"""What a gap in a meter's rows means.

Home Assistant has a row for each hour in which a meter had a value. A row holds the change since
the row before, however long ago that was. So a gap is one of these:

    idle       The meter counted nothing, as panels do at night and a tariff's meter outside
               its hours. Nothing is lacking.
    caught up  The next row holds what the gap used. Only a period that has all of both is whole.
    lost       The next row does not hold it.

The rows do not say which, so a gap is compared with the same hours of the days around it.
"""

import itertools
import math
import operator
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from statistics import median_high

from homeiq_executor.home.habits import Habit
from homeiq_executor.home.periods import Question
from homeiq_executor.home.times import DAY, HOUR, WEEK, Range

_SPIKE = 20  # Times a busy hour
_LUMP = 2  # Times the very busiest hours
_STUCK_SECONDS = 3 * HOUR
_UNLIKELY = 0.002
_OTHER_DAYS = (-1, 1, -2, 2, -3, 3, -7, 7)
_SAMPLE = 2000  # So many rows are enough to tell what a busy hour is.


class Meter:
    def __init__(self, starts: Sequence[float], changes: list[float], question: Question) -> None:
        self._starts, self._changes, self._question = starts, changes, question
        self._step = question.step
        self._near = min(question.margin, WEEK) // self._step  # A number of rows
        self._habits: dict[object, Habit] = {}
        self._has_noughts = 0 in changes
        counted = list(filter(None, changes))
        sample = counted[:: len(counted) // _SAMPLE // 6 * 6 + 1]  # In steps that visit each hour
        sizes = sorted(map(abs, sample))[:-1] or [0]  # The largest may be the spike.
        self._usual_hour, self._busy_hour, self._top_hour = (
            sizes[len(sizes) * percent // 100] for percent in (50, 90, 99)
        )
        if frozen := {*self._frozen_rows(), *self._stuck_rows()}:
            self._starts = [one for index, one in enumerate(starts) if index not in frozen]
            self._changes = [one for index, one in enumerate(changes) if index not in frozen]

    def spikes(self, plausible: float) -> Iterator[tuple[float, float]]:
        """The hours with an implausible change. A meter that catches up may count more."""
        most = max(_SPIKE * self._busy_hour, plausible)
        if -most / 10 <= min(self._changes) and max(self._changes) <= most:
            return
        runs_both_ways = sum(change < 0 for change in self._changes) > len(self._changes) / 50
        least = -most if runs_both_ways else -most / 10
        for index, change in enumerate(self._changes):
            if not least <= change <= most:
                start = self._starts[index]
                hours = (start - self._starts[index - 1]) / self._step if index else 1
                if change < 0 or change > most + 2 * hours * self._busy_hour:
                    yield start, change

    def lacks(self, *, imported: bool) -> Iterator[Range]:
        asked = self._question.asked
        for index, gap in self._question.gaps(self._starts):
            if gap.start < asked.end and gap.end >= asked.start:
                start = self._after_whole_day(index, gap) if imported else gap.start
                if start < gap.end and (lack := self._lack(index, Range(start, gap.end), imported)):
                    yield lack

    def _lack(self, index: int, gap: Range, imported: bool) -> Range | None:
        step, busy = self._step, self._busy_part(index, gap)
        if index == len(self._changes):  # The meter is late, or has stopped.
            return Range(busy.start, gap.end) if busy else None
        change, following = self._changes[index], self._changes[index + 1 : index + 4]
        holds_more = abs(change) > 1.5 * max(map(abs, [*following, self._busy_hour]))
        if not busy and not holds_more:
            return None
        busy = busy or gap  # It may sleep, and yet go on counting.
        if self._is_lost(index, busy, imported):
            return Range(busy.start, gap.end + step) if holds_more else busy
        period = self._question.period_at(gap.end)
        if change == 0 or (period.start <= busy.start and gap.end < period.end):
            return None
        return Range(busy.start, gap.end + step)

    def _is_lost(self, index: int, busy: Range, imported: bool) -> bool:
        """A sensor's reading nearly always catches up, and a supplier's often does not."""
        habit, change = self._habit(index, busy.start), self._changes[index]
        hours = self._busy_hours(habit, busy) or range(int(busy.start), int(busy.end), self._step)
        own, usual = habit.slot(self._starts[index]), habit.total(habit.usual, hours)
        mean = habit.total(habit.mean, hours)
        if imported:
            owed = mean if self._has_noughts or not usual else usual
            return owed > 0 and change < habit.usual[own] + owed / 2
        owed = max(habit.total(habit.least, hours), usual / 2)
        spread = math.sqrt(habit.total(habit.variance, hours) + habit.variance[own])
        far_too_little = change < habit.mean[own] + min(mean / 2, mean - 2 * spread)
        return (owed > 0 and change < habit.least[own] + owed / 2) or (mean > 0 and far_too_little)

    def _busy_part(self, index: int, gap: Range) -> Range | None:
        """The gap without the hours at its ends in which the meter is idle anyway."""
        start, step = gap.start, self._step
        # The two differ if the clocks change in the gap.
        habit, later = self._habit(index, gap.start), self._habit(index, gap.end)
        if habit.dusk and max(self._changes[max(0, index - 2) : index]) <= 2 * habit.dusk:
            midnight = self._question.clock.next(start, "day")  # The rest of a dark day
            if midnight - start < 12 * HOUR:
                start = midnight + (start - midnight) % step  # Rows are on UTC's hours.
        busy = self._busy_hours(habit, Range(start, gap.end))
        if later is not habit:
            busy = [hour for hour in busy if not self._is_idle(later, hour, gap)]
        return Range(busy[0], busy[-1] + step) if busy else None

    def _busy_hours(self, habit: Habit, gap: Range) -> list[int]:
        hours = range(int(gap.start), int(gap.end) - self._step + 1, self._step)
        return [hour for hour in hours if not self._is_idle(habit, hour, gap)]

    def _is_idle(self, habit: Habit, when: float, gap: Range) -> bool:
        """A tariff's meter has other hours at the weekend, so other weeks overrule the habit."""
        slot = habit.slot(when)
        if habit.idle[slot] and habit.mean[slot] <= habit.dusk:
            return True
        if not habit.keeps_a_timetable:
            return habit.idle[slot]
        same_hours = (self._question.clock.days_later(when, days) for days in (-7, 7, -14, 14))
        weeks = self._changes_at(same_hours, outside=gap)
        if habit.idle[slot]:
            return min(itertools.islice(weeks, 2), default=0) <= 2 * habit.dusk
        return max(weeks, default=1) == 0

    def _changes_at(self, hours: Iterable[float], outside: Range) -> Iterator[float]:
        """Those of the hours that lie among the rows. An hour without a row counts as nothing."""
        first, last = self._starts[0], self._starts[-1]
        for hour in hours:
            if first <= hour <= last and not outside.start <= hour < outside.end:
                yield abs(self._by_start.get(hour, 0))

    @cached_property
    def _by_start(self) -> dict[float, float]:
        return dict(zip(self._starts, self._changes, strict=True))

    def _after_whole_day(self, index: int, gap: Range) -> float:
        """Where the gap begins, if a supplier's lone row at midnight stands for its whole day."""
        clock, asked, row = self._question.clock, self._question.asked, self._starts[index - 1]
        if index > 1 and row - self._starts[index - 2] < DAY - HOUR:
            return gap.start
        day = Range(clock.floor(row, "day"), clock.next(row, "day"))
        uncut = day.end <= asked.start or (asked.start <= day.start and day.end <= asked.end)
        whole = row == day.start and gap.end >= day.end and uncut and not self._question.by_step
        return day.end if whole else gap.start

    def _frozen_rows(self) -> Iterator[int]:
        """A sensor that keeps its last value has rows of nothing, and then a lump: a gap too."""
        changes, least = self._changes, 1.5 * self._usual_hour
        after_nought = map(operator.not_, changes[:-1] if self._has_noughts and least else ())
        for index in itertools.compress(itertools.count(1), after_nought):
            if changes[index] > least:
                first = index - 1
                while first and changes[first - 1] == 0:
                    first -= 1
                if self._is_lump(first, index):
                    yield from range(max(first, 1), index)

    def _is_lump(self, first: int, index: int) -> bool:
        """Whether this row holds what was used during the rows of nothing from `first` on."""
        starts, change, near = self._starts, self._changes[index], self._near
        never_idle, huge = self._was_never_idle(first, DAY / 2), change > _LUMP * self._top_hour
        if not never_idle and not self._stands_out(first, index, huge=huge):
            return False
        still = Range(starts[first], starts[index])
        around = [*range(first)[-near:], *range(index + 1, len(starts))[:near]]
        rows = {starts[one]: self._changes[one] for one in around}
        habit = Habit(rows, self._step, self._question.clock.floor(still.end, "day"))
        hours = self._busy_hours(habit, still)
        own, owed = habit.mean[habit.slot(still.end)], habit.total(habit.mean, hours)
        away = hours[bisect_left(hours, starts[index - 1] + self._step) :]
        if habit.total(habit.mean, away) >= owed * 2 / 3:
            return False  # A gap after the standstill explains the lump.
        if never_idle:
            return change > own + max(own / 2, habit.total(habit.least, hours) / 2, owed / 6)
        # Of a long standstill, only a part may have been read.
        too_large = change > 3 * (own + owed) and still.end - still.start <= DAY
        unlikely = habit.chance_of_standstill(hours) < _UNLIKELY
        return change >= own + owed / 2 and not too_large and (unlikely or huge)

    def _stands_out(self, first: int, index: int, *, huge: bool) -> bool:
        """A quick test against other days, since an uneven meter has thousands of standstills."""
        change, still = self._changes[index], Range(self._starts[first], self._starts[index])

        def on_other_days(when: float) -> Iterator[float]:
            return self._changes_at((when + days * DAY for days in _OTHER_DAYS), outside=still)

        if change <= 1.5 * sum(self._changes[index + 1 : index + 2]):
            return False
        if any(change <= 1.2 * other for other in on_other_days(still.end)):
            return False
        last_day = self._starts[max(first, index - DAY // self._step) : index]
        return huge or any(median_high([0, *on_other_days(hour)]) for hour in last_day)

    def _was_never_idle(self, index: int, seconds: float) -> bool:
        """Whether the rows before this one all count something, and span at least so long."""
        first = max(0, index - self._near)
        spans = index > 0 and self._starts[index - 1] + self._step - self._starts[first] >= seconds
        return spans and all(self._changes[first:index])

    def _stuck_rows(self) -> range:
        """A lump may be still to come, if a meter that is never idle has just come to a stand."""
        starts, changes, question = self._starts, self._changes, self._question
        first = len(changes)
        while first and changes[first - 1] == 0:
            first -= 1
        never_idle = self._was_never_idle(first, 2 * DAY)
        lately = never_idle and question.recorded - starts[first - 1] <= question.margin
        stuck = lately and starts[-1] - starts[first - 1] >= _STUCK_SECONDS
        return range(first, len(changes)) if stuck else range(0)

    def _habit(self, index: int, when: float) -> Habit:
        """From the rows around this one, on the same side of a change of the clocks as `when`."""
        clock, size = self._question.clock, self._near
        block, wanted = key = index // size, clock.offset(when)  # Neighbouring gaps share the work.
        if key not in self._habits:
            near = slice(max(0, block - 1) * size, (block + 2) * size)
            alike = rows = list(zip(self._starts[near], self._changes[near], strict=True))
            if clock.offset(rows[0][0]) != clock.offset(rows[-1][0]):
                alike = [row for row in rows if clock.offset(row[0]) == wanted]
            enough = alike and alike[-1][0] - alike[0][0] >= 2 * DAY
            midnight = clock.floor(when, "day")
            self._habits[key] = Habit(dict(alike if enough else rows), self._step, midnight)
        return self._habits[key]
