"""Makes the broker that the settings describe."""

import logging

from homeiq_executor.calls.broker import Broker, Catalogue
from homeiq_executor.settings import Settings
from homeiq_executor.tools.redaction import Redactor

log = logging.getLogger(__name__)

SWITCHED_OFF = "Tools are switched off: they need both ENABLE_MCP_NETWORK_TOOLS and TOOLS_FILE"


def load_broker(settings: Settings) -> Broker:
    """Raises `SetupError`."""
    if settings.enable_mcp_network_tools != bool(settings.tools_file):
        log.warning(SWITCHED_OFF)
    return Broker(load_catalogue(settings))


def load_catalogue(settings: Settings) -> Catalogue:
    """Raises `SetupError`. With tools switched off, the file's callers can still run code."""
    if not (settings.tools_file or settings.callers_file):
        return Catalogue(tools={}, callers={}, redactor=Redactor(()))
    from homeiq_executor.toolfile import reading  # Its libraries are slow to import.

    file = reading.read(settings.tools_file, settings)
    return Catalogue(
        tools=file.tools if settings.enable_mcp_network_tools else {},
        callers=file.callers,
        redactor=Redactor([*file.secrets, *settings.secrets.values()]),
        instructions=file.instructions,
    )
