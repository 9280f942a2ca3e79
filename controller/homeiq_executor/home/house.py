"""The house at one moment: its entities and places, without what the owner hides.

A `House` and its entities never change, so calls, threads and child processes can share them.
"""

import copy
import difflib
import heapq
import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from homeiq_executor.home import derived
from homeiq_executor.tools.callers import covers
from homeiq_executor.tools.failures import CallRefused

Json = dict[str, Any]
ENTITY_ID = re.compile(r"(?<![a-z0-9_])[a-z][a-z0-9_]*\.[a-z0-9_]+")
# Each of these opens a picture or a stream without a login.
_TOKEN_KEYS = ("access_token", "entity_picture", "entity_picture_local")
_TOKEN_IN_URL = re.compile(r"(?<=[?&])(token|authSig)=[^&\s\"']+")
_REGISTERED = """
    platform unique_id hidden_by entity_category device_id translation_key original_name
""".split()
# Marks that people leave out as they type: Latin and Greek accents, the dots of Russian "yo", and
# Hebrew and Arabic vowel points. Other marks, such as those of kana, make another word.
_OPTIONAL_MARKS = re.compile(
    r"(?<=[a-z\u03b1-\u03c9\u0435])[\u0300-\u036f]+|[\u05b0-\u05bd\u064b-\u0652\ufe0f]"
)
_START_UP = timedelta(minutes=5)  # Slow integrations take this long to give their first states.


