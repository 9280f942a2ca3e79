"""Times in the house's zone. Inside this package a time is seconds since 1970."""

import contextlib
import re
import time
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from homeiq_executor.system import zones
from homeiq_executor.tools.failures import CallRefused, ToolFailure

HOUR, DAY, WEEK = 3600, 86_400, 604_800
EARLIEST = 1000 * DAY  # Before any record, and late enough for a year to start after 1970
# From the start of a period, this many seconds always lead into the next period.
_INTO_NEXT = {"5minute": 300, "hour": HOUR, "day": 26 * HOUR, "week": 8 * DAY}
_INTO_NEXT |= {"month": 32 * DAY, "year": 367 * DAY}
PERIODS = list(_INTO_NEXT)
_QUARTER_MS = 900_000  # Every zone's offset, and every clock change, is on a quarter of an hour.
_SECONDS = tuple(f"{second // 60:02}:{second % 60:02}" for second in range(HOUR))
_MILLISECONDS = tuple(f".{millisecond:03}" for millisecond in range(1000))
_WITH_OFFSET = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)")


class Range(NamedTuple):
    start: float
    end: float  # Left out


class Clock:
    def __init__(self, zone: str) -> None:
        if zone not in zones.NAMES:
            raise ToolFailure(
                "the time zone {} is newer than this service; update the service", zone
            )
        self.zone = zones.zone(zone)
        self.now = time.time()

    def read(self, text: str, name: str = "time") -> float:
        try:
            given = datetime.fromisoformat(text.strip())
            return max(given.replace(tzinfo=given.tzinfo or self.zone).timestamp(), EARLIEST)
        except (ValueError, OverflowError):
            raise CallRefused(
                "bad argument {}: give a datetime, a date, or text such as 2026-01-05T18:00", name
            ) from None

    def text(self, when: float, timespec: str = "seconds") -> str:
        return datetime.fromtimestamp(when, self.zone).isoformat(timespec=timespec)

    def local(self, value: Any) -> Any:
        """The value, with the house's offset on each time in it. Most come in UTC."""
        if isinstance(value, dict):
            return {key: self.local(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.local, value))
        if isinstance(value, str) and _WITH_OFFSET.fullmatch(value):
            with contextlib.suppress(ValueError, OverflowError):
                return datetime.fromisoformat(value).astimezone(self.zone).isoformat()
        return value

    def texts(self, times: Iterable[float]) -> list[str]:
        """Like `text`, to the millisecond, and much quicker for many times."""
        texts = []
        first = last = zero = 0  # In milliseconds: a quarter of an hour, and the start of its hour
        hour = offset = ""
        for when in times:
            if not first <= (moment := round(when * 1e6) // 1000) < last:
                first = moment - moment % _QUARTER_MS
                text, last = self.text(first / 1000), first + _QUARTER_MS
                hour, zero, offset = text[:14], first - 60_000 * int(text[14:16]), text[19:]
            texts.append(
                f"{hour}{_SECONDS[(moment - zero) // 1000]}{_MILLISECONDS[moment % 1000]}{offset}"
            )
        return texts

    def range(self, start: str, end: str) -> Range:
        asked = Range(self.read(start, "start"), self.read(end, "end"))
        if asked.end <= asked.start:
            raise CallRefused(
                "end must be after start. It is left out of the range, so for one whole day "
                "give the next day as the end"
            )
        return asked

    def past(self, start: str, end: str | None) -> Range:
        """The part of a range that has happened."""
        if self.read(start, "start") >= self.now:
            raise CallRefused("start is in the future: in the house it is {}", self.text(self.now))
        asked = self.range(start, end) if end else Range(self.read(start), self.now)
        return Range(asked.start, min(asked.end, self.now))

    def floor(self, when: float, period: str) -> float:
        """The start of the period that holds this time. A week starts on Monday."""
        local = datetime.fromtimestamp(when, self.zone).replace(second=0, microsecond=0)
        if period in ("5minute", "hour"):
            return local.replace(
                minute=0 if period == "hour" else local.minute // 5 * 5
            ).timestamp()
        day = local.replace(hour=0, minute=0, fold=0)
        if period == "week":
            day -= timedelta(days=day.weekday())
        elif period != "day":
            day = day.replace(day=1, month=1 if period == "year" else day.month)
        return day.timestamp()

    def offset(self, when: float) -> timedelta | None:
        return datetime.fromtimestamp(when, self.zone).utcoffset()

    def days_later(self, when: float, days: int) -> float:
        """At the same time on the clock."""
        return (datetime.fromtimestamp(when, self.zone) + timedelta(days)).timestamp()

    def is_midnight(self, when: float) -> bool:
        """Where the clocks change at midnight, a day may have none, or two."""
        return when == self.floor(when, "day") or self.text(when)[11:16] == "00:00"

    def next(self, when: float, period: str) -> float:
        """The start of the period after the one that holds this time."""
        return self.floor(self.floor(when, period) + _INTO_NEXT[period], period)


def other_zone_rules(clock: Clock) -> ToolFailure:
    return ToolFailure(
        "Home Assistant and this service have different rules for the time zone {}, so days would "
        "begin at the wrong hour. Update the older of the two",
        clock.zone,
    )
