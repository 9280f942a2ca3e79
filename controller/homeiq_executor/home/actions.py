"""`actions`, and the plans of `call_service` and `notify`.

A write is planned first: its areas, floors, labels and groups become a list of entities, and the
rules judge each of those. That list, and nothing that could widen it, goes to Home Assistant.
"""

import json
import re
from collections.abc import Iterator
from functools import partial
from urllib.parse import unquote

from homeiq_executor.home import content, fields, pictures, targets
from homeiq_executor.home.house import (
    ENTITY_ID,
    Entity,
    House,
    Json,
    listed,
    nearest,
)
from homeiq_executor.home.rules import GENERIC, Rules, is_known
from homeiq_executor.home.sending import OWN_NOTIFICATIONS
from homeiq_executor.home.tables import Table
from homeiq_executor.home.targets import PLACES, Targets
from homeiq_executor.tools.call_context import Arguments
from homeiq_executor.tools.failures import CallRefused, ToolFailure
from homeiq_executor.tools.tool import Plan

_MAX_DATA_CHARS = 20_000  # So that the audit log has all of it
_JUDGED_BY_DATA = ("media_player.play_media", "notify.", "persistent_notification.")
_PROSE = ("message", "title", "item", "rename", "summary", "description")  # Read only by people
# The companion app obeys these messages, and does not show them.
_PHONE_COMMAND = re.compile(
    r"command_\w+|request_location_update|clear_(notification|badge)|remove_channel|delete_alert"
    r"|update_(widgets|complications)"
)


def notify_targets(house: House) -> list[str]:
    services = house.services
    older = [f"notify.{name}" for name in services.get("notify", ()) if name != "send_message"]
    return [name for name in older if not house.hides(name)] + [
        one.id for one in house.of("notify")
    ]


