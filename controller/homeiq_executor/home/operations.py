"""The entry's tools as a model sees them. Models read every word, so be brief."""

from types import MappingProxyType
from typing import Literal, NamedTuple

from homeiq_executor.home.present import FORECASTS
from homeiq_executor.home.times import PERIODS
from homeiq_executor.tools.arguments import Schema

_TEXT: Schema = {"type": "string"}
_TEXTS: Schema = {"anyOf": [_TEXT, {"type": "array", "items": _TEXT, "minItems": 1}]}
_BYTES: Schema = _TEXT | {"format": "binary", "x-bytes": True}
_OPTIONAL: Schema = {"anyOf": [_TEXT, {"type": "null"}]}
_WORD: Schema = _TEXT | {"pattern": r"^\w+$"}
_TIME: Schema = _TEXT | {"format": "date-time"}
_NAME: Schema = _TEXT | {"maxLength": 255}
_NAMES: Schema = {
    "anyOf": [_NAME, {"type": "array", "items": _NAME, "minItems": 1, "maxItems": 50}]
}
_PLACES = dict.fromkeys(["area", "floor", "label"], _NAMES)
TABLE: Schema = {"type": "array", "items": {"type": "object"}}
INSPECTING = ("automations", "traces", "problems")  # Offered only with the entry's `inspect`


class Operation(NamedTuple):
    description: str
    required: dict[str, Schema]
    optional: dict[str, Schema]
    output: Schema = TABLE
    effect: Literal["read", "write"] = "read"
    takes_data: bool = False
    brief: str = ""  # For MCP's short description, in which all must fit

    @property
    def input(self) -> Schema:
        return {
            "type": "object",
            "properties": self.required | self.optional,
            "required": list(self.required),
            "additionalProperties": {} if self.takes_data else False,
        }


def _like(rule: Schema, example: str) -> Schema:
    return rule | {"examples": [example]}


def _range(period: str) -> dict[str, Schema]:
    return {"end": _TIME, "period": {"enum": PERIODS, "default": period}}


