"""`statistics`: the recorder's long-term figures, for exactly the range that was asked for.

Home Assistant widens a range to whole days, weeks, months or years. So only whole periods are
asked for as such, and a part of a period at either end is put together from its hours.
"""

import json
import math
from dataclasses import dataclass, field
from statistics import fmean

from homeiq_executor.home import history
from homeiq_executor.home.house import House, Json, listed, nearest
from homeiq_executor.home.tables import Table
from homeiq_executor.home.times import DAY, HOUR, Range
from homeiq_executor.home.visit import Visit
from homeiq_executor.tools.call_context import Arguments, Unparsed
from homeiq_executor.tools.failures import CallRefused, ToolFailure

_COMMAND = "recorder/statistics_during_period"
_CIRCULAR_MEAN = 2  # A `mean_type`, as for the wind's direction
Periods = dict[Range, list[Json]]  # Home Assistant's rows in each period, oldest first


@dataclass
class Query:
    """Statistics of one range and period. `fetch` reads them, and `periods` parses them."""

    visit: Visit
    asked: Range
    period: str
    # For each statistic that lacks the start of the range: its first hour after that, if any
    begins: dict[str, float | None] = field(default_factory=dict)
    _results: list[bytes] = field(default_factory=list)

    @classmethod
    async def of(cls, visit: Visit, house: House, arguments: Arguments) -> "Query":
        period = arguments["period"]
        start, end = visit.clock.past(arguments["start"], arguments.get("end"))
        if period == "5minute":
            await history.require_kept(visit, house, start, "period='hour', which is kept for good")
        start = visit.clock.floor(start, "5minute" if period == "5minute" else "hour")
        return cls(visit, Range(start, end), period)

    async def fetch(self, ids: list[str], types: list[str], units: Json | None = None) -> None:
        if not ids:
            return
        self.begins |= await beginnings(self.visit, ids, self.asked.start)
        await self.visit.expect_much()
        for start, end, period in self._pieces():
            if start < end:
                fields = _fields(self.visit, ids, Range(start, end), period) | {"types": types}
                self._results.append(
                    await self.visit.unparsed(_COMMAND, **fields, units=units or {})
                )

    def _pieces(self) -> list[tuple[float, float, str]]:
        clock, (start, end), period = self.visit.clock, self.asked, self.period
        if period in ("5minute", "hour"):
            return [(start, end, period)]
        first = start if clock.floor(start, period) == start else clock.next(start, period)
        last = end if end >= clock.now else clock.floor(end, period)
        if first >= last:
            return [(start, end, "hour")]
        return [(start, first, "hour"), (first, last, period), (last, end, "hour")]

    def periods(self) -> dict[str, Periods]:
        found: dict[str, Periods] = {}
        for result in self._results:
            for name, rows in json.loads(result).items():
                for row in rows:
                    found.setdefault(name, {}).setdefault(self._period_of(row), []).append(row)
        return found

    def _period_of(self, row: Json) -> Range:
        """As far as it lies in the range, and has been recorded."""
        clock, start = self.visit.clock, row["start"] / 1000
        if self.period in ("5minute", "hour"):
            return Range(start, row["end"] / 1000)
        last_hour = min(clock.next(self.asked.end - 0.001, "hour"), clock.floor(clock.now, "hour"))
        return Range(
            max(clock.floor(start, self.period), self.asked.start),
            min(clock.next(start, self.period), last_hour),
        )

    def lacks(self, ids: list[str], found: dict[str, Periods]) -> list[str]:
        """Sentences on what these statistics lack at either end of the range."""
        alike: dict[str, list[str]] = {}
        for name in ids:
            if lack := self._lack(self.begins.get(name), found.get(name)):
                alike.setdefault(lack, []).append(name)
        return [f"No statistics in this range{lack}: {', '.join(alike[lack])}." for lack in alike]

    def _lack(self, begins: float | None, periods: Periods | None) -> str:
        text = self.visit.clock.text
        if not periods and begins and begins >= self.asked.end:
            return f" (the next are from {text(begins)})"
        if not periods:
            return " or after it (an hour has its statistics only once it has ended)"
        lacks = [f" before {text(begins)}"] if begins else []
        if (last := max(periods).end) < self.asked.end - DAY:
            lacks.append(f" after {text(last)}")
        return " or".join(lacks)