class Planner:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._house = house = rules.house
        services = house.services
        self._notify_targets = ", ".join(notify_targets(house))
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
        self._phones = sorted(one for one in self._actions if one.startswith("notify.mobile_app_"))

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

    def _targets(self, action: str, arguments: Arguments) -> Targets:
        if arguments.keys() & {"entity_id", *PLACES}:
            return targets.find(self._house, action, arguments, partial(self._suits, action))
        if "target" in self._actions[action]:
            raise CallRefused(
                "{} needs an entity_id (or 'all'), an area, a floor or a label", action
            )
        return Targets([], [], [])

    def _named_in(self, action: str, data: Json) -> Iterator[Entity]:
        """The entities that the data names. Raises `CallRefused` if it has a target of its own."""
        house, known = self._house, is_known(action)
        if "target" in data and not action.startswith("notify."):
            raise _smuggled("target")
        prose = _PROSE if known and not action.startswith("script.") else ()
        for key, text in content.texts({key: data[key] for key in data if key not in prose}):
            if key in fields.OTHER_TARGETS or (key.endswith("entity_id") and text.lower() == "all"):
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

    def call_service(self, arguments: Arguments, *, to_phones: bool = False) -> Plan:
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
        data = {key: value for key, value in arguments.items() if key not in fields.NOT_DATA}
        if len(json.dumps(data)) > _MAX_DATA_CHARS:
            raise CallRefused(f"the data may take {_MAX_DATA_CHARS} characters as JSON")
        if action.startswith("notify.") and _PHONE_COMMAND.fullmatch(
            str(data.get("message")).strip()
        ):
            raise CallRefused("the companion app would take this message for a command")
        notes = fields.check(action, data, self._actions)
        named = list(self._named_in(action, data))
        found = self._targets(action, arguments)
        ids = [entity.id for entity in found.entities]
        if action == "notify.notify" and (to_phones or action not in rules.allow):
            # It belongs to whichever integration took the name first, and may reach nobody.
            ids = self._phones or [OWN_NOTIFICATIONS]
            if not set(ids) <= self._actions.keys():
                raise CallRefused("there is no phone; give a target: {}", self._notify_targets)
            notes += [] if self._phones else ["There is no phone, so Home Assistant shows it."]
            reasons = [rules.why_listed(action, *ids)]
            reasons += [rules.why_data(name, data, name) for name in ids]
        else:
            reasons = [*self._verdicts(action, found.entities)]
            reasons.append(rules.why_data(action, data, ids[0] if ids else action))
        reasons += map(rules.why_named, named)
        for target in found.entities:
            _, *members = self._with_members(target, set())
            reasons.append(rules.why_listed(*(one.id for one in members)))
            if target.domain == "scene" and target.id not in rules.allow:
                reasons += [rules.why_named(one, target.id) for one in members]
        sent = targets.toggled(action, found, by_name=arguments.get("entity_id", "all") != "all")
        if sent != action and sent.endswith(".turn_off"):  # As a toggle drops the brightness
            taken = dict(fields.described(self._actions[sent]))
            data = {key: data[key] for key in taken if key in data}
        domain, service = sent.split(".")
        planned = {"domain": domain, "service": service, "entity_id": ids, "data": data}
        return Plan(planned, _summary(reasons), notes + found.notes)

    def _verdicts(self, action: str, entities: list[Entity]) -> list[str | None]:
        """For each entity, why the action on it asks."""
        if entities and "target" in self._actions[action]:
            return [self._rules.why(action, entity) for entity in entities]
        # Here `entity_id` is only a field, such as a script's, and so is judged as data is.
        why = self._rules.why(action, self._scripts.get(action))
        return [why or self._rules.why_named(entity) for entity in entities] or [why]

    def notify(self, arguments: Arguments, picture: bytes = b"") -> Plan:
        usual = "notify" if "notify.notify" in self._actions else OWN_NOTIFICATIONS
        target = f"notify.{(arguments.get('target') or usual).lower().removeprefix('notify.')}"
        call = {"domain": "notify", "message": arguments["message"]}
        call |= {"title": arguments["title"]} if arguments.get("title") else {}
        showing = [*self._phones, OWN_NOTIFICATIONS]
        if picture and target not in (*showing, "notify.notify"):
            raise CallRefused("a picture cannot go to {}, only to {}", target, ", ".join(showing))
        if target in self._actions and target != "notify.send_message":
            call["service"] = target.removeprefix("notify.")
            plan = self.call_service(call, to_phones=bool(picture))
            if picture:
                plan.arguments["image"] = f"{pictures.kind(picture).upper()}, {len(picture)} bytes"
            return plan._replace(attachment=picture)
        if target not in self._house.entities:
            raise CallRefused("there is no {}; there are: {}", target, self._notify_targets)
        return self.call_service(call | {"service": "send_message", "entity_id": target})

    def table(self, wanted: list[str]) -> Table:
        permitted = [action for action in sorted(self._actions) if self._rules.permits(action)]
        domains = dict.fromkeys(action.partition(".")[0] for action in permitted)
        for domain in set(wanted) - domains.keys():
            raise ToolFailure(
                "'{}' has no action that is allowed; try {}", domain, ", ".join(domains)
            )
        chosen = (one for one in permitted if not wanted or one.partition(".")[0] in wanted)
        return Table().add(self._house.scrubbed(self._row(action)) for action in chosen)

    def _row(self, action: str) -> Json:
        about, everything = self._actions[action], self._house.entities.values()
        suited = [one for one in everything if not one.is_group and self._suits(action, one)]
        asks = set(map(bool, self._verdicts(action, suited)))
        if action == "notify.notify":
            asks = {bool(self._rules.why_listed(action, *self._phones))}
        if action.startswith(_JUDGED_BY_DATA) and action not in self._rules.allow:
            asks.add(True)
        domain, service = action.split(".")
        return {
            "domain": domain,
            "service": service,
            "asks": asks.pop() if len(asks) == 1 else "sometimes",
            "needs_target": "target" in about,
            "fields": dict(fields.described(about)),
        }


def _smuggled(key: str) -> CallRefused:
    return CallRefused(
        "`{}` is not taken; give targets as entity_id=, area=, floor= or label=", key
    )


def _summary(reasons: list[str | None]) -> str | None:
    if not (found := list(dict.fromkeys(filter(None, reasons)))):
        return None
    return f"{found[0][:-1]} (and {len(found) - 1} more to approve)." if found[1:] else found[0]
