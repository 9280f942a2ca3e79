"""Which actions run unasked, which wait for the owner, and which are refused.

An action that these tables do not know is refused, so a new integration opens nothing by itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from homeiq_executor.home import content, things
from homeiq_executor.home.house import Entity, House, Json
from homeiq_executor.tools.callers import covers

# These act on any entity through the action of the same name in that entity's domain.
GENERIC = ("homeassistant.turn_on", "homeassistant.turn_off", "homeassistant.toggle")
_UNASKED = """
    light.* switch.* fan.* climate.* media_player.* todo.* notify.mobile_app_*
    notify.persistent_notification persistent_notification.create calendar.get_events
    weather.get_forecasts
""".split()
_SECURING = ("lock.lock", "cover.close_cover*")  # These run unasked, whatever they act on.
_ASKED = """
    alarm_control_panel.* automation.* button.* calendar.* counter.* cover.* date.* datetime.*
    humidifier.* input_*.* lawn_mower.* lock.* number.* remote.turn_* remote.toggle
    remote.send_command scene.turn_on script.* select.* shopping_list.* siren.* text.* time.*
    timer.* tts.speak vacuum.* valve.* water_heater.* camera.turn_* camera.*_motion_detection
    notify.*
""".split()
_RECONFIGURING = ("*.reload", "input_select.set_options")
_TOGGLED = ("turn_on", "turn_off", "open_cover", "close_cover", "open_valve", "close_valve")


def is_known(action: str) -> bool:
    """Whether the tables cover this action. Those that they cover render no template."""
    return covers([*_UNASKED, *_ASKED, *GENERIC], action) and not covers(_RECONFIGURING, action)


@dataclass(frozen=True)
class Rules:
    """The defaults, with the entry's `allow` and `ask`."""

    allow: Sequence[str]
    ask: Sequence[str]
    house: House

    def for_program(self, allow: Sequence[str]) -> "Rules":
        """With a program's own `allow`, but for any name in it that would lift a refusal."""
        refused = (name for name in allow if self.house.has_action(name) and not self.permits(name))
        return replace(self, allow=[*self.allow, *set(allow).difference(refused)])

    def permits(self, action: str) -> bool:
        """A glob in `allow` spares an approval. Only an exact name lifts a refusal."""
        return is_known(action) or action in self.allow

    def why_listed(self, *names: str) -> str | None:
        """The sentence for the first of these actions or entities that `ask` covers."""
        for name in names:
            if any(covers(self.ask, one) for one in (name, *self.house.twins.get(name, ()))):
                return f"The tools file lists {name} under `ask`."
        return None

    def why(self, action: str, entity: Entity | None) -> str | None:
        """Why the owner must approve a permitted action on one entity, or on none."""
        spellings = [action]
        if entity and action in GENERIC:
            action = f"{entity.domain}.{action.partition('.')[2]}"
            spellings.append(action)
        if action.endswith(".toggle"):
            spellings += [action.replace("toggle", service) for service in _TOGGLED]
        if why := self.why_listed(*spellings, *([entity.id, *entity.members] if entity else ())):
            return why
        if covers(_SECURING, action) or (entity and covers(self.allow, entity.id)):
            return None
        # Allowing `switch.turn_on` does not allow every switch, but `cover.open_cover` says more.
        is_allowed = covers(self.allow, action)
        if entity and (covers(_UNASKED, action) or (entity.domain == "cover" and not is_allowed)):
            risk = things.risk(entity, self.house)
            return risk and f"{entity.id} {risk}."
        if is_allowed or covers(_UNASKED, action):
            return None
        if not action.startswith("notify."):
            on = f" on {entity.id}" if entity and entity.id != action else ""
            return f"{action}{on} needs approval by default."
        if entity and entity.registered["platform"] == "mobile_app":
            return None
        return f"{entity.id if entity else action} is neither a phone nor Home Assistant itself."

    def why_named(self, entity: Entity, where: str = "The data") -> str | None:
        """Why the owner must approve a call whose data or scene names this entity."""
        risk = None if covers(self.allow, entity.id) else things.risk(entity, self.house)
        named = risk and f"{where} names {entity.id}, which {risk}."
        return self.why_listed(entity.id, *entity.members) or named

    def why_data(self, action: str, data: Json, reached: str) -> str | None:
        """Why the owner must approve this data. An exact action in `allow` spares it."""
        if action.startswith("notify.") and "target" in data:
            return f"The call to {reached} has a `target`, which may be any address or number."
        is_judged = action not in self.allow and (covers(_UNASKED, action) or "notify." in action)
        risk = content.risk(action, data) if is_judged else None
        return risk and f"The call to {reached} {risk}."
