"""`history` and `logbook`: the changes that the recorder still holds.

Home Assistant answers with nothing for a range that was purged and for an entity that it does not
record, and no command says how far its history goes back. So this module asks what is known of
entities at a given moment.
"""

import functools
import itertools
import json
import operator
from typing import Any

import msgspec

from homeiq_executor.home.house import Entity, House, Json, listed, number
from homeiq_executor.home.tables import Table
from homeiq_executor.home.times import EARLIEST, Clock, Range
from homeiq_executor.home.visit import Visit
from homeiq_executor.tools.call_context import Arguments, Unparsed
from homeiq_executor.tools.failures import ToolFailure

_WITNESSES = 200  # How many entities are asked about, to learn whether history holds a moment
_COMMIT_SECONDS = 120  # The recorder writes a change within 5 seconds, or 30 in some houses.
# Home Assistant leaves out a change at exactly the start, so the start is moved by this much.
_INSTANT = 0.000_002
_OWN_COLUMNS = ("entity_id", "name", "unit", "time", "state", "value", "seconds")


def shown_state(entity_id: str, state: Any, clock: Clock) -> Any:
    """The state, with the house's offset if it is a time. What somebody typed stays as typed."""
    typed = entity_id.startswith(("input_text.", "text.", "input_select.", "select."))
    return state if typed else clock.local(state)


async def _known_at(visit: Visit, entity_ids: list[str], when: float) -> set[str]:
    """Those of the entities that have a recorded state from before this time."""
    moment = visit.clock.text(when, "microseconds")
    rows = await visit.get(
        "history/history_during_period",
        start_time=moment,
        end_time=moment,
        entity_ids=entity_ids,
        no_attributes=True,
    )
    return {name for name in rows if rows[name]}


def _witnesses(house: House) -> list[str]:
    """Entities that change often have the oldest rows after a purge."""
    by_age = sorted(house.entities.values(), key=lambda entity: entity.last_updated)
    sensors = [entity for entity in by_age if entity.unit]
    return list({entity.id for entity in by_age[-_WITNESSES:] + sensors[-_WITNESSES:]})


async def beginning(visit: Visit, house: House) -> float | None:
    """The first whole minute that history holds, by bisection. None if it holds nothing."""
    witnesses = _witnesses(house)
    lacks, holds = EARLIEST // 60, int(visit.clock.now // 60) + 1
    if not await _known_at(visit, witnesses, visit.clock.now):
        return None
    while holds - lacks > 1:
        middle = (lacks + holds) // 2
        if await _known_at(visit, witnesses, middle * 60):
            holds = middle
        else:
            lacks = middle
    return holds * 60


async def require_kept(visit: Visit, house: House, start: float, instead: str) -> None:
    if await _known_at(visit, _witnesses(house), start):
        return
    first = await beginning(visit, house)
    if not first:
        raise ToolFailure(f"Home Assistant's history is empty. Use {instead}")
    raise ToolFailure(
        f"Home Assistant's history goes back only to {{}}. Start later, or use {instead}",
        visit.clock.text(first),
    )


async def _require_recorded(visit: Visit, house: House, entities: list[Entity]) -> None:
    """An entity that has not changed since before the purge has no rows, and lacks nothing."""
    known = await _known_at(visit, [entity.id for entity in entities], visit.clock.now)
    for entity in entities:
        if entity.id not in known:
            changed = visit.clock.read(entity.last_updated)
            if await _known_at(visit, _witnesses(house), changed):
                raise _not_recorded(entity)


def _not_recorded(entity: Entity) -> ToolFailure:
    return ToolFailure(
        "Home Assistant does not record {}, or has only just begun to. "
        "Use state() for its present value, or statistics() if it has any",
        entity.id,
    )


async def history(visit: Visit, arguments: Arguments) -> Unparsed:
    names, attributes = listed(arguments["entity_ids"]), listed(arguments.get("attributes"))
    house = await visit.house(whole=[name.strip().lower() for name in names] if attributes else ())
    entities = list({entity.id: entity for entity in map(house.entity, names)}.values())
    start = arguments.get("start") or visit.clock.text(await beginning(visit, house) or EARLIEST)
    asked = visit.clock.past(start, arguments.get("end"))
    await require_kept(visit, house, asked.start, "statistics() or energy(), which go back years")
    await _require_recorded(visit, house, entities)
    await visit.expect_much()
    result = await visit.unparsed(
        "history/history_during_period",
        start_time=visit.clock.text(asked.start + _INSTANT, "microseconds"),
        end_time=visit.clock.text(asked.end, "microseconds"),
        entity_ids=[entity.id for entity in entities],
        no_attributes=not attributes,
        minimal_response=not attributes,
        significant_changes_only=not attributes,
    )

    def make() -> Table:
        table, recorded, clock = Table(), msgspec.json.decode(result), visit.clock
        series = [(one, _whole(one, recorded.get(one.id), asked, clock)) for one in entities]
        if newer := [entity.id for entity, rows in series if not rows]:
            lack = ToolFailure("No rows of {}: recording began after this range.", ", ".join(newer))
            if len(newer) == len(series):
                raise lack
            table.notes.append(lack.detail)
        series = [(entity, rows) for entity, rows in series if rows]
        if attributes:
            _require_attributes(attributes, [row for _, rows in series for row in rows], house)
        for entity, rows in series:
            if rows[0]["lu"] > asked.start + 0.001:
                first = clock.text(rows[0]["lu"])
                table.notes.append(f"{entity.id} has no recorded state before {first}.")
            changes = _changes(rows, attributes, asked.end, house, clock)
            table.add_columns(changes, entity_id=entity.id, name=entity.name, unit=entity.unit)
        return table

    return visit.table(make)


