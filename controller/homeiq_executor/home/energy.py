"""`energy`: the energy dashboard's sums for each period, and what they lack."""

import itertools

from homeiq_executor.home import dashboard, statistics
from homeiq_executor.home.coverage import ALWAYS
from homeiq_executor.home.dashboard import SOURCE_COLUMNS, Dashboard
from homeiq_executor.home.house import House, Json, folded
from homeiq_executor.home.session import HomeSession
from homeiq_executor.home.statistics import Query
from homeiq_executor.home.tables import Table
from homeiq_executor.home.times import HOUR, WEEK, Range
from homeiq_executor.tools.call_context import Arguments, Unparsed
from homeiq_executor.tools.failures import ToolFailure


async def energy(session: HomeSession, arguments: Arguments) -> Unparsed:
    house = session.house
    known = await statistics.catalogue(session, house)
    if not (board := await dashboard.read(session, house, known)):
        raise ToolFailure(
            "the energy dashboard has no meters. Find some with entities(device_class='energy'), "
            "and use statistics()"
        )
    metric = session.config["unit_system"]["length"] == "km"
    units = {
        "gas": _shared_unit(board, "gas", known, "m³" if metric else "ft³"),
        "water": _shared_unit(board, "water", known, "L" if metric else "gal"),
    }
    query = await Query.of(session, house, known, board.of(*board.meters), arguments)
    notes = await _fetch(query, board, units)
    await query.finish()
    earliest = min(query.begins.get(meter, 0) for meter in query.coverage)
    query.require_room([earliest], columns=len(board.meters))
    for meter, life in (await _lives(query, board, house)).items():
        query.coverage[meter].count_only(life)
    for meters in board.meters.values():
        for one, other in itertools.permutations((query.coverage[name] for name in meters), 2):
            if one.lacks_in(query.question.asked):
                one.allow_for_turns_with(other)

    def make() -> Table:
        rows, sources = _rows(query, board, earliest), board.of(*SOURCE_COLUMNS)
        # A whole-home meter's gaps do not matter where the other meters stand in.
        idle = set(board.meters["consumption"]).difference(*(row["missing"] for row in rows))
        meters = [meter for meter in query.coverage if meter in known and meter not in idle]
        notes.extend(query.notes(meters))
        notes.extend(
            _gone_note(meter, board, known)
            for meter, coverage in query.coverage.items()
            if _is_gone(meter, house, known) and coverage.lacks_in(query.question.asked)
        )
        if not rows:
            raise statistics.no_data(notes)
        if board.withheld:
            notes.append(f"The owner hides a meter behind {', '.join(sorted(board.withheld))}.")
        if board.unpriced:
            notes.append(
                f"Costs leave out {', '.join(board.unpriced)}: the dashboard has no price."
            )
        begins = [query.begins.get(meter, 0) for meter in sources if meter not in idle]
        latest = max((when for when in begins if when < ALWAYS.end), default=0)
        return Table(notes=notes).add(
            rows,
            currency=session.config["currency"],
            gas_unit=units["gas"],
            water_unit=units["water"],
            data_begins=session.clock.text(latest) if latest else None,
        )

    return session.table(make)


def _is_gone(meter: str, house: House, known: dict[str, Json]) -> bool:
    return meter not in (known if ":" in meter else house.entities)


def _gone_note(meter: str, board: Dashboard, known: dict[str, Json]) -> str:
    """It suggests the meters that are named like its column, and are not on the dashboard."""
    column = next(name for name, meters in board.meters.items() if meter in meters)
    words, listed = folded(column.rpartition("device:")[2]).split(), board.of(*board.meters)
    alike = [
        name
        for name, about in known.items()
        if about["has_sum"] and name not in listed and set(words) <= set(folded(name).split())
    ]
    hint = f" Try {' or '.join(alike)}." if 0 < len(alike) <= 3 else ""
    return f"The dashboard's meter is gone, or was renamed: {meter}, for '{column}'.{hint}"


def _shared_unit(board: Dashboard, kind: str, known: dict[str, Json], otherwise: str) -> str:
    """The unit of the gas or water meters. Devices decide only where there is no such source."""
    meters = board.meters[kind] or board.of(*(name for name in board.meters if _kind(name) == kind))
    about = [known[meter] for meter in meters if meter in known]
    if about and all(one.get("unit_class") == "energy" for one in about):
        return "kWh"
    units = {
        one["display_unit_of_measurement"] for one in about if one.get("unit_class") == "volume"
    }
    return units.pop() if len(units) == 1 else otherwise


