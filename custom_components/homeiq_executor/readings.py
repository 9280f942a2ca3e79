"""Turns a program's `sensor` and its result into what Home Assistant accepts of a sensor."""

import math
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from homeassistant.components.sensor.const import (
    AMBIGUOUS_UNITS,
    DEVICE_CLASS_STATE_CLASSES,
    DEVICE_CLASS_UNITS,
    STATE_CLASS_UNITS,
    SensorDeviceClass,
    SensorStateClass,
)
from homeassistant.util import dt as dt_util
from homeassistant.util.enum import try_parse_enum

from .results import Kept

_TIMES = (SensorDeviceClass.TIMESTAMP, SensorDeviceClass.UPTIME, SensorDeviceClass.DATE)


@dataclass(frozen=True)
class Kind:
    """The parts of a `sensor` that fit together. `fault` is the Repair for a part that did not."""

    unit: str | None = None
    device_class: SensorDeviceClass | None = None
    state_class: SensorStateClass | None = None
    fault: str | None = None


def kind_of(sensor: dict[str, Any]) -> Kind:
    unit = AMBIGUOUS_UNITS.get(sensor.get("unit"), sensor.get("unit"))
    device_class = try_parse_enum(SensorDeviceClass, sensor.get("device_class"))
    state_class = try_parse_enum(SensorStateClass, sensor.get("state_class"))
    if device_class in _TIMES:
        return Kind(
            device_class=device_class, fault="time_with_unit" if unit or state_class else None
        )
    if state_class and unit not in STATE_CLASS_UNITS.get(state_class, [unit]):
        return Kind(unit, fault="wrong_state_class")
    if device_class is None or device_class is SensorDeviceClass.ENUM:
        fault = "unknown_device_class" if sensor.get("device_class") else None
        return Kind(unit, None, state_class, fault)
    if unit not in DEVICE_CLASS_UNITS.get(device_class, [unit]):
        return Kind(unit, None, state_class, "wrong_unit")
    # Statistics of the wrong class would be wrong figures, so the sensor gets none.
    if state_class and state_class not in DEVICE_CLASS_STATE_CLASSES.get(
        device_class, [state_class]
    ):
        return Kind(unit, device_class, fault="wrong_state_class")
    return Kind(unit, device_class, state_class)


def value_of(kept: Kept, sensor: dict[str, Any]) -> float | date | datetime | None:
    """The last result as this sensor's value. Raises `ValueError` if it is not one.

    A result from before `sensor` changed gives None, or 3 kWh could enter the statistics as 3 Wh.
    """
    reading = kept.get("reading")
    if not reading or reading["sensor"] != sensor or reading["value"] is None:
        return None
    value, device_class = reading["value"], kind_of(sensor).device_class
    if device_class in _TIMES:
        return _time(value, device_class)
    if isinstance(value, bool) or not math.isfinite(number := float(value)):
        raise ValueError(value)
    return value if isinstance(value, int) else number


def _time(value: object, device_class: SensorDeviceClass | None) -> date | datetime:
    if not isinstance(value, str):
        raise ValueError(value)
    try:
        # A time without an offset is the house's.
        time = dt_util.as_utc(datetime.fromisoformat(value))
        return dt_util.as_local(time).date() if device_class is SensorDeviceClass.DATE else time
    except OverflowError:
        raise ValueError(value) from None
