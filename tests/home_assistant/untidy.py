"""A custom integration with the odd devices of real houses. It runs in Home Assistant.

Its entities are registered under the names of other integrations, as theirs would be. The fixture
`untidy` adds them for one test module, so that the seeded house's counts hold elsewhere.
"""

import asyncio
import itertools
import logging
import uuid
from datetime import timedelta

import attr
from homeassistant.components import binary_sensor, cover, light, lock, switch
from homeassistant.config_entries import ConfigFlow
from homeassistant.const import EntityCategory
from homeassistant.exceptions import HomeAssistantError
from homeassistant.helpers import area_registry, device_registry, entity_registry
from homeassistant.helpers.entity_platform import EntityPlatform

DOMAIN = "untidy"


class _Thing:
    _attr_should_poll = False
    _attr_has_entity_name = True

    def __init__(self, entity_id, integration, device, name=None, area=None, **attributes):
        self.entity_id = self._attr_unique_id = entity_id
        self.integration, self.area = integration, area
        self._attr_device_info = {"identifiers": {(DOMAIN, device)}, "name": device}
        self._set(name=name, **attributes)

    def _set(self, **attributes):
        for key, value in attributes.items():
            setattr(self, f"_attr_{key}", value)
            vars(self).pop(key, None)  # Home Assistant caches the property.

    def change(self, **attributes):
        self._set(**attributes)
        self.async_write_ha_state()


class _OnOff(_Thing):
    _attr_is_on = False

    async def async_turn_on(self, **_):
        self.change(is_on=True)

    async def async_turn_off(self, **_):
        self.change(is_on=False)


class _Switch(_OnOff, switch.SwitchEntity):
    pass


class _LatePlug(_Switch):
    def change(self, **attributes):
        self._set(**attributes)
        asyncio.get_running_loop().call_later(1.5, self.async_write_ha_state)


class _FailingSwitch(_Switch):
    def change(self, **_):
        raise HomeAssistantError("The plug did not answer")


class _PlainLamp(_OnOff, light.LightEntity):
    _attr_color_mode = light.ColorMode.ONOFF
    _attr_supported_color_modes = frozenset([light.ColorMode.ONOFF])


class _JammingLock(_Thing, lock.LockEntity):
    _attr_is_locked = False

    async def async_lock(self, **_):
        self.change(is_jammed=True)

    async def async_unlock(self, **_):
        self.change(is_jammed=False)


class _Cover(_Thing, cover.CoverEntity):
    _attr_is_closed = True


class _Contact(_Thing, binary_sensor.BinarySensorEntity):
    _attr_is_on = False


def _things():
    return [
        _JammingLock("lock.jamming", "zha", "Yale"),
        _LatePlug("switch.late_plug", "tplink", "Late plug"),
        _FailingSwitch("switch.failing_plug", "tplink", "Failing plug"),
        _PlainLamp("light.plain_lamp", "zha", "Plain lamp"),
        # Plugs, relays and blinds
        _Switch("switch.outdoor_lights", "next_year", "Outdoor lights"),
        _Switch("switch.kettle", "next_year", "Kettle", device_class="outlet"),
        _Switch("switch.strip_2", "tuya", "Strip", "Switch 2", translation_key="indexed_switch"),
        _Switch("switch.pro_1", "shelly", "Pro", "Channel 1"),
        _Switch("switch.pro_2", "shelly", "Pro", "Channel 2"),
        _Switch("switch.garage_freezer", "mqtt", "Garage freezer"),
        _Cover("cover.patio", "zwave_js", "Terrassentür Rollladen", device_class="window"),
        # Switches and covers that are something else
        _Switch("switch.evacuation", "unifi_access", "Hub", "Flee", "Attic", translation_key="a"),
        _Switch("switch.ember", "next_year", "Ember"),
        _Switch("switch.boost", "next_year", "Smart plug", "Boost"),
        _Switch("switch.privacy", "tuya", "Eye", "Privacy", translation_key="privacy_mode"),
        _Switch("switch.led", "tplink", "Late plug", "LED", entity_category=EntityCategory.CONFIG),
        _Switch("switch.yale_auto", "zha", "Yale", "Auto"),
        _Switch("switch.uni", "shelly", "Uni", "Output"),
        _Contact("binary_sensor.uni", "shelly", "Uni", "Input", device_class="garage_door"),
        _Switch("switch.desk_lamp", "command_line", "Desk lamp"),
        _Switch("switch.garage_door_opener", "shelly", "Shelly 1", device_class="outlet"),
        _Switch("switch.sonoff_7", "tasmota", "Garagentor"),
        _Cover("cover.garage_door_2", "zwave_js", "Motor", device_class="window"),
        _Cover("cover.somfy_3", "somfy_mylink", "Portail", device_class="shutter"),
    ]


