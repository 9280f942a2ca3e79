"""What a meter usually counts in each hour of the day. `meters.py` judges gaps by it."""

import math
from collections.abc import Iterable
from functools import cached_property

from homeiq_executor.home.times import DAY, WEEK

_DUSK = 0.1  # An hour is dark if its usual yield is at most this share of a good hour's.


class Habit:
    """Each list has a number for each hour of the day, in UTC."""

    def __init__(self, rows: dict[float, float], step: int, midnight: float) -> None:
        self._rows, self._step = rows, step
        self._slots: list[list[float]] = [[] for _ in range(DAY // step)]
        for start, change in rows.items():
            self._slots[int(start) % DAY // step].append(change)
        slots, days = self._slots, max(1, *map(len, self._slots))
        # The median, where a day without a row counts as nothing
        self.usual = usual = [sorted(slot + [0] * (days - len(slot)))[days // 2] for slot in slots]
        self.least = [min(slot, default=0) for slot in slots]
        self.mean = [sum(slot) / days for slot in slots]
        good_hour = max(0, *map(min, usual, usual[1:]))  # Nought where rows come hours apart
        sleeps = min(map(len, slots)) < days / 2 if days > 1 else not slots[self.slot(midnight)]
        # Nought, unless the meter sleeps: it has no rows in its idle hours.
        self.dusk = dusk = _DUSK * good_hour * sleeps
        self.idle = [  # Whether nothing is lacking if that hour has no row
            abs(median) <= dusk if dusk else good_hour > 0 and set(slot) == {0}
            for median, slot in zip(usual, slots, strict=True)
        ]

    @cached_property
    def variance(self) -> list[float]:
        return [
            sum((change - mean) ** 2 for change in slot) / max(1, len(slot) - 1)
            for slot, mean in zip(self._slots, self.mean, strict=True)
        ]

    @cached_property
    def keeps_a_timetable(self) -> bool:
        """Whether it counts in the same hours each week, as a tariff's meter does."""
        if self.dusk:
            return True
        rows = self._rows
        pairs = [(rows[start], rows[start + WEEK]) for start in rows if start + WEEK in rows]
        return sum(map(all, pairs)) > 0.85 * max(sum(map(any, pairs)), DAY // self._step)

    def chance_of_standstill(self, hours: Iterable[float]) -> float:
        """That the meter counts nothing in all these hours, if each hour is a separate draw."""
        logs = [math.log((slot.count(0) + 0.5) / (len(slot) + 0.5)) for slot in self._slots]
        return math.exp(self.total(logs, hours))

    def slot(self, when: float) -> int:
        return int(when) % DAY // self._step

    def total(self, by_slot: list[float], hours: Iterable[float]) -> float:
        return sum(by_slot[self.slot(hour)] for hour in hours)
