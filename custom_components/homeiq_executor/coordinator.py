"""Polls the service's health and programs, and records each program's runs."""

import base64
import contextlib
import logging
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from homeassistant.config_entries import ConfigEntry
from homeassistant.const import Platform
from homeassistant.core import HomeAssistant
from homeassistant.exceptions import ConfigEntryAuthFailed
from homeassistant.helpers import device_registry as dr
from homeassistant.helpers import entity_registry as er
from homeassistant.helpers.update_coordinator import DataUpdateCoordinator, UpdateFailed
from homeassistant.util import dt as dt_util

from .api import RUN_SECONDS, Executor, ExecutorError
from .const import DOMAIN
from .results import ASSIST, Chart, Outcome, Result, Results, Run, first_picture

log = logging.getLogger(__name__)

# A poll is two small requests that run no code, and do not count against the rate limit.
_POLL = timedelta(seconds=5)

Program = dict[str, Any]  # An entry of GET /programs


@dataclass
class Status:
    health: dict[str, Any]
    programs: dict[str, Program]  # Those that the token may run, by name
    listed: bool  # False while the service cannot read its programs


class Coordinator(DataUpdateCoordinator[Status]):
    config_entry: "Entry"

    def __init__(self, hass: HomeAssistant, entry: "Entry") -> None:
        super().__init__(hass, log, config_entry=entry, name=DOMAIN, update_interval=_POLL)
        self.executor = Executor(hass, entry.data)
        self.results = Results(hass)
        self._awaited: Counter[str] = Counter()  # Replies that are still to come, by program

    def follow(self, listener: Callable[[], None]) -> None:
        """Call the listener now, and after each poll or run, until the entry is unloaded."""
        listener()
        self.config_entry.async_on_unload(self.async_add_listener(listener))

    async def run(self, path: str, body: object, seconds: float = RUN_SECONDS) -> Any:
        try:
            return await self.executor.ask(path, body, seconds)
        except ExecutorError as error:
            if error.status == 401:
                self.config_entry.async_start_reauth(self.hass)
            raise

    @contextlib.contextmanager
    def awaiting_reply(self, program: str) -> Iterator[None]:
        """Keep polls from recording this program's runs. A reply has more, such as the output."""
        self._awaited[program] += 1
        try:
            yield
        finally:
            self._awaited -= Counter([program])

    async def keep_reply(self, program: str, reply: dict[str, Any], chart: Chart | None) -> None:
        """Record a run that Home Assistant started. Call this inside `awaiting_reply`."""
        # The program may be newer than the last poll. This also waits for a poll that is under way,
        # which would otherwise put an older run in this one's place.
        await self.async_refresh()
        listed = self.data.programs.get(program, {})
        sha256 = reply.get("program_sha256", listed.get("sha256"))
        outcome: Outcome = "succeeded" if reply["success"] else "failed"
        run = _own_run(outcome, reply.get("error"), reply["run_id"], sha256)
        result = Result(reply["return_value"], reply.get("stdout", ""), chart, _sensor(listed, run))
        denied = any(call.get("approval") == "denied" for call in reply.get("tool_calls", []))
        self.results.add_run(program, run, result if reply["success"] else None, harmless=denied)
        self.results.mark_recorded(program, "replied", reply["run_id"])
        await self.publish()

    async def keep_refusal(self, program: str, cause: str) -> None:
        if listed := self.data.programs.get(program):
            run = _own_run("refused", cause, None, listed["sha256"])
            self.results.add_run(program, run, harmless=True)  # Its caller gets the error.
            await self.publish()

    async def publish(self) -> None:
        self.async_update_listeners()
        await self.results.save()

    def unique_id(self, program: str, part: str = "") -> str:
        return "/".join(filter(None, [self.config_entry.entry_id, program, part]))

    def image_entity(self, program: str) -> str | None:
        registry = er.async_get(self.hass)
        return registry.async_get_entity_id(Platform.IMAGE, DOMAIN, self.unique_id(program))

    def entities(self) -> dict[str, str]:
        """The program of each registered entity that has one, by entity id."""
        entries = er.async_entries_for_config_entry(
            er.async_get(self.hass), self.config_entry.entry_id
        )
        return {
            one.entity_id: one.unique_id.split("/")[1] for one in entries if "/" in one.unique_id
        }

    def known_programs(self) -> set[str]:
        """Those that have entities or results in Home Assistant."""
        return {*self.entities().values(), *self.results.kept} - {ASSIST}

    def missing_programs(self) -> set[str]:
        """Known programs that the service does not list.

        They may be removed, or this may be another service or token. Only the owner can tell.
        """
        return self.known_programs() - self.data.programs.keys() if self.data.listed else set()

    async def _async_setup(self) -> None:
        await self.results.load()
        self.config_entry.async_on_unload(self.results.save)

    async def _async_update_data(self) -> Status:
        try:
            status = await self._status()
        except ExecutorError as error:
            raise (ConfigEntryAuthFailed if error.status == 401 else UpdateFailed)(
                translation_domain=DOMAIN,
                translation_key="invalid_auth" if error.status == 401 else "poll_failed",
                translation_placeholders={"cause": error.cause},
            ) from error
        for name, program in status.programs.items():
            if program.get("last_run") and name not in self._awaited:
                with contextlib.suppress(ExecutorError):  # The next poll fetches the chart again.
                    await self._keep_last_run(name, program)
        self._show_version(status.health["version"])
        return status

    async def _status(self) -> Status:
        health = await self.executor.health()
        try:
            listed = await self.executor.ask("/programs")
        except ExecutorError as error:
            if error.status not in (404, 503):
                raise
            # Programs are off (404), or their database is failing, which `health` tells.
            return Status(health, {}, listed=error.status == 404)
        programs = {one["name"]: one for one in listed if one["status"] != "proposed"}
        return Status(health, programs, listed=True)

    async def _keep_last_run(self, name: str, program: Program) -> None:
        last, kept = program["last_run"], self.results.of(name)
        if last["run_id"] not in (kept.get("polled"), kept.get("replied")):
            run, result = _listed_run(last), None
            by_hand = run["caller"] != "trigger"
            # The service leaves out all of another caller's result, and a large one of anybody's.
            if last["success"] and not (by_hand and last["result_omitted"] and not last["files"]):
                chart, sensor = await self._chart(last), _sensor(program, run)
                result = Result(last["result"], "", chart, sensor, last["result_omitted"])
            harmless = last["harmless"] or (by_hand and run["outcome"] == "refused")
            self.results.add_run(name, run, result, harmless=harmless)
        if last["run_id"] != kept.get("polled"):
            self.results.mark_recorded(name, "polled", last["run_id"])

    async def _chart(self, last_run: dict[str, Any]) -> Chart | None:
        file = first_picture(last_run["files"])
        if file and file["url"] and (data := await self.executor.download(file["url"])):
            return Chart(media_type=file["media_type"], content=base64.b64encode(data).decode())
        return None

    def _show_version(self, version: str) -> None:
        devices = dr.async_get(self.hass)
        for device in dr.async_entries_for_config_entry(devices, self.config_entry.entry_id):
            if device.sw_version != version:
                devices.async_update_device(device.id, sw_version=version)


Entry = ConfigEntry[Coordinator]


def _own_run(outcome: Outcome, error: str | None, run_id: str | None, sha256: str | None) -> Run:
    return Run(
        outcome=outcome,
        time=dt_util.utcnow().isoformat(),
        run_id=run_id,
        caller=None,
        trigger=None,
        error=error,
        sha256=sha256,
    )


def _listed_run(last: dict[str, Any]) -> Run:
    unsuccessful: Outcome = "refused" if last["outcome"] == "refused" else "failed"
    return Run(
        outcome="succeeded" if last["success"] else unsuccessful,
        time=last["time"],
        run_id=last["run_id"],
        caller=last["caller"],
        trigger=last["trigger"],
        error=last["error"],
        sha256=last["sha256"],
    )


def _sensor(program: Program, run: Run) -> dict[str, Any] | None:
    """The program's `sensor`, unless another version ran, whose number may be in another unit."""
    return program.get("sensor") if run["sha256"] == program.get("sha256") else None
