"""Keeps one house subscribed to the triggers of its programs.

The subscriptions live on a standing connection of the administrator's, and end with it. So a lost
connection cannot leave one behind that would fire twice.
"""

import asyncio
import contextlib
import contextvars
import functools
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

import aiohttp

from homeiq_executor.events import Emit, Fired, Rearmed
from homeiq_executor.home.connection import CommandFailed, Connection
from homeiq_executor.home.entry import HomeAssistantEntry
from homeiq_executor.home.house import House, Json
from homeiq_executor.home.link import Snapshot, as_tool_failures, explained
from homeiq_executor.home.times import Range
from homeiq_executor.home.triggers import firing, missed
from homeiq_executor.home.triggers.config import named_in, zone_id, zone_name
from homeiq_executor.tools.callers import covers
from homeiq_executor.tools.failures import ToolFailure, Transient

log = logging.getLogger(__name__)

_MAX_MESSAGE_BYTES = 16 * 2**20
_ANSWER_SECONDS = 30
_UPDATE_SECONDS = 5  # A change to a program waits this long for its triggers to be armed.
_RETRY_SECONDS = (0.5, 5.0)
_CHECK_SECONDS = 300  # No event says that an entity without a registry entry has gone.
_RECHECK_SECONDS = 15  # While a program has a fault
_GRACE_SECONDS = 60  # See `note_fault`.
_SILENCE_SECONDS = 45  # A connection may be dead for this long before its heartbeat shows that.


@dataclass
class Program:
    sha256: str
    triggers: list[Json]
    heard: float | None  # Each trigger up to this time has been received. None until it is armed.
    subscription: int | None = None
    fault: str | None = None  # Why it is not armed, unless Home Assistant is just restarting
    fault_counts_from: float = 0  # When the owner is told of it, by `time.monotonic`
    last_ticks: dict[int, int] = field(default_factory=dict)  # By trigger, in whole seconds

    def note_fault(self, fault: str | None) -> None:
        """A fault that shows while arming may pass, since some entities come late after a start."""
        if fault and not self.fault:
            self.fault_counts_from = time.monotonic() + (0 if self.subscription else _GRACE_SECONDS)
        self.fault = fault


