"""Checks the triggers of a proposal.

Home Assistant checks each value's format. It would also accept a template, an entity that does not
exist, or a state that never comes, so those are refused here.
"""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from datetime import timedelta
from types import MappingProxyType
from typing import Any

from homeiq_executor.home.house import ENTITY_ID, Entity, House, Json, nearest, number
from homeiq_executor.tools.callers import covers
from homeiq_executor.tools.failures import CallRefused

WAKE = "wake"
_KEYS = MappingProxyType(
    {
        "time": ("at", "weekday"),
        "time_pattern": ("hours", "minutes", "seconds"),
        "sun": ("event", "offset"),
        "state": ("entity_id", "attribute", "from", "not_from", "to", "not_to", "for"),
        "numeric_state": ("entity_id", "attribute", "above", "below", "for"),
        "zone": ("entity_id", "zone", "event"),
        "calendar": ("entity_id", "event", "offset"),
        WAKE: (),
    }
)
TRACKED = ("person", "device_tracker")
_DOMAINS = MappingProxyType({"zone": TRACKED, "calendar": ("calendar",)})
_ON_OR_OFF = """
    automation binary_sensor calendar fan humidifier input_boolean light remote schedule script
    siren switch update
"""
_ALARM = """
    armed_away disarmed armed_home armed_night armed_vacation armed_custom_bypass arming disarming
    pending triggered
"""
_STATES = MappingProxyType(
    dict.fromkeys(_ON_OR_OFF.split(), ("on", "off"))
    | dict.fromkeys(("cover", "valve"), ("open", "closed", "opening", "closing"))
    | {
        "alarm_control_panel": tuple(_ALARM.split()),
        "lock": ("locked", "unlocked", "locking", "unlocking", "open", "opening", "jammed"),
        "media_player": ("playing", "idle", "paused", "buffering", "standby", "on", "off"),
        "sun": ("above_horizon", "below_horizon"),
        "timer": ("active", "idle", "paused"),
        "vacuum": ("cleaning", "docked", "idle", "paused", "returning", "error"),
    }
)
NO_STATE = ("unavailable", "unknown")
_MAX_SECONDS = 366 * 86_400
_MAX_CHARS = 8000  # Of one trigger, as JSON


def each(value: Any) -> list[Any]:
    """Home Assistant takes one value wherever it takes a list."""
    return value if isinstance(value, list) else [] if value is None else [value]


def seconds(period: Any) -> float:
    """A `for` or an `offset`, in any of Home Assistant's forms."""
    if isinstance(period, dict):
        return timedelta(**{unit: float(count) for unit, count in period.items()}).total_seconds()
    if isinstance(period, str) and ":" in period:
        parts = zip(period.lstrip("+-").split(":"), (3600, 60, 1), strict=False)
        total = sum(float(count) * size for count, size in parts)
        return -total if period.startswith("-") else total
    return float(period or 0)


def shaped(given: Json) -> Json:
    """The trigger, with its kind under `trigger`. Raises `CallRefused`."""
    trigger = dict(given)
    if "trigger" not in trigger:
        trigger["trigger"] = trigger.pop("platform", None)  # Home Assistant takes either key.
    kind, text = trigger["trigger"], json.dumps(trigger)
    if not isinstance(kind, str) or kind not in _KEYS:
        raise CallRefused("`trigger` must be one of {}", ", ".join(_KEYS))
    if len(text) > _MAX_CHARS:
        raise CallRefused(f"a trigger may take {_MAX_CHARS} characters")
    if re.search(r"\{[{%#]", text) or "value_template" in trigger:
        raise CallRefused("a trigger takes no template; decide that in the code")
    takes = (*_KEYS[kind], "id", "alias")
    for key in trigger.keys() - {"trigger", *takes}:
        raise CallRefused("{} takes {}, and not `{}`", kind, ", ".join(takes), key[:50])
    for key in trigger.keys() - {"from", "not_from", "to", "not_to"}:
        if trigger[key] is None:
            raise CallRefused("`{}` is null; leave it out", key)
    for key, least in ("for", 0), ("offset", -_MAX_SECONDS):
        with contextlib.suppress(ValueError, TypeError, OverflowError):
            if least <= seconds(trigger.get(key, 0)) <= _MAX_SECONDS:
                continue
        raise CallRefused('`{}` takes a time of up to a year, as {minutes: 10} or "00:10:00"', key)
    return trigger


