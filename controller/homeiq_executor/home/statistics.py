"""`statistics`: the recorder's long-term figures, for exactly the range that was asked for.

Home Assistant's own days and months hide which hours they lack. So the hours are read, and
`coverage.py` adds them up.
"""

import asyncio
import contextlib
import functools
from collections.abc import Container
from dataclasses import dataclass, field
from types import MappingProxyType

import msgspec

from homeiq_executor.home import history
from homeiq_executor.home.connection import CommandFailed
from homeiq_executor.home.coverage import ALWAYS, Coverage, Figure, Kind, Row, summarise
from homeiq_executor.home.house import ENTITY_ID, House, Json, listed, nearest
from homeiq_executor.home.periods import Question
from homeiq_executor.home.session import HomeSession
from homeiq_executor.home.tables import Table, require_room
from homeiq_executor.home.times import EARLIEST, HOUR, Range, other_zone_rules
from homeiq_executor.tools.call_context import Arguments, Unparsed
from homeiq_executor.tools.failures import CallRefused, ToolFailure

_COMMAND = "recorder/statistics_during_period"
_CIRCULAR_MEAN = 2  # A `mean_type`
_ROWS_AT_ONCE = 60_000
_COMPILE_SECONDS = MappingProxyType({HOUR: 300, 300: 60})  # A row may be written this late.
_MOST_NAMED = 3  # Gaps or spikes of one statistic, in a note
# What a home may really use in an hour. For other units, and for money, it is 30.
_PLAUSIBLE = MappingProxyType({"Wh": 30_000, "MWh": 0.03, "L": 3000, "gal": 800, "ft³": 500})


