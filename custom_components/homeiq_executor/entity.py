"""What all the entities share."""

from collections.abc import Callable

from homeassistant.helpers.device_registry import DeviceEntryType, DeviceInfo
from homeassistant.helpers.entity import Entity
from homeassistant.helpers.entity_platform import AddConfigEntryEntitiesCallback
from homeassistant.helpers.update_coordinator import CoordinatorEntity

from .const import DOMAIN
from .coordinator import Coordinator, Program
from .results import Kept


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
            configuration_url=coordinator.executor.console,
        )


class ProgramEntity(ExecutorEntity):
    part = (
        ""  # Ends the unique id, where the platform alone does not tell a program's entities apart
    )

    def __init__(self, coordinator: Coordinator, name: str) -> None:
        super().__init__(coordinator, coordinator.unique_id(name, self.part))
        self.program_name = name
        self._attr_translation_placeholders = {"program": name.replace("_", " ").capitalize()}

    @property
    def available(self) -> bool:
        return super().available and bool(self.program)

    @property
    def program(self) -> Program:
        """As the service lists it. Empty while the service does not."""
        return self.coordinator.data.programs.get(self.program_name, {})

    @property
    def kept(self) -> Kept:
        return self.coordinator.results.of(self.program_name)


def add_for_each_program(
    coordinator: Coordinator,
    add: AddConfigEntryEntitiesCallback,
    make: Callable[[Coordinator, str], Entity],
    wanted: Callable[[str], object] = bool,
) -> None:
    """Add an entity for each present and future program, from the moment that it is `wanted`."""
    added: set[str] = set()

    def add_new() -> None:
        added.intersection_update(coordinator.known_programs())  # A Repair may have deleted some.
        if new := sorted(filter(wanted, coordinator.data.programs.keys() - added)):
            added.update(new)
            add([make(coordinator, name) for name in new])

    coordinator.follow(add_new)
