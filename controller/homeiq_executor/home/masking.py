"""Takes secrets and hidden entities out of automations, traces and the log.

Home Assistant fills in each `!secret`, and leaves no mark of it. So a value of a config is shown
only if its key is listed here, or if its form is harmless. Any other value is masked, also where an
error quotes it. Free text is searched for the usual forms of a secret.
"""

import functools
import re
from collections.abc import Iterable, Iterator
from typing import Any

from homeiq_executor.home.house import House, Json
from homeiq_executor.tools.redaction import MARK, masking

HIDDEN = "[hidden]"
# Of entities
DOMAINS = """
    alarm_control_panel assist_satellite automation binary_sensor button calendar camera climate
    counter cover date datetime device_tracker event fan group humidifier image input_boolean
    input_button input_datetime input_number input_select input_text lawn_mower light lock
    media_player number person remote scene schedule script select sensor siren switch text time
    timer todo tts update vacuum valve water_heater weather zone
""".split()
_NUMBER_KEYS = re.compile(
    r"id|above|below|count|max|min|step|for|delay|timeout|offset|duration|transition|\w*seconds"
    r"|minutes|hours|days|\w*(kelvin|color_temp|color|temperature|brightness|lux|illuminance)"
)
_COMPARED_KEYS = ("state", "to", "from", "not_to", "not_from")
_WORD_KEYS = (
    *_COMPARED_KEYS,
    *"""
    alias description name title message note stop icon mode max_exceeded trigger platform condition
    action service domain type subtype event event_type behavior match attribute weekday at after
    before after_offset before_offset entity_id device_id area_id floor_id label_id scene scene_id
    zone entities response_variable topic command option source effect color_name hvac_mode
    preset_mode fan_mode media_content_type media_content_id url image tag channel priority item
    friendly_name device_class unit_of_measurement path sound profile flash language
    """.split(),
)
_KINDS = ("trigger", "platform", "condition")
_CREDENTIAL = re.compile(
    r"passw|pass(code|phrase)|token|secret|webhook|credential|cookie|authoriz|(user|pin)code|apikey"
    r"|(?<![a-z])(pins?|codes?|keys?|pass|pwd?|psk|auth|otp|headers)(?![a-z])",
    re.I,
)
_HARMLESS = re.compile(
    r"-?\d{1,3}(\.\d\d?)?|[-+/]?\d\d?(:\d\d){0,2}|\d{4}-\d\d-\d\d([T ][\d:.+-]{5,21})?|"
    r"|on|off|true|false|none|home|not_home|open|closed|(un)?locked|toggle|unknown|unavailable",
    re.I,
)
_TEMPLATE = re.compile(r"(\{\{.*?(?:\}\}|$)|\{%.*?(?:%\}|$))", re.S)
_ID = re.compile(r"[a-z][a-z0-9_]*\.[a-z0-9_]+")
_IDS = re.compile(rf"(?<![a-z0-9_])(?=({_ID.pattern}|[0-9a-f]{{32}}))")  # Also in states.light.x
_WHOLE_DOMAIN = re.compile(r"\bstates(?:\.|\[['\"])(\w+)\b(?!\.)|['\"](\w+)\.\w*['\"]\s*[~+]")
_ANY_ENTITY = re.compile(
    r"\bstates *\||\bin states *(-?%|if\b)|\b(area|device|floor|integration|label)_entities\b"
)
_LITERAL = re.compile(r"""'[^']*'|"[^"]*"|(?<![\w.])\d{3,}\b""")
_COMPARED_WITH = re.compile(r"([=!]=|\bin *[\[(][\d, ]*) *$")
# In a message or a command, in any language: a long number that is no date and has no unit
_CODE = re.compile(
    r"(?<![\w./:-])\d{4,8}(?![\w/:-]|[.,]\d| (?:k?Wh?|K|l|m|ms|s|ppm|lx|lux|hPa|rpm|steps)\b)"
)
_RANDOM = re.compile(r"(?<![\w+=-])[\w+=-]*?(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{12,}[\w+=-]*", re.I)
_NAMED = (
    r"(?<!status )(?<!status_)(?<!error )(?<!error_)(?<!return )(?<!exit )\b(?:\w{1,30}[_-])?"
    r"(?:(?:user|pin|pass)?code|pin|passw\w+|passphrase|pass|pwd|psk|(?:api)?key|token|secret|auth"
    r"|authorization|cookie|webhook(?:[_ ]id)?|payload)\b['\"]?"
)
_VERDICT = "not |invalid|incorrect|required|missing|expired|undefined"
_VALUE = r"""(?:'[^']*'|"[^"]*"|(?:bearer |basic )?[^\s'"]+)"""
_IN_TEXT = tuple(
    (re.compile(pattern, re.I), replacement)
    for pattern, replacement in (
        # Of an address, only the host is shown. Keys are also put in paths.
        (r"(://)[^\s'\"]*@", rf"\1{MARK}@"),
        (r"((?<!media-source)://[^\s/?#'\"]*)[/?#](?:\{\{.*?\}\}|[^\s'\"])+", rf"\1/{MARK}"),
        (r"(\burl[:= ]+['\"]?/|/webhook/|[?&][\w.-]+=)[^\s'\"]+", rf"\1{MARK}"),
        (r"\b(bearer |basic (?=\S*[\d=])|curl .{0,200}?(?:-u|--user) )[^\s'\"]+", rf"\1{MARK}"),
        (rf"({_NAMED}(?:\s*[:=](?!=)\s*| is (?!{_VERDICT}))){_VALUE}", rf"\1{MARK}"),
        (rf"({_NAMED} )(?:'[^']*'|\"[^\"]*\"|\w*[\d_-]\S*)", rf"\1{MARK}"),
        (rf"({_NAMED}(?: [a-z]+){{1,5}}:? )\d{{4,}}", rf"\1{MARK}"),
    )
)
# An error may quote a whole config, a request's body or a command line.
_DUMP = re.compile(r"""(\{(?=['"])|\bpayload: |\bcommand[^:\n]{0,40}: ).*""", re.I | re.S)
_MAX_READ_CHARS, _MAX_ERROR_CHARS = 4000, 600


