"""Shows a homeiq-executor's programs as entities, and runs Python for Assist and automations.

An older Home Assistant must be able to import this file and config_flow.py, or it could show only
"Invalid handler specified". So both import the newer parts only if the version is supported.
"""

import shutil
from pathlib import Path

from homeassistant.const import Platform
from homeassistant.core import HomeAssistant
from homeassistant.exceptions import ConfigEntryError
from homeassistant.helpers import config_validation as cv
from homeassistant.helpers import llm
from homeassistant.helpers.typing import ConfigType

from .const import DOMAIN, SUPPORTED, VERSIONS
from .coordinator import Coordinator, Entry
from .results import Results

if SUPPORTED:
    from .actions import offer_programs, register_actions
    from .assist import ExecutorApi
    from .issues import report_issues

CONFIG_SCHEMA = cv.config_entry_only_config_schema(DOMAIN)
_PLATFORMS = (Platform.BINARY_SENSOR, Platform.BUTTON, Platform.IMAGE, Platform.SENSOR)
_BLUEPRINT = Path(__file__).with_name("blueprints") / "chart_to_phone.yaml"


async def async_setup(hass: HomeAssistant, _config: ConfigType) -> bool:
    """Register the actions even if the service is down, so that automations stay valid."""
    if SUPPORTED:
        register_actions(hass)
    return True


async def async_setup_entry(hass: HomeAssistant, entry: Entry) -> bool:
    if not SUPPORTED:
        raise ConfigEntryError(
            translation_domain=DOMAIN,
            translation_key="unsupported_version",
            translation_placeholders=VERSIONS,
        )
    entry.runtime_data = coordinator = Coordinator(hass, entry)
    await coordinator.async_config_entry_first_refresh()
    await hass.async_add_executor_job(_add_blueprint, hass)
    entry.async_on_unload(llm.async_register_api(hass, ExecutorApi(coordinator)))
    await offer_programs(coordinator)
    await hass.config_entries.async_forward_entry_setups(entry, _PLATFORMS)
    coordinator.follow(lambda: report_issues(coordinator))
    return True


async def async_unload_entry(hass: HomeAssistant, entry: Entry) -> bool:
    return await hass.config_entries.async_unload_platforms(entry, _PLATFORMS)


async def async_remove_entry(hass: HomeAssistant, _entry: Entry) -> None:
    await Results(hass).remove()


def _add_blueprint(hass: HomeAssistant) -> None:
    """Copy the blueprint into Home Assistant's blueprints, unless a copy is already there.

    An integration store installs only this folder, so the blueprint ships inside it.
    """
    copy = Path(hass.config.path("blueprints", "automation", DOMAIN, _BLUEPRINT.name))
    if not copy.exists():
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(_BLUEPRINT, copy)
