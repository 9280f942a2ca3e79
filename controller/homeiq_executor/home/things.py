"""Whether an entity is harmless to act on, judged by what it is.

A switch is harmless only if it is known to be a plain plug or relay. So the switches of an
integration that these tables have never heard of wait for the owner.
"""

import re

from homeiq_executor.home import words
from homeiq_executor.home.house import Entity, House

_HARMLESS = ("light", "switch", "cover", "fan", "climate", "media_player", "todo", "notify")
_ONLY_READ = ("sensor", "binary_sensor", "weather", "calendar")
_BLINDS = ("awning", "blind", "curtain", "damper", "shade", "shutter", "window")
# A device that has an entity of one of these domains or classes locks, guards or moves a door.
_GUARDING = ("lock", "alarm_control_panel", "siren", "camera", "valve")
_DOOR_CLASSES = ("door", "garage_door", "lock")
# Integrations for plugs, relays and wall switches, and the buses that carry those
_RELAY_INTEGRATIONS = """
    ads anel_pwrctrl blebox bond broadlink chacon_dio comelit deconz devolo_home_control dlink
    duotecno dynalite edimax elv enocean esphome eufy fibaro flux_led freedompro fritzbox hive
    hlk_sw16 homee homekit_controller homematic homematicip_cloud homematicip_local ihc inels
    insteon iotty isy994 kankun klik_aan_klik_uit kmtronic knx lcn lightwave litejet livisi
    localtuya lutron lutron_caseta matter meross_cloud meross_lan mfi microbees mochad mqtt
    mysensors mystrom netio orvibo pencom pglab pilight plugwise progettihwsw qbus qwikswitch
    raspyrfm recswitch redgtech refoss rflink rfxtrx shelly smappee smartthings sonoff supla
    switchbee switchbot switchbot_cloud switcher_kis switchmate systemnexa2 tapo tasmota tellduslive
    tellstick tplink tradfri tuya tuya_local velbus velux vera vesync wemo wiz xiaomi_aqara
    xiaomi_miio xs1 yolink zha zimi zwave_js zwave_me netatmo verisure xthings_cloud
""".split()
# An integration gives its own features a translation key. These keys only number a relay.
_RELAY_KEY = re.compile(
    r"(indexed_)?(switch|relay|socket|outlet|plug|usb|channel|output)(_ports|_?\d+)?"
)
_RUN_COMMANDS = ("command_line", "template", "rest", "telnet")  # Whatever they are called


def risk(entity: Entity, house: House) -> str | None:
    """Why the entity is not harmless, as words that follow its id. None if it is harmless."""
    if found := _own_risk(entity, house):
        return found
    for twin in filter(None, map(house.entities.get, house.twins.get(entity.id, ()))):
        if found := _own_risk(twin, house):
            return f"is the same thing as {twin.id}, which {found}"
    return None


def _own_risk(entity: Entity, house: House) -> str | None:
    if entity.domain not in (*_HARMLESS, *_ONLY_READ):
        return f"is of the domain {entity.domain}, and so needs approval by default"
    if entity.domain not in ("switch", "cover") or entity.is_group:  # Each member is judged.
        return None
    own_name = entity.registered["original_name"] or ""
    names = [entity.id.partition(".")[2], entity.name, own_name, *entity.aliases]
    names += [f"{entity.device} {own_name}"] if entity.device else []
    if any(words.is_risky(name, entity.domain) for name in names):
        return "is named like a door, gate, lock, alarm or valve"
    if entity.domain == "switch":
        return _switch_risk(entity, house)
    if kind := entity.attributes.get("device_class"):
        return None if kind in _BLINDS else f"is a cover of the class {kind}"
    return None if any(map(words.is_blind, names)) else "has no class, and so may be a door"


def _switch_risk(switch: Entity, house: House) -> str | None:
    platform, key = switch.registered["platform"], switch.registered["translation_key"]
    if switch.registered["entity_category"]:
        return "is a setting of its device"
    if platform in _RUN_COMMANDS:
        return "runs a command or a script"
    for domain, kind in house.device_parts(switch):
        is_door = kind not in _BLINDS if domain == "cover" else kind in _DOOR_CLASSES
        if domain in _GUARDING or is_door:
            return "is part of a device that locks, guards, or moves a door or a valve"
    if switch.attributes.get("device_class") == "outlet":
        return None
    if key and not _RELAY_KEY.fullmatch(key):
        return f"is a feature of the {platform} integration, and no plain plug or relay"
    shown_as_lamp = any(twin.startswith("light.") for twin in house.twins.get(switch.id, ()))
    name = switch.registered["original_name"] or switch.name
    if platform in _RELAY_INTEGRATIONS or shown_as_lamp or words.is_lamp_or_plug(name):
        return None
    return "is not known to be a plain plug or relay"
