"""What an entity shows once an action has had its effect."""

import colorsys
import contextlib
import math
from collections.abc import Callable, Iterator
from types import MappingProxyType
from typing import Any

from homeiq_executor.home.house import Entity, Json, number
from homeiq_executor.home.targets import opposite

# The state or an attribute, and a test of its value. No test means that the value cannot be told.
Check = tuple[str, Callable[[Any], bool] | None]

_ON_OFF = ("light", "switch", "fan", "input_boolean", "siren", "humidifier", "remote", "automation")
_WITH_MODES = ("climate", "water_heater", "media_player")
_ARMED = ("home", "away", "night", "vacation", "custom_bypass")
# The states that show each action's effect. After "not", any other state does.
_STATES = MappingProxyType(
    {
        **{f"{domain}.turn_on": "on" for domain in _ON_OFF},
        **{f"{domain}.turn_on": "not off standby" for domain in _WITH_MODES},
        **{f"{domain}.turn_off": "off standby" for domain in (*_ON_OFF, *_WITH_MODES, "script")},
        **{f"alarm_control_panel.alarm_arm_{mode}": f"armed_{mode}" for mode in _ARMED},
        "alarm_control_panel.alarm_disarm": "disarmed",
        "alarm_control_panel.alarm_trigger": "triggered",
        "lock.lock": "locked",
        "lock.unlock": "unlocked open",
        "lock.open": "open unlocked",
        **{f"{domain}.open_{domain}": "open" for domain in ("cover", "valve")},
        **{f"{domain}.close_{domain}": "closed" for domain in ("cover", "valve")},
        **{f"{domain}.stop_{domain}": "open closed" for domain in ("cover", "valve")},
        "media_player.media_play": "playing buffering",
        "media_player.media_pause": "not playing buffering",
        "media_player.media_stop": "not playing buffering",
        "vacuum.start": "cleaning",
        "vacuum.clean_spot": "cleaning",
        "vacuum.pause": "paused idle docked",
        "vacuum.stop": "not cleaning error",
        "vacuum.return_to_base": "returning docked",
        "lawn_mower.start_mowing": "mowing",
        "lawn_mower.pause": "paused docked",
        "lawn_mower.dock": "returning docked",
        "timer.start": "active",
        "timer.pause": "paused",
        "timer.cancel": "idle",
        "timer.finish": "idle",
    }
)
# Fields that the state or an attribute repeats: which does, and how far off a number may be
_FIELDS = MappingProxyType(
    {
        **dict.fromkeys(["value", "option", "hvac_mode", "operation_mode"], ("state", 1e-6)),
        "position": ("current_position", 2.5),
        "tilt_position": ("current_tilt_position", 2.5),
        "brightness": ("brightness", 3),
        "humidity": ("humidity", 1),
        "volume_level": ("volume_level", 0.01),
    }
)
_SAME_NAME = """
    preset_mode fan_mode swing_mode swing_horizontal_mode mode away_mode oscillating direction
    is_volume_muted source sound_mode shuffle repeat fan_speed effect
""".split()
_TEMPERATURES = ("temperature", "target_temp_low", "target_temp_high")
_CHOICE_ACTIONS = ("set_", "select_", "turn_on", "oscillate", "volume_", "shuffle_", "repeat_")
# Actions that move a number: the state or the attribute, the direction, and the limit
_STEPS = MappingProxyType(
    {
        "volume_up": ("volume_level", 1, 1),
        "volume_down": ("volume_level", -1, 0),
        "increase_speed": ("percentage", 1, 100),
        "decrease_speed": ("percentage", -1, 0),
        "increment": ("state", 1, None),
        "decrement": ("state", -1, None),
    }
)
_HUES = MappingProxyType(
    {"red": 0, "orange": 39, "yellow": 60, "green": 120, "cyan": 180, "blue": 240, "purple": 300}
)
_COLOUR_MODES = frozenset(["hs", "xy", "rgb", "rgbw", "rgbww"])
_SPELLINGS = MappingProxyType({"true": "on", "yes": "on", "false": "off", "no": "off"})


def shown(entity: Entity, key: str) -> Any:
    return entity.state if key == "state" else entity.attributes.get(key)


def expected(action: str, data: Json, before: Entity) -> list[Check]:
    """The checks for one entity. There are none if no state shows the action's effect."""
    domain, _, service = action.partition(".")
    if domain in (before.domain, "homeassistant"):
        # Home Assistant takes numbers in many spellings. An odd one only goes unconfirmed.
        with contextlib.suppress(ArithmeticError, TypeError, ValueError):
            return list(_checks(service, data, before))
    return []


def unmet(checks: list[Check], entity: Entity) -> list[str]:
    """The state and the attributes that do not show what was asked."""
    if checks and entity.state == "unavailable":
        return ["state"]
    return list(dict.fromkeys(key for key, test in checks if test and not test(shown(entity, key))))


