"""A trigger in plain words, for the owner who approves it."""

import json
from collections.abc import Iterable

from homeiq_executor.home.house import House, Json, number
from homeiq_executor.home.triggers.config import WAKE, each, entity_ids, seconds, zone_id, zone_name

_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()
_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1))
WAKES = "At a time that its own code sets with wake()"


def sentence(trigger: Json, house: House) -> str:
    kind, event = trigger["trigger"], trigger.get("event")
    offset = _offset(trigger.get("offset"))
    who = _either(name_of(name, house) for name in entity_ids(trigger))
    if "attribute" in trigger:
        who = f"the {trigger['attribute']} of {who}"
    lasting = seconds(trigger.get("for"))
    stays = f", and stays so for {duration(lasting)}" if lasting else ""
    match kind:
        case "time":
            days = [day for day in _DAYS if day[:3].lower() in each(trigger.get("weekday"))]
            times = " and ".join(_time(at, house) for at in each(trigger["at"]))
            return f"Every {' and '.join(days) or 'day'} {times}"
        case "time_pattern":
            return _pattern(trigger)
        case "sun":
            return f"Every day {offset or 'at'} {str(event).lower()}"
        case "state":
            return f"When {who} {_change(trigger)}{stays}"
        case "numeric_state":
            return f"When {who} goes {_limits(trigger, house)}{stays}"
        case "zone":
            zone = _with_id(str(zone_name(trigger, house)), zone_id(trigger))
            return f"When {who} {'leaves' if event == 'leave' else 'enters'} {zone}"
        case "calendar":
            return f"{offset or 'When'} an event in {who} {event or 'start'}s"
    assert kind == WAKE
    return WAKES


def name_of(given: object, house: House) -> str:
    """An entity's name and id, or else the value itself."""
    entity = house.entities.get(str(given).strip().lower())
    return _with_id(entity.name, entity.id) if entity else str(given)


def _with_id(name: str, entity_id: str) -> str:
    """The id is shown too, since anyone could have chosen the name."""
    return f"{' '.join(name.split())} ({entity_id})"


def duration(total: float) -> str:
    parts = []
    for unit, size in _UNITS:
        count, total = divmod(total, size) if size > 1 else (total, 0)
        if count:
            parts.append(f"{count:g} {unit}{'' if count == 1 else 's'}")
    return " and ".join(parts)


def _either(names: Iterable[str]) -> str:
    return " or ".join(names)


def _offset(given: object) -> str:
    total = seconds(given)
    return f"{duration(abs(total))} {'before' if total < 0 else 'after'}" if total else ""


def _time(at: Json | str, house: House) -> str:
    name, offset = (at["entity_id"], at.get("offset")) if isinstance(at, dict) else (at, None)
    if ":" in name:
        return f"at {name}"
    return f"{_offset(offset) or 'at'} the time in {name_of(name, house)}"


def _change(trigger: Json) -> str:
    if not trigger.keys() & {"from", "not_from", "to", "not_to", "attribute"}:
        return "changes its state or any attribute"
    words = ["changes"]
    for side in ("from", "to"):
        for key, but in ((side, ""), (f"not_{side}", "anything but ")):
            if states := each(trigger.get(key)):
                quoted = (json.dumps(state, ensure_ascii=False) for state in states)
                words.append(f"{side} {but}{_either(quoted)}")
    return " ".join(words)


def _limits(trigger: Json, house: House) -> str:
    """With the unit, since "above 5" is a thousand times more in kW than in W."""
    entities = filter(None, map(house.entities.get, entity_ids(trigger)))
    units = {entity.unit for entity in entities if "attribute" not in trigger}
    unit = units.pop() if len(units) == 1 else None
    parts = []
    for side in ("above", "below"):
        if side in trigger:
            limit = name_of(trigger[side], house)
            if unit and number(limit) is not None:
                limit += f" {unit}"
            parts.append(f"{side} {limit}")
    return " and ".join(parts)


def _pattern(trigger: Json) -> str:
    """As in Home Assistant, the units below the largest one that is given are 0 by default."""
    given = {unit: str(trigger[f"{unit}s"]) for unit, _ in _UNITS if f"{unit}s" in trigger}
    (unit, value), *others = given.items()
    step = 1 if value == "*" else int(value[1:]) if value.startswith("/") else 0
    if step and not others and (24 if unit == "hour" else 60) % step == 0:
        return f"Every {duration(step * dict(_UNITS)[unit]).removeprefix('1 ')}"
    if unit == "minute" and value.isdecimal() and not others:
        return f"Every hour at :{int(value):02}"
    if unit == "hour":
        given.setdefault("minute", "0")
    rules = (
        f"the {unit} is {value.replace('/', 'a multiple of ').replace('*', 'any')}"
        for unit, value in given.items()
    )
    return f"Each time that {' and '.join(rules)}"
