"""The global `trigger`: what code is told of the trigger that started its run."""

import time
from datetime import datetime

from homeiq_executor.home.house import Entity, House, Json, number
from homeiq_executor.home.link import Snapshot
from homeiq_executor.home.times import Clock
from homeiq_executor.home.triggers.config import (
    TRACKED,
    each,
    entity_ids,
    possible_states,
    seconds,
    state_in_zone,
)

_STATES = ("from_state", "to_state")
_HAS_STATES = ("state", "numeric_state", "zone")
_SAMPLE_EVENTS = (("zone", "enter"), ("calendar", "start"))


def of_event(config: Json, event: Json) -> Json:
    """Take the event's useful parts. Its `time` is in seconds, until `for_code` is called."""
    keys = ("entity_id", "event", "calendar_event")
    trigger = {"kind": config["trigger"]} | {key: event[key] for key in keys if event.get(key)}
    trigger |= {key: event[key] for key in _STATES if key in event}
    trigger |= {"id": config["id"]} if "id" in config else {}
    # Home Assistant's own time, where it gives one, since `missed` compares this with its times
    theirs = event.get("now") or (event.get("to_state") or {}).get("last_updated")
    if not theirs:
        return trigger | {"time": time.time()}
    moment = datetime.fromisoformat(theirs).timestamp() + seconds(config.get("for"))
    return trigger | {"time": moment}


def for_code(trigger: Json, snapshot: Snapshot) -> Json:
    """With the house's time, and scrubbed as a tool's answer is. Raises `CallRefused` if hidden."""
    house, clock = snapshot.house, Clock(snapshot.config["time_zone"])
    if house.hides(trigger.get("entity_id", "")):
        house.entity(trigger["entity_id"])
    states = {key: _state(trigger[key]) for key in _STATES if trigger.get(key)}
    shown: Json = clock.local(house.scrubbed(trigger | states))
    return shown | {"time": clock.text(trigger["time"])}


def _state(state: Json) -> Json:
    """With the names that `home.state` gives."""
    attributes = state["attributes"]
    return {
        "entity_id": state["entity_id"],
        "name": attributes.get("friendly_name") or state["entity_id"],
        "state": state["state"],
        "value": number(state["state"]),
        "unit": attributes.get("unit_of_measurement"),
        "last_changed": state["last_changed"],
        "attributes": attributes,
    }


def sample(config: Json, snapshot: Snapshot) -> Json:
    """What this trigger might give, for a dry run."""
    kind, now = config["trigger"], datetime.now().astimezone().isoformat(timespec="seconds")
    event = {"event": config.get("event") or dict(_SAMPLE_EVENTS).get(kind)}
    event["entity_id"] = next(iter(entity_ids(config)), None)
    if kind in _HAS_STATES:
        entity = snapshot.house.entity(entity_ids(config)[0])
        # Without the other attributes, which a caller may not read through the program.
        attributes = {"friendly_name": entity.name, "unit_of_measurement": entity.unit}
        values = _sample_values(config, entity, snapshot.house)
        for key, value in zip(_STATES, values, strict=True):
            state = {"entity_id": entity.id, "last_changed": now, "attributes": attributes}
            if "attribute" in config:
                state["attributes"] = attributes | {str(config["attribute"]): value}
            event[key] = state | {"state": "on" if "attribute" in config else str(value)}
    if kind == "calendar":
        event["calendar_event"] = {"summary": "A sample", "start": now, "end": now}
    return for_code(of_event(config, event), snapshot)


def _sample_values(config: Json, entity: Entity, house: House) -> tuple[object, object]:
    """Before and after."""
    if config["trigger"] == "zone":
        inside = state_in_zone(config, house)
        return (inside, "not_home") if config.get("event") == "leave" else ("not_home", inside)
    if config["trigger"] == "numeric_state":
        above, below = (number(str(config.get(side))) for side in ("above", "below"))
        if above is not None:
            return above, above + 1 if below is None else (above + below) / 2
        return below or 0, (below or 0) - 1
    usual = ["home", "not_home"] if entity.domain in TRACKED else [*possible_states(entity)]
    usual += ["on", "off"] if number(entity.state) is None else ["1", "0"]

    def choose(side: str, but: list[object]) -> object:
        others = (state for state in usual if state not in [*but, *each(config.get(f"not_{side}"))])
        return [*each(config.get(side)), *others, "unknown"][0]

    after = choose("to", but=each(config.get("from")))
    return choose("from", but=[after]), after


def could_come_from(trigger: Json, when: list[Json]) -> bool:
    """Whether one of these triggers has this kind, and this entity."""
    states = (trigger.get(key) for key in _STATES)
    parts = [trigger, *(state for state in states if isinstance(state, dict))]
    return any(
        config["trigger"] == trigger.get("kind")
        and all(part.get("entity_id") in (None, *entity_ids(config)) for part in parts)
        for config in when
    )
