"""What is true of the seeded house. Every reading is a function of its time.

Home Assistant is seeded from this file, and the tests compute their expected sums from it.
"""

import math
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

ZONE = ZoneInfo("Europe/Berlin")
HOUR, DAY = 3600, 86_400
HISTORY_DAYS = 10.5
STATISTICS_DAYS = 765
PRICE, FEED_IN_PRICE, GAS_PRICE = 0.30, 0.08, 1.10
PLATFORMS = ["binary_sensor", "calendar", "climate", "cover", "light", "sensor", "switch"]

FLOORS = {
    "Ground floor": ["Living room", "Kitchen", "Hall", "Dining room", "Utility room"],
    "Upstairs": ["Bedroom", "Bathroom", "Büro", "Box room", "Attic"],
    None: ["Garage", "Garden"],
}
AREAS = [area for areas in FLOORS.values() for area in areas]
ALIASES = {"Living room": {"Lounge"}, "Büro": {"Office"}}
# With the demo's six, these make 54. The first of each area is on at the start.
LIGHTS = [(area, kind) for area in AREAS for kind in ("ceiling", "lamp", "spots", "strip")]
# Each is a device's name, its area, and its battery in percent.
BATTERIES = [
    ("Hall smoke alarm", "Hall", 9),
    ("Attic smoke alarm", "Attic", 64),
    ("Kitchen leak sensor", "Kitchen", 17),
    ("Kitchen button", "Kitchen", 100),
    ("Bedroom remote", "Bedroom", 19),
    ("Garden soil probe", "Garden", None),
    ("Key finder", None, 4),
]
WINDOWS = {"Kitchen": False, "Bedroom": True, "Bathroom": True, "Attic": False}  # Whether open
SHOPPING = {"Milk": False, "Äpfel": False, "Coffee": True, "Bin bags": False}  # Whether bought


def slug(name):
    return name.lower().replace("ü", "u").replace(" ", "_")


def local(time):
    return datetime.fromtimestamp(time, ZONE)


def _winter(time):
    """1 in the middle of January, and 0 in July."""
    return (1 + math.cos((local(time).timetuple().tm_yday - 15) / 365 * 2 * math.pi)) / 2


