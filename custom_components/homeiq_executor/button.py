"""A button that runs each program with its default arguments."""

from typing import Any

from homeassistant.components.button import ButtonEntity
from homeassistant.core import HomeAssistant
from homeassistant.helpers.entity_platform import AddConfigEntryEntitiesCallback

from .actions import run_program
from .coordinator import Entry
from .entity import ProgramEntity, add_for_each_program

PARALLEL_UPDATES = 0  # The service queues runs itself, and one may wait long for an approval.


async def async_setup_entry(
    _hass: HomeAssistant, entry: Entry, add: AddConfigEntryEntitiesCallback
) -> None:
    add_for_each_program(entry.runtime_data, add, RunButton)


class RunButton(ProgramEntity, ButtonEntity):
    _attr_translation_key = "run"

    @property
    def extra_state_attributes(self) -> dict[str, Any]:
        return {"program": self.program_name}

    async def async_press(self) -> None:
        await run_program(self.coordinator, self.program_name, {"purpose": "The Run button"})