def ids_in(text: str, house: House) -> set[str]:
    """All that has the form of an entity's or a device's id. A registry's id becomes the entity."""
    return {house.by_registry_id.get(found, found) for found in _IDS.findall(text.lower())}


def is_action(name: str, house: House) -> bool:
    domain, _, service = name.partition(".")
    return service in house.services.get(domain, ()) and name not in house.hidden_names


class Masks:
    def __init__(self, house: House, sources: Iterable[Any]) -> None:
        """`sources` are the configs and variables whose secrets a text might repeat."""
        self._house = house
        self._hidden_ids, self._hidden_names = _hidden(house)
        self._hidden_domains = {name.partition(".")[0] for name in house.hidden_names}
        withheld = {pair for source in sources for pair in self._withheld(source, "", False)}
        self._mask_credentials = masking(
            {text for text, is_credential in withheld if is_credential}
        )
        self._mask_withheld = masking({text for text, _ in withheld})
        self.text = functools.cache(self._text)

    def _withheld(self, value: Any, key: str, is_credential: bool) -> Iterator[tuple[str, bool]]:
        """Each masked value that can be told from ordinary words, and whether its key says why."""
        if isinstance(value, dict):
            for name, member in value.items():
                yield from self._withheld(member, name, is_credential or _is_secret(name, value))
        elif isinstance(value, list):
            for item in value:
                yield from self._withheld(item, key, is_credential)
        elif len(text := str(value)) >= (4 if re.search(r"\d", text) else 6):
            is_credential &= key in _COMPARED_KEYS or key not in _WORD_KEYS
            if not self._is_shown("" if is_credential else key, text):
                yield text, is_credential
            elif key in ("message", "command"):
                yield from ((code, False) for code in _CODE.findall(_TEMPLATE.sub(" ", text)))

    def _is_shown(self, key: str, text: str) -> bool:
        if _HARMLESS.fullmatch(text) or _TEMPLATE.search(text) or self._is_id(text):
            return True
        if re.fullmatch(r"[\d.+#*-]+", text):
            return bool(_NUMBER_KEYS.fullmatch(key))
        if key in ("message", "title") and re.fullmatch(r"\S*\d\S*", text):
            return False
        if key == "topic":  # MQTT's have levels. Any other, such as ntfy's, is a password.
            return "/" in text
        return key in _WORD_KEYS or bool(_NUMBER_KEYS.fullmatch(key) or _ID.fullmatch(key))

    def _is_id(self, text: str) -> bool:
        house = self._house
        if _ID.fullmatch(text) and text.partition(".")[0] in DOMAINS:
            return True
        known = house.entities, house.by_registry_id, house.devices
        return any(text in ids for ids in known) or is_action(text, house)

    def has_hidden_id(self, text: str) -> bool:
        house = self._house
        return any(
            name in self._hidden_ids or (house.hides(name) and not self._is_other_action(name))
            for name in ids_in(text, house)
        )

    def _is_other_action(self, name: str) -> bool:
        """`camera.*` under `hide` does not hide the action camera.snapshot."""
        return is_action(name, self._house) and not name.startswith("notify.")

    def may_read_hidden(self, text: str) -> bool:
        """Also true of a template that goes through many entities, of which one may be hidden."""
        if self._hidden_domains and _ANY_ENTITY.search(text):
            return True
        domains = {one or other for one, other in _WHOLE_DOMAIN.findall(text)}
        return self.has_hidden_id(text) or bool(domains & self._hidden_domains)

    def config(self, value: Any, key: str = "") -> Any:
        """The config as code may see it. Lists keep their length, so a trace's paths still fit."""
        if isinstance(value, dict):
            return self._step(value)
        if isinstance(value, list):
            return [self.config(item, key) for item in value]
        if value is None or isinstance(value, bool):
            return value
        if self._hides_value(text := str(value)):
            return HIDDEN
        if self._is_id(text):
            return self._house.by_registry_id.get(text, text)
        if not self._is_shown(key, text):
            return MARK
        if not isinstance(value, str) or _NUMBER_KEYS.fullmatch(key):
            return value if (masked := self.text(text)) == text else masked
        parts = _TEMPLATE.split(text)
        parts[::2] = [self._outside_templates(part, key) for part in parts[::2]]
        return self.text("".join(parts))

    def _outside_templates(self, text: str, key: str) -> str:
        if key not in _WORD_KEYS:  # Such as a request's body
            return text if self._is_shown(key, text.strip()) else MARK
        return text if key == "alias" else _CODE.sub(MARK, text)

    def _hides_value(self, text: str) -> bool:
        return self.has_hidden_id(text) and (" " not in text or bool(_TEMPLATE.search(text)))

    def _step(self, step: Json) -> Json:
        shown = {
            # A code can be a key, as in a table of who has which.
            MARK if re.fullmatch(r"\d{4,}", key) else key if self._is_id(key) else self.text(key): (
                MARK if _is_secret(key, step) and member else self.config(member, key)
            )
            for key, member in step.items()
            if not self.has_hidden_id(key)
        }
        tested = [shown.get(key) for key in ("entity_id", "device_id", "target")]
        if any(isinstance(step.get(key), str) for key in _KINDS) and HIDDEN in str(tested):
            # With the state that it waits for, each run would give away the entity's state.
            return {key: shown[key] for key in (*_KINDS, "entity_id", "enabled") if key in shown}
        return shown

    def _text(self, text: str) -> str:
        text = self._without_hidden(self._mask_credentials(text))
        literal = functools.partial(self._literal, has_credential=bool(_CREDENTIAL.search(text)))
        text = _TEMPLATE.sub(lambda template: _LITERAL.sub(literal, template[0]), text)
        for pattern, replacement in _IN_TEXT:
            text = pattern.sub(replacement, text)
        return _RANDOM.sub(self._random, text)

    def _literal(self, found: re.Match[str], *, has_credential: bool) -> str:
        """A template may compare with a code, or put a key together."""
        text = (literal := found[0]).strip("'\"")
        if self._is_id(text) or _HARMLESS.fullmatch(text) or _CREDENTIAL.fullmatch(text):
            return literal
        is_compared = len(text) > 3 and _COMPARED_WITH.search(found.string[: found.start()])
        is_code = text.isdecimal() and (text != literal or is_compared)
        return f"'{MARK}'" if has_credential or is_code else literal

    def _random(self, found: re.Match[str]) -> str:
        domain = re.search(r"[a-z_]*\.?$", found.string[max(found.start() - 30, 0) : found.start()])
        return found[0] if domain and self._is_id(domain[0] + found[0]) else MARK

    def _without_hidden(self, text: str) -> str:
        for name in filter(self.has_hidden_id, ids_in(text, self._house)):
            text = re.sub(rf"\b{re.escape(name)}\b", HIDDEN, text, flags=re.I)
        words = set(re.findall(r"\w+", text.lower()))
        names = [name for word in words for name in self._hidden_names.get(word, ())]
        for name in sorted(names, key=len, reverse=True):
            # A name of one word, such as Work, is often an ordinary word too.
            flags = re.I if " " in name else re.NOFLAG
            text = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", HIDDEN, text, flags=flags)
        return text

    def error(self, text: str) -> str | None:
        """An error or a line of the log, or None if it speaks of a hidden entity."""
        if self.may_read_hidden(text) or self._without_hidden(text) != text:
            return None
        text = text if len(text) <= _MAX_READ_CHARS else text[:_MAX_READ_CHARS].rpartition(" ")[0]
        text = " ".join(self.text(self._mask_withheld(_DUMP.sub(rf"\1{MARK}", text))).split())
        return text if len(text) <= _MAX_ERROR_CHARS else f"{text[:_MAX_ERROR_CHARS]}…"