async def _add_many(hass, entry):
    """41,000 registered entities on 1,000 devices. 5,000 are enabled; 20 change each second."""
    entities, devices = entity_registry.async_get(hass), device_registry.async_get(hass)
    sensors = []
    for number in range(1000):
        area = area_registry.async_get(hass).async_get_or_create(f"Flat {number // 10}")
        device = devices.async_get_or_create(
            config_entry_id=entry.entry_id, identifiers={(DOMAIN, str(number))}, name=f"D{number}"
        )
        devices.async_update_device(device.id, area_id=area.id)
        for part in range(5):
            added = entities.async_get_or_create(
                "sensor" if part else "light",
                DOMAIN,
                f"00:17:88:01:0b:{number:04}-{part}-measurement",
                suggested_object_id=f"many_{number}_{part}",
                original_name=f"Measurement {part}",
                config_entry=entry,
                device_id=device.id,
            )
            about = {"friendly_name": f"D{number} Measurement {part}"}
            if part:
                about |= {"unit_of_measurement": "W", "device_class": "power"}
                sensors.append((added.entity_id, about))
            hass.states.async_set(added.entity_id, "0" if part else "off", about)
        for part in range(5, 41):  # Copying is many times quicker, but fires no event.
            name = f"sensor.many_{number}_{part}"
            entities.entities[name] = attr.evolve(
                added,
                entity_id=name,
                id=uuid.uuid4().hex,
                unique_id=f"{added.unique_id}-{part}",
                disabled_by=entity_registry.RegistryEntryDisabler.INTEGRATION,
            )
        await asyncio.sleep(0)

    async def chatter():
        for value, (name, about) in enumerate(itertools.cycle(sensors[400:])):
            hass.states.async_set(name, str(value), about)
            await asyncio.sleep(0.05)

    entry.async_create_background_task(hass, chatter(), "chatter")


async def async_remove_entry(hass, entry):
    for state in hass.states.async_all() if entry.data else ():
        if ".many_" in state.entity_id:
            hass.states.async_remove(state.entity_id)
    areas = area_registry.async_get(hass)
    for area in list(areas.async_list_areas()) if entry.data else ():
        if area.name.startswith("Flat "):
            areas.async_delete(area.id)


async def async_setup_entry(hass, entry):
    entry.runtime_data = platforms = []
    if entry.data.get("many"):
        await _add_many(hass, entry)
        return True
    for thing in _things():
        platform = EntityPlatform(
            hass=hass,
            logger=logging.getLogger(__name__),
            domain=thing.entity_id.partition(".")[0],
            platform_name=thing.integration,
            platform=None,
            scan_interval=timedelta(hours=1),
            entity_namespace=None,
        )
        platform.config_entry = entry
        platform.async_prepare()
        platforms.append(platform)
        await platform.async_add_entities([thing])
        if thing.area:
            area = area_registry.async_get(hass).async_get_area_by_name(thing.area)
            device = thing.registry_entry.device_id
            device_registry.async_get(hass).async_update_device(device, area_id=area.id)
    return True


async def async_unload_entry(hass, entry):
    entities = entity_registry.async_get(hass)
    for one in entity_registry.async_entries_for_config_entry(entities, entry.entry_id):
        if one.disabled:
            del entities.entities[one.entity_id]
    for platform in entry.runtime_data:
        await platform.async_destroy()
    return True


class Flow(ConfigFlow, domain=DOMAIN):
    async def async_step_user(self, user_input=None):
        if user_input is None:
            return self.async_show_form(step_id="user")
        return self.async_create_entry(title="Untidy", data=user_input)
