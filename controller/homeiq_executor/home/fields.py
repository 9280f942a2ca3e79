"""Checks a call's data against the fields that Home Assistant lists for its action.

A dry run sends nothing, so without this it would plan a call that Home Assistant refuses.
"""

import difflib
from collections.abc import Iterator, Mapping
from types import MappingProxyType

from homeiq_executor.home.house import Json, number
from homeiq_executor.home.rules import GENERIC
from homeiq_executor.home.targets import PLACES
from homeiq_executor.tools.failures import CallRefused

NOT_DATA = ("domain", "service", "entity_id", *PLACES)  # The arguments of call_service itself
OTHER_TARGETS = ("device_id", "area_id", "floor_id", "label_id", "exclude")
# Fields that Home Assistant takes in place of those in the action's description
_UNDESCRIBED = MappingProxyType(
    {"media_player.play_media": ("media_content_id", "media_content_type", "extra")}
)
_WRAPPERS = ("data", "service_data")


def described(about: Json) -> Iterator[tuple[str, Json]]:
    """Each field in an action's description, with its type and limits."""
    for name, field in (about.get("fields") or {}).items():
        if "fields" in field:  # A section of the form
            yield from described(field)
            continue
        kind, limits = next(iter((field.get("selector") or {"any": {}}).items()))
        shown = {key: (limits or {}).get(key) for key in ("min", "max", "unit_of_measurement")}
        shown |= {"example": field.get("example"), "options": (limits or {}).get("options")}
        shown |= {"type": kind, "required": field.get("required", False)}
        yield name, {key: value for key, value in shown.items() if value is not None}


def check(action: str, data: Json, actions: Mapping[str, Json]) -> list[str]:
    """Raises `CallRefused` for a misspelt or wrapped field. Gives notes on other likely faults."""
    own = dict(described(actions[action]))
    if action.startswith("script.") and "target" not in actions[action]:
        return [*_of_a_script(action, data, own), *_missing(action, data, own)]
    fields = list(own)
    if action in GENERIC:  # It hands its data to the action of the same name in each domain.
        alike = (one for one in actions if one.endswith(action.removeprefix("homeassistant")))
        fields = list({name: None for one in alike for name, _ in described(actions[one])})
    unknown = [key for key in data if key not in (*fields, *_UNDESCRIBED.get(action, ()))]
    # A notify action has a `data` of its own, beside the message.
    for key in [*unknown, *(["data"] if "message" in fields and "message" not in data else [])]:
        if key in _WRAPPERS and isinstance(data.get(key), dict):
            raise CallRefused(
                f"give the fields as keywords: write **{{...}} in place of {key}={{...}}"
            )
        if key in unknown and (near := difflib.get_close_matches(key, fields, 1, cutoff=0.8)):
            raise CallRefused("{} has no field '{}'; is it '{}'?", action, key, near[0])
    notes = [
        f"Home Assistant lists no field '{key}' for {action}, and will probably refuse it. "
        f"The fields are: {', '.join(fields) or 'none'}."
        for key in unknown
        if key not in OTHER_TARGETS
    ]
    return [*notes, *_missing(action, data, own), *_bad_numbers(action, data, own)]


def _of_a_script(action: str, data: Json, fields: Json) -> Iterator[str]:
    """A script takes any variable, so none is refused."""
    unused = [name for name in fields if name not in data]
    for key in (key for key in data if key not in fields):
        if key in _WRAPPERS and isinstance(data[key], dict):
            yield (
                f"{action} gets one variable, named {key}. For a variable from each key, write "
                f"**{{...}} in place of {key}={{...}}."
            )
        elif near := difflib.get_close_matches(key, unused, 1, cutoff=0.8):
            yield f"{action} has no field '{key}'; is it '{near[0]}'?"


def _missing(action: str, data: Json, fields: Json) -> Iterator[str]:
    if data.keys().isdisjoint(_UNDESCRIBED.get(action, ())):
        for name, field in fields.items():
            if field["required"] and name not in (*data, *NOT_DATA):
                yield f"{action} requires the field '{name}', which this call lacks."


def _bad_numbers(action: str, data: Json, fields: Json) -> Iterator[str]:
    """A field's minimum, and the longest transition, often bound only the form's slider."""
    for name, field in fields.items():
        if name in data and field["type"] == "number":
            value, most = number(str(data[name])), name != "transition" and field.get("max")
            if value is None or (most and value > most):
                limit = f" of up to {most:g}" if most else ""
                yield f"'{name}' of {action} takes a number{limit}, which this call does not give."