def listed(given: str | Sequence[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(dict.fromkeys(given or ()))


def number(state: str) -> float | None:
    try:
        value = float(state)
    except ValueError:
        return None
    return value if math.isfinite(value) and "_" not in state else None


def folded(name: str) -> str:
    """For comparing names: without case, accents or punctuation."""
    plain = _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFKD", name).casefold())
    letters = (c if unicodedata.category(c)[0] in "LMN" else " " for c in plain)
    return unicodedata.normalize("NFC", " ".join("".join(letters).split()))


def nearest(wanted: str, names: Mapping[str, str]) -> str:
    """A hint for an error. `names` maps each spelling to the name that should be suggested."""
    triples = {wanted[at : at + 3] for at in range(min(len(wanted), 100))}
    # difflib is too slow for all the names of a large house.
    likely = heapq.nlargest(30, names, key=lambda name: sum(part in name for part in triples))
    near = difflib.get_close_matches(wanted[:100], likely, 6, cutoff=0.5)
    found = list(dict.fromkeys(names[spelling] for spelling in near))[:4]
    return f"; the nearest are {', '.join(found)}" if found else ""


@dataclass(slots=True)
class Entity:
    id: str
    domain: str
    name: str
    state: str
    unit: str | None
    last_changed: str
    last_updated: str
    attributes: Json
    members: list[str]  # Of a group or a scene
    area: str | None  # An id, as are the floor and the labels
    floor: str | None
    labels: set[str]
    device: str | None  # A name
    registered: Json  # Parts of its entry in the registry, if it has one
    changed_at_restart: bool  # `last_changed` is in Home Assistant's start-up, and nobody caused it
    aliases: list[str]

    @property
    def is_group(self) -> bool:
        alike = all(member.startswith(f"{self.domain}.") for member in self.members)
        return self.domain == "group" or (bool(self.members) and alike)


class House:
    def __init__(
        self,
        by_id: Mapping[str, Json],
        registry: Mapping[str, Json],
        lists: Sequence[list[Json]],
        services: Json,
        hide: Sequence[str],
    ) -> None:
        """Take the states and the entity registry by entity, and the other registries' lists."""
        states, entries = list(by_id.values()), registry.values()
        device_list, areas, floors, labels = lists
        self.services = services
        self._hide = hide
        self.registry = dict(registry)
        # Every state is made anew at a start, so the oldest state says when that was.
        started = min((state["last_changed"] for state in states), default="2000-01-01")
        self._start_up_ends = (datetime.fromisoformat(started) + _START_UP).isoformat()
        self.places: dict[str, dict[str, Json]] = {
            kind: {place[f"{kind}_id"]: place for place in places}
            for kind, places in (("area", areas), ("floor", floors), ("label", labels))
        }
        # A switch that is shown as a lock, a cover or a light is the same thing as that entity.
        self.twins: dict[str, list[str]] = {}
        for entry in entries:
            if switch := (entry.get("options") or {}).get("switch_as_x", {}).get("entity_id"):
                self.twins.setdefault(switch, []).append(entry["entity_id"])
                self.twins[entry["entity_id"]] = [switch]
        # Many fields of actions take an entity's id in the registry in place of its entity_id.
        self.by_registry_id = {entry.get("id"): entry["entity_id"] for entry in entries}
        self.devices = devices = {device["id"]: device for device in device_list}
        self._hidden = derived.hidden(hide, states, registry, self.twins)
        self.hidden_names = {  # By id, to be masked in free text
            name: by_id.get(name, {}).get("attributes", {}).get("friendly_name")
            for name in self._hidden
        }
        self._hidden_sources = {
            source
            for name in self._hidden
            for source in derived.names_as_source(name, registry.get(name, {}))
        }
        classes = {one["entity_id"]: one["attributes"].get("device_class") for one in states}
        # A child device shares its parent's set. Hidden and disabled entities count too.
        self._parts: dict[str, set[tuple[str, str]]] = {}
        for key, device in devices.items():
            self._parts[key] = self._parts.setdefault(device.get("parent_device_id") or key, set())
        for name, entry in registry.items():
            # A twin says what one relay drives, and nothing of the device's other relays.
            if entry.get("device_id") in devices and name not in self.twins:
                part = name.partition(".")[0], str(classes.get(name))
                self._parts[entry["device_id"]].add(part)
        self.entities = {
            name: self._entity(by_id[name]) for name in sorted(by_id) if not self.hides(name)
        }

    def with_states(
        self, changed: Mapping[str, Json | None], earlier: Mapping[str, Json]
    ) -> "House | None":
        """The house with newer states, or None if they bear on other entities too."""
        for name, state in changed.items():
            if not state or name not in earlier or self._ties(state) != self._ties(earlier[name]):
                return None
        shown = [state for name, state in changed.items() if state and name in self.entities]
        if not shown:
            return self
        house = copy.copy(self)
        house.entities = self.entities | {one["entity_id"]: self._entity(one) for one in shown}
        return house

    def _ties(self, state: Json) -> object:
        """The parts of a state on which `hide` or the rules for other entities depend."""
        name = state["entity_id"]
        sources = derived.sources(name, state, self.registry.get(name, {})) if self._hide else ()
        return state["attributes"].get("device_class"), self._hidden_sources.intersection(sources)

    def _entity(self, state: Json) -> Entity:
        attributes, devices = state["attributes"], self.devices
        entry = self.registry.get(state["entity_id"], {})
        device = devices.get(entry.get("device_id", ""), {})
        parent = devices.get(device.get("parent_device_id", ""), {})
        area_id = entry.get("area_id") or device.get("area_id") or parent.get("area_id")
        area = self.places["area"].get(area_id or "", {})
        members = attributes.get("group_entities") or attributes.get("entity_id")
        context = state.get("context", {}) if state["last_updated"] == state["last_changed"] else {}
        caused = state.get("seen_to_change") or context.get("user_id") or context.get("parent_id")
        return Entity(
            id=state["entity_id"],
            domain=state["entity_id"].partition(".")[0],
            name=str(attributes.get("friendly_name") or state["entity_id"]),
            state=self.scrubbed(state["state"]),
            unit=attributes.get("unit_of_measurement"),
            last_changed=state["last_changed"],
            last_updated=state["last_updated"],
            attributes=self.scrubbed(attributes),
            members=[str(one).lower() for one in members] if isinstance(members, list) else [],
            area=area.get("area_id"),
            floor=area.get("floor_id"),
            labels={
                one for part in (entry, device, parent, area) for one in part.get("labels", ())
            },
            device=device.get("name_by_user") or device.get("name"),
            registered={key: entry.get(key) for key in _REGISTERED},
            changed_at_restart=state["last_changed"] < self._start_up_ends and not caused,
            aliases=list(filter(None, entry.get("aliases", ()))),
        )

    def hides(self, entity_id: str) -> bool:
        return entity_id in self._hidden or covers(self._hide, entity_id)

    def may_hide(self, entity_id: str) -> bool:
        """Like `hides`, for the past. Nothing says what a removed entity was derived from."""
        is_gone = bool(self._hide and entity_id) and entity_id not in self.entities
        may_be_derived = entity_id.partition(".")[0] not in derived.NEVER_DERIVED
        return self.hides(entity_id) or (is_gone and may_be_derived)

    def device_parts(self, entity: Entity) -> Collection[tuple[str, str]]:
        """The domain and the class of each entity of this entity's device."""
        return self._parts.get(entity.registered["device_id"], ())

    def scrubbed(self, value: Any) -> Any:
        """The value without picture tokens, and without the ids of hidden entities."""
        if isinstance(value, str) and ("." in value or "=" in value):
            value = _TOKEN_IN_URL.sub(r"\1=[redacted]", value)
            return ENTITY_ID.sub(lambda one: "[hidden]" if self.hides(one[0]) else one[0], value)
        if isinstance(value, list):
            return [kept for item in value if (kept := self.scrubbed(item)) != "[hidden]"]
        if isinstance(value, dict):
            keys = (key for key in value if key not in _TOKEN_KEYS and self.scrubbed(key) == key)
            return {key: self.scrubbed(value[key]) for key in keys}
        return value

    def entity(self, entity_id: str, *domains: str) -> Entity:
        """Raises `CallRefused`, alike for an entity that is hidden and one that does not exist."""
        known = self.entities.get(entity_id.strip().lower())
        if known and (not domains or known.domain in domains):
            return known
        pool = self.of(*domains) if domains else self.entities.values()
        names = {name.lower(): one.id for one in pool for name in (one.id, one.name, *one.aliases)}
        hint = nearest(entity_id.lower(), names) or "; entities() lists them"
        kind = " or ".join(domains) or "entity"
        raise CallRefused(f"there is no {kind} '{{}}'{{}}", entity_id, hint)

    def has_action(self, action: str) -> bool:
        domain, _, service = action.partition(".")
        return service in self.services.get(domain, ())

    def of(self, *domains: str) -> list[Entity]:
        return [entity for entity in self.entities.values() if entity.domain in domains]

    def name_of(self, kind: str, place_id: str | None) -> str | None:
        return self.places[kind].get(place_id or "", {}).get("name")

    def _place(self, kind: str, wanted: str) -> str:
        """The id of an area, a floor or a label, from its name, its id or an alias."""
        places = self.places[kind]
        keys = ("name", f"{kind}_id")
        # An alias is spoken, so two that differ only in case are the same.
        for spelt, searched in (str, keys), (folded, (*keys, "aliases")):
            for key in searched:
                spelling = spelt(wanted)
                found = {
                    place_id: place["name"]
                    for place_id, place in places.items()
                    if spelling and spelling in map(spelt, listed(place.get(key)))
                }
                if len(found) > 1:
                    names_of_all = " or ".join(found.values())
                    raise CallRefused(f"the {kind} '{{}}' could be {{}}", wanted, names_of_all)
                if found:
                    return next(iter(found))
        names = {folded(place["name"]): place["name"] for place in places.values()}
        all_of_them = f"; there are: {', '.join(names.values())}" if names else ""
        hint = nearest(folded(wanted), names) if len(all_of_them) > 300 else all_of_them
        raise CallRefused(f"there is no {kind} '{{}}'{{}}", wanted, hint)

    def within(self, arguments: Json) -> list[Entity]:
        """The entities that match each of `area`, `floor` and `label` that the arguments have."""
        areas, floors, labels = (
            {self._place(kind, name) for name in listed(arguments.get(kind))}
            for kind in self.places
        )
        return [
            entity
            for entity in self.entities.values()
            if (not areas or entity.area in areas)
            and (not floors or entity.floor in floors)
            and (not labels or entity.labels & labels)
        ]

    def expanded(self, entities: Iterable[Entity]) -> Iterator[Entity]:
        """The entities once each, with groups replaced by their members that are not hidden."""
        seen: set[str] = set()
        waiting = list(entities)
        for entity in waiting:
            if entity.id not in seen:
                seen.add(entity.id)
                if entity.is_group:
                    waiting += filter(None, map(self.entities.get, entity.members))
                elif entity.registered["platform"] != "group":  # Its members are not known now.
                    yield entity
