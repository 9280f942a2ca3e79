"""The integration's name, and the Home Assistant that it needs."""

from homeassistant.const import MAJOR_VERSION, MINOR_VERSION, __version__

DOMAIN = "homeiq_executor"

_OLDEST = (2026, 12)  # hacs.json has it too.
SUPPORTED = (MAJOR_VERSION, MINOR_VERSION) >= _OLDEST
VERSIONS = {"needed": ".".join(map(str, _OLDEST)), "found": __version__}