def _whole(entity: Entity, rows: list[Json] | None, asked: Range, clock: Clock) -> list[Json]:
    """The entity's rows, checked by its present state. Empty if it is newer than the range."""
    if not rows and clock.read(entity.last_updated) <= asked.start:
        return [{"s": entity.state, "a": entity.attributes, "lu": asked.start}]
    if not rows:
        return []
    changed = clock.read(entity.last_changed)
    missed = rows[-1]["lu"] + 1 < changed < min(asked.end, clock.now - _COMMIT_SECONDS)
    if missed and rows[-1]["s"] != entity.state:
        raise _not_recorded(entity)
    return rows


def _require_attributes(wanted: list[str], rows: list[Json], house: House) -> None:
    recorded = house.scrubbed({name: None for row in rows for name in row.get("a") or ()})
    for name in wanted:
        if name not in recorded:
            raise ToolFailure(
                "no attribute '{}' was recorded in this range, only: {}", name, ", ".join(recorded)
            )


def _changes(
    rows: list[Json], attributes: list[str], end: float, house: House, clock: Clock
) -> dict[str, list[Any]]:
    """The columns of the rows that differ from the row before. There may be 100,000 of them."""
    shown = [[row["s"] for row in rows]]
    shown += ([row["a"].get(name) for row in rows] for name in attributes)
    cells = list(zip(*shown, strict=True))
    differs = [True, *map(operator.ne, cells, cells[1:])]
    states, *others = (list(itertools.compress(column, differs)) for column in shown)
    times = [row["lu"] for row in itertools.compress(rows, differs)]
    values = list(map(functools.cache(number), states))
    columns = {
        "time": clock.texts(times),
        "state": [
            house.scrubbed(state) if value is None else state
            for state, value in zip(states, values, strict=True)
        ],
        "value": values,
        "seconds": [
            round(1000 * gap) / 1000 for gap in map(operator.sub, [*times[1:], end], times)
        ],
    }
    for name, column in zip(attributes, others, strict=True):
        name = f"attribute_{name}" if name in _OWN_COLUMNS else name
        columns[name] = list(map(house.scrubbed, column))
    return columns


async def logbook(visit: Visit, arguments: Arguments) -> Unparsed:
    asked = visit.clock.past(arguments["start"], arguments.get("end"))
    house = await visit.house()
    entities = [house.entity(name) for name in listed(arguments.get("entity_ids"))]
    for entity in entities:
        measures = entity.domain == "sensor" and (entity.unit or "state_class" in entity.attributes)
        if measures or entity.domain in ("counter", "image", "proximity"):
            raise ToolFailure("the logbook leaves out {}; use history()", entity.id)
    await require_kept(visit, house, asked.start, "statistics() for what sensors measured")
    if entities:
        await _require_recorded(visit, house, entities)
    await visit.expect_much()
    result = await visit.unparsed(
        "logbook/get_events",
        start_time=visit.clock.text(asked.start - _INSTANT, "microseconds"),
        end_time=visit.clock.text(asked.end, "microseconds"),
        **({"entity_ids": [entity.id for entity in entities]} if entities else {}),
    )
    people = {one.attributes.get("user_id", ""): one.name for one in house.of("person")}

    def row(event: Json) -> Json:
        entity = house.entities.get(event.get("entity_id", ""))
        user = event.get("context_user_id")
        return {
            "time": visit.clock.text(event["when"], "milliseconds"),
            "entity_id": event.get("entity_id"),
            "name": entity.name if entity else event.get("name"),
            "state": event.get("state"),
            "message": event.get("message"),
            "cause": _cause(event, house),
            "user": user and people.get(user, "a user"),
        }

    def make() -> Table:
        events = (one for one in json.loads(result) if not house.hides(one.get("entity_id") or ""))
        return Table().add(house.scrubbed(row(event)) for event in events)

    return visit.table(make)


def _cause(event: Json, house: House) -> str | None:
    if house.hides(entity_id := event.get("context_entity_id") or ""):
        return None
    if service := event.get("context_service"):
        return f"action {event['context_domain']}.{service}"
    what = event.get("context_message") or event.get("context_state")
    return " ".join(filter(None, [entity_id or event.get("context_name"), what])) or None
