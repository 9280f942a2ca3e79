"""Finds triggers that were missed while they were not armed, where the house still shows that."""

import contextlib
from collections.abc import AsyncIterator
from datetime import UTC, datetime, timedelta

from homeiq_executor.home.connection import CommandFailed, Connection
from homeiq_executor.home.house import Entity, House, Json, number
from homeiq_executor.home.link import Snapshot
from homeiq_executor.home.times import DAY, Clock, Range
from homeiq_executor.home.triggers.config import NO_STATE, each, entity_ids, seconds, state_in_zone

_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_SUN_DRIFT_SECONDS = 300  # By about this much, a day's sunset may differ from the one before.
_INSTANT = 0.001


async def during(
    gap: Range, config: Json, snapshot: Snapshot, connection: Connection
) -> AsyncIterator[Json]:
    """Yield a trigger for each entity, or one for the clock, that was probably missed.

    A `for` that was being counted is among them, since Home Assistant does not resume the count.
    """
    kind, house = config["trigger"], snapshot.house
    clock = Clock(snapshot.config["time_zone"])
    missed = {"kind": kind, "time": gap.end, "missed": True}
    if any(gap.start < moment < gap.end for moment in _last_week(config, clock)):
        yield missed
    sun = house.entities.get("sun.sun")
    key = "next_rising" if str(config.get("event")).lower() == "sunrise" else "next_setting"
    if kind == "sun" and sun and sun.attributes.get(key):
        # With an offset before the event, the time for the next event may have passed already.
        coming = _unix(sun.attributes[key]) + seconds(config.get("offset"))
        moment, error = (coming, 0) if coming < gap.end else (coming - DAY, _SUN_DRIFT_SECONDS)
        if gap.start + error < moment < gap.end - error:
            yield missed
    if kind in ("state", "numeric_state", "zone") and "attribute" not in config:
        # The gap may start at the very change that last fired the program.
        before = gap.start - seconds(config.get("for")) + _INSTANT
        for entity in filter(None, map(house.entities.get, entity_ids(config))):
            matches = _unix(entity.last_changed) > before and _matches(config, entity.state, house)
            if matches and await _is_new(config, entity, house, before, connection):
                yield missed | {"entity_id": entity.id}


def _last_week(config: Json, clock: Clock) -> list[float]:
    """The times of a `time` trigger, on today and the seven days before."""
    today = datetime.fromtimestamp(clock.now, clock.zone)
    days = (today - timedelta(days=count) for count in range(8))
    weekdays = each(config.get("weekday")) or _WEEKDAYS
    times = [[*map(int, at.split(":")[:3]), 0] for at in each(config.get("at")) if ":" in at]
    return [
        day.replace(hour=hour, minute=minute, second=second, microsecond=0).timestamp()
        for day in days
        for hour, minute, second, *_ in times
        if _WEEKDAYS[day.weekday()] in weekdays
    ]


def _matches(config: Json, state: str, house: House) -> bool:
    if config["trigger"] == "zone":
        return (state == state_in_zone(config, house)) != (config.get("event") == "leave")
    if config["trigger"] == "state":
        return _fits(config, "to", state)

    def limit(side: str, default: float) -> float:
        entity = house.entities.get(str(config.get(side)))
        given = number(entity.state if entity else str(config.get(side)))
        return default if given is None else given

    value = number(state)
    return value is not None and limit("above", value - 1) < value < limit("below", value + 1)


def _fits(config: Json, side: str, state: str) -> bool:
    """`side` is `from` or `to`."""
    wanted = each(config.get(side))
    return (state in wanted or not wanted) and state not in each(config.get(f"not_{side}"))


async def _is_new(
    config: Json, entity: Entity, house: House, before: float, connection: Connection
) -> bool:
    """Whether the entity has come to match since that time, as far as its history says."""
    if config["trigger"] == "state" and not entity.changed_at_restart:
        if not config.keys() & {"from", "not_from"}:
            return True
        before = _unix(entity.last_changed) - _INSTANT
    elif entity.state in NO_STATE:  # Many entities are so for a while after a restart.
        return False
    start, end = (datetime.fromtimestamp(at, UTC).isoformat() for at in (before, before + _INSTANT))
    with contextlib.suppress(CommandFailed, LookupError):
        history = await connection.command(
            "history/history_during_period",
            start_time=start,
            end_time=end,
            entity_ids=[entity.id],
            no_attributes=True,
        )
        earlier = history[entity.id][0]["s"]
        if config["trigger"] == "state":
            return earlier != entity.state and _fits(config, "from", earlier)
        return not _matches(config, earlier, house)
    return False


def _unix(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()
