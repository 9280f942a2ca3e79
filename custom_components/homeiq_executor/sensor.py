"""The service's health, the questions that wait, and each program's last result."""

from typing import Any

from homeassistant.components.sensor import SensorDeviceClass, SensorEntity, SensorEntityDescription
from homeassistant.const import MATCH_ALL, MAX_LENGTH_STATE_STATE
from homeassistant.core import HomeAssistant
from homeassistant.helpers.entity_platform import AddConfigEntryEntitiesCallback

from .coordinator import Coordinator, Entry, shortened
from .entity import ExecutorEntity, ProgramEntity, add_for_each_program

# Each key is a field of /health.
_HEALTH = SensorEntityDescription(
    key="status",
    translation_key="health",
    device_class=SensorDeviceClass.ENUM,
    options=["healthy", "degraded", "unhealthy"],
)
_QUESTIONS = SensorEntityDescription(key="questions_waiting", translation_key="questions_waiting")


async def async_setup_entry(
    _hass: HomeAssistant, entry: Entry, add: AddConfigEntryEntitiesCallback
) -> None:
    add([ServiceSensor(entry.runtime_data, one) for one in (_HEALTH, _QUESTIONS)])
    add_for_each_program(entry.runtime_data, add, ResultSensor)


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
    _attr_icon = "mdi:language-python"
    _unrecorded_attributes = frozenset({MATCH_ALL})

    @property
    def native_value(self) -> str | None:
        return (
            shortened(self.extra_state_attributes.get("text", ""), MAX_LENGTH_STATE_STATE) or None
        )

    @property
    def extra_state_attributes(self) -> dict[str, Any]:
        return self.kept.get("attributes", {})
