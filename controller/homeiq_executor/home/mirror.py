"""A copy of Home Assistant's states, registries and actions, kept current by its events.

An event only records what changed, so a busy house costs little while nothing runs. The work is
done when a call asks for the house.

Home Assistant queues an event for each subscriber while it makes the change, and sends events and
answers in one queue. So once a command is answered, every earlier change has been recorded here.
"""

import asyncio
import time
from collections.abc import Sequence
from functools import partial
from typing import Any, TypedDict

import msgspec

from homeiq_executor.home.connection import Connection
from homeiq_executor.home.house import House, Json

_STATES, _ENTITIES, _SERVICES = "get_states", "config/entity_registry/list", "get_services"
_LISTS = tuple(f"config/{name}_registry/list" for name in ("device", "area", "floor", "label"))
# Events, and the command whose result each outdates. Any user may subscribe to these.
_OUTDATES = (
    *((f"{name}_registry_updated", f"config/{name}_registry/list") for name in ("device", "area")),
    *((f"{name}_registry_updated", f"config/{name}_registry/list") for name in ("floor", "label")),
    ("service_registered", _SERVICES),
    ("service_removed", _SERVICES),
)
_ENTRIES_AT_ONCE = 2000
_PERMISSION_SECONDS = 0.02  # Calls that follow each other this closely share one check.


class _Options(TypedDict, total=False):
    switch_as_x: Json


class _Registered(TypedDict, total=False):
    """The parts of an entity's registry entry that are used. There may be 40,000 entries."""

    entity_id: str
    id: str
    unique_id: Any
    platform: str
    device_id: str | None
    area_id: str | None
    labels: tuple[str, ...]
    disabled_by: Any
    hidden_by: Any
    entity_category: Any
    translation_key: Any
    original_name: Any
    options: _Options | None
    aliases: tuple[str | None, ...]  # Only `get_entries` gives these.


class Mirror:
    """It lives as long as its connection, since a new connection has missed events."""

    def __init__(self, connection: Connection, hide: Sequence[str]) -> None:
        self._connection = connection
        self._hide = hide
        self._results: dict[str, Any] = {}  # By command
        self._states: dict[str, Json] = {}
        self._registry: dict[str, Any] = {}
        self._house: House | None = None
        self._permission_checked = 0.0
        self._outdated_results = {_STATES, _ENTITIES, _SERVICES, *_LISTS}
        self._outdated_entries: set[str] = set()
        self._new_states: dict[str, Json | None] = {}  # None for an entity that was removed

    async def subscribe(self) -> None:
        subscribe = partial(self._connection.subscribe, "subscribe_events")
        await subscribe(self._on_state, event_type="state_changed")
        await subscribe(self._on_entry, event_type="entity_registry_updated")
        for event_type, command in _OUTDATES:
            await subscribe(partial(self._on_result, command), event_type=event_type)

    def _on_state(self, event: Json) -> None:
        if event:
            name, old, new = map(event["data"].get, ("entity_id", "old_state", "new_state"))
            if old and new and old["state"] not in ("unavailable", "unknown"):
                earlier = self._new_states.get(name) or self._states.get(name, {})
                new["seen_to_change"] = old["state"] != new["state"] or earlier.get(
                    "seen_to_change"
                )
            self._new_states[name] = new
        else:
            self._outdated_results.add(_STATES)

    def _on_entry(self, event: Json) -> None:
        if event:
            names = map(event["data"].get, ("entity_id", "old_entity_id"))
            self._outdated_entries.update(filter(None, names))
        else:
            self._outdated_results.add(_ENTITIES)

    def _on_result(self, command: str, _event: Json) -> None:
        self._outdated_results.add(command)

    async def house(self) -> House:
        """The house with every change that was recorded so far. One call at a time."""
        await self._check_permission()
        # A new entity's state must not be used before its entry, so fetch until nothing is left.
        while self._outdated_results or self._outdated_entries:
            self._house = None
            if self._outdated_results:
                await self._fetch(self._outdated_results.pop())
            else:
                await self._fetch_entries()
        changed, self._new_states = self._new_states, {}
        house = self._house and self._house.with_states(changed, self._states)
        for name, state in changed.items():
            if state:
                self._states[name] = state
            else:
                self._states.pop(name, None)
        if not house:
            lists = [self._results[command] for command in _LISTS]
            parts = self._states, self._registry, lists, self._results[_SERVICES], self._hide
            house = await asyncio.to_thread(House, *parts)
        self._house = house
        return house

    async def _check_permission(self) -> None:
        """No event says that the user may read no more, or again. So try to read one entity."""
        if time.monotonic() < self._permission_checked + _PERMISSION_SECONDS:
            return
        events: list[Json] = []
        if name := next(iter(self._states), None):
            subscription = await self._connection.subscribe(
                "subscribe_entities", events.append, entity_ids=[name]
            )
            await self._connection.unsubscribe(subscription)
        if not any(event.get("a") for event in events):
            self._outdated_results.add(_STATES)
        self._permission_checked = time.monotonic()

    async def _fetch(self, command: str) -> None:
        if command == _STATES:
            self._new_states.clear()
            self._states = {
                one["entity_id"]: one for one in await self._connection.command(command)
            }
        elif command == _ENTITIES:
            result = await self._connection.unparsed(command)
            entries = msgspec.json.decode(result, type=list[_Registered])
            self._registry = {one["entity_id"]: one for one in entries}
            self._outdated_entries |= {
                one["entity_id"] for one in entries if not one["disabled_by"]
            }
        else:
            self._results[command] = await self._connection.command(command)

    async def _fetch_entries(self) -> None:
        count = min(len(self._outdated_entries), _ENTRIES_AT_ONCE)
        names = [self._outdated_entries.pop() for _ in range(count)]
        result = await self._connection.unparsed(
            "config/entity_registry/get_entries", entity_ids=names
        )
        for name, entry in msgspec.json.decode(result, type=dict[str, _Registered | None]).items():
            if entry:
                self._registry[name] = entry
            else:
                self._registry.pop(name, None)
