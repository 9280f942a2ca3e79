"""`actions`, `call_service` and `notify`.

A write is planned first: its areas, floors, labels and groups become a list of entities, and the
rules judge each of those. That list, and nothing that could widen it, goes to Home Assistant.
"""

import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from homeiq_executor.home.connection import Refused
from homeiq_executor.home.house import (
    ENTITY_ID,
    Entity,
    House,
    Json,
    listed,
    nearest,
)
from homeiq_executor.home.rules import GENERIC, Rules, is_known
from homeiq_executor.home.tables import Table
from homeiq_executor.home.visit import Visit
from homeiq_executor.tools.call_context import Arguments, Unparsed
from homeiq_executor.tools.failures import CallRefused, ToolFailure
from homeiq_executor.tools.tool import Plan

_MAX_DATA_CHARS = 20_000  # So that the audit log has all of it
_PLACES = ("area", "floor", "label")
_OTHER_TARGETS = ("device_id", "area_id", "floor_id", "label_id", "exclude")
_PROSE = ("message", "title", "item", "rename", "summary", "description")  # Read only by people
# The companion app obeys these messages, and does not show them.
_PHONE_COMMAND = re.compile(
    r"command_\w+|request_location_update|clear_(notification|badge)|remove_channel|delete_alert"
    r"|update_(widgets|complications)"
)


def notify_targets(house: House, services: Json) -> list[str]:
    older = [f"notify.{name}" for name in services.get("notify", ()) if name != "send_message"]
    return [name for name in older if not house.hides(name)] + [
        one.id for one in house.of("notify")
    ]


