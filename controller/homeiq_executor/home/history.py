"""`history` and `logbook`: the changes that the recorder still holds.

Home Assistant answers with nothing for a range that was purged and for an entity that it does not
record, and no command says how far its history goes back. So this module asks what is known of
entities at a given moment.
"""

import functools
import json
import operator
from typing import Any

from homeiq_executor.home import series
from homeiq_executor.home.house import Entity, House, Json, listed, number
from homeiq_executor.home.series import COMMAND, INSTANT, OWN_COLUMNS, Series
from homeiq_executor.home.session import HomeSession
from homeiq_executor.home.tables import Table
from homeiq_executor.home.times import EARLIEST, HOUR, Clock, Range, other_zone_rules
from homeiq_executor.tools.call_context import Arguments, Unparsed
from homeiq_executor.tools.failures import ToolFailure

_WITNESSES = 200  # How many entities are asked about, to learn whether history holds a moment
_COMMIT_SECONDS = 120  # The recorder writes a change within 5 seconds, or 30 in some houses.


def shown_state(entity_id: str, state: Any, clock: Clock) -> Any:
    """The state, with the house's offset if it is a time. What somebody typed stays as typed."""
    typed = entity_id.startswith(("input_text.", "text.", "input_select.", "select."))
    return state if typed else clock.local(state)


async def _states_at(session: HomeSession, entity_ids: list[str], moment: str) -> dict[str, Json]:
    times = {"start_time": moment, "end_time": moment}
    rows = await session.get(COMMAND, **times, entity_ids=entity_ids, no_attributes=True)
    return {name: rows[name][0] for name in rows if rows[name]}


async def _known_at(session: HomeSession, entity_ids: list[str], when: float) -> set[str]:
    """Those of the entities that have a recorded state from before this time."""
    return set(await _states_at(session, entity_ids, session.clock.text(when, "microseconds")))


async def require_same_zone_rules(session: HomeSession, house: House, *times: float) -> None:
    """Home Assistant reads a time without an offset by its own rules, and says how it read it."""
    for when in times:
        moment = session.clock.text(min(when, session.clock.now - 2 * HOUR))[:19]
        rows = await _states_at(session, _witnesses(house), moment)
        if any(abs(row["lu"] - session.clock.read(moment)) > 1 for row in rows.values()):
            raise other_zone_rules(session.clock)


def _witnesses(house: House) -> list[str]:
    """Entities that change often have the oldest rows after a purge."""
    by_age = sorted(house.entities.values(), key=lambda entity: entity.last_updated)
    sensors = [entity for entity in by_age if entity.unit]
    return list({entity.id for entity in by_age[-_WITNESSES:] + sensors[-_WITNESSES:]})


async def beginning(session: HomeSession, house: House) -> float | None:
    """The first whole minute that history holds, by bisection. None if it holds nothing."""
    witnesses = _witnesses(house)
    lacks, holds = EARLIEST // 60, int(session.clock.now // 60) + 1
    if not await _known_at(session, witnesses, session.clock.now):
        return None
    while holds - lacks > 1:
        middle = (lacks + holds) // 2
        if await _known_at(session, witnesses, middle * 60):
            holds = middle
        else:
            lacks = middle
    return holds * 60


async def require_kept(session: HomeSession, house: House, start: float, instead: str) -> None:
    if await _known_at(session, _witnesses(house), start):
        return
    first = await beginning(session, house)
    if not first:
        raise ToolFailure(f"Home Assistant's history is empty. Use {instead}")
    raise ToolFailure(
        f"Home Assistant's history goes back only to {{}}. Start later, or use {instead}",
        session.clock.text(first),
    )


