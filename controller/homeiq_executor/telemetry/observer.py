"""Receives the record of each finished request."""

from homeiq_executor.settings import Settings


class Telemetry:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def close(self) -> None:
        """Write out what is still held."""
