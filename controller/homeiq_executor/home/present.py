"""The tools that read the house as it is now, and what is planned."""

import asyncio
import contextlib
import difflib
from collections import Counter

from homeiq_executor.home import actions, dashboard, history, statistics, targets
from homeiq_executor.home.connection import CommandFailed
from homeiq_executor.home.house import (
    Entity,
    House,
    Json,
    folded,
    listed,
    nearest,
    number,
)
from homeiq_executor.home.session import HomeSession
from homeiq_executor.home.tables import Table
from homeiq_executor.tools.call_context import Arguments, Unparsed
from homeiq_executor.tools.failures import CallRefused, ToolFailure

FORECASTS = ("daily", "hourly", "twice_daily")  # In the order of their bits in supported_features
_MOST_LISTED = 30  # Of one kind of id in the overview
_CALENDAR_SECONDS = 8  # A calendar whose server hangs must not use up the others' time.


async def overview(session: HomeSession, _arguments: Arguments) -> Unparsed:
    house, config, text = session.house, session.config, session.clock.text
    everything = house.entities.values()
    areas: dict[str, list[str]] = {one["name"]: [] for one in house.places["floor"].values()}
    for area in house.places["area"].values():
        floor = house.name_of("floor", area.get("floor_id")) or "(no floor)"
        areas.setdefault(floor, []).append(area["name"])
    found = {
        "time_zone": config["time_zone"],
        "now": text(session.clock.now),
        "units": config["unit_system"],
        "currency": config["currency"],
        "areas_by_floor": areas,
        "labels": [label["name"] for label in house.places["label"].values()],
        "domains": dict(Counter(entity.domain for entity in everything)),
        "device_classes": {
            domain: dict(Counter(filter(None, map(_device_class, house.of(domain)))))
            for domain in ("sensor", "binary_sensor", "cover")
        },
        **{
            domain: _some([entity.id for entity in house.of(domain)])
            for domain in ("calendar", "todo", "weather", "climate", "person")
        },
        "notify": _some(actions.notify_targets(house)),
        **dict.fromkeys(["energy", "history_begins", "energy_begins", "other_statistics"]),
    }
    if "history" in config["components"]:
        await history.require_same_zone_rules(session, house, session.clock.now)
        begins = await history.beginning(session, house)
        found["history_begins"] = begins and text(begins)
    if "recorder" in config["components"]:
        known = await statistics.catalogue(session, house)
        found["other_statistics"] = _some([name for name in known if ":" in name])
        if board := await dashboard.read(session, house, known):
            found["energy"] = meters = {name: some for name, some in board.meters.items() if some}
            for life in (
                await statistics.lifetimes(session, next(iter(meters.values()))[:1])
            ).values():
                found["energy_begins"] = text(life.start)
    return session.answer(lambda: found)


def _some(ids: list[str]) -> list[str]:
    more = len(ids) - _MOST_LISTED
    return [*ids[:_MOST_LISTED], f"... and {more} more"] if more > 0 else ids


def _device_class(entity: Entity) -> str | None:
    return str(entity.attributes.get("device_class") or "") or None


def _row(entity: Entity, house: House, session: HomeSession) -> Json:
    return {
        "entity_id": entity.id,
        "name": entity.name,
        "domain": entity.domain,
        "device_class": _device_class(entity),
        "area": house.name_of("area", entity.area),
        "floor": house.name_of("floor", entity.floor),
        "device": entity.device,
        "device_id": entity.registered["device_id"],
        "integration": entity.registered["platform"],
        "aliases": entity.aliases,
        "labels": sorted(filter(None, (house.name_of("label", one) for one in entity.labels))),
        "state": history.shown_state(entity.id, entity.state, session.clock),
        "value": number(entity.state),
        "unit": entity.unit,
        "last_changed": session.clock.text(session.clock.read(entity.last_changed)),
        "changed_at_restart": entity.changed_at_restart,
        "is_group": entity.is_group,
    }


async def entities(session: HomeSession, arguments: Arguments) -> Unparsed:
    attributes = listed(arguments.get("attributes"))
    house = session.house
    inside = {entity.id for entity in house.within(arguments)}
    matches, table = house.within({"label": arguments.get("label")}), Table()
    for key, read in ("domain", lambda one: one.domain), ("device_class", _device_class):
        if wanted := [name.strip().lower() for name in listed(arguments.get(key))]:
            present = sorted(set(filter(None, map(read, house.entities.values()))))
            for name in wanted:
                if name in present or name in session.config["components"]:
                    continue
                if near := difflib.get_close_matches(name, present, 1, cutoff=0.7):
                    raise CallRefused(
                        f"no entity has the {key} '{{}}'; is it '{{}}'?", name, near[0]
                    )
                table.notes.append(f"No entity has the {key} '{name}'. overview() lists them.")
            matches = [entity for entity in matches if read(entity) in wanted]
    search = arguments.get("search", "")
    words = folded(search).split() or search.split()  # An emoji is folded to nothing.

    def is_found(entity: Entity) -> bool:
        area = house.places["area"].get(entity.area or "", {})
        names = [entity.id, entity.name, entity.device, area.get("name"), *area.get("aliases", ())]
        about = " ".join(filter(None, [*names, *entity.aliases, _device_class(entity)]))
        about += f" {folded(about)}"
        return all(word in about for word in words)

    def make() -> Table:
        anywhere = [entity for entity in matches if not words or is_found(entity)]
        found = [entity for entity in anywhere if entity.id in inside]
        rows = [_row(entity, house, session) for entity in found]
        for name in attributes if found else ():
            column = f"attribute_{name}" if name in rows[0] else name
            for row, entity in zip(rows, found, strict=True):
                row[column] = session.clock.local(entity.attributes.get(name))
            if not any(name in entity.attributes for entity in found):
                hint = nearest(name, {key: key for one in found for key in one.attributes})
                table.notes.append(f"None of these has the attribute '{name}' now{hint}.")
        if not rows and not table.notes:
            table.notes.append(f"No entity matches {arguments}.")
        if any(map(arguments.get, ("domain", "device_class", "search"))):  # Or most would be noise
            table.notes += targets.unplaced_notes(arguments, targets.unplaced(arguments, anywhere))
        if groups := [row["entity_id"] for row in rows if row["is_group"]]:
            table.notes.append(f"These are groups of other entities: {', '.join(_some(groups))}.")
        return table.add(rows)

    return session.table(make, len(matches) if words else len(inside))