async def _recorded(
    session: HomeSession, entities: list[Entity], left_out: list[ToolFailure]
) -> tuple[list[Entity], list[str]]:
    """The entities that are recorded, and notes on all others. Raises if none is left.

    An entity that has not changed since before the purge has no rows, and lacks nothing.
    """
    ids, clock, kept = [entity.id for entity in entities], session.clock, []
    known = await _known_at(session, ids, clock.now) if ids else ()
    for entity in entities:
        changed = clock.read(entity.last_updated)
        if entity.id not in known and await _known_at(session, _witnesses(session.house), changed):
            left_out = [*left_out, _not_recorded(entity)]
        else:
            kept.append(entity)
    if left_out and not kept:
        raise left_out[0]
    return kept, [f"{failure.detail}." for failure in left_out]


def _not_recorded(entity: Entity) -> ToolFailure:
    return ToolFailure(
        "Home Assistant does not record {}, or has only just begun to. "
        "Use state() for its present value, or statistics() if it has any",
        entity.id,
    )


async def _newer(session: HomeSession, entities: list[Entity], when: float) -> list[str]:
    """Those of the entities that were first recorded after this time."""
    known = await _known_at(session, [entity.id for entity in entities], when)
    unknown = (entity for entity in entities if entity.id not in known)
    return [entity.id for entity in unknown if session.clock.read(entity.last_updated) > when]


def _no_rows(newer: list[str], entities: list[Entity]) -> list[str]:
    """A note on the entities that are newer than the range, or an error if all are."""
    lack = ToolFailure("No rows of {}: recording began after this range.", ", ".join(newer))
    if len(newer) == len(entities):
        raise lack
    return [lack.detail] if newer else []


async def history(session: HomeSession, arguments: Arguments) -> Unparsed:
    names, attributes = listed(arguments["entity_ids"]), listed(arguments.get("attributes"))
    house = session.house
    entities = list({entity.id: entity for entity in map(house.entity, names)}.values())
    start = arguments.get("start") or session.clock.text(
        await beginning(session, house) or EARLIEST
    )
    asked = session.clock.past(start, arguments.get("end"))
    await require_kept(session, house, asked.start, "statistics() or energy(), which go back years")
    await require_same_zone_rules(session, house, *asked)
    entities, notes = await _recorded(session, entities, [])
    slices = await series.read(session, entities, attributes, asked)

    def make() -> Table:
        clock, recorded = session.clock, series.joined(slices, entities)
        found = [
            (entity, whole)
            for entity in entities
            if (whole := _whole(entity, recorded.get(entity.id), attributes, asked, clock))
        ]
        known = {entity.id for entity, _ in found}
        newer = [entity.id for entity in entities if entity.id not in known]
        table = Table(notes=notes + _no_rows(newer, entities))
        _require_attributes(attributes, [one for _, one in found], house)
        for entity, whole in found:
            if whole.times[0] > asked.start + 0.001:
                first = clock.text(whole.times[0])
                table.notes.append(f"{entity.id} has no recorded state before {first}.")
            changes = _changes(entity, whole, attributes, asked.end, house, clock)
            shared: Json = {"entity_id": entity.id, "name": entity.name}
            if len(units := dict.fromkeys(changes["unit"])) == 1:
                shared["unit"] = changes.pop("unit")[0]
            else:
                in_turn = " to ".join(map(str, units))
                table.notes.append(f"The unit of {entity.id} changed from {in_turn}: see `unit`.")
            table.add_columns(changes, **shared)
        return table

    return session.table(make)


def _whole(
    entity: Entity, found: Series | None, attributes: list[str], asked: Range, clock: Clock
) -> Series | None:
    """The entity's changes, checked by its present state. None if it is newer than the range."""
    if not found and clock.read(entity.last_updated) <= asked.start:
        cells = [entity.state, entity.unit, *map(entity.attributes.get, attributes)]
        return Series([asked.start], [[cell] for cell in cells], list(entity.attributes))
    if found:
        changed = clock.read(entity.last_changed)
        missed = found.times[-1] + 1 < changed < min(asked.end, clock.now - _COMMIT_SECONDS)
        if missed and found.columns[0][-1] != entity.state:
            raise _not_recorded(entity)
    return found


