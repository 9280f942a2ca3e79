"""Whether each program with triggers would run by itself now."""

from typing import Any

from homeassistant.components.binary_sensor import BinarySensorEntity
from homeassistant.const import EntityCategory
from homeassistant.core import HomeAssistant
from homeassistant.helpers.entity_platform import AddConfigEntryEntitiesCallback

from .coordinator import Entry
from .entity import ProgramEntity, add_for_each_program

PARALLEL_UPDATES = 0


async def async_setup_entry(
    _hass: HomeAssistant, entry: Entry, add: AddConfigEntryEntitiesCallback
) -> None:
    coordinator = entry.runtime_data
    add_for_each_program(
        coordinator, add, ArmedSensor, lambda name: coordinator.data.programs[name].get("when")
    )


class ArmedSensor(ProgramEntity, BinarySensorEntity):
    _attr_translation_key = "armed"
    _attr_entity_category = EntityCategory.DIAGNOSTIC

    @property
    def is_on(self) -> bool:
        return bool(self.program.get("armed"))

    @property
    def extra_state_attributes(self) -> dict[str, Any]:
        names = ("when_text", "paused", "why_not_armed", "next_wake")
        return {name: self.program.get(name) for name in names}
