"""Polls the service's health and programs, and keeps each program's last result and chart."""

import json
import logging
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypedDict

from homeassistant.config_entries import ConfigEntry
from homeassistant.const import Platform
from homeassistant.core import HomeAssistant
from homeassistant.exceptions import ConfigEntryAuthFailed
from homeassistant.helpers import entity_registry as er
from homeassistant.helpers.storage import Store
from homeassistant.helpers.update_coordinator import DataUpdateCoordinator, UpdateFailed
from homeassistant.util import dt as dt_util

from .api import DOMAIN, RUN_SECONDS, Executor, ExecutorError

log = logging.getLogger(__name__)

# The key of Assist's chart among the programs' results. No program's name has a capital letter.
ASSIST = "Assist"
_MAX_KEPT_CHARS = 16_000  # Attributes go to every open dashboard at each change.


class Chart(TypedDict):
    media_type: str
    content: str  # Base64


class Kept(TypedDict, total=False):
    attributes: dict[str, Any]  # The sensor's
    chart: Chart
    chart_time: str


@dataclass
class Status:
    health: dict[str, Any]
    programs: set[str]  # The programs that the token may run


def results_store(hass: HomeAssistant) -> Store[dict[str, Kept]]:
    return Store(hass, 1, f"{DOMAIN}.results", private=True)


def text_of(reply: dict[str, Any]) -> str:
    """What a person should read: the result or its `summary`, or else what the code printed."""
    value = reply["return_value"]
    if isinstance(value, dict):
        value = value.get("summary", value)
    if isinstance(value, str):
        return value
    written = "" if value is None else json.dumps(value, ensure_ascii=False)
    return written if isinstance(value, int | float) else reply.get("stdout", "").strip() or written


class Coordinator(DataUpdateCoordinator[Status]):
    config_entry: "Entry"

    def __init__(self, hass: HomeAssistant, entry: "Entry") -> None:
        super().__init__(
            hass, log, config_entry=entry, name=DOMAIN, update_interval=timedelta(seconds=30)
        )
        self.executor = Executor(hass, entry.data)
        self.kept: dict[str, Kept] = {}  # By program
        self._store = results_store(hass)
        self._programs: set[str] = set()

    async def run(self, path: str, body: object, seconds: float = RUN_SECONDS) -> Any:
        try:
            return await self.executor.ask(path, body, seconds)
        except ExecutorError as error:
            if error.status == 401:
                self.config_entry.async_start_reauth(self.hass)
            raise

    async def keep(self, program: str, reply: dict[str, Any], chart: Chart | None) -> None:
        """Store a run's result and chart. A failed run records its error and keeps the old ones."""
        if program != ASSIST and program not in self._programs:
            await self.async_refresh()  # The program was approved after the last poll.
        kept, now = self.kept.setdefault(program, {}), dt_util.utcnow().isoformat()
        if not reply["success"]:
            kept.setdefault("attributes", {})["error"] = reply["error"]
        elif program != ASSIST:
            text, result = text_of(reply), reply["return_value"]
            fits = len(json.dumps(result, ensure_ascii=False)) <= _MAX_KEPT_CHARS
            kept["attributes"] = {
                "text": shortened(text, _MAX_KEPT_CHARS),
                "result": result if fits else None,
                "too_long": not fits or len(text) > _MAX_KEPT_CHARS,
                "time": now,
                "error": None,
            }
        if chart and reply["success"]:
            kept["chart"], kept["chart_time"] = chart, now
        self.async_update_listeners()
        await self._store.async_save(self.kept)

    def unique_id(self, program: str) -> str:
        return f"{self.config_entry.entry_id}/{program}"

    def image_entity(self, program: str) -> str | None:
        registry = er.async_get(self.hass)
        return registry.async_get_entity_id(Platform.IMAGE, DOMAIN, self.unique_id(program))

    async def _async_setup(self) -> None:
        self.kept = await self._store.async_load() or {}
        entities = er.async_entries_for_config_entry(
            er.async_get(self.hass), self.config_entry.entry_id
        )
        self._programs = {one.unique_id.partition("/")[2] for one in entities} - {"", ASSIST}

    async def _async_update_data(self) -> Status:
        try:
            health = await self.executor.ask("/health")
        except ExecutorError as error:
            raise UpdateFailed(str(error)) from error
        try:
            listed = await self.executor.ask("/programs")
        except ExecutorError as error:
            if error.status == 401:
                raise ConfigEntryAuthFailed(str(error)) from error
            # Programs are off, or their database is failing. Keep the known programs and results.
            log.debug("The programs were not listed: %s", error)
        else:
            await self._follow({one["name"] for one in listed if one["status"] != "proposed"})
        return Status(health, self._programs)

    async def _follow(self, programs: set[str]) -> None:
        """Remove the entities and the results of the programs that have gone."""
        gone, self._programs = self._programs - programs, programs
        registry = er.async_get(self.hass)
        for entity in er.async_entries_for_config_entry(registry, self.config_entry.entry_id):
            if entity.unique_id in map(self.unique_id, gone):
                registry.async_remove(entity.entity_id)
        if gone:
            self.kept = {name: kept for name, kept in self.kept.items() if name not in gone}
            await self._store.async_save(self.kept)


Entry = ConfigEntry[Coordinator]


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
