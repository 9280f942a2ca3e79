"""What each program last gave, stored in Home Assistant so that it outlasts a restart."""

import json
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from homeassistant.core import HomeAssistant
from homeassistant.helpers.storage import Store
from homeassistant.util import dt as dt_util

from .const import DOMAIN

# The key of Assist's chart among the programs' results. No program's name has a capital letter.
ASSIST = "Assist"
# Not SVG: it can hold a script, and the image proxy would serve it from Home Assistant's origin.
_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_MAX_KEPT_CHARS = 16_000  # Attributes go to every open dashboard at each change.
_SAVE_DELAY_SECONDS = 300

Outcome = Literal["succeeded", "failed", "refused"]


class Chart(TypedDict):
    media_type: str
    content: str  # Base64


class Run(TypedDict):
    outcome: Outcome
    time: str
    run_id: str | None
    caller: str | None  # None if Home Assistant started it
    trigger: dict[str, Any] | None
    error: str | None
    sha256: str | None  # Of the version that ran


class Reading(TypedDict):
    value: Any
    sensor: dict[str, Any]  # The `sensor` of the version that gave the value


class Kept(TypedDict, total=False):
    attributes: dict[str, Any]  # The result sensor's
    chart: Chart
    chart_time: str
    reading: Reading
    run: Run  # The last one
    failure: Run  # The last failure, until a run succeeds
    omitted: bool  # The service left out the last result.
    # So that no run is recorded twice: the id of the last one that came in a poll, and in a reply
    polled: str
    replied: str


@dataclass
class Result:
    value: Any
    printed: str = ""
    chart: Chart | None = None
    sensor: dict[str, Any] | None = None
    omitted: bool = False  # The service left the value out.


class Results:
    def __init__(self, hass: HomeAssistant) -> None:
        self._store: Store[dict[str, Kept]] = Store(hass, 1, f"{DOMAIN}.results", private=True)
        self._unsaved = False
        self.kept: dict[str, Kept] = {}  # By program

    def of(self, program: str) -> Kept:
        return self.kept.get(program, {})

    def add_run(
        self, program: str, run: Run, result: Result | None = None, *, harmless: bool
    ) -> None:
        """Without a result, the earlier result and chart stay. A harmless failure is no Repair."""
        kept = self._to_change(program)
        kept["run"] = run
        if run["outcome"] == "succeeded":
            kept.pop("failure", None)
        elif not harmless:
            kept["failure"] = run
        if run["error"]:
            run["error"] = shortened(run["error"], _MAX_KEPT_CHARS)
            kept["attributes"] = kept.get("attributes", {}) | {"error": run["error"]}
        if result:
            kept["attributes"] = _attributes(result, run["time"])
            kept["omitted"] = result.omitted
            kept.pop("reading", None)
            if result.sensor is not None:
                kept["reading"] = Reading(value=_value_of(result), sensor=result.sensor)
            if result.chart:
                self.add_chart(program, result.chart)

    def add_chart(self, program: str, chart: Chart) -> None:
        kept = self._to_change(program)
        kept["chart"], kept["chart_time"] = chart, dt_util.utcnow().isoformat()

    def mark_recorded(self, program: str, how: Literal["polled", "replied"], run_id: str) -> None:
        self._to_change(program)[how] = run_id

    def delete(self, program: str) -> None:
        self._to_change(program)
        del self.kept[program]

    def _to_change(self, program: str) -> Kept:
        """The file holds every chart, so a program that runs each minute must not rewrite it."""
        self._unsaved = True
        self._store.async_delay_save(lambda: self.kept, _SAVE_DELAY_SECONDS)
        return self.kept.setdefault(program, {})

    async def load(self) -> None:
        self.kept = await self._store.async_load() or {}

    async def save(self) -> None:
        if self._unsaved:
            self._unsaved = False
            await self._store.async_save(self.kept)

    async def remove(self) -> None:
        await self._store.async_remove()


def _attributes(result: Result, time: str) -> dict[str, Any]:
    text = text_of(result.value, result.printed)
    fits = len(json.dumps(result.value, ensure_ascii=False)) <= _MAX_KEPT_CHARS
    return {
        "text": shortened(text, _MAX_KEPT_CHARS),
        "result": result.value if fits else None,
        "too_long": result.omitted or not fits or len(text) > _MAX_KEPT_CHARS,
        "time": time,
        "error": None,
    }


def _value_of(result: Result) -> Any:
    """The result or its key `value`. What is too long to be a number or a time is cut."""
    value = result.value
    if isinstance(value, dict):
        value = value.get("value", value)
    if isinstance(value, dict | list):
        value = json.dumps(value, ensure_ascii=False)
    return shortened(value, 100) if isinstance(value, str) else value


def text_of(value: Any, printed: str) -> str:
    """What a person should read: the result or its `summary`, or else what the code printed."""
    if isinstance(value, dict):
        value = value.get("summary", value)
    if isinstance(value, str):
        return value
    written = "" if value is None else json.dumps(value, ensure_ascii=False)
    return written if isinstance(value, int | float) else printed.strip() or written


def first_picture(files: list[dict[str, Any]]) -> dict[str, Any] | None:
    return next((file for file in files if file["media_type"] in _PICTURES), None)


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