def _noise(time, seed):
    return (int(time) // 10 * 2654435761 + seed * 40503) % 1009 / 1009


def _solar(time):
    height = max(0, math.sin((local(time).hour - 6) / 13 * math.pi))
    return round(3000 * height * (1.1 - _winter(time)) * (0.5 + _noise(time - time % DAY, 1)))


def _grid(time):
    evening = 17 <= local(time).hour < 22
    return round(0.3 + 0.9 * _winter(time) + 0.6 * evening + 0.2 * _noise(time, 2), 3)


def _export(time):
    return round(_solar(time) / 1000 * 0.4, 3)


def _gas(time):
    return round(0.02 + 0.3 * _winter(time) * (0.5 + _noise(time, 3)), 3)


def _dishwasher(time):
    return 0.9 * (local(time).hour == 20)


def _washer(time):
    return 0.55 * (local(time).weekday() in (2, 5) and local(time).hour in (10, 11))


# Each meter's unit, and what it counts in the hour that starts at a time.
METERS = {
    "sensor.grid_import": ("kWh", _grid),
    "sensor.annex_import": ("Wh", lambda time: 40 + round(20 * _noise(time, 4))),
    "sensor.grid_export": ("kWh", _export),
    "sensor.solar_production": ("Wh", _solar),
    "sensor.battery_charged": ("kWh", lambda time: round(_solar(time) / 1000 * 0.2, 3)),
    "sensor.battery_discharged": ("kWh", lambda time: 0.25 * (19 <= local(time).hour < 22)),
    "sensor.gas_meter": ("m³", _gas),
    "waterworks:meter": ("L", lambda time: round(30 * _noise(time, 5))),
    "sensor.kitchen_circuit_energy": ("kWh", lambda time: 0.08 + _dishwasher(time)),
    "sensor.dishwasher_energy": ("kWh", _dishwasher),
    "sensor.car_charger_energy": ("Wh", lambda time: 280 * (1 <= local(time).hour < 5)),
    "sensor.washer_energy": ("kWh", _washer),
    "sensor.freezer_energy": ("kWh", lambda time: 0.03),
    # Home Assistant makes this sensor itself, from the price.
    "sensor.grid_import_cost": ("EUR", lambda time: PRICE * _grid(time)),
    "supplier:annex_cost": ("EUR", lambda time: 0.015),
    "supplier:feed_in": ("EUR", lambda time: FEED_IN_PRICE * _export(time)),
    "supplier:gas_cost": ("EUR", lambda time: GAS_PRICE * _gas(time)),
}
CAR_CHARGER_DAYS = 100  # It is newer than the other meters.
WATER_DAYS_LATE = 2
WASHER_AWAY = (24, 17)  # From and to this many days ago. Its meter then caught up.


def has_row(meter, time, seeded):
    """Whether Home Assistant heard from a meter in the hour that starts at this time."""
    days_ago = (seeded // HOUR * HOUR - time) / DAY
    match meter:
        case "sensor.solar_production":  # The inverter sleeps at night.
            return _solar(time) > 0
        case "waterworks:meter":
            return days_ago > WATER_DAYS_LATE
        case "sensor.washer_energy":
            return not WASHER_AWAY[1] < days_ago <= WASHER_AWAY[0]
    return True


def first_hour(statistic, seeded):
    days = CAR_CHARGER_DAYS if "car_charger" in statistic else STATISTICS_DAYS
    if statistic in CLIMATE_SENSORS and "garden" not in statistic:
        days = 60
    return int(seeded // HOUR * HOUR - days * DAY)


def counted(meter, start, end):
    """What a meter counted between two times on whole hours, in its own unit."""
    hours = range(int(start.timestamp()), int(end.timestamp()), HOUR)
    return sum(map(METERS[meter][1], hours))


def _grid_source(meter, **more):
    nothing = ["stat_energy_to", "stat_cost", "stat_compensation", "number_energy_price"]
    return {"type": "grid", "stat_energy_from": meter, **dict.fromkeys(nothing), **more}


ENERGY = {
    "energy_sources": [
        _grid_source(
            "sensor.grid_import",
            number_energy_price=PRICE,
            stat_energy_to="sensor.grid_export",
            stat_compensation="supplier:feed_in",
        ),
        _grid_source("sensor.annex_import", stat_cost="supplier:annex_cost"),
        {"type": "solar", "stat_energy_from": "sensor.solar_production"},
        {
            "type": "battery",
            "stat_energy_from": "sensor.battery_discharged",
            "stat_energy_to": "sensor.battery_charged",
        },
        {"type": "gas", "stat_energy_from": "sensor.gas_meter", "stat_cost": "supplier:gas_cost"},
        {"type": "water", "stat_energy_from": "waterworks:meter"},
    ],
    "device_consumption": [
        {"stat_consumption": "sensor.kitchen_circuit_energy", "name": "Kitchen"},
        {
            "stat_consumption": "sensor.dishwasher_energy",
            "name": "Dishwasher",
            "included_in_stat": "sensor.kitchen_circuit_energy",
        },
        {"stat_consumption": "sensor.car_charger_energy"},
        {"stat_consumption": "sensor.washer_energy", "name": "Washer"},
        # It has since been renamed to sensor.freezer_energy.
        {"stat_consumption": "sensor.plug_3_energy", "name": "Freezer"},
    ],
}

# Twenty sensors that report every five minutes, each with its area and its device class.
CLIMATE_SENSORS = {
    f"sensor.{slug(area)}_{kind}": (area, kind)
    for kind, areas in (("temperature", AREAS), ("humidity", AREAS[:8]))
    for area in areas
}


def reading(sensor, time):
    """The last digit alternates, so that each report is a change."""
    area, kind = CLIMATE_SENSORS[sensor]
    daily = math.sin((local(time).hour - 9) / 24 * 2 * math.pi)
    if kind == "humidity":
        usual = 68 if area == "Bathroom" else 44 + AREAS.index(area)
    elif area == "Garden":
        usual = 19 - 18 * _winter(time) + 3 * daily
    else:
        usual = {"Garage": 9, "Attic": 15.5}.get(area, 21.5 - 0.3 * AREAS.index(area))
    return round(round(usual + daily, 1) + 0.01 * (time // 300 % 2), 2)


def power(time):
    """`sensor.house_power`, every ten seconds. The load at night is 85 to 95 W."""
    hour = local(time).hour
    usual = 85 if hour < 6 else 1400 if 17 <= hour < 22 else 420
    return round(usual + 5 * (time // 10 % 2) + 4.9 * _noise(time, 6), 1)


def heating(time):
    """`climate.thermostat` is always in the state `heat`, and really heats for 5.5 hours a day."""
    hour = local(time).hour + local(time).minute / 60
    return 6 <= hour < 8.5 or 17 <= hour < 20


def door_is_open(time):
    """`binary_sensor.back_door` opens for five minutes, three times a day."""
    return f"{local(time):%H:%M}" in ("07:30", "15:45", "21:10")


def spot_price(time):
    """`sensor.spot_price`, in EUR a kWh. It is lowest from 2 to 3, and highest from 18 to 19."""
    hour = local(time).hour
    return {2: 0.11, 18: 0.48}.get(hour, round(0.2 + 0.15 * (7 <= hour < 21) + hour / 1000, 3))


PEOPLE = {"Robin": (8, 17), "Kim": (13, 15)}  # Each is out between these hours, Monday to Friday.


def whereabouts(person, time):
    leaves, returns = PEOPLE[person]
    is_out = local(time).weekday() < 5 and leaves <= local(time).hour < returns
    return "not_home" if is_out else "home"


def events(today):
    """`calendar.family`: each is a summary, a start and an end."""

    def at(days, hour):
        return datetime(today.year, today.month, today.day, hour, tzinfo=ZONE) + timedelta(days)

    return [
        ("Piano lesson", at(-2, 16), at(-2, 17)),
        ("Dentist", at(1, 9), at(1, 10)),
        ("Paper bin", today + timedelta(2), today + timedelta(3)),
        ("Dinner with the neighbours", at(4, 19), at(4, 22)),
        ("Ski trip", today + timedelta(20), today + timedelta(27)),
    ]
