"""The zone of a run's clock: EXECUTION_TIMEZONE, or else the first house's, or else the host's."""

from collections.abc import Mapping
from typing import Protocol, cast

from homeiq_executor.settings import Settings
from homeiq_executor.system import zones
from homeiq_executor.tools.tool import Tool


class _House(Protocol):
    known_zone: str | None  # As last seen

    async def time_zone(self) -> str | None: ...


def _followed(settings: Settings, tools: Mapping[str, Tool]) -> _House | None:
    for tool in () if settings.execution_timezone else tools.values():
        if tool.kind == "home_assistant":
            return cast(_House, tool)
    return None


async def current(settings: Settings, tools: Mapping[str, Tool]) -> str:
    house = _followed(settings, tools)
    name = await house.time_zone() if house else None
    return name if name and name in zones.NAMES else settings.timezone_without_house


def notes(used: str, settings: Settings, tools: Mapping[str, Tool]) -> list[str]:
    """For the reply of a run whose clock was not, or may not have been, the house's."""
    house = _followed(settings, tools)
    if not house or house.known_zone == used:
        return []
    if house.known_zone:
        return [f"This run's clock was in {used}, but the house is now in {house.known_zone}."]
    return [f"This run's clock was in {used}: Home Assistant has not yet said the house's zone."]
