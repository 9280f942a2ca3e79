"""Run by Home Assistant's Python: prints what the integration says to version 2026.11.3."""

import asyncio
import importlib
import json
import sys

from homeassistant import bootstrap, config_entries, const, core, loader

DOMAIN = "homeiq_executor"


async def main(folder):
    hass = core.HomeAssistant(folder)
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    await bootstrap.async_load_base_functionality(hass)
    const.MAJOR_VERSION, const.MINOR_VERSION, const.__version__ = 2026, 11, "2026.11.3"
    form = await hass.config_entries.flow.async_init(DOMAIN, context={"source": "user"})
    entry = config_entries.ConfigEntry(
        domain=DOMAIN,
        title="From before",
        data={},
        options={},
        source="user",
        version=1,
        minor_version=1,
        unique_id=None,
        discovery_keys={},
        subentries_data=[],
    )
    await hass.config_entries.async_add(entry)
    for platform in ("diagnostics", "repairs"):  # Home Assistant loads these of any integration.
        importlib.import_module(f"custom_components.{DOMAIN}.{platform}")
    said = {
        "form": [form["reason"], form["description_placeholders"]],
        "entry": entry.reason,
        "imported": [name.rpartition(".")[2] for name in sys.modules if DOMAIN in name],
    }
    print(json.dumps(said))
    await hass.async_stop(force=True)


asyncio.run(main(sys.argv[1]))
