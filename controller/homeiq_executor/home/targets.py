"""Turns a call's names, groups and places into the entities that it is meant to reach."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from homeiq_executor.home.house import Entity, House, folded, listed
from homeiq_executor.tools.call_context import Arguments
from homeiq_executor.tools.failures import CallRefused

PLACES = ("area", "floor", "label")


class Targets(NamedTuple):
    entities: list[Entity]  # Without groups
    chosen: list[Entity]  # Before groups were replaced by their members
    notes: list[str]


def find(
    house: House, action: str, arguments: Arguments, suits: Callable[[Entity], bool]
) -> Targets:
    """Raises `CallRefused` if the call would reach nothing."""
    names = listed(arguments.get("entity_id"))
    chosen = [house.entity(name) for name in names if name != "all"]
    for entity in chosen:
        if not entity.is_group and not suits(entity):
            raise CallRefused("{} cannot act on {}; see actions()", action, entity.id)
    there, notes = house.within(arguments), []
    inside = {entity.id for entity in there}
    found = [one for one in house.expanded(chosen) if suits(one)]
    if outside := _ids([one for one in found if one.id not in inside]):
        if not (found := [one for one in found if one.id in inside]) and "all" not in names:
            raise CallRefused("not in that place: {}. Give entity_id or the place alone", outside)
        notes.append(f"Left out, as not in that place: {outside}.")
    if "all" in names or not names:
        # As in Home Assistant, a place leaves out settings, and what the user interface hides.
        def is_reached(one: Entity) -> bool:
            is_shown = not (one.registered["entity_category"] or one.registered["hidden_by"])
            return is_shown and suits(one)

        chosen += (placed := list(filter(is_reached, there)))
        found = [one for one in house.expanded(found + placed) if suits(one)]
        reached = {one.id for one in found}
        others = unplaced(arguments, house.entities.values())
        missed = [one for one in others if one.id not in reached and is_reached(one)]
        notes += unplaced_notes(arguments, missed)
    if not found:
        raise CallRefused("there is nothing there that {} can act on", action)
    if all(entity.state == "unavailable" for entity in found):
        raise CallRefused("{}: unavailable", _ids(found))
    return Targets(found, chosen, notes)


def unplaced(arguments: Arguments, entities: Iterable[Entity]) -> list[Entity]:
    """The entities that may be in the wanted area or floor, but are assigned to none."""
    if arguments.get("area"):
        return [one for one in entities if not (one.area or one.is_group)]
    if arguments.get("floor"):
        return [one for one in entities if not (one.floor or one.is_group)]
    return []


def unplaced_notes(arguments: Arguments, entities: list[Entity]) -> list[str]:
    """A note names only a few, so "Office lamp" comes first when the office is meant."""
    places = listed(arguments.get("area")) + listed(arguments.get("floor"))
    words = folded(" ".join(places)).split()

    def is_unlike(one: Entity) -> bool:
        return not any(word in f"{one.id} {one.name.lower()}" for word in words)

    entities = sorted(entities, key=is_unlike)
    by_reason = {
        "no area": [one for one in entities if not one.area],
        "an area that is on no floor": [one for one in entities if one.area],
    }
    return [
        f"Left out, {len(some)} with {reason}: {_ids(some)}."
        for reason, some in by_reason.items()
        if some
    ]


def _ids(entities: list[Entity]) -> str:
    more = f" and {len(entities) - 5} more" if len(entities) > 5 else ""
    return ", ".join(entity.id for entity in entities[:5]) + more


def toggled(action: str, targets: Targets, *, by_name: bool) -> str:
    """The action to send. Home Assistant toggles a group of lights or the like as one thing."""
    groups = [one for one in targets.chosen if one.is_group and one.domain != "group"]
    if not groups or not action.endswith(".toggle"):
        return action
    members = {name for group in groups for name in group.members}
    actions = {opposite(one) for one in targets.chosen if one.id not in members}
    if len(actions) == 1:
        return actions.pop()
    if by_name:
        raise CallRefused("a group toggles as one, so toggle {} in a call of its own", _ids(groups))
    return action


def opposite(entity: Entity) -> str:
    """The action that a toggle amounts to."""
    domain, state = entity.domain, entity.state
    if domain in ("cover", "valve"):
        verb = {"closed": "open", "opening": "stop", "closing": "stop"}.get(state, "close")
        return f"{domain}.{verb}_{domain}"
    return f"{domain}.turn_{'on' if state in ('off', 'standby', 'unknown') else 'off'}"
