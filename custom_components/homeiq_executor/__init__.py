"""Runs Python on a homeiq-executor, for Assist and for automations, and shows the results."""

import shutil
from pathlib import Path

from homeassistant.const import Platform
from homeassistant.core import HomeAssistant
from homeassistant.helpers import config_validation as cv
from homeassistant.helpers import llm
from homeassistant.helpers.typing import ConfigType

from .actions import register_actions
from .api import DOMAIN
from .assist import ExecutorApi
from .coordinator import Coordinator, Entry, results_store

CONFIG_SCHEMA = cv.config_entry_only_config_schema(DOMAIN)
_PLATFORMS = (Platform.IMAGE, Platform.SENSOR)
_BLUEPRINT = Path(__file__).with_name("blueprints") / "chart_to_phone.yaml"


async def async_setup(hass: HomeAssistant, _config: ConfigType) -> bool:
    """Register the actions even if the service is down, so that automations stay valid."""
    register_actions(hass)
    return True


async def async_setup_entry(hass: HomeAssistant, entry: Entry) -> bool:
    entry.runtime_data = coordinator = Coordinator(hass, entry)
    await coordinator.async_config_entry_first_refresh()
    await hass.async_add_executor_job(_add_blueprint, hass)
    entry.async_on_unload(llm.async_register_api(hass, ExecutorApi(coordinator)))
    await hass.config_entries.async_forward_entry_setups(entry, _PLATFORMS)
    return True


async def async_unload_entry(hass: HomeAssistant, entry: Entry) -> bool:
    return await hass.config_entries.async_unload_platforms(entry, _PLATFORMS)


async def async_remove_entry(hass: HomeAssistant, _entry: Entry) -> None:
    await results_store(hass).async_remove()


def _add_blueprint(hass: HomeAssistant) -> None:
    """Copy the blueprint into Home Assistant's blueprints, unless a copy is already there.

    An integration store installs only this folder, so the blueprint ships inside it.
    """
    copy = Path(hass.config.path("blueprints", "automation", DOMAIN, _BLUEPRINT.name))
    if not copy.exists():
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(_BLUEPRINT, copy)
