"""The last chart of each program that has drawn one, and Assist's."""

import base64
from datetime import datetime

from homeassistant.components.image import ImageEntity
from homeassistant.core import HomeAssistant
from homeassistant.helpers import entity_registry as er
from homeassistant.helpers.entity_platform import AddConfigEntryEntitiesCallback

from .coordinator import Coordinator, Entry
from .entity import ProgramEntity, add_for_each_program
from .results import ASSIST

PARALLEL_UPDATES = 0


async def async_setup_entry(
    hass: HomeAssistant, entry: Entry, add: AddConfigEntryEntitiesCallback
) -> None:
    coordinator = entry.runtime_data

    def has_drawn(name: str) -> bool:
        return "chart" in coordinator.results.of(name)

    # Version 0.1 registered an image for every program. If one of those draws later, Home Assistant
    # gives its image the same id and settings again.
    for name in coordinator.data.programs:
        if not has_drawn(name) and (blank := coordinator.image_entity(name)):
            er.async_get(hass).async_remove(blank)
    add([AssistImage(coordinator, ASSIST)])
    add_for_each_program(coordinator, add, ChartImage, has_drawn)


class ChartImage(ProgramEntity, ImageEntity):
    _attr_translation_key = "chart"

    def __init__(self, coordinator: Coordinator, name: str) -> None:
        ProgramEntity.__init__(self, coordinator, name)
        ImageEntity.__init__(self, coordinator.hass)

    @property
    def image_last_updated(self) -> datetime | None:
        return datetime.fromisoformat(self.kept["chart_time"]) if "chart" in self.kept else None

    @property
    def content_type(self) -> str:
        return self.kept["chart"]["media_type"] if "chart" in self.kept else "image/png"

    async def async_image(self) -> bytes | None:
        return base64.b64decode(self.kept["chart"]["content"]) if "chart" in self.kept else None


class AssistImage(ChartImage):
    @property
    def available(self) -> bool:
        return self.coordinator.last_update_success