class Planner:
    def __init__(self, rules: Rules, services: Json) -> None:
        self._rules = rules
        self._house = house = rules.house
        self._notify_targets = notify_targets(house, services)
        self._all_notify = [f"notify.{name}" for name in services.get("notify", ())]
        # Each script is also an action, named by its key, which a rename leaves as it was.
        self._scripts = {
            f"script.{one.registered['unique_id'] or one.id.partition('.')[2]}": one
            for one in house.of("script")
        }
        self._actions: dict[str, Json] = {
            action: about
            for domain in services
            for name, about in services[domain].items()
            if self._is_shown(action := f"{domain}.{name}", about)
        }

    def _is_shown(self, action: str, about: Json) -> bool:
        if action.startswith("script.") and "target" not in about and action != "script.reload":
            return action in self._scripts
        return not (action.startswith("notify.") and self._house.hides(action))

    def _suits(self, action: str, entity: Entity) -> bool:
        """Whether the action can act on this entity."""
        domain, _, service = action.partition(".")
        if action in GENERIC:
            own = f"{entity.domain}.{service}"
            is_usable = own in self._actions and own not in GENERIC and self._rules.permits(own)
            return is_usable and self._suits(own, entity)
        if "target" not in self._actions[action]:
            return "entity_id" in self._actions[action].get("fields", ())
        filters = (self._actions[action]["target"] or {}).get("entity") or [{}]
        has = entity.attributes.get("supported_features", 0)
        return any(
            entity.domain in listed(one.get("domain", entity.domain if one else domain))
            and any(has & needed == needed for needed in one.get("supported_features", [0]))
            for one in filters
        )

    def _targets(self, action: str, arguments: Arguments) -> list[Entity]:
        house, names = self._house, listed(arguments.get("entity_id"))
        named = [house.entity(name) for name in names if name != "all"]
        for entity in named:
            if not entity.is_group and not self._suits(action, entity):
                raise CallRefused("{} cannot act on {}; see actions()", action, entity.id)
        if "all" in names or any(place in arguments for place in _PLACES):
            # As in Home Assistant, a place leaves out settings, and what the user interface hides.
            named += [
                entity
                for entity in house.within(arguments)
                if self._suits(action, entity)
                and not (entity.registered["entity_category"] or entity.registered["hidden_by"])
            ]
        elif not named and "target" not in self._actions[action]:
            return []
        elif not named:
            raise CallRefused(
                "{} needs an entity_id (or 'all'), an area, a floor or a label", action
            )
        if not (found := [one for one in house.expanded(named) if self._suits(action, one)]):
            raise CallRefused("there is nothing there that {} can act on", action)
        if all(entity.state == "unavailable" for entity in found):
            raise CallRefused("{}: unavailable", ", ".join(entity.id for entity in found[:5]))
        return found

    def _named_in(self, action: str, data: Json) -> Iterator[Entity]:
        """The entities that the data names. Raises `CallRefused` if it has a target of its own."""
        house, known = self._house, is_known(action)
        if "target" in data and not action.startswith("notify."):
            raise _smuggled("target")
        prose = _PROSE if known and not action.startswith("script.") else ()
        for key, text in _texts({key: data[key] for key in data if key not in prose}):
            if key in _OTHER_TARGETS or (key.endswith("entity_id") and text.lower() == "all"):
                raise _smuggled(key)
            if not known and ("{{" in text or "{%" in text):
                raise CallRefused("the data holds a template, which Home Assistant might render")
            plain = unquote(text).lower()
            by_id = map(house.by_registry_id.get, re.findall("[0-9a-f]{32}", plain))
            for name in filter(None, [*ENTITY_ID.findall(plain), *by_id]):
                if house.hides(name):
                    raise CallRefused("there is no entity '{}'", name if name in plain else text)
                if entity := house.entities.get(name):
                    yield from self._with_members(entity, set())

    def _with_members(self, entity: Entity, seen: set[str]) -> Iterator[Entity]:
        """For a scene, or a group in the data. Home Assistant reaches their members itself."""
        seen.add(entity.id)
        yield entity
        for name in entity.members:
            if self._house.hides(name):
                raise CallRefused(
                    "{} includes an entity that the owner keeps from tools", entity.id
                )
            if name not in seen and name in self._house.entities:
                yield from self._with_members(self._house.entities[name], seen)

    def call_service(self, arguments: Arguments) -> Plan:
        rules = self._rules
        action = f"{arguments['domain']}.{arguments['service']}".strip().lower()
        if action not in self._actions:
            hint = nearest(action, {one: one for one in self._actions if rules.permits(one)})
            raise CallRefused("there is no action '{}'{}", action, hint)
        if not rules.permits(action):
            raise CallRefused(
                "{} could change Home Assistant itself or run commands, so it is refused "
                "unless the owner names it under `allow`",
                action,
            )
        ours = ("domain", "service", "entity_id", *_PLACES)
        data = {key: value for key, value in arguments.items() if key not in ours}
        if len(json.dumps(data)) > _MAX_DATA_CHARS:
            raise CallRefused(f"the data may take {_MAX_DATA_CHARS} characters as JSON")
        targets = self._targets(action, arguments)
        reached = [one for target in targets for one in self._with_members(target, set())]
        named = list(self._named_in(action, data))
        asks = [
            *self._verdicts(action, targets),
            *(rules.always_asks(one.id) for one in reached),
            *map(rules.asks_to_name, named),
            action.startswith("notify.") and self._asks_to_notify(action, data),
        ]
        domain, service = action.split(".")
        sent = {"entity_id": [entity.id for entity in targets], "data": data}
        return Plan(
            {"domain": domain, "service": service, **sent},
            "The house's rules ask for it." if any(asks) else None,
        )

    def _verdicts(self, action: str, targets: list[Entity]) -> set[bool]:
        if targets and "target" in self._actions[action]:
            return {self._rules.asks(action, entity) for entity in targets}
        # Here `entity_id` is only a field, such as a script's, and so is judged as data is.
        asks = self._rules.asks(action, self._scripts.get(action))
        return {asks or self._rules.asks_to_name(entity) for entity in targets} or {asks}

    def _asks_to_notify(self, action: str, data: Json) -> bool:
        if _PHONE_COMMAND.fullmatch(str(data.get("message")).strip()):
            raise CallRefused("the companion app would take this message for a command")
        if action == "notify.notify":  # It may reach any phone.
            if any(map(self._house.hides, self._all_notify)):
                raise CallRefused("give a target: {}", ", ".join(self._notify_targets))
            if any(map(self._rules.always_asks, self._all_notify)):
                return True
        return "target" in data  # Any address or number, outside the house too

    def notify(self, arguments: Arguments) -> Plan:
        usual = "notify" if "notify.notify" in self._actions else "persistent_notification"
        target = f"notify.{(arguments.get('target') or usual).lower().removeprefix('notify.')}"
        call = {"domain": "notify", "message": arguments["message"]}
        call |= {"title": arguments["title"]} if arguments.get("title") else {}
        if target not in self._notify_targets:
            raise CallRefused(
                "there is no notify target {}; there are: {}",
                target,
                ", ".join(self._notify_targets),
            )
        if target in self._actions:
            return self.call_service(call | {"service": target.removeprefix("notify.")})
        return self.call_service(call | {"service": "send_message", "entity_id": target})

    def table(self, domain: str | None) -> Table:
        permitted = [action for action in sorted(self._actions) if self._rules.permits(action)]
        domains = dict.fromkeys(action.partition(".")[0] for action in permitted)
        if domain and domain not in domains:
            raise ToolFailure(
                "'{}' has no action that is allowed; try {}", domain, ", ".join(domains)
            )
        chosen = (one for one in permitted if not domain or one.startswith(f"{domain}."))
        return Table().add(self._house.scrubbed(self._row(action)) for action in chosen)

    def _row(self, action: str) -> Json:
        about, everything = self._actions[action], self._house.entities.values()
        targets = [one for one in everything if not one.is_group and self._suits(action, one)]
        asks = self._verdicts(action, targets)
        domain, service = action.split(".")
        return {
            "domain": domain,
            "service": service,
            "asks": asks.pop() if len(asks) == 1 else "sometimes",
            "needs_target": "target" in about,
            "fields": dict(_fields(about)),
        }


