"""The latest timings of one kind."""

import math
from collections import deque

from homeiq_executor.schemas import Percentiles

_KEPT = 500


class Samples:
    def __init__(self) -> None:
        self._seconds: deque[float] = deque(maxlen=_KEPT)

    def add(self, seconds: float) -> None:
        self._seconds.append(seconds)

    def percentiles(self) -> Percentiles:
        ordered = sorted(self._seconds)

        def rank(share: float) -> float | None:
            return round(ordered[math.ceil(share * len(ordered)) - 1], 6) if ordered else None

        return Percentiles(count=len(ordered), p50=rank(0.5), p90=rank(0.9), p99=rank(0.99))
