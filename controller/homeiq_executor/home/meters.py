"""What a gap in a meter's rows means.

Home Assistant has a row for each hour in which a meter had a value. A row holds the change since
the row before, however long ago that was. So a gap is one of these:

    idle       The meter counted nothing, as panels do at night and a tariff's meter outside
               its hours. Nothing is lacking.
    caught up  The next row holds what the gap used. Only a period that has all of both is whole.
    lost       The next row does not hold it.

The rows do not say which, so a gap is compared with the same hours of the days around it.
"""

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from homeiq_executor.home.periods import Question
from homeiq_executor.home.times import DAY, HOUR, Range

_DUSK = 0.1  # An hour is dark if its usual yield is at most this share of a good hour's.
_SPIKE, _LUMP = 20, 3  # Times a busy hour
_FROZEN_SECONDS = 3 * HOUR


class _Habit(NamedTuple):
    """What a meter counts in each hour of the day."""

    usual: list[float]  # The median, where a day without a row counts as nothing
    least: list[float]
    mean: list[float]
    idle: list[bool]  # Whether nothing is lacking if that hour has no row
    dusk: float  # Nought, unless the meter sleeps: it has no rows in its idle hours.


def _habit_of(slots: list[list[float]], midnight: int) -> _Habit:
    """From the changes that were recorded in each hour of the day."""
    days = max(map(len, slots))
    usual = [sorted(slot + [0] * (days - len(slot)))[days // 2] for slot in slots]
    good_hour = max(0, *map(min, usual, usual[1:]))  # Nought where rows come hours apart
    sleeps = min(map(len, slots)) < days / 2 if days > 1 else not slots[midnight]
    dusk = _DUSK * good_hour * sleeps
    idle = [
        abs(median) <= dusk if dusk else good_hour > 0 and set(slot) == {0}
        for median, slot in zip(usual, slots, strict=True)
    ]
    least = [min(slot, default=0) for slot in slots]
    return _Habit(usual, least, [sum(slot) / days for slot in slots], idle, dusk)


class Meter:
    def __init__(self, starts: list[float], changes: list[float], question: Question) -> None:
        self._starts, self._changes, self._question = starts, changes, question
        self._step = question.step
        self._habits: dict[object, _Habit] = {}
        self._has_noughts = 0 in changes
        sizes = sorted(map(abs, filter(None, changes)))[:-1]  # The largest may be the spike.
        self._busy_hour = sizes[len(sizes) * 9 // 10] if sizes else 0
        if frozen := {*self._frozen_rows(), *self._stuck_rows()}:
            self._starts = [one for index, one in enumerate(starts) if index not in frozen]
            self._changes = [one for index, one in enumerate(changes) if index not in frozen]
            self._habits.clear()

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
        habit, step, busy = self._habit(index, gap.start), self._step, self._busy_part(index, gap)
        if index == len(self._changes):  # The meter is late, or has stopped.
            return Range(busy.start, gap.end) if busy else None
        change, following = self._changes[index], self._changes[index + 1 : index + 4]
        holds_more = abs(change) > 1.5 * max(map(abs, [*following, self._busy_hour]))
        if not busy and not holds_more:
            return None
        busy = busy or gap  # It may sleep, and yet go on counting.
        # A sensor's reading nearly always catches up, and a supplier's often does not.
        own, owed = habit.usual[self._slot(gap.end)], self._sum(habit.usual, busy)
        if not imported:
            own = habit.least[self._slot(gap.end)]
            owed = max(self._sum(habit.least, busy), owed / 2)
        elif self._has_noughts:
            owed = self._sum(habit.mean, busy)
        if owed > 0 and change < own + owed / 2:  # Lost
            return Range(busy.start, gap.end + step) if holds_more else busy
        period = self._question.period_at(gap.end)
        if change == 0 or (period.start <= busy.start and gap.end < period.end):
            return None
        return Range(busy.start, gap.end + step)

    def _busy_part(self, index: int, gap: Range) -> Range | None:
        """The gap without the hours at its ends in which the meter is idle anyway."""
        start, step, dusk = gap.start, self._step, self._habit(index, gap.start).dusk
        if max(self._changes[max(0, index - 2) : index]) <= 2 * dusk and dusk:  # A dark day
            midnight = self._question.clock.next(start, "day")
            start = midnight if midnight - start < 12 * HOUR else start
        hours = range(int(start), int(gap.end) - step + 1, step)
        busy = [hour for hour in hours if not self._is_idle(index, hour, gap)]
        return Range(busy[0], busy[-1] + step) if busy else None

    def _is_idle(self, index: int, when: float, gap: Range) -> bool:
        habit, starts = self._habit(index, when), self._starts
        if habit.idle[self._slot(when)] or not habit.dusk or gap.end - gap.start > 4 * DAY:
            return habit.idle[self._slot(when)]
        # A tariff's meter sleeps through each weekend.
        weeks = [one for one in (when - 7 * DAY, when + 7 * DAY) if starts[0] < one < starts[-1]]
        return bool(weeks) and all(starts[bisect_left(starts, one)] != one for one in weeks)

    def _after_whole_day(self, index: int, gap: Range) -> float:
        """Where the gap begins, if a supplier's lone row at midnight stands for its whole day."""
        clock, asked, row = self._question.clock, self._question.asked, self._starts[index - 1]
        day = Range(clock.floor(row, "day"), clock.next(row, "day"))
        alone = gap.end >= day.end and (index == 1 or row - self._starts[index - 2] >= DAY - HOUR)
        uncut = day.end <= asked.start or (asked.start <= day.start and day.end <= asked.end)
        whole = row == day.start and alone and uncut and not self._question.by_step
        return day.end if whole else gap.start

    def _frozen_rows(self) -> Iterator[int]:
        """A sensor that keeps its last value has rows of nothing, and then a lump: a gap too."""
        starts, changes, lump = self._starts, self._changes, _LUMP * self._busy_hour
        for index in [index for index, change in enumerate(changes) if change > lump > 0]:
            if starts[index] - starts[index - 1] > DAY:
                continue  # The gap explains the lump.
            first = index
            while first > 1 and changes[first - 1] == 0:
                first -= 1
            alone = changes[index] > _LUMP * sum(changes[index + 1 : index + 2])
            still = Range(starts[first], starts[index])
            if alone and (seconds := still.end - still.start) >= _FROZEN_SECONDS:
                owed = self._sum(self._habit(index, still.end).mean, still)
                # Of a long standstill, only a part may have been read.
                if owed / 2 <= changes[index] and (changes[index] <= 2 * owed or seconds > DAY):
                    yield from range(first, index)

    def _stuck_rows(self) -> range:
        """A lump may be still to come, if a meter that is never idle has just come to a stand."""
        starts, changes, question = self._starts, self._changes, self._question
        first = len(changes)
        while first and changes[first - 1] == 0:
            first -= 1
        before = changes[max(0, first - question.margin // self._step) : first]
        never_idle = all(before) and len(before) * self._step >= 2 * DAY
        lately = never_idle and question.recorded - starts[first - 1] <= question.margin
        stuck = lately and starts[-1] - starts[first - 1] >= _FROZEN_SECONDS
        return range(first, len(changes)) if stuck else range(0)

    def _habit(self, index: int, when: float) -> _Habit:
        """From the rows around this one, on the same side of a change of the clocks as `when`."""
        size, offset = self._question.margin // self._step, self._question.clock.offset
        block, wanted = key = index // size, offset(when)  # Neighbouring gaps share the work.
        if key not in self._habits:
            near = slice(max(0, block - 1) * size, (block + 2) * size)
            rows = list(zip(self._starts[near], self._changes[near], strict=True))
            one_offset = offset(rows[0][0]) == offset(rows[-1][0])
            alike = rows if one_offset else [row for row in rows if offset(row[0]) == wanted]
            enough = alike and alike[-1][0] - alike[0][0] >= 2 * DAY
            slots: list[list[float]] = [[] for _ in range(DAY // self._step)]
            for start, change in alike if enough else rows:
                slots[self._slot(start)].append(change)
            midnight = self._slot(self._question.clock.floor(when, "day"))
            self._habits[key] = _habit_of(slots, midnight)
        return self._habits[key]

    def _slot(self, when: float) -> int:
        return int(when % DAY // self._step)

    def _sum(self, by_slot: list[float], hours: Range) -> float:
        starts = range(int(hours.start), int(hours.end), self._step)
        return sum(by_slot[self._slot(start)] for start in starts)
