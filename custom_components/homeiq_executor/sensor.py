"""The service's health, the questions that wait, and each program's result and last run."""

from datetime import date, datetime
from typing import Any, get_args

from homeassistant.components.sensor import (
    SensorDeviceClass,
    SensorEntity,
    SensorEntityDescription,
)
from homeassistant.const import MATCH_ALL, MAX_LENGTH_STATE_STATE, EntityCategory
from homeassistant.core import HomeAssistant, callback
from homeassistant.helpers.entity_platform import AddConfigEntryEntitiesCallback

from .coordinator import Coordinator, Entry
from .entity import ExecutorEntity, ProgramEntity, add_for_each_program
from .readings import kind_of, value_of
from .results import Outcome, shortened

PARALLEL_UPDATES = 0

# Each key is a field of /health.
_HEALTH = SensorEntityDescription(
    key="status",
    translation_key="health",
    device_class=SensorDeviceClass.ENUM,
    options=["healthy", "degraded", "unhealthy"],
    entity_category=EntityCategory.DIAGNOSTIC,
)
_QUESTIONS = SensorEntityDescription(key="questions_waiting", translation_key="questions_waiting")


async def async_setup_entry(
    _hass: HomeAssistant, entry: Entry, add: AddConfigEntryEntitiesCallback
) -> None:
    add([ServiceSensor(entry.runtime_data, one) for one in (_HEALTH, _QUESTIONS)])
    add_for_each_program(entry.runtime_data, add, ResultSensor)
    add_for_each_program(entry.runtime_data, add, LastRunSensor)


class ServiceSensor(ExecutorEntity, SensorEntity):
    def __init__(self, coordinator: Coordinator, description: SensorEntityDescription) -> None:
        super().__init__(coordinator, f"{coordinator.config_entry.entry_id}-{description.key}")
        self.entity_description = description

    @property
    def native_value(self) -> Any:
        return self.coordinator.data.health.get(self.entity_description.key)

    @property
    def extra_state_attributes(self) -> dict[str, Any] | None:
        problems = self.coordinator.data.health["problems"]
        return {"problems": problems} if self.entity_description is _HEALTH else None


class ResultSensor(ProgramEntity, SensorEntity):
    """Text, or a number or a time if the program has `sensor`. A new version may change which."""

    _attr_translation_key = "result"
    _unrecorded_attributes = frozenset({MATCH_ALL})

    def __init__(self, coordinator: Coordinator, name: str) -> None:
        super().__init__(coordinator, name)
        self._take_kind()

    def _take_kind(self) -> None:
        self._sensor: dict[str, Any] | None = self.program.get("sensor")
        kind = kind_of(self._sensor or {})
        self._attr_native_unit_of_measurement = kind.unit
        self._attr_device_class = kind.device_class
        self._attr_state_class = kind.state_class

    @callback
    def _handle_coordinator_update(self) -> None:
        # A program that is missing keeps its kind, and so its statistics.
        if self.program and self.program.get("sensor") != self._sensor:
            self._take_kind()
            self.async_registry_entry_updated()  # The user's choice of unit may no longer apply.
        super()._handle_coordinator_update()

    @property
    def native_value(self) -> str | float | date | datetime | None:
        if self._sensor is None:
            text = self.extra_state_attributes.get("text", "")
            return shortened(text, MAX_LENGTH_STATE_STATE) or None
        try:
            return value_of(self.kept, self._sensor)
        except ValueError:
            return None  # A Repair says why.

    @property
    def extra_state_attributes(self) -> dict[str, Any]:
        return self.kept.get("attributes", {})


class LastRunSensor(ProgramEntity, SensorEntity):
    part = "last_run"
    entity_description = SensorEntityDescription(
        key=part,
        translation_key=part,
        device_class=SensorDeviceClass.ENUM,
        options=list(get_args(Outcome)),
        entity_category=EntityCategory.DIAGNOSTIC,
    )
    _unrecorded_attributes = frozenset({"trigger", "error"})

    @property
    def native_value(self) -> str | None:
        return self.kept["run"]["outcome"] if "run" in self.kept else None

    @property
    def extra_state_attributes(self) -> dict[str, Any]:
        run = self.kept.get("run", {}).items()
        return {name: value for name, value in run if name not in ("outcome", "sha256")}
