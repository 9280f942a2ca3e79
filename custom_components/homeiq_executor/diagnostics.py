"""What a bug report may hold: no token, no address and no result."""

from typing import Any

from homeassistant.const import CONF_VERIFY_SSL
from homeassistant.core import HomeAssistant

from .coordinator import Entry


async def async_get_config_entry_diagnostics(_hass: HomeAssistant, entry: Entry) -> dict[str, Any]:
    coordinator = entry.runtime_data
    return {
        CONF_VERIFY_SSL: entry.data[CONF_VERIFY_SSL],
        "reachable": coordinator.last_update_success,
        "health": coordinator.data.health,
        "programs": {
            name: {field: program.get(field) for field in ("status", "sensor", "armed", "paused")}
            | {"last_run": (program.get("last_run") or {}).get("outcome")}
            for name, program in coordinator.data.programs.items()
        },
        "missing_programs": sorted(coordinator.missing_programs()),
    }