class Subscriptions:
    def __init__(
        self, entry: HomeAssistantEntry, emit: Emit, on_checked: Callable[[], None]
    ) -> None:
        self.entry = entry
        self.programs: dict[str, Program] = {}
        self._emit = emit
        self._on_checked = on_checked
        self._connection: Connection | None = None
        self._unwanted: list[int] = []  # Subscriptions that are yet to be ended
        self._trouble = "its triggers are being armed"
        self._changed = asyncio.Event()
        self._next_check = asyncio.Future[None]()
        self._task = asyncio.create_task(self._keep_subscribed(), context=contextvars.Context())

    def why_not_armed(self, name: str) -> str | None:
        program = self.programs[name]
        return program.fault or (None if program.subscription else self._trouble)

    async def update(self, entry: HomeAssistantEntry, wanted: Mapping[str, Program]) -> None:
        """A program that stays the same keeps its subscription, and so its count of a `for`."""
        earlier, self.programs = self.programs, dict(wanted)
        for name, program in earlier.items():
            if name in wanted and wanted[name].sha256 == program.sha256:
                self.programs[name] = program
            elif program.subscription:
                self._unwanted.append(program.subscription)
        if entry is not self.entry or self.programs != earlier:
            self.entry = entry
            self._changed.set()
            await asyncio.wait([self._next_check], timeout=_UPDATE_SECONDS)

    async def close(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])
        await self._disconnect(time.time())

    async def _keep_subscribed(self) -> None:
        retry = _RETRY_SECONDS[0]
        while True:
            self._changed.clear()
            this_check, self._next_check = self._next_check, asyncio.Future()
            try:
                await self._check()
            except Exception as error:
                if not isinstance(error, ToolFailure):
                    log.exception("Triggers could not be armed")
                trouble = error.cause if isinstance(error, ToolFailure) else "see the service's log"
                if trouble != self._trouble:
                    log.warning("Triggers are not armed: %s", trouble)
                self._trouble, pause, retry = trouble, retry, min(2 * retry, _RETRY_SECONDS[1])
                for program in self.programs.values():
                    if not program.subscription:
                        program.note_fault(None if isinstance(error, Transient) else trouble)
            else:
                has_faults = any(program.fault for program in self.programs.values())
                pause, retry = _RECHECK_SECONDS if has_faults else _CHECK_SECONDS, _RETRY_SECONDS[0]
            this_check.set_result(None)
            self._on_checked()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), pause)

    async def _check(self) -> None:
        if self._connection and (self._connection.reading.done() or not self.programs):
            self._trouble = "the connection to Home Assistant was lost"
            await self._disconnect(time.time() - _SILENCE_SECONDS)
        if not self.programs:
            return
        # This also waits out Home Assistant's start, during which a trigger may fail to attach.
        snapshot = await self.entry.snapshot()
        began = time.time()
        gaps = {name: one.heard for name, one in self.programs.items() if not one.subscription}
        try:
            with as_tool_failures():
                async with asyncio.timeout(_ANSWER_SECONDS):
                    connection = await self._connect()
                    await self._subscribe(connection, snapshot.house)
        except ToolFailure:
            for name in gaps.keys() & self.programs.keys():  # Their gaps go on.
                self.programs[name].subscription = None
            await self._disconnect(time.time() - _SILENCE_SECONDS)
            raise
        await self._record_gaps(gaps, began, snapshot, connection)

    async def _connect(self) -> Connection:
        if not self._connection:
            self._connection = await self.entry.admin_link.borrow(_MAX_MESSAGE_BYTES)
            self._connection.reading.add_done_callback(lambda _task: self._changed.set())
            await self._connection.subscribe(
                "subscribe_events",
                lambda _event: self._changed.set(),
                event_type="entity_registry_updated",
            )
        return self._connection

    async def _subscribe(self, connection: Connection, house: House) -> None:
        while self._unwanted:
            await connection.unsubscribe(self._unwanted.pop())
        for name, program in list(self.programs.items()):
            fault, may_subscribe = _fault(program, house, self.entry.hide)
            if may_subscribe and not program.subscription:
                on_event = functools.partial(self._on_event, name, program)
                try:
                    subscription = await connection.subscribe(
                        "subscribe_trigger", on_event, trigger=program.triggers
                    )
                except CommandFailed as error:
                    program.note_fault(str(explained(error)))
                    continue
                program.note_fault(fault)
                program.subscription = subscription
                if self.programs.get(name) is not program:  # It was replaced meanwhile.
                    self._unwanted.append(subscription)
            program.note_fault(fault)
            if program.subscription and not may_subscribe:
                subscription, program.subscription = program.subscription, None
                program.heard = time.time()
                await connection.unsubscribe(subscription)

    async def _record_gaps(
        self,
        heard: Mapping[str, float | None],
        end: float,
        snapshot: Snapshot,
        connection: Connection,
    ) -> None:
        """`heard` has the programs that were not armed when the snapshot was taken."""
        armed = {
            name: one for name, one in self.programs.items() if name in heard and one.subscription
        }
        gaps = {name: since for name in armed if (since := heard[name])}
        for program in armed.values():
            program.heard = max(program.heard or 0, time.time())
        if not gaps:
            return
        self._emit(
            Rearmed(sorted(gaps), datetime.fromtimestamp(min(gaps.values()), UTC).isoformat())
        )
        with contextlib.suppress(OSError, aiohttp.ClientError):
            async with asyncio.timeout(_ANSWER_SECONDS):
                for name, since in gaps.items():
                    for config in armed[name].triggers:
                        async for trigger in missed.during(
                            Range(since, end), config, snapshot, connection
                        ):
                            self._emit(Fired(name, armed[name].sha256, trigger))

    def _on_event(self, name: str, program: Program, event: Json) -> None:
        if self.programs.get(name) is not program:
            return
        fired = event["variables"]["trigger"]
        index = int(fired["idx"])
        trigger = firing.of_event(program.triggers[index], fired)
        if "now" in fired:  # A new subscription within the same second fires for that second again.
            if program.last_ticks.get(index) == int(trigger["time"]):
                return
            program.last_ticks[index] = int(trigger["time"])
        program.heard = max(program.heard or 0, trigger["time"])
        self._emit(Fired(name, program.sha256, trigger))

    async def _disconnect(self, heard: float) -> None:
        connection, self._connection, self._unwanted = self._connection, None, []
        for program in self.programs.values():
            if program.subscription:
                program.subscription, program.heard = None, max(program.heard or 0, heard)
        if connection:
            await connection.aclose()


def _fault(program: Program, house: House, hide: Sequence[str]) -> tuple[str | None, bool]:
    """Why the program is not fully armed, and whether its other entities may still fire it."""
    names = [name for trigger in program.triggers for name in named_in(trigger)]
    for name in names:
        if house.hides(name):
            return f"the tools file hides {name}", False
        # Home Assistant would report success for such a calendar, and then never fire.
        is_loaded = name in house.entities and house.entities[name].state != "unavailable"
        if name.startswith("calendar.") and not (is_loaded or program.subscription):
            return f"{name} is unavailable", False
    gone = [name for name in names if name not in house.entities]
    for trigger in (one for one in program.triggers if "zone" in one):
        if covers(hide, zone_id(trigger)):
            return f"the tools file hides {zone_id(trigger)}", False
        gone += [] if zone_name(trigger, house) else [zone_id(trigger)]
    return (f"Home Assistant no longer has {', '.join(gone[:5])}" if gone else None), True