def _require_attributes(wanted: list[str], found: list[Series], house: House) -> None:
    recorded = house.scrubbed({name: None for one in found for name in one.recorded})
    for name in wanted:
        if name not in recorded:
            raise ToolFailure(
                "no attribute '{}' was recorded in this range, only: {}", name, ", ".join(recorded)
            )


def _changes(
    entity: Entity, found: Series, attributes: list[str], end: float, house: House, clock: Clock
) -> dict[str, list[Any]]:
    """The table's columns. There may be 100,000 rows."""
    times, (states, units, *others) = found.times, found.columns
    values = list(map(functools.cache(number), states))
    columns = {
        "unit": units,
        "time": clock.texts(times),
        "state": [
            shown_state(entity.id, house.scrubbed(state), clock) if value is None else state
            for state, value in zip(states, values, strict=True)
        ],
        "value": values,
        "seconds": [
            round(1000 * gap) / 1000 for gap in map(operator.sub, [*times[1:], end], times)
        ],
    }
    for name, column in zip(attributes, others, strict=True):
        name = f"attribute_{name}" if name in OWN_COLUMNS else name
        columns[name] = [clock.local(house.scrubbed(cell)) for cell in column]
    return columns


def _is_left_out_of_logbook(entity: Entity) -> bool:
    measures = entity.domain == "sensor" and (entity.unit or "state_class" in entity.attributes)
    return bool(measures) or entity.domain in ("counter", "image", "proximity")


async def logbook(session: HomeSession, arguments: Arguments) -> Unparsed:
    asked = session.clock.past(arguments["start"], arguments.get("end"))
    house = session.house
    entities = [house.entity(name) for name in listed(arguments.get("entity_ids"))]
    measuring = [entity for entity in entities if _is_left_out_of_logbook(entity)]
    entities, notes = await _recorded(
        session,
        [entity for entity in entities if entity not in measuring],
        [ToolFailure("The logbook leaves out {}; use history()", one.id) for one in measuring],
    )
    await require_kept(session, house, asked.start, "statistics() for what sensors measured")
    await require_same_zone_rules(session, house, *asked)
    if entities:
        notes += _no_rows(too_new := await _newer(session, entities, asked.end), entities)
        if late := [
            one for one in await _newer(session, entities, asked.start) if one not in too_new
        ]:
            notes.append(f"Recording began inside this range for {', '.join(late)}.")
    await session.expect_much()
    result = await session.unparsed(
        "logbook/get_events",
        start_time=session.clock.text(asked.start - INSTANT, "microseconds"),
        end_time=session.clock.text(asked.end, "microseconds"),
        **({"entity_ids": [entity.id for entity in entities]} if entities else {}),
    )
    people = {one.attributes.get("user_id", ""): one.name for one in house.of("person")}

    def row(event: Json) -> Json:
        entity = house.entities.get(event.get("entity_id", ""))
        user = event.get("context_user_id")
        return {
            "time": session.clock.text(event["when"], "milliseconds"),
            "entity_id": event.get("entity_id"),
            "name": entity.name if entity else event.get("name"),
            "state": shown_state(event.get("entity_id") or "", event.get("state"), session.clock),
            "message": event.get("message"),
            "cause": _cause(event, house),
            "user": user and people.get(user, "a user"),
        }

    def make() -> Table:
        events = json.loads(result)
        names = {one.get("entity_id") or "" for one in events}
        left_out = set(filter(house.may_hide, names))
        if not all(map(house.hides, left_out)):
            notes.append("Entities that no longer exist are left out, since the owner hides some.")
        events = [one for one in events if one.get("entity_id") not in left_out]
        return Table(notes=notes).add(house.scrubbed(row(event)) for event in events)

    return session.table(make)


def _cause(event: Json, house: House) -> str | None:
    if house.may_hide(entity_id := event.get("context_entity_id") or ""):
        return None
    if service := event.get("context_service"):
        return f"action {event['context_domain']}.{service}"
    what = event.get("context_message") or event.get("context_state")
    return " ".join(filter(None, [entity_id or event.get("context_name"), what])) or None