def entity_ids(trigger: Json) -> list[str]:
    """The entities that can fire it."""
    times = (at.get("entity_id") if isinstance(at, dict) else at for at in each(trigger.get("at")))
    names = [*each(trigger.get("entity_id")), *filter(_is_entity_id, times)]
    return [part.strip().lower() for name in names for part in str(name).split(",")]


def _is_entity_id(value: object) -> bool:
    return isinstance(value, str) and bool(ENTITY_ID.fullmatch(value.strip().lower()))


def named_in(trigger: Json) -> list[str]:
    """Those entities, and the ones that give its thresholds."""
    others = filter(_is_entity_id, map(trigger.get, ("above", "below")))
    return [*entity_ids(trigger), *(str(name).strip().lower() for name in others)]


def zone_id(trigger: Json) -> str:
    return str(trigger["zone"]).strip().lower()


def zone_name(trigger: Json, house: House) -> str | None:
    """Also of a hidden zone. One hidden person hides them all, since each counts who is in it."""
    zone = house.entities.get(zone_id(trigger))
    return zone.name if zone else house.hidden_names.get(zone_id(trigger))


def state_in_zone(trigger: Json, house: House) -> str | None:
    return "home" if zone_id(trigger) == "zone.home" else zone_name(trigger, house)


def possible_states(entity: Entity) -> Sequence[object]:
    """Empty if it can have any state."""
    listed = entity.attributes.get("options") or entity.attributes.get("hvac_modes")
    return _STATES.get(entity.domain, each(listed))


def check(trigger: Json, house: House, hide: Sequence[str]) -> None:
    """Raises `CallRefused` if it names what the house lacks or hides, or could never fire."""
    kind, attribute = trigger["trigger"], trigger.get("attribute")
    for name in named_in(trigger):
        house.entity(name)
    for key in ("entity_id", "at", "weekday", "to", "from"):
        if trigger.get(key) == []:
            raise CallRefused("`{}` is empty", key)
    if "zone" in trigger:
        zone = zone_id(trigger)
        if covers(hide, zone) or not (zone.startswith("zone.") and zone_name(trigger, house)):
            house.entity(zone, "zone")
    entities = [house.entity(name, *_DOMAINS.get(kind, ())) for name in entity_ids(trigger)]
    for entity in entities:
        if attribute is not None:
            # An attribute may be absent just now, so only a likely misspelling is refused.
            name, known = str(attribute), {key: key for key in entity.attributes}
            is_secret = not house.scrubbed({name: ""})
            if is_secret or (name not in known and entity.state not in (*NO_STATE, "off", "idle")):
                raise CallRefused(
                    "{} has no attribute '{}'{}", entity.id, name, nearest(name, known)
                )
        elif kind == "state":
            _check_states(trigger, entity)
        elif kind == "numeric_state" and entity.state not in NO_STATE:
            if number(entity.state) is None:
                raise CallRefused("the state of {} is no number; use `state`", entity.id)
        elif kind == "time" and entity.domain == "sensor":
            device_class = entity.attributes.get("device_class")
            if device_class not in ("timestamp", "uptime"):
                raise CallRefused("the state of {} is no time", entity.id)


def _check_states(trigger: Json, entity: Entity) -> None:
    possible = possible_states(entity)
    for wanted in _states_in(trigger):
        if not isinstance(wanted, str):
            raise CallRefused('a state is text: write it in quotes, such as "on" or "21"')
        if entity.domain in TRACKED and wanted in ("Home", "Away", "away", "not home"):
            raise CallRefused(
                "{} is never '{}'; it is home, not_home or a zone's name", entity.id, wanted
            )
        if possible and wanted not in (*possible, *NO_STATE, "*"):
            states = ", ".join(map(str, possible))
            raise CallRefused("{} is never '{}'; its states are {}", entity.id, wanted, states)


def _states_in(trigger: Json) -> Iterator[object]:
    for key in ("from", "not_from", "to", "not_to"):
        yield from each(trigger.get(key))