def _is_secret(key: str, step: Json) -> bool:
    """By its name, or as a state of an entity such as input_text.alarm_code."""
    if key in (*_COMPARED_KEYS, "value"):
        about = f"{step.get('entity_id')} {step.get('target')} {step.get('attribute')}"
        return bool(_CREDENTIAL.search(about)) and not _HARMLESS.fullmatch(str(step[key]))
    return bool(_CREDENTIAL.search(key)) and not _ID.fullmatch(key)


def _hidden(house: House) -> tuple[set[str], dict[str, list[str]]]:
    """The devices that have only hidden entities; and hidden names, each under one of its words."""
    if not house.hidden_names:
        return set(), {}
    shown = house.entities.values()
    devices = {house.registry.get(name, {}).get("device_id") for name in house.hidden_names}
    devices = (devices & house.devices.keys()) - {one.registered["device_id"] for one in shown}
    names = {house.devices[one].get(key) for one in devices for key in ("name", "name_by_user")}
    for entity_id, name in house.hidden_names.items():
        if entity_id != "zone.home":  # Its name is usually Home.
            key = entity_id.partition(".")[2]
            names |= {
                name,
                "_" in key and key,
                *house.registry.get(entity_id, {}).get("aliases", ()),
            }
    names -= {name for one in shown for name in (one.name, one.device, one.id.partition(".")[2])}
    names -= {area["name"] for area in house.places["area"].values()}
    by_word: dict[str, list[str]] = {}
    for text in map(str, filter(None, names)):
        if words := re.findall(r"\w+", text.lower()):
            rarest = min(words, key=lambda word: len(by_word.get(word, ())))
            by_word.setdefault(rarest, []).append(text)
    return set(map(str, devices)), by_word