def _kind(column: str) -> str:
    """What a column measures: electricity, gas, water or money."""
    name = column.partition(":")[0].removesuffix("_device")
    if name.endswith(("cost", "income")):
        return "money"
    return name if name in ("gas", "water") else "electricity"


async def _fetch(query: Query, board: Dashboard, units: dict[str, str]) -> list[str]:
    """Read each meter in its column's unit. Gives notes on meters that cannot be converted."""
    notes = []
    sharing = {meter for meters in board.meters.values() if len(meters) > 1 for meter in meters}
    for kind in ("electricity", "gas", "water", "money"):
        unit, columns = units.get(kind, "kWh"), [one for one in board.meters if _kind(one) == kind]
        wanted = {"energy": "kWh"} | ({} if unit == "kWh" else {"volume": unit})
        await query.fetch(board.of(*columns), wanted, sharing)
        for column in columns if kind != "money" else ():
            for meter in board.meters[column]:
                if (own := query.unit(meter, wanted) or unit).lower() == unit.lower():
                    continue
                if column in SOURCE_COLUMNS:
                    query.discard(meter)
                    notes.append(f"{meter} counts {own}, and cannot be added to {unit}.")
                else:
                    board.meters[f"{column} [{own}]"] = board.meters.pop(column)
    return notes


async def _lives(query: Query, board: Dashboard, house: House) -> dict[str, Range]:
    """When each meter counts, for those that count as nothing at other times."""
    begins = {meter: query.begins.get(meter, 0) for meter in query.coverage}
    for meter, first in begins.items():
        if first == ALWAYS.end and _is_gone(meter, house, query.known):
            begins[meter] = 0  # It has no rows, but not because it has yet to begin.
    own_supply = board.of("solar", "battery_charge", "battery_discharge")
    starts = {meter: begins[meter] for meter in own_supply}
    # Without panels or a battery there was nothing to export.
    first_supply = min(starts.values(), default=ALWAYS.end)
    starts |= {meter: min(begins[meter], first_supply) for meter in board.of("grid_export")}
    ends: dict[str, float] = {}
    # A meter that was replaced stays on the dashboard, beside the new one, to keep its history.
    for meters in map(board.of, SOURCE_COLUMNS):
        if len(meters) > 1 and any(query.is_absent_at_an_end(meter) for meter in meters):
            lives = await statistics.lifetimes(query.session, meters)
            for old, new in itertools.permutations(lives, 2):
                entity, stopped = house.entities.get(old), lives[old].end
                removed = ":" not in old and (not entity or entity.state == "unavailable")
                retired = removed or stopped < query.session.clock.now - WEEK
                if retired and stopped - HOUR <= lives[new].start <= stopped + WEEK:
                    ends[old], starts[new] = max(stopped, lives[new].start), lives[new].start
    found = {meter: Range(starts.get(meter, 0), ends.get(meter, ALWAYS.end)) for meter in begins}
    # Money is owed only while its meter counts.
    return found | {
        money: found[meter]
        for money, meter in board.priced.items()
        if found.get(meter, ALWAYS) != ALWAYS and money in found
    }


def _rows(query: Query, board: Dashboard, earliest: float) -> list[Json]:
    question, text, rows = query.question, query.session.clock.text, []
    figures = {meter: query.figures(meter) for meter in query.coverage}
    sources = board.of(*SOURCE_COLUMNS) or list(figures)
    for period in question.periods(earliest) if earliest < question.asked.end else ():
        found = {
            meter: coverage.figure(period, figures[meter], question)
            for meter, coverage in query.coverage.items()
        }
        lacking = {meter for meter, one in query.coverage.items() if one.lacks_in(period)}
        spans = [found[meter].hours for meter in sources if found[meter].change is not None]
        start, end = max(spans or [found[sources[0]].hours], key=lambda span: span.end)
        rows.append(
            {"start": text(max(start, earliest)), "end": text(end)}
            | board.row({meter: figure.change for meter, figure in found.items()}, lacking)
        )
    return rows
