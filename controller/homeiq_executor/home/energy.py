"""`energy`: the energy dashboard's sums, from the meters that the owner has put on it."""

from collections.abc import Iterator
from types import MappingProxyType

from homeiq_executor.home import statistics
from homeiq_executor.home.connection import Refused
from homeiq_executor.home.house import House, Json
from homeiq_executor.home.tables import Table
from homeiq_executor.home.visit import Visit
from homeiq_executor.tools.call_context import Arguments, Unparsed
from homeiq_executor.tools.failures import ToolFailure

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
_SOURCE_COLUMNS = (
    "grid_import grid_export solar battery_charge battery_discharge consumption gas water "
    "grid_cost export_income gas_cost water_cost cost"
).split()


class Dashboard:
    def __init__(
        self, prefs: Json, cost_sensors: Json, house: House, known: dict[str, Json]
    ) -> None:
        self.meters: dict[str, list[str]] = {column: [] for column in _SOURCE_COLUMNS}
        self.withheld: set[str] = set()  # Columns that would be wrong without a hidden meter
        self.unpriced: list[str] = []
        for column, meter, source in _sources(prefs):
            self._add(column, meter, hidden=house.hides(meter))
            if column in _MONEY:
                key, money_column = _MONEY[column]
                if money := source.get(key) or cost_sensors.get(meter):
                    self._add(money_column, money, hidden=house.hides(meter) or house.hides(money))
                elif column != "grid_export" and not house.hides(meter):
                    self.unpriced.append(meter)
        for column, parts in _BALANCES.items():
            if self.withheld & parts.keys() and not self.meters[column]:
                self.withheld.add(column)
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

    def measuring(self, kind: str) -> list[str]:
        """The meters of gas or of water."""
        columns = (name for name in self.meters if name == kind or name.startswith(f"{kind}_dev"))
        return [meter for column in columns for meter in self.meters[column]]

    def row(self, changes: dict[str, list[Json]]) -> Json:
        """One period's columns, from each meter's rows in that period."""
        row = {
            column: statistics.total([one for meter in meters for one in changes.get(meter, ())])
            for column, meters in self.meters.items()
        }
        for column, signs in _BALANCES.items():
            parts = [sign * part for name, sign in signs.items() if (part := row[name]) is not None]
            if row[column] is None and parts:
                row[column] = round(sum(parts), 9)
        return row | dict.fromkeys(self.withheld)


def _sources(prefs: Json) -> Iterator[tuple[str, str, Json]]:
    """Each meter, after its column. Older versions list a grid's meters inside the source."""
    for source in prefs["energy_sources"]:
        for part in (source, *source.get("flow_from", ()), *source.get("flow_to", ())):
            for key, column in _COLUMNS.get(source["type"], {}).items():
                if part.get(key):
                    yield column, part[key], part


async def dashboard(visit: Visit, house: House, known: dict[str, Json]) -> Dashboard | None:
    try:
        prefs, info = await visit.get("energy/get_prefs"), await visit.get("energy/info")
    except Refused as refusal:
        if refusal.code in ("not_found", "unknown_command"):
            return None
        raise
    board = Dashboard(prefs, info["cost_sensors"], house, known)
    return board if any(board.meters.values()) else None


def _shared_unit(meters: list[str], known: dict[str, Json], otherwise: str) -> str:
    about = [known[meter] for meter in meters if meter in known]
    if any(one.get("unit_class") == "energy" for one in about):
        return "kWh"
    units = {
        one["display_unit_of_measurement"] for one in about if one.get("unit_class") == "volume"
    }
    return units.pop() if len(units) == 1 else otherwise


async def energy(visit: Visit, arguments: Arguments) -> Unparsed:
    house = await visit.house()
    known = await statistics.catalogue(visit, house)
    if not (board := await dashboard(visit, house, known)):
        raise ToolFailure(
            "the energy dashboard has no meters. Find some with entities(device_class='energy'), "
            "and use statistics()"
        )
    metric = visit.config["unit_system"]["length"] == "km"
    water = list(dict.fromkeys(board.measuring("water")))
    gas_unit = _shared_unit(board.measuring("gas"), known, "m³" if metric else "ft³")
    water_unit = _shared_unit(water, known, "L" if metric else "gal")
    meters = list(dict.fromkeys(meter for some in board.meters.values() for meter in some))
    query = await statistics.Query.of(visit, house, arguments)
    units = {"energy": "kWh"} | ({} if gas_unit == "kWh" else {"volume": gas_unit})
    await query.fetch([meter for meter in meters if meter not in water], ["change"], units)
    await query.fetch(water, ["change"], {"volume": water_unit})

    def make() -> Table:
        found, text = query.periods(), visit.clock.text
        lacks = query.lacks(meters, found)
        if not found:
            raise ToolFailure("there is no data: {}", lacks[0])
        if board.withheld:
            lacks.append(f"The owner hides a meter behind {', '.join(sorted(board.withheld))}.")
        if board.unpriced:
            lacks.append(
                f"Costs leave out {', '.join(board.unpriced)}: the dashboard has no price."
            )
        earliest = min(query.begins.get(meter) or 0 for meter in found)
        rows = (
            {"start": text(max(period.start, earliest)), "end": text(period.end)}
            | board.row({meter: found[meter].get(period, []) for meter in found})
            for period in sorted({period for periods in found.values() for period in periods})
        )
        sources = [meter for column in _SOURCE_COLUMNS for meter in board.meters[column]]
        begins = max(filter(None, map(query.begins.get, sources)), default=None)
        return Table(notes=lacks).add(
            rows,
            currency=visit.config["currency"],
            gas_unit=gas_unit,
            water_unit=water_unit,
            data_begins=begins and text(begins),
        )

    return visit.table(make)
