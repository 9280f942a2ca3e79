"""What the sensors and the images share."""

from collections.abc import Callable

from homeassistant.core import callback
from homeassistant.helpers.device_registry import DeviceEntryType, DeviceInfo
from homeassistant.helpers.entity import Entity
from homeassistant.helpers.entity_platform import AddConfigEntryEntitiesCallback
from homeassistant.helpers.update_coordinator import CoordinatorEntity

from .api import DOMAIN
from .coordinator import Coordinator, Kept


class ExecutorEntity(CoordinatorEntity[Coordinator]):
    _attr_has_entity_name = True

    def __init__(self, coordinator: Coordinator, unique_id: str) -> None:
        super().__init__(coordinator)
        self._attr_unique_id = unique_id
        self._attr_device_info = DeviceInfo(
            identifiers={(DOMAIN, coordinator.config_entry.entry_id)},
            name=coordinator.config_entry.title,
            entry_type=DeviceEntryType.SERVICE,
            sw_version=coordinator.data.health["version"],
        )


class ProgramEntity(ExecutorEntity):
    def __init__(self, coordinator: Coordinator, program: str) -> None:
        super().__init__(coordinator, coordinator.unique_id(program))
        self._program = program
        self._attr_name = program.replace("_", " ").capitalize()

    @property
    def available(self) -> bool:
        """Always available: the last result is stored locally, even while the service is down."""
        return True

    @property
    def kept(self) -> Kept:
        return self.coordinator.kept.get(self._program, {})


def add_for_each_program(
    coordinator: Coordinator,
    add: AddConfigEntryEntitiesCallback,
    make: Callable[[Coordinator, str], Entity],
) -> None:
    """Add an entity for each current and future program. The coordinator removes stale ones."""
    known: set[str] = set()

    @callback
    def add_new() -> None:
        nonlocal known
        new, known = coordinator.data.programs - known, coordinator.data.programs
        if new:
            add([make(coordinator, program) for program in sorted(new)])

    add_new()
    coordinator.config_entry.async_on_unload(coordinator.async_add_listener(add_new))
