"""The energy dashboard: the meters that the owner has put on it, and how they add up."""

import math
from collections.abc import Iterator, Mapping
from types import MappingProxyType

from homeiq_executor.home import statistics
from homeiq_executor.home.connection import CommandFailed
from homeiq_executor.home.house import House, Json
from homeiq_executor.home.session import HomeSession

# For each type of source, the column that each of its meters adds to
_COLUMNS = MappingProxyType(
    {
        "grid": {"stat_energy_from": "grid_import", "stat_energy_to": "grid_export"},
        "solar": {"stat_energy_from": "solar"},
        "battery": {
            **dict.fromkeys(
                ["stat_energy_to", "stat_energy_from_grid", "stat_energy_from_solar"],
                "battery_charge",
            ),
            **dict.fromkeys(
                ["stat_energy_from", "stat_energy_to_home", "stat_energy_to_grid"],
                "battery_discharge",
            ),
        },
        "home": {"stat_energy_to": "consumption"},
        "gas": {"stat_energy_from": "gas"},
        "water": {"stat_energy_from": "water"},
    }
)
# For a meter's column: the field that names its money's statistic, and that statistic's column
_MONEY = MappingProxyType(
    {
        "grid_import": ("stat_cost", "grid_cost"),
        "grid_export": ("stat_compensation", "export_income"),
        "gas": ("stat_cost", "gas_cost"),
        "water": ("stat_cost", "water_cost"),
    }
)
# The columns that are worked out from others, with each one's sign
_BALANCES = MappingProxyType(
    {
        "consumption": {"grid_import": 1, "solar": 1, "battery_discharge": 1}
        | {"grid_export": -1, "battery_charge": -1},
        "cost": {"grid_cost": 1, "gas_cost": 1, "water_cost": 1, "export_income": -1},
    }
)
SOURCE_COLUMNS = (
    "grid_import grid_export solar battery_charge battery_discharge consumption gas water "
    "grid_cost export_income gas_cost water_cost cost"
).split()


class Dashboard:
    def __init__(
        self, prefs: Json, cost_sensors: Json, house: House, known: dict[str, Json]
    ) -> None:
        self.meters: dict[str, list[str]] = {column: [] for column in SOURCE_COLUMNS}
        self.withheld: set[str] = set()  # Columns that would be wrong without a hidden meter
        self.unpriced: list[str] = []
        self.priced: dict[str, str] = {}  # The meter of each statistic of money
        for column, meter, source in _sources(prefs):
            self._add(column, meter, hidden=house.hides(meter))
            if column in _MONEY:
                key, money_column = _MONEY[column]
                if money := source.get(key) or cost_sensors.get(meter):
                    self._add(money_column, money, hidden=house.hides(meter) or house.hides(money))
                    self.priced[money] = meter
                elif column != "grid_export" and not house.hides(meter):
                    self.unpriced.append(meter)
        for kind in ("", "gas", "water"):
            devices = prefs.get(f"device_consumption_{kind}".rstrip("_")) or ()
            names = {
                meter: device.get("name") or statistics.name_of(meter, house, known)
                for device in devices
                if not house.hides(meter := device["stat_consumption"])
            }
            for device in devices:
                if name := names.get(meter := device["stat_consumption"]):
                    if list(names.values()).count(name) > 1:
                        name += f" [{meter}]"
                    if whole := names.get(device.get("included_in_stat")):
                        name += f" (part of {whole})"
                    self.meters[f"{kind}_device:{name}".lstrip("_")] = [meter]

    def _add(self, column: str, meter: str, *, hidden: bool) -> None:
        if hidden:
            self.withheld.add(column)
        else:
            self.meters[column].append(meter)

    def of(self, *columns: str) -> list[str]:
        return list(dict.fromkeys(meter for column in columns for meter in self.meters[column]))

    def row(self, changes: Mapping[str, float | None], lacking: set[str]) -> Json:
        """One period's columns, from each meter's change and the meters that are not complete."""
        row: Json = {}
        unsure = set(self.withheld)
        for column, meters in self.meters.items():
            # A cost stands still while its meter is away, and so has no gap of its own.
            inputs = meters + [self.priced[meter] for meter in meters if meter in self.priced]
            if not lacking.isdisjoint(inputs):
                unsure.add(column)
            # One source meter's figure is shown as it is, since `missing` names that meter.
            as_it_is = len(inputs) == 1 and column in SOURCE_COLUMNS and column not in self.withheld
            shown = as_it_is or column not in unsure
            row[column] = _total([changes[meter] for meter in meters]) if shown else None
        for column, signs in _BALANCES.items():
            if row[column] is None or column in unsure:  # Else a whole-home meter has said it.
                parts = [row[name] and sign * row[name] for name, sign in signs.items()]
                without_grid = column in unsure and not self.meters["grid_import"]
                row[column] = None if without_grid or unsure & signs.keys() else _total(parts)
        unused = self.meters["consumption"] if row["consumption"] is not None else []
        sources = self.of(*SOURCE_COLUMNS) if lacking else []
        missing = [meter for meter in sources if meter in lacking and meter not in unused]
        return row | {"complete": not (missing or self.withheld), "missing": missing}


def _total(parts: list[float | None]) -> float | None:
    known = [part for part in parts if part is not None]
    return round(math.fsum(known), 9) if known else None


def _sources(prefs: Json) -> Iterator[tuple[str, str, Json]]:
    """Each meter, after its column. Older versions list a grid's meters inside the source."""
    for source in prefs["energy_sources"]:
        for part in (source, *source.get("flow_from", ()), *source.get("flow_to", ())):
            for key, column in _COLUMNS.get(source["type"], {}).items():
                if part.get(key):
                    yield column, part[key], part


async def read(session: HomeSession, house: House, known: dict[str, Json]) -> Dashboard | None:
    try:
        prefs, info = await session.get("energy/get_prefs"), await session.get("energy/info")
    except CommandFailed as refusal:
        if refusal.code in ("not_found", "unknown_command"):
            return None
        raise
    board = Dashboard(prefs, info["cost_sensors"], house, known)
    return board if any(board.meters.values()) else None