def _fields(visit: Visit, ids: list[str], asked: Range, period: str) -> Json:
    # An end at the very start of a day or a month would bring in that whole period.
    start, end = visit.clock.text(asked.start), visit.clock.text(asked.end - 0.001, "milliseconds")
    return {"statistic_ids": ids, "start_time": start, "end_time": end, "period": period}


async def beginnings(visit: Visit, ids: list[str], start: float) -> dict[str, float | None]:
    """The first hour after `start`, or None, of each statistic that has nothing up to it.

    One with rows on the day before has only a gap, such as a solar inverter's night.
    """

    async def first_rows(ids: list[str], asked: Range, period: str) -> dict[str, Json]:
        fields = _fields(visit, ids, asked, period)
        found = await visit.get(_COMMAND, **fields, types=["sum", "max"])
        return {name: rows[0] for name, rows in found.items() if rows}

    running = await first_rows(ids, Range(start - DAY, start + HOUR), "hour")
    begins: dict[str, float | None] = dict.fromkeys(name for name in ids if name not in running)
    # This month may have rows before the start, so it is searched by the hour.
    next_month = visit.clock.next(start, "month")
    for asked, period in (Range(start, next_month), "hour"), (Range(next_month, 2**32), "month"):
        missing = [name for name in begins if not begins[name]]
        for name, row in (await first_rows(missing, asked, period) if missing else {}).items():
            month = Range(row["start"] / 1000, row["end"] / 1000)
            first = row if period == "hour" else (await first_rows([name], month, "hour"))[name]
            begins[name] = first["start"] / 1000
    return begins


async def catalogue(visit: Visit, house: House) -> dict[str, Json]:
    """What is known of each statistic that is not hidden."""
    known = await visit.get("recorder/list_statistic_ids")
    return {one["statistic_id"]: one for one in known if not house.hides(one["statistic_id"])}


def name_of(statistic: str, house: House, known: dict[str, Json]) -> str:
    entity = house.entities.get(statistic)
    return entity.name if entity else known.get(statistic, {}).get("name") or statistic


def total(rows: list[Json]) -> float | None:
    changes = [row["change"] for row in rows if row.get("change") is not None]
    return round(math.fsum(changes), 9) if changes else None


def _summary(rows: list[Json], circular: bool) -> Json:
    means, lows, highs = (
        [row[key] for row in rows if row.get(key) is not None] for key in ("mean", "min", "max")
    )
    mean = fmean(means) if means else None
    if circular and len(means) > 1:
        east, north = (
            sum(part(math.radians(one)) for one in means) for part in (math.sin, math.cos)
        )
        mean = math.degrees(math.atan2(east, north)) % 360
    return {
        "change": total(rows),
        "mean": mean and round(mean, 9),
        "min": min(lows, default=None),
        "max": max(highs, default=None),
    }


async def statistics(visit: Visit, arguments: Arguments) -> Unparsed:
    house = await visit.house()
    known = await catalogue(visit, house)
    ids = listed([name.strip().lower() for name in listed(arguments["statistic_ids"])])
    for name in ids:
        if name in house.entities and name not in known:
            raise CallRefused("Home Assistant keeps no statistics of {}; use history()", name)
        if name not in known:
            hint = nearest(name, {one: one for one in known})
            raise CallRefused("there is no statistic '{}'{}", name, hint)
    query = await Query.of(visit, house, arguments)
    await query.fetch([name for name in ids if known[name]["has_sum"]], ["change"])
    await query.fetch([name for name in ids if not known[name]["has_sum"]], ["mean", "min", "max"])

    def make() -> Table:
        found, text = query.periods(), visit.clock.text
        if not found:
            raise ToolFailure("there is no data: {}", " ".join(query.lacks(ids, found)))
        table = Table(notes=query.lacks(ids, found))
        for name in filter(found.__contains__, ids):
            circular, begins = (
                known[name].get("mean_type") == _CIRCULAR_MEAN,
                query.begins.get(name),
            )
            table.add(
                (
                    {
                        "start": text(max(period.start, begins or 0)),
                        "end": text(period.end),
                        **_summary(rows, circular),
                    }
                    for period, rows in found[name].items()
                ),
                statistic_id=name,
                name=name_of(name, house, known),
                unit=known[name]["display_unit_of_measurement"],
                data_begins=begins and text(begins),
            )
        return table

    return visit.table(make)