def _smuggled(key: str) -> CallRefused:
    return CallRefused(
        "`{}` is not taken; give targets as entity_id=, area=, floor= or label=", key
    )


def _texts(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Each key and each text in the value, after the nearest key above it."""
    if isinstance(value, dict):
        for name, member in value.items():
            yield name, name
            yield from _texts(member, name)
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, key)
    elif isinstance(value, str):
        yield key, value


def _fields(about: Json) -> Iterator[tuple[str, Json]]:
    for name, field in (about.get("fields") or {}).items():
        if "fields" in field:  # A section of the form
            yield from _fields(field)
            continue
        kind, limits = next(iter((field.get("selector") or {"any": {}}).items()))
        shown = {key: (limits or {}).get(key) for key in ("min", "max", "unit_of_measurement")}
        shown |= {"example": field.get("example"), "options": (limits or {}).get("options")}
        shown |= {"type": kind, "required": field.get("required", False)}
        yield name, {key: value for key, value in shown.items() if value is not None}


async def send(visit: Visit, planned: Arguments) -> Unparsed:
    """Carry out a plan, once."""
    domain, service, targets = planned["domain"], planned["service"], planned["entity_id"]
    house, services = await visit.house(), await visit.get("get_services")
    try:
        result = await visit.get(
            "call_service",
            domain=domain,
            service=service,
            service_data=planned["data"],
            return_response="response" in services.get(domain, {}).get(service, ()),
            **({"target": {"entity_id": targets}} if targets else {}),
        )
    except Refused as refusal:
        raise Refused(house.scrubbed(str(refusal)), refusal.code) from None
    except OSError:
        raise ToolFailure(
            "Home Assistant broke off after the call was sent, so it may have been carried out. "
            "It was not sent again; read the state to find out",
            unanswered=True,
        ) from None
    up = {entity.id for entity in house.entities.values() if entity.state != "unavailable"}
    # An older notify action is its own target, and an empty list would read as "reached nobody".
    notified = [f"notify.{service}"] if domain == "notify" and not targets else []
    return visit.answer(
        lambda: {
            "entities": [name for name in targets if name in up] + notified,
            "unavailable": [name for name in targets if name not in up],
            "response": house.scrubbed(result.get("response")),
        }
    )