@dataclass
class Query:
    """Statistics of one range and period. `fetch` reads them, and keeps only their summaries."""

    session: HomeSession
    known: dict[str, Json]
    question: Question
    coverage: dict[str, Coverage] = field(default_factory=dict)
    # The very first hour of each statistic that begins inside the range, or after it
    begins: dict[str, float] = field(default_factory=dict)
    _figures: dict[str, msgspec.Raw] = field(default_factory=dict)  # Parsed only off the event loop

    @classmethod
    async def of(
        cls,
        session: HomeSession,
        house: House,
        known: dict[str, Json],
        ids: list[str],
        arguments: Arguments,
    ) -> "Query":
        clock, period = session.clock, arguments["period"]
        start, end = clock.past(arguments["start"], arguments.get("end"))
        unit, step = ("5minute", 300) if period == "5minute" else ("hour", HOUR)
        if period == "5minute":
            await history.require_kept(
                session, house, start, "period='hour', which is kept for good"
            )
        recorded = clock.now // step * step
        # The last hour may not be written yet. It is then left out, unless it would end something.
        ends_something = end <= recorded or clock.floor(recorded, "day") > recorded - step
        if clock.now - recorded < _COMPILE_SECONDS[step] and not ends_something:
            latest = await _spans(session, ids, Range(recorded - step, recorded), unit)
            recorded -= step * (len(latest) < len(ids))
        asked = Range(clock.floor(start, unit), min(clock.next(end - 0.001, unit), recorded))
        if asked.start + step > recorded:
            raise ToolFailure("there is no data yet: an hour has its statistics once it has ended")
        return cls(session, known, Question(clock, asked, period, recorded))

    async def fetch(
        self, ids: list[str], units: Json | None = None, sharing: Container[str] = ()
    ) -> None:
        """`sharing` has the meters that share a column of the dashboard with another."""
        await self.session.expect_much()
        kinds = {name: self._kind(name, units or {}, name in sharing) for name in ids}
        self.coverage |= dict.fromkeys(
            ids, Coverage(self.question.step, None, [])
        )  # For their order
        await self._read(self.question, kinds, units or {})
        still = {name: kinds[name] for name in ids if self.coverage[name].stands_still}
        await self._read(self.question.widened(), still, units or {})

    async def _read(self, question: Question, kinds: dict[str, Kind], units: Json) -> None:
        window, period = question.window, "hour" if question.step == HOUR else "5minute"
        at_once = max(1, int(_ROWS_AT_ONCE * question.step // (window.end - window.start)))
        turns = asyncio.Semaphore(2)

        async def read(some: list[str], types: list[str]) -> None:
            fields = _fields(self.session, some, window, period) | {"types": types, "units": units}
            digest = functools.partial(_summaries, question, {name: kinds[name] for name in some})
            async with turns:  # Home Assistant reads the next rows while these are added up.
                result = await self.session.unparsed(_COMMAND, digest, **fields)
            found = msgspec.msgpack.decode(result, type=dict[str, tuple[Coverage, msgspec.Raw]])
            for name, summary in found.items():
                self.coverage[name], self._figures[name] = summary

        tasks = []
        for is_meter, types in (True, ["change"]), (False, ["mean", "min", "max"]):
            alike = [name for name, kind in kinds.items() if kind.is_meter == is_meter]
            for first in range(0, len(alike), at_once):
                tasks.append(asyncio.create_task(read(alike[first : first + at_once], types)))
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()

    async def finish(self) -> None:
        """Once all is fetched: find the statistics that begin late, and check the zone's rules."""
        asked, hours = self.question.asked, {name: one.hours for name, one in self.coverage.items()}
        firsts = {name: span.start for name, span in hours.items() if span}
        late = [name for name in firsts if firsts[name] >= asked.start]
        lives = await lifetimes(self.session, late, until=asked.start)
        lives |= await lifetimes(self.session, [name for name in hours if name not in firsts])
        for name, coverage in self.coverage.items():
            first = lives[name].start if name in lives else firsts.get(name, ALWAYS.end)
            if first > asked.start:
                self.begins[name] = first
            if self.question.step == HOUR:
                coverage.set_beginning(first)
        fullest = sorted(firsts, key=lambda name: len(self._figures[name]))[-1:]
        clock = self.session.clock
        for days in (await _spans(self.session, fullest, asked, "day")).values():
            if not all(clock.is_midnight(edge) for day in days for edge in day):
                raise other_zone_rules(clock)

    def unit(self, name: str, units: Json) -> str | None:
        about = self.known.get(name, {})
        return units.get(about.get("unit_class") or "") or about.get("display_unit_of_measurement")

    def _kind(self, name: str, units: Json, shares_a_column: bool) -> Kind:
        about = self.known.get(name, {"has_sum": True})
        plausible = _PLAUSIBLE.get(self.unit(name, units) or "", 30)
        circular = about.get("mean_type") == _CIRCULAR_MEAN
        return Kind(about["has_sum"], circular, ":" in name, plausible, shares_a_column)

    def require_room(self, begins: list[float], columns: int) -> None:
        """Hours without data have rows too, so the answer can be far larger than what was read."""
        start, end = self.question.asked
        if self.question.by_step:
            rows = sum(max(0, end - max(start, one)) for one in begins) / self.question.step
            require_room(rows * columns, self.session.context.max_bytes)

    def discard(self, name: str) -> None:
        """Treat a statistic as if it had no rows."""
        self.coverage[name], figures = summarise([], self.question, Kind(is_meter=True))
        self._figures[name] = msgspec.Raw(msgspec.msgpack.encode(figures))

    def is_absent_at_an_end(self, name: str) -> bool:
        hours, asked = self.coverage[name].hours, self.question.asked
        return not hours or hours.start >= asked.start or hours.end < asked.end

    def figures(self, name: str) -> dict[float, Figure]:
        return msgspec.msgpack.decode(self._figures[name], type=dict[float, Figure])

    def notes(self, ids: list[str]) -> list[str]:
        """Sentences on what these statistics lack in the range, and on their implausible hours."""
        alike: dict[str, list[str]] = {}
        asked, text = self.question.asked, self.session.clock.text
        for name in ids:
            coverage = self.coverage[name]
            if lacks := [self._when(name, lack) for lack in coverage.lacks_in(asked)]:
                alike.setdefault(f"No statistics{_some(lacks)}", []).append(name)
            if spikes := [
                f" {change:,.6g} at {text(hour)}"
                for hour, change in coverage.spikes.items()
                if asked.start <= hour < asked.end
            ]:
                said = f"The figures include a change that is probably a fault,{_some(spikes)}"
                alike.setdefault(said, []).append(name)
        return [f"{said}: {', '.join(names)}." for said, names in alike.items()]

    def _when(self, name: str, lack: Range) -> str:
        asked, text = self.question.asked, self.session.clock.text
        begins = self.begins.get(name, ALWAYS.end)
        if lack.start == ALWAYS.start and lack.end >= asked.end:
            return " in this range" + (
                f" (the next are from {text(begins)})" if begins < ALWAYS.end else ""
            )
        if lack.start == ALWAYS.start:
            return f" before {text(lack.end)}"
        if lack.end >= self.question.window.end:
            return f" after {text(lack.start)}"
        return f" by the hour from {text(lack.start)} to {text(lack.end)}"


def _some(phrases: list[str]) -> str:
    more = len(phrases) - _MOST_NAMED
    return ",".join(phrases[:_MOST_NAMED]) + (f", and {more} more" if more > 0 else "")


def _summaries(question: Question, kinds: dict[str, Kind], result: bytes) -> bytes:
    rows = msgspec.json.decode(result, type=dict[str, list[Row]])
    return msgspec.msgpack.encode(
        {name: summarise(rows.get(name, []), question, kind) for name, kind in kinds.items()}
    )


def _fields(session: HomeSession, ids: list[str], asked: Range, period: str) -> Json:
    # An end at the very start of a day or a month would bring in that whole period.
    start, end = (
        session.clock.text(asked.start),
        session.clock.text(asked.end - 0.001, "milliseconds"),
    )
    return {"statistic_ids": ids, "start_time": start, "end_time": end, "period": period}


async def _spans(
    session: HomeSession, ids: list[str], asked: Range, period: str
) -> dict[str, list[Range]]:
    """The periods that have rows, as Home Assistant bounds them."""
    if not ids:
        return {}
    found = await session.get(
        _COMMAND, **_fields(session, ids, asked, period), types=["sum", "max"]
    )
    return {
        name: [Range(row["start"] / 1000, row["end"] / 1000) for row in rows]
        for name, rows in found.items()
        if rows
    }


async def lifetimes(
    session: HomeSession, ids: list[str], until: float = ALWAYS.end
) -> dict[str, Range]:
    """From the first hour to the last, of each statistic with rows up to the month of `until`."""
    lives = {}
    for name, months in (await _spans(session, ids, Range(EARLIEST, until + 1), "month")).items():
        first, last = [(await _spans(session, [name], months[at], "hour"))[name] for at in (0, -1)]
        lives[name] = Range(first[0].start, last[-1].end)
    return lives


async def catalogue(session: HomeSession, house: House) -> dict[str, Json]:
    """What is known of each statistic that is not hidden."""
    known = await session.get("recorder/list_statistic_ids")
    return {one["statistic_id"]: one for one in known if not house.hides(one["statistic_id"])}


def name_of(statistic: str, house: House, known: dict[str, Json]) -> str:
    entity = house.entities.get(statistic)
    return entity.name if entity else known.get(statistic, {}).get("name") or statistic


def no_data(notes: list[str]) -> ToolFailure:
    return ToolFailure("there is no data: {}", " ".join(notes))


async def _why_none(session: HomeSession, name: str, known: dict[str, Json]) -> CallRefused:
    """For an id that other tools give, and that has no statistics. Raises for any other id."""
    if name in session.house.entities:
        return CallRefused("Home Assistant keeps no statistics of {}; use history()", name)
    hint = nearest(name, {one: one for one in known})
    with contextlib.suppress(CommandFailed):
        on_dashboard = f'"{name}"'.encode() in await session.unparsed("energy/get_prefs")
        if (
            on_dashboard
            and ENTITY_ID.fullmatch(name.replace(":", "."))
            and not session.house.hides(name)
        ):
            return CallRefused("The dashboard's meter is gone, or was renamed: {}{}", name, hint)
    raise CallRefused("there is no statistic '{}'{}", name, hint)


async def statistics(session: HomeSession, arguments: Arguments) -> Unparsed:
    house = session.house
    known = await catalogue(session, house)
    names = listed([name.strip().lower() for name in listed(arguments["statistic_ids"])])
    left_out = [await _why_none(session, name, known) for name in names if name not in known]
    if not (ids := [name for name in names if name in known]):
        raise left_out[0]
    notes = [f"{refusal.detail}." for refusal in left_out]
    query = await Query.of(session, house, known, ids, arguments)
    await query.fetch(ids)
    await query.finish()
    query.require_room([query.begins.get(name, 0) for name in ids], columns=11)

    def make() -> Table:
        table, question = Table(notes=notes + query.notes(ids)), query.question
        text = functools.cache(session.clock.text)
        for name in ids:
            if (begins := query.begins.get(name, 0)) >= question.asked.end:
                continue
            coverage, figures, rows = query.coverage[name], query.figures(name), []
            for period in question.periods(begins):
                figure = coverage.figure(period, figures, question)
                rows.append(
                    {"start": text(max(figure.hours.start, begins)), "end": text(figure.hours.end)}
                    | dict(zip(("change", "mean", "min", "max"), figure[1:], strict=True))
                    | {"complete": not coverage.lacks_in(period)}
                )
            table.add(
                rows,
                statistic_id=name,
                name=name_of(name, house, known),
                unit=query.unit(name, {}),
                data_begins=text(begins) if begins else None,
            )
        if not table.blocks:
            raise no_data(table.notes)
        return table

    return session.table(make)