def _checks(service: str, data: Json, before: Entity) -> Iterator[Check]:
    domain, has = before.domain, before.attributes
    if (
        service == "toggle"
        and before.state == "open"
        and 0 < (has.get("current_position") or 0) < 100
    ):
        yield "current_position", lambda position: position in (0, 100)  # It may go either way.
        return
    if service == "toggle" and domain != "script":
        service = opposite(before).partition(".")[2]
    if service == "media_play_pause":
        service = "media_pause" if before.state == "playing" else "media_play"
    if domain == "light" and service == "turn_on":
        if "flash" in data:
            return
        data = data | _brightness(data, before)
        yield from _colour(data, has) if data.get("brightness") != 0 else ()
    if (domain, service) in (("light", "turn_on"), ("fan", "turn_on"), ("fan", "set_percentage")):
        service = "turn_off" if 0 in (data.get("brightness"), data.get("percentage")) else service
    if states := _STATES.get(f"{domain}.{service}", "").split():
        is_negated = states[0] == "not"
        yield "state", lambda state: state != "unknown" and (state in states) != is_negated
    if service in ("open_cover", "open_valve") and has.get("current_position") is not None:
        yield "current_position", _like(100, 2.5)  # A cover that is ajar is "open" too.
    if service in ("open_cover_tilt", "close_cover_tilt") and "current_tilt_position" in has:
        yield "current_tilt_position", _like(100 if service == "open_cover_tilt" else 0, 2.5)
    if service in ("select_first", "select_last") and has.get("options"):
        yield "state", _like(has["options"][0 if service == "select_first" else -1])
    if service in ("select_next", "select_previous") and data.get("cycle", True):
        yield "state", lambda state: state != before.state
    if service in _STEPS:
        yield from _step(before, *_STEPS[service])
    if service.startswith(_CHOICE_ACTIONS) and domain not in ("script", "scene", "siren"):
        yield from _fields(data, before)


def _fields(data: Json, before: Entity) -> Iterator[Check]:
    for field, wanted in data.items():
        if field in _FIELDS:
            key, tolerance = _FIELDS[field]
            yield key, _like(wanted, tolerance)
        elif field in _SAME_NAME:
            yield field, _like(wanted)
        elif field in _TEMPERATURES:
            yield field, _like(wanted, (before.attributes.get("target_temp_step") or 0.5) / 2)
        elif field == "percentage" and float(wanted):  # A fan goes up to its next speed.
            step = before.attributes.get("percentage_step") or 1
            speed = math.ceil(float(wanted) / step - 1e-6) * step
            yield field, _either(_like(wanted, 1), _like(speed, 1))
        elif field in ("date", "time"):
            yield "state", _containing(str(wanted))
        elif field in ("datetime", "timestamp"):
            yield "state", None


def _step(before: Entity, key: str, sign: int, limit: float | None) -> Iterator[Check]:
    if limit is None:
        names = ("max", "maximum") if sign > 0 else ("min", "minimum")
        limit = next((before.attributes[name] for name in names if name in before.attributes), None)
    if (was := number(str(shown(before, key)))) is not None:
        yield key, lambda now: was == limit or ((number(str(now)) or 0) - was) * sign > 0


def _brightness(data: Json, before: Entity) -> Json:
    was = before.attributes.get("brightness") or 0
    for field, start, unit in (
        ("brightness", 0, 1),
        ("brightness_pct", 0, 2.55),
        ("brightness_step", was, 1),
        ("brightness_step_pct", was, 2.55),
    ):
        if field in data:
            return {"brightness": min(max(round(start + unit * float(data[field])), 0), 255)}
    return {}


def _colour(data: Json, has: Json) -> Iterator[Check]:
    """Home Assistant converts a colour to the lamp's own mode, and shows each as `hs_color` too."""
    modes = set(has.get("supported_color_modes") or ())
    kelvin = float(data.get("color_temp_kelvin") or data.get("kelvin") or 0)
    if kelvin := kelvin or 1e6 / float(data.get("color_temp", math.inf)):  # Older, in mireds
        if "color_temp" in modes or not modes & _COLOUR_MODES:
            yield "color_temp_kelvin", _like(kelvin, kelvin / 60)
        else:  # The lamp mixes that white, whose saturation grows about in line with the mireds.
            yield "hs_color", None if "rgbww" in modes else _hue(28, 0.29 * (1e6 / kelvin - 150))
    elif "hs_color" in data:
        yield "hs_color", _hue(*map(float, data["hs_color"]))
    elif "rgb_color" in data:
        hue, saturation, _ = colorsys.rgb_to_hsv(*map(float, data["rgb_color"]))
        yield "hs_color", _hue(360 * hue, 100 * saturation)
    elif (name := str(data.get("color_name")).lower()) in _HUES:
        yield "hs_color", _hue(_HUES[name], 100)
    elif "xy_color" in data:
        x, y = map(float, data["xy_color"])
        yield "xy_color", lambda now: bool(now) and math.dist(now, (x, y)) < 0.06
    elif others := data.keys() & {"color_name", "rgbw_color", "rgbww_color", "white", "profile"}:
        if (field := others.pop()).removesuffix("_color") in modes and field != "white":
            yield field, lambda now: bool(now) and math.dist(now, map(float, data[field])) < 10
        elif field in ("white", "profile") or name == "white" or modes & _COLOUR_MODES:
            yield "hs_color", None
        else:
            yield "hs_color", lambda _now: False  # The lamp has no colours.


def _hue(hue: float, saturation: float) -> Callable[[Any], bool]:
    """A lamp shows the nearest colour that it can make. Near white, the hue says nothing."""

    def test(now: Any) -> bool:
        if not now or abs(now[1] - saturation) > 15:
            return False
        return saturation < 15 or bool(abs((now[0] - hue + 180) % 360 - 180) < 15)

    return test


def _like(wanted: Any, tolerance: float = 1e-6) -> Callable[[Any], bool]:
    def word(value: Any) -> str:
        return _SPELLINGS.get(text := str(value).lower(), text)

    def test(now: Any) -> bool:
        one, other = number(str(wanted)), number(str(now))
        if one is not None and other is not None:
            return abs(one - other) < tolerance
        is_flag = isinstance(wanted, bool) or isinstance(now, bool)
        return bool(wanted == now) or (is_flag and word(wanted) == word(now))

    return test


def _either(*tests: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda now: any(test(now) for test in tests)


def _containing(text: str) -> Callable[[Any], bool]:
    return lambda now: text in now
