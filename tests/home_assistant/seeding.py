"""A custom integration that furnishes the house of `household.py`. It runs in Home Assistant.

`instance.py` copies it there. No API can write past states, so it puts them in the database.
"""

import asyncio
import functools
import json
import time
from dataclasses import dataclass

from homeassistant.components import (
    binary_sensor,
    climate,
    cover,
    light,
    recorder,
    sensor,
    switch,
)
from homeassistant.components.calendar import CalendarEntity, CalendarEvent
from homeassistant.components.recorder.tasks import RecorderTask
from homeassistant.config_entries import ConfigFlow
from homeassistant.const import EntityCategory
from homeassistant.exceptions import HomeAssistantError
from homeassistant.helpers import area_registry, device_registry, floor_registry, label_registry

from . import household as facts

DOMAIN = "seeded_house"
_CLASSES = {"kWh": "energy", "Wh": "energy", "m³": "gas", "L": "water"}
_UNIT_CLASSES = {"kWh": "energy", "Wh": "energy", "m³": "volume", "L": "volume", "W": "power"}
_UNIT_CLASSES |= {"°C": "temperature", "%": "unitless"}
_UNITS = {"temperature": "°C", "humidity": "%"}


def _steps(start, end, step):
    return range(int(start // step * step), int(end // step * step), step)


class _Database:
    def __init__(self, connection, now):
        self._sql = connection
        self._now = now
        self._oldest = now - facts.HISTORY_DAYS * facts.DAY

    def _insert(self, table, **cells):
        marks = ",".join("?" * len(cells))
        statement = f"INSERT INTO {table} ({','.join(cells)}) VALUES ({marks})"
        return self._sql.execute(statement, list(cells.values())).lastrowid

    def states(self, entity, step, state_at, attributes_at):
        key = self._insert("states_meta", entity_id=entity)
        rows, known, last, changed = [], {}, (None, None), None
        for at in _steps(self._oldest, self._now, step):
            state, attributes = str(state_at(at)), attributes_at(at)
            if (state, attributes) != last:
                if (text := json.dumps(attributes)) not in known:
                    known[text] = self._insert("state_attributes", shared_attrs=text)
                changed = at if state != last[0] else changed
                old = None if changed == at else changed
                rows.append(
                    (key, state, at, old, known[text], len(rows).to_bytes(8) + key.to_bytes(8))
                )
                last = state, attributes
        self._sql.executemany(
            "INSERT INTO states (metadata_id, state, last_updated_ts, last_changed_ts, "
            "attributes_id, context_id_bin) VALUES (?,?,?,?,?,?)",
            rows,
        )
        # The logbook shows only a state that follows another.
        self._sql.execute(
            "UPDATE states SET old_state_id = state_id - 1 "
            "WHERE metadata_id = ? AND last_updated_ts > ? AND ? != 10",
            (key, rows[0][2], step),
        )

    def _statistic(self, name, unit, *, has_sum):
        return self._insert(
            "statistics_meta",
            statistic_id=name,
            source=name.partition(":")[0] if ":" in name else "recorder",
            unit_of_measurement=unit,
            unit_class=_UNIT_CLASSES.get(unit),
            has_sum=has_sum,
            mean_type=int(not has_sum),
        )

    def meter(self, name, unit, counts):
        key, total, hours, minutes = self._statistic(name, unit, has_sum=True), 0, [], []
        for at in _steps(facts.first_hour(name, self._now), self._now + facts.HOUR, facts.HOUR):
            total += (change := counts(at))
            if facts.has_row(name, at, self._now):
                hours += [(key, at, total)] * (at + facts.HOUR <= self._now)
                if at > self._oldest and ":" not in name:
                    minutes += (
                        (key, start, total - change * (at + 3300 - start) / facts.HOUR)
                        for start in _steps(at, min(at + facts.HOUR, self._now), 300)
                    )
        insert = "INSERT INTO {} (metadata_id, start_ts, sum, state) VALUES (?,?,?,0)"
        self._sql.executemany(insert.format("statistics"), hours)
        self._sql.executemany(insert.format("statistics_short_term"), minutes)

    def measurement(self, name, unit, value_at, first):
        key = self._statistic(name, unit, has_sum=False)
        for table, start, step in (
            ("statistics", first, facts.HOUR),
            ("statistics_short_term", self._oldest, 300),
        ):
            values = ((at, value_at(at)) for at in _steps(start, self._now, step))
            self._sql.executemany(
                f"INSERT INTO {table} (metadata_id, start_ts, mean, min, max) VALUES (?,?,?,?,?)",
                ((key, at, value, value - 0.5, value + 0.5) for at, value in values),
            )

    def fill(self):
        for name, (unit, counts) in facts.METERS.items():
            self.meter(name, unit, counts)
        for name, (_, kind) in facts.CLIMATE_SENSORS.items():
            unit = {"unit_of_measurement": _UNITS[kind]}

            def value_at(at, name=name):
                return facts.reading(name, at)

            self.states(name, 300, value_at, lambda _, unit=unit: unit)
            self.measurement(name, _UNITS[kind], value_at, facts.first_hour(name, self._now))
        self.states("sensor.house_power", 10, facts.power, lambda _: {"unit_of_measurement": "W"})
        self.measurement("sensor.house_power", "W", facts.power, self._now - 60 * facts.DAY)
        self.states("climate.thermostat", 300, lambda _: "heat", _thermostat)
        door = {True: "on", False: "off"}
        self.states("binary_sensor.back_door", 300, lambda at: door[facts.door_is_open(at)], _none)
        self.states("light.hall_lamp", 300, lambda at: door[facts.local(at).hour >= 18], _none)
        price = {"unit_of_measurement": "EUR/kWh"}
        self.states("sensor.spot_price", 300, facts.spot_price, lambda _: price)
        for person in facts.PEOPLE:
            where = functools.partial(facts.whereabouts, person)
            self.states(f"person.{facts.slug(person)}", 300, where, _none)


def _none(_at):
    return {}


def _thermostat(at):
    return {
        "hvac_action": "heating" if facts.heating(at) else "idle",
        "current_temperature": round(facts.reading("sensor.living_room_temperature", at), 1),
        "temperature": 21,
    }


@dataclass
class _Seed(RecorderTask):
    now: float
    done: object

    def run(self, instance):
        try:
            with instance.get_session() as session:
                _Database(session.connection().connection.driver_connection, self.now).fill()
                session.commit()
                instance.states_manager.load_from_db(session)
        finally:
            self.done()


class _Thing:
    _attr_should_poll = False

    def __init__(self, entity_id, name, area=None, device=None, **attributes):
        self.entity_id = self._attr_unique_id = entity_id
        self.area = area
        self._attr_device_info = {"identifiers": {(DOMAIN, device or name)}, "name": device or name}
        self._attr_has_entity_name = True
        self._attr_name = name if device else None
        for key, value in attributes.items():
            setattr(self, f"_attr_{key}", value)

    def change(self, **attributes):
        for key, value in attributes.items():
            setattr(self, f"_attr_{key}", value)
        self.async_write_ha_state()


class _Switch(_Thing, switch.SwitchEntity):
    async def async_turn_on(self, **_):
        self.change(is_on=True)

    async def async_turn_off(self, **_):
        self.change(is_on=False)


class _Light(_Thing, light.LightEntity):
    _attr_color_mode = light.ColorMode.BRIGHTNESS
    _attr_supported_color_modes = frozenset([light.ColorMode.BRIGHTNESS])

    async def async_turn_on(self, brightness=255, **_):
        self.change(is_on=True, brightness=brightness)

    async def async_turn_off(self, **_):
        self.change(is_on=False)


class _Cover(_Thing, cover.CoverEntity):
    _attr_is_closed = True

    async def async_open_cover(self, **_):
        self.change(is_closed=False)

    async def async_close_cover(self, **_):
        self.change(is_closed=True)


class _Thermostat(_Thing, climate.ClimateEntity):
    _attr_hvac_mode = climate.HVACMode.HEAT
    _attr_hvac_modes = (climate.HVACMode.HEAT,)
    _attr_supported_features = climate.ClimateEntityFeature.TARGET_TEMPERATURE
    _attr_native_temperature_unit = "°C"

    async def async_set_temperature(self, temperature, **_):
        self.change(native_target_temperature=temperature)


class _Calendar(_Thing, CalendarEntity):
    event = None

    async def async_get_events(self, hass, start_date, end_date):
        today = facts.local(hass.data[DOMAIN]["seeded"]).date()
        events = [CalendarEvent(start, end, what) for what, start, end in facts.events(today)]
        return [
            event
            for event in events
            if event.start_datetime_local < end_date and event.end_datetime_local > start_date
        ]


class _BrokenCalendar(_Calendar):
    async def async_get_events(self, hass, start_date, end_date):
        raise HomeAssistantError("The server did not answer")


class _Sensor(_Thing, sensor.SensorEntity):
    def __init__(self, entity_id, name, value, unit, kind, **more):
        more = {"state_class": "measurement", "device_class": kind, **more}
        super().__init__(
            entity_id, name, native_value=value, native_unit_of_measurement=unit, **more
        )


class _Contact(_Thing, binary_sensor.BinarySensorEntity):
    pass


def _things(now):
    slug = facts.slug
    for area, kind in facts.LIGHTS:
        entity = f"light.{slug(area)}_{kind}"
        yield _Light(entity, f"{area} {kind}", area, is_on=kind == "ceiling", brightness=255)
    for entity, (area, kind) in facts.CLIMATE_SENSORS.items():
        value, device = facts.reading(entity, now), f"{area} climate"
        yield _Sensor(entity, kind.title(), value, _UNITS[kind], kind, area=area, device=device)
    for entity, (unit, _) in facts.METERS.items():
        if unit != "EUR" and ":" not in entity:
            name = entity.partition(".")[2].replace("_", " ").capitalize()
            yield _Sensor(entity, name, 0, unit, _CLASSES[unit], state_class="total_increasing")
    for device, area, percent in facts.BATTERIES:
        more = {"entity_category": EntityCategory.DIAGNOSTIC, "available": percent is not None}
        entity = f"sensor.{slug(device)}_battery"
        yield _Sensor(entity, "Battery", percent, "%", "battery", area=area, device=device, **more)
    for area, is_open in facts.WINDOWS.items():
        entity = f"binary_sensor.{slug(area)}_window"
        yield _Contact(entity, f"{area} window", area, device_class="window", is_on=is_open)
    yield _Contact(
        "binary_sensor.back_door", "Back door", "Kitchen", device_class="door", is_on=False
    )
    yield _Sensor("sensor.house_power", "House power", facts.power(now), "W", "power")
    yield _Sensor("sensor.washer_power", "Washer power", 0, "W", "power", state_class=None)
    yield _Sensor("sensor.router_signal", "Router signal", -61, "dBm", None, state_class=None)
    now_shows = _thermostat(now)
    now_shows["native_target_temperature"] = now_shows.pop("temperature")
    now_shows["native_current_temperature"] = now_shows.pop("current_temperature")
    yield _Thermostat("climate.thermostat", "Thermostat", "Living room", **now_shows)
    yield _Calendar("calendar.family", "Family")
    yield _BrokenCalendar("calendar.school", "School")
    midnight = facts.local(now).replace(hour=0, minute=0, second=0, microsecond=0).timestamp()
    prices = {"today": [facts.spot_price(midnight + hour * facts.HOUR) for hour in range(24)]}
    more = {"state_class": None, "extra_state_attributes": prices}
    yield _Sensor("sensor.spot_price", "Spot price", facts.spot_price(now), "EUR/kWh", None, **more)
    yield _Switch("switch.boiler", "Boiler", "Utility room", is_on=True, device_class="outlet")
    yield _Switch("switch.washer", "Washer", "Utility room", is_on=True, device_class="outlet")
    yield _Switch("switch.gate_relay", "Gate relay", "Garden", is_on=False)
    yield _Switch("switch.pond_pump", "Pond pump", "Garden", available=False, device_class="outlet")
    yield _Cover("cover.bedroom_blind", "Bedroom blind", "Bedroom", device_class="blind")
    yield _Cover("cover.garage_blind", "Garage blind", "Garage", device_class="blind")
    yield _Cover("cover.carport", "Carport", "Garage", device_class="garage")
    yield _Cover("cover.side_entrance", "Side entrance", "Garden")


async def _seed(hass, now):
    done = asyncio.Event()
    task = _Seed(now, lambda: hass.loop.call_soon_threadsafe(done.set))
    recorder.get_instance(hass).queue_task(task)
    await done.wait()
    label_registry.async_get(hass).async_create("Night light")
    for floor, areas in facts.FLOORS.items():
        floor_id = floor and floor_registry.async_get(hass).async_create(floor).floor_id
        for name in areas:
            area = area_registry.async_get(hass).async_get_or_create(name)
            aliases = facts.ALIASES.get(name, set())
            area_registry.async_get(hass).async_update(
                area.id, name=name, floor_id=floor_id, aliases=aliases
            )


async def async_setup_entry(hass, entry):
    if is_new := "seeded" not in entry.data:
        hass.config_entries.async_update_entry(entry, data={"seeded": time.time()})
        await _seed(hass, entry.data["seeded"])
    things = list(_things(time.time()))
    hass.data[DOMAIN] = {"seeded": entry.data["seeded"], "things": things}
    await hass.config_entries.async_forward_entry_setups(entry, facts.PLATFORMS)
    for thing in things if is_new else ():
        if thing.area:
            area = area_registry.async_get(hass).async_get_area_by_name(thing.area)
            device_registry.async_get(hass).async_update_device(
                thing.registry_entry.device_id, area_id=area.id
            )
    for person in facts.PEOPLE:
        phone = {"friendly_name": f"{person}'s phone", "source_type": "router"}
        tracker = f"device_tracker.{facts.slug(person)}_phone"
        hass.states.async_set(tracker, facts.whereabouts(person, time.time()), phone)
    hass.states.async_set("sensor.seeded_at", str(entry.data["seeded"]))
    return True


def platform(module):
    async def set_up(hass, _entry, add):
        domain = module.rpartition(".")[2]
        add([one for one in hass.data[DOMAIN]["things"] if one.entity_id.startswith(f"{domain}.")])

    return set_up


class Flow(ConfigFlow, domain=DOMAIN):
    async def async_step_user(self, user_input=None):
        if user_input is None:
            return self.async_show_form(step_id="user")
        return self.async_create_entry(title="Seeded house", data={})
