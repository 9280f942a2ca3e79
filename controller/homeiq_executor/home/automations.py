"""`automations`: the configs of automations, scripts and scenes, and the entities that they use."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from urllib.parse import quote

import aiohttp

from homeiq_executor.home import content
from homeiq_executor.home.connection import CommandFailed
from homeiq_executor.home.house import Entity, House, Json, folded
from homeiq_executor.home.masking import DOMAINS, Masks, ids_in, is_action
from homeiq_executor.home.session import HomeSession
from homeiq_executor.home.tables import Table
from homeiq_executor.tools import connections
from homeiq_executor.tools.call_context import Arguments, Unparsed

_NO_ENTITY_KEYS = """
    trigger platform condition event event_type alias description note topic path filename example
""".split()
# In a template: an id in quotes that is no pattern and no part of a longer id, or states.light.x
_IN_TEMPLATE = re.compile(
    r"""(?<!with\()(?<!replace\()(?<!match',)(?<!match', )(?<!search',)(?<!search', )"""
    r"""'(\w+\.\w*[^\W_])'(?!\s*[~+%]|\.format)|\bstates\.(\w+\.\w+)"""
)


async def configs(session: HomeSession, entity_ids: Iterable[str]) -> dict[str, Json]:
    """Of these automations and scripts, and of the scripts that they call. These hold secrets."""
    found: dict[str, Json] = {}
    waiting = list(entity_ids)
    for name in waiting:
        if name not in found:
            try:
                result = await session.get(f"{name.partition('.')[0]}/config", entity_id=name)
            except CommandFailed as error:  # Only its entry in the registry is left.
                if error.code not in ("not_found", "unknown_command"):
                    raise
                result = {}
            found[name] = result.get("config") or {}
            waiting += re.findall(r"\bscript\.\w+", json.dumps(found[name]))
    return found


def everything(house: House) -> list[str]:
    """The ids of all automations and scripts. A hidden one's secrets must be known too."""
    names = (*house.entities, *house.hidden_names)
    return [name for name in names if name.startswith(("automation.", "script."))]


def reading_hidden(raw: dict[str, Json], masks: Masks) -> set[str]:
    """The automations and scripts whose errors may quote a hidden entity's state without its id."""
    texts = {name: " ".join(text for _, text in content.texts(raw[name])) for name in raw}
    calls = {name: raw.keys() & re.findall(r"\bscript\.\w+", texts[name]) for name in raw}
    calls = {name: {one for one in calls[name] if raw[one]} for name in raw}  # Not script.turn_on
    found = [name for name in raw if masks.may_read_hidden(texts[name])]
    for name in found:  # A script gets its caller's variables.
        found += calls[name].difference(found)
    for name in found:  # The caller gets the script's error.
        found += [one for one in raw if name in calls[one] and one not in found]
    return set(found)


def named(config: Any, house: House) -> list[str]:
    """The entities that a config names, whether or not they exist. Hidden ones are left out."""
    names: set[str] = set()
    made: set[str] = set()  # By scene.create
    for key, written in content.texts(config):
        text = written.strip().lower()
        if key == "scene_id":
            made.add(f"scene.{text}")
        elif "{{" in text or "{%" in text:
            names |= {one or other for one, other in _IN_TEMPLATE.findall(text.replace('"', "'"))}
        elif key not in _NO_ENTITY_KEYS and (key not in ("action", "service") or "script." in text):
            parts = [house.by_registry_id.get(one) or one for one in re.split(r"\s*,\s*", text)]
            names |= {one for one in parts if re.fullmatch(r"\w+\.\w+", one)}
    return sorted(
        name
        for name in names
        if name in house.entities
        or (name.partition(".")[0] in DOMAINS and name not in made and _is_gone(name, house))
    )


def _is_gone(name: str, house: House) -> bool:
    return not house.hides(name) and not is_action(name, house)


def missing(config: Any, house: House) -> list[str]:
    """What a config names, and Home Assistant no longer has. A device's step has only long ids."""
    gone = [name for name in named(config, house) if name not in house.entities]
    for key, text in content.texts(config):
        known = {"device_id": house.devices, "entity_id": house.by_registry_id}.get(key)
        if known is not None and re.fullmatch("[0-9a-f]{32}", text) and text not in known:
            gone.append(f"a removed {key.removesuffix('_id')}")
    return list(dict.fromkeys(gone))


def _steps(config: Any) -> Iterator[Json]:
    if isinstance(config, dict):
        yield config
    if isinstance(config, dict | list):
        for part in config.values() if isinstance(config, dict) else config:
            yield from _steps(part)


def _uses(config: Json, wanted: str, house: House) -> list[str]:
    """The ways in which a config reaches an entity."""
    names = named(config, house)
    ways = ["name"] if wanted in names else []
    if not (entity := house.entities.get(wanted)):
        return ways
    for group in filter(None, map(house.entities.get, names)):
        if group.is_group and group is not entity and entity in house.expanded([group]):
            ways.append(f"group {group.id}")
    places = {"device": {entity.registered["device_id"]}, "label": entity.labels}
    if not entity.registered["entity_category"] and not entity.registered["hidden_by"]:
        places |= {"area": {entity.area}, "floor": {entity.floor}, "entity": {"all"}}
    for step in _steps(config):
        kinds = ("domain", "action", "service", "trigger", "condition")
        domain = next((step[key] for key in kinds if isinstance(step.get(key), str)), "")
        of_its_class = entity.attributes.get("device_class")  # As in the trigger motion.detected
        if domain.partition(".")[0] not in (entity.domain, of_its_class, "homeassistant"):
            continue
        own = {} if ids_in(str(step.get("entity_id")), house) else step
        for key, text in content.texts([own.get("target"), own.get("data"), _flat(own)]):
            if text in places.get(kind := key.removesuffix("_id"), ()):
                name = house.name_of(kind, text) if kind in house.places else entity.device
                ways.append("all" if kind == "entity" else f"{kind} {name}")
    return list(dict.fromkeys(ways))


def _flat(step: Json) -> Json:
    return {key: step[key] for key in step if key.endswith("_id")}


async def _scene(
    scene: Entity, http: aiohttp.ClientSession, url: str, session: HomeSession
) -> Json | None:
    """Home Assistant tells the states only of a scene that its own editor made."""
    if scene.registered["platform"] == "homeassistant" and "id" in scene.attributes:
        path = f"/api/config/scene/config/{quote(str(scene.attributes['id']), safe='')}"
        async with http.get(url + path) as got:
            if got.ok:
                return dict(json.loads(await connections.read_body(got, session.context)))
    return None


async def automations(
    session: HomeSession, arguments: Arguments, url: str, http: Callable[[], aiohttp.ClientSession]
) -> Unparsed:
    house, wanted = session.house, arguments.get("entity_id", "").strip().lower()
    raw = await configs(session, everything(house))
    async with http() as rest:
        for scene in house.of("scene"):
            raw[scene.id] = {"entities": scene.members} if scene.members else {}
            if not wanted or _uses(raw[scene.id], wanted, house):
                raw[scene.id] = await _scene(scene, rest, url, session) or raw[scene.id]

    def make() -> Table:
        masks, rows = Masks(house, raw.values()), []
        words = folded(search := arguments.get("search", "")).split() or search.split()
        for entity in house.of("automation", "script", "scene"):
            ways = _uses(raw[entity.id], wanted, house) if wanted else []
            if ways or not wanted:
                row = _row(entity, raw[entity.id], masks, session)
                # Search the masked config, or code could guess a secret letter by letter.
                shown = [entity.id, row["name"], row["config"]]
                about = " ".join(text for _, text in content.texts(shown)) if words else ""
                if all(word in f"{about} {folded(about)}" for word in words):
                    rows.append(row | ({"uses_by": ways} if wanted else {}))
        if wanted and not rows:
            house.entity(wanted)  # It may be misspelt.
        notes = [] if rows else [f"No automation, script or scene matches {arguments}."]
        return Table(notes=notes).add(rows)

    return session.table(make, len(house.entities))


def _row(entity: Entity, config: Json, masks: Masks, session: HomeSession) -> Json:
    house = session.house
    there = [house.entities[name] for name in named(config, house) if name in house.entities]
    ran = entity.state if entity.domain == "scene" else entity.attributes.get("last_triggered")
    return {
        "entity_id": entity.id,
        "name": masks.text(entity.name),
        "domain": entity.domain,
        "state": session.clock.local(entity.state),
        "last_triggered": session.clock.local(ran) if str(ran)[0].isdigit() else None,
        "entities": [one.id for one in there],
        "missing": missing(config, house),
        "unavailable": [one.id for one in there if one.state == "unavailable"],
        "config": masks.config(config) or None,
    }