async def state(session: HomeSession, arguments: Arguments) -> Unparsed:
    house = session.house
    entity = house.entity(arguments["entity_id"])
    return session.answer(
        lambda: (
            _row(entity, house, session) | {"attributes": session.clock.local(entity.attributes)}
        )
    )


def available(entity: Entity) -> Entity:
    """Home Assistant would skip an unavailable entity, and say nothing."""
    if entity.state == "unavailable":
        raise ToolFailure("{} is unavailable", entity.id)
    return entity


async def calendar(session: HomeSession, arguments: Arguments) -> Unparsed:
    clock, house, table = session.clock, session.house, Table()
    asked = clock.range(arguments["start"], arguments["end"])
    names = listed(arguments.get("entity_ids"))
    named = [house.entity(name, "calendar") for name in names]
    if not (calendars := list(house.expanded(named or house.of("calendar")))):
        raise ToolFailure("the house has no calendar")
    times = {"start_date_time": clock.text(asked.start), "end_date_time": clock.text(asked.end)}
    found: Json = {}

    async def read(one: Entity) -> None:
        found.update(await session.response("calendar.get_events", [available(one).id], **times))

    async def try_to_read(one: Entity) -> None:
        with contextlib.suppress(CommandFailed, TimeoutError):
            async with asyncio.timeout(_CALENDAR_SECONDS):
                await read(one)

    if len(calendars) == 1:
        await read(calendars[0])
    else:
        await asyncio.gather(*(try_to_read(one) for one in calendars if one.state != "unavailable"))
    if broken := ", ".join(one.id for one in calendars if one.id not in found):
        if not found:
            raise ToolFailure("no calendar can be read now: {}", broken)
        table.notes.append(f"Events are missing, since these cannot be read now: {broken}.")

    def make() -> Table:
        rows = [
            {
                "entity_id": name,
                "calendar": house.entities[name].name,
                "start": clock.text(clock.read(event["start"])),
                "end": clock.text(clock.read(event["end"])),
                "all_day": "T" not in event["start"],
                **{key: event.get(key) for key in ("summary", "location", "description", "status")},
            }
            for name in sorted(found)
            for event in found[name]["events"]
        ]
        return table.add(house.scrubbed(sorted(rows, key=lambda row: clock.read(row["start"]))))

    return session.table(make)


async def forecast(session: HomeSession, arguments: Arguments) -> Unparsed:
    house, clock, table = session.house, session.clock, Table()
    name, kind = arguments.get("entity_id"), arguments.get("type")

    def kinds(entity: Entity) -> list[str]:
        features = entity.attributes.get("supported_features", 0)
        return [one for bit, one in enumerate(FORECASTS) if features >> bit & 1]

    weather = [available(house.entity(name, "weather"))] if name else house.of("weather")
    able = [one for one in weather if one.state != "unavailable" and kinds(one)]
    if not (suited := [one for one in able if kind in (None, *kinds(one))]):
        others = "; ".join(f"{one.id} has {', '.join(kinds(one))}" for one in able)
        raise ToolFailure("there is no {} forecast. {}", kind or "weather", others)
    entity, kind = suited[0], kind or kinds(suited[0])[0]
    if len(suited) > 1:
        table.notes.append(f"This is {entity.id}, of: {', '.join(one.id for one in suited)}.")
    found = await session.response("weather.get_forecasts", [entity.id], type=kind)
    units = {key: unit for key, unit in entity.attributes.items() if key.endswith("_unit")}
    rows = [
        {"time": clock.text(clock.read(row.pop("datetime"))), **row}
        for row in found[entity.id]["forecast"]
    ]
    return session.table(lambda: table.add(rows, entity_id=entity.id, type=kind, **units))


async def todo(session: HomeSession, arguments: Arguments) -> Unparsed:
    house = session.house
    name = available(house.entity(arguments["entity_id"], "todo")).id
    found = await session.response("todo.get_items", [name], status=["needs_action", "completed"])
    keys = ("summary", "status", "due", "description", "uid")
    rows = (
        {key: item.get(key) for key in keys} | {"due": session.clock.local(item.get("due"))}
        for item in found[name]["items"]
    )
    return session.table(lambda: Table().add(map(house.scrubbed, rows)))
