"""Each program's last chart, and Assist's."""

import base64
from datetime import datetime

from homeassistant.components.image import ImageEntity
from homeassistant.core import HomeAssistant
from homeassistant.helpers.entity_platform import AddConfigEntryEntitiesCallback

from .coordinator import ASSIST, Coordinator, Entry
from .entity import ProgramEntity, add_for_each_program


async def async_setup_entry(
    _hass: HomeAssistant, entry: Entry, add: AddConfigEntryEntitiesCallback
) -> None:
    add([ChartImage(entry.runtime_data, ASSIST)])
    add_for_each_program(entry.runtime_data, add, ChartImage)


class ChartImage(ProgramEntity, ImageEntity):
    def __init__(self, coordinator: Coordinator, program: str) -> None:
        ProgramEntity.__init__(self, coordinator, program)
        ImageEntity.__init__(self, coordinator.hass)

    @property
    def image_last_updated(self) -> datetime | None:
        return datetime.fromisoformat(self.kept["chart_time"]) if "chart" in self.kept else None

    @property
    def content_type(self) -> str:
        return self.kept["chart"]["media_type"] if "chart" in self.kept else "image/png"

    async def async_image(self) -> bytes | None:
        return base64.b64decode(self.kept["chart"]["content"]) if "chart" in self.kept else None
