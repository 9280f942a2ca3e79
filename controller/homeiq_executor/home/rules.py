"""Which actions run unasked, which wait for the owner, and which are refused.

An action that these tables do not know is refused, so a new integration opens nothing by itself.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from homeiq_executor.home.house import Entity, House
from homeiq_executor.tools.callers import covers

# These act on any entity through the action of the same name in that entity's domain.
GENERIC = ("homeassistant.turn_on", "homeassistant.turn_off", "homeassistant.toggle")
_UNASKED = """
    light.* switch.* fan.* climate.* media_player.* todo.* notify.* lock.lock cover.close_cover*
    persistent_notification.create calendar.get_events weather.get_forecasts
""".split()
_ASKED = """
    alarm_control_panel.* automation.* button.* calendar.* counter.* cover.* date.* datetime.*
    humidifier.* input_*.* lawn_mower.* lock.* number.* remote.turn_* remote.toggle
    remote.send_command scene.turn_on script.* select.* shopping_list.* siren.* text.* time.*
    timer.* tts.speak vacuum.* valve.* water_heater.* camera.turn_* camera.*_motion_detection
""".split()
_RECONFIGURING = ("*.reload", "input_select.set_options")
_BLINDS = ("awning", "blind", "curtain", "damper", "shade", "shutter", "window")
_WAYS_IN = re.compile("door|garage|gate")
# Whatever is done to these needs no approval.
_HARMLESS = ("light", "switch", "fan", "climate", "media_player", "todo", "notify")
_ONLY_READ = ("sensor", "binary_sensor", "weather")
_TOGGLED = ("turn_on", "turn_off", "open_cover", "close_cover", "open_valve", "close_valve")


def is_known(action: str) -> bool:
    """Whether the tables cover this action. Those that they cover render no template."""
    return covers([*_UNASKED, *_ASKED, *GENERIC], action) and not covers(_RECONFIGURING, action)


def _is_harmless(entity: Entity) -> bool:
    """Many garage doors have no device class, so a cover without one must be named as a blind."""
    if entity.domain != "cover":
        return entity.domain in (*_HARMLESS, *_ONLY_READ)
    if kind := entity.attributes.get("device_class"):
        return kind in _BLINDS
    return any(word in entity.id for word in _BLINDS) and not _WAYS_IN.search(entity.id)


@dataclass(frozen=True)
class Rules:
    """The defaults, with the entry's `allow` and `ask`."""

    allow: Sequence[str]
    ask: Sequence[str]
    house: House

    def permits(self, action: str) -> bool:
        """A glob in `allow` spares an approval. Only an exact name lifts a refusal."""
        return is_known(action) or action in self.allow

    def always_asks(self, entity_id: str) -> bool:
        twins = self.house.twins.get(entity_id, ())
        return any(covers(self.ask, one) for one in (entity_id, *twins))

    def asks(self, action: str, entity: Entity | None) -> bool:
        """Whether the owner must approve a permitted action on one entity, or on none."""
        spellings = [action]
        if entity and action in GENERIC:
            action = f"{entity.domain}.{action.partition('.')[2]}"
            spellings.append(action)
        if action.endswith(".toggle"):
            spellings += [action.replace("toggle", service) for service in _TOGGLED]
        if any(covers(self.ask, spelling) for spelling in spellings):
            return True
        if entity and any(map(self.always_asks, [entity.id, *entity.members])):
            return True
        if entity and covers(self.allow, entity.id):
            return False
        if entity and entity.domain == "switch" and self._drives_something_risky(entity):
            return True
        if covers(self.allow, action) or covers(_UNASKED, action):
            return False
        return not (entity and entity.domain == "cover" and _is_harmless(entity))

    def _drives_something_risky(self, switch: Entity) -> bool:
        twins = map(self.house.entities.get, self.house.twins.get(switch.id, ()))
        return not all(_is_harmless(twin) for twin in twins if twin)

    def asks_to_name(self, entity: Entity) -> bool:
        """Whether the owner must approve a call whose data names this entity."""
        if any(map(self.always_asks, [entity.id, *entity.members])):
            return True
        risky = entity.domain == "switch" and self._drives_something_risky(entity)
        return (risky or not _is_harmless(entity)) and not covers(self.allow, entity.id)
