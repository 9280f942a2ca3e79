"""The Repair that deletes what is left of programs that the service no longer lists."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from homeassistant.components.repairs import ConfirmRepairFlow
from homeassistant.core import HomeAssistant
from homeassistant.helpers import entity_registry as er

from .const import DOMAIN
from .coordinator import Coordinator

if TYPE_CHECKING:  # An unsupported Home Assistant imports this file too.
    from homeassistant.components.repairs import RepairsFlowResult


async def async_create_fix_flow(
    _hass: HomeAssistant, _issue_id: str, data: dict[str, Any]
) -> ConfirmRepairFlow:
    return DeleteMissing(set(data["programs"].split(", ")))


class DeleteMissing(ConfirmRepairFlow):
    def __init__(self, shown: set[str]) -> None:
        self._shown = shown

    async def async_step_confirm(
        self, user_input: dict[str, str] | None = None
    ) -> RepairsFlowResult:
        if user_input is not None:
            entries = self.hass.config_entries.async_loaded_entries(DOMAIN)
            if not entries:
                return self.async_abort(reason="not_loaded")
            coordinator: Coordinator = entries[0].runtime_data
            # While the dialog was open, one program may have come back, and another gone.
            programs = self._shown & coordinator.missing_programs()
            for entity_id, program in coordinator.entities().items():
                if program in programs:
                    er.async_get(self.hass).async_remove(entity_id)
            for program in programs:
                coordinator.results.delete(program)
            await coordinator.publish()
        return await super().async_step_confirm(user_input)