OPERATIONS = MappingProxyType(
    {
        "overview": Operation(
            "A dict to look at first: areas, floors, counts, the energy meters, the ids of "
            "calendars, lists and thermostats, notify targets, and how far history goes back.",
            {},
            {},
            {"type": "object"},
            brief="areas, meters, calendars, lists",
        ),
        "entities": Operation(
            "Find lights, sensors, batteries, doors and the rest. Rows: entity_id, name, domain, "
            "device_class, area, floor, device, device_id, integration, aliases, labels, state "
            "(text, maybe 'unavailable'), value (number or None), unit, last_changed (no real "
            "change if changed_at_restart), is_group, and each of attributes. Filters take a name "
            "or a list.",
            {},
            {"domain": _NAMES, "device_class": _NAMES, **_PLACES}
            | {"search": _NAME, "attributes": _NAMES},
            brief="rows of entity_id, name, area, state, value, unit, last_changed, is_group",
        ),
        "state": Operation(
            "One entity's row as a dict, with its attributes.",
            {"entity_id": _like(_TEXT, "sun.sun")},
            {},
            {"type": "object"},
            brief="one row, with attributes",
        ),
        "history": Operation(
            "Changes from start, or all that are kept (about 10 days). Rows: entity_id, name, "
            "unit, time, state, value, seconds (how long it lasted: weight by it), and a column "
            "for each of attributes. A thermostat's state is its mode; its attributes are "
            "hvac_action ('heating'), current_temperature and temperature.",
            {"entity_ids": _like(_TEXTS, "sun.sun")},
            {"start": _TIME, "end": _TIME, "attributes": _TEXTS},
            brief="10 days; entity_id, time, state, value, seconds (weight by it)",
        ),
        "statistics": Operation(
            "Years of sensors' figures, by entity_id; period is 5minute (recent only), hour, day, "
            "week, month or year. Rows: statistic_id, name, unit, start, end, change (a meter's "
            "use), mean, min, max, complete (False: not the whole period's; do not compare it).",
            {"statistic_ids": _TEXTS, "start": _TIME},
            _range("hour"),
            brief="years; statistic_id, unit, start, change, mean, min, max, complete",
        ),
        "energy": Operation(
            "The energy dashboard, one row for each period: start, end; in kWh grid_import, "
            "grid_export, solar, battery_charge, battery_discharge, consumption (the home's "
            "electricity) and a 'device:NAME' or 'device:NAME (part of OTHER)' for each device; "
            "gas, water, gas_unit, water_unit; "
            "grid_cost, export_income, gas_cost, water_cost, cost (their net total), currency; "
            "complete, missing (meters that lack hours). None means unknown, never 0.",
            {"start": _TIME},
            _range("day"),
            brief="start, consumption, grid_import, grid_export, solar, 'device:NAME' (kWh), "
            "gas, water, cost, complete, missing",
        ),
        "logbook": Operation(
            "What happened, and why. Rows: time, entity_id, name, state, message, cause, user.",
            {"start": _TIME},
            {"end": _TIME, "entity_ids": _TEXTS},
            brief="time, name, state, cause, user",
        ),
        "calendar": Operation(
            "Events. Rows: calendar, summary, start, end (the day after, if all_day), all_day, "
            "location, description.",
            {"start": _TIME, "end": _TIME},
            {"entity_ids": _TEXTS},
            brief="summary, start, end",
        ),
        "forecast": Operation(
            "Weather; type is daily, hourly or twice_daily. Rows: time, condition, temperature (a "
            "day's high), temperature_unit and maybe templow, precipitation and more.",
            {},
            {"entity_id": _TEXT, "type": {"enum": list(FORECASTS)}},
            brief="time, condition, temperature",
        ),
        "todo": Operation(
            "A to-do or shopping list. Rows: summary, status (needs_action or completed), due.",
            {"entity_id": _like(_TEXT, "todo.shopping_list")},
            {},
            brief="summary, status",
        ),
        "camera": Operation(
            "A camera's picture, as bytes. Write it to a file to return it.",
            {"entity_id": _TEXT},
            {},
            {"type": "string", "format": "binary"},
        ),
        "automations": Operation(
            "Automations, scripts and scenes; entity_id finds those that use it, also by its area, "
            "device or group (uses_by). Rows: entity_id, name, domain, state, last_triggered, "
            "entities (that it names), missing (named, but gone), unavailable, config (secrets "
            "are '[redacted]').",
            {},
            {"search": _NAME, "entity_id": _NAME},
            brief="config, missing",
        ),
        "traces": Operation(
            "Why an automation or script did or did not run: its last runs, newest first. Rows: "
            "time, trigger, outcome (finished, stopped, error, skipped, running, not_triggered), "
            "step, why, step_config, actions (those it called). With no run, a note says why.",
            {"automation_id": _like(_NAME, "automation.hall_light")},
            {"limit": {"type": "integer", "minimum": 1, "maximum": 100, "default": 5}},
            brief="why it ran or not",
        ),
        "problems": Operation(
            "What is failing. Rows: kind (integration, repair, run or log), source, severity, "
            "message, time (the last), count.",
            {},
            {},
            brief="errors",
        ),
        "actions": Operation(
            "What call_service may do. Rows: domain, service, fields, asks (True, False or "
            "'sometimes': whether the owner must approve).",
            {},
            {"domain": _NAMES},
        ),
        "call_service": Operation(
            "Switch or set something: ('light', 'turn_on', area='Kitchen', brightness_pct=40), "
            "('todo', 'add_item', 'todo.shopping_list', item='Tea'). entity_id may be a list or "
            "'all'; it, area, floor and label narrow each other. Gives "
            "{entities (all that it reached), unavailable, response, changes}. changes has each "
            "entity's before, after, attributes and confirmed (False: no effect shows).",
            {"domain": _like(_WORD, "light"), "service": _like(_WORD, "turn_off")},
            {"entity_id": _TEXTS, **_PLACES},
            {"type": "object"},
            "write",
            takes_data=True,
            brief="gives changes; may wait for the owner",
        ),
        "notify": Operation(
            "Send every phone a message, or one target that overview() lists. image is a "
            "matplotlib figure, or a picture's bytes. Gives {entities (those that it reached)}.",
            {"message": _TEXT | {"pattern": r"\S"}},
            {"title": _OPTIONAL, "target": _OPTIONAL, "image": _BYTES},
            {"type": "object"},
            "write",
            brief="image: a figure or bytes",
        ),
    }
)
