"""Finds the entities that would give away the state of a hidden entity."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from homeiq_executor.tools.callers import covers

_Json = dict[str, Any]
# Not all of these name their source, but Home Assistant puts them on the source's device.
_HELPERS = """
    bayesian compensation derivative filter generic_hygrostat generic_thermostat group history_stats
    integration min_max mold_indicator statistics template threshold trend utility_meter
""".split()
_FROM_POSITIONS = ("proximity", "google_travel_time", "here_travel_time", "waze_travel_time")
NEVER_DERIVED = ("scene", "script", "automation")  # They name entities only to act on them.
_NO_SOURCES = ("in_zones", "group_members")  # Attributes that name other entities


def hidden(
    hide: Sequence[str],
    states: list[_Json],
    registry: Mapping[str, _Json],
    twins: Mapping[str, list[str]],
) -> set[str]:
    """The entities that `hide` covers, and all that are derived from those, however indirectly."""
    if not hide:
        return set()
    by_id = {state["entity_id"]: state for state in states}
    names = by_id.keys() | registry.keys()
    # From an entity's id, its id in the registry, its device's id or its domain
    dependents: defaultdict[str | None, list[str]] = defaultdict(list)
    for name in names:
        own = sources(name, by_id.get(name, {}), registry.get(name, {}))
        for source in filter(None, [*own, *twins.get(name, ())]):
            dependents[source].append(name)
    found: set[str] = set()
    waiting = [name for name in names if covers(hide, name)]
    for name in waiting:
        if name not in found:
            found.add(name)
            for source in names_as_source(name, registry.get(name, {})):
                waiting += dependents.pop(source, ())
    return found


def names_as_source(name: str, entry: _Json) -> Iterator[str]:
    """Each name under which `sources` may give this entity."""
    domain, device = name.partition(".")[0], entry.get("device_id")
    yield from filter(None, (name, entry.get("id"), device, f"{domain}.*", f"{domain}.{device}"))


def sources(name: str, state: _Json, entry: _Json) -> Iterator[str | None]:
    domain, platform = name.partition(".")[0], entry.get("platform")
    unique_id = str(entry.get("unique_id"))
    if domain == "zone":  # Its count follows every person, not only those who are in it now.
        yield "person.*"
    elif domain not in NEVER_DERIVED:
        for key, value in state.get("attributes", {}).items():
            values = list(value.values()) if isinstance(value, dict) else value
            if key not in _NO_SOURCES:
                items = values if isinstance(values, list) else [values]
                yield from (item for item in items if isinstance(item, str))
    if platform in _FROM_POSITIONS:
        yield from ("person.*", "device_tracker.*")
    if platform == "energy":  # A cost sensor, whose unique id starts with its meter's id
        yield from (unique_id[:32], unique_id.rsplit("_", 2)[0])
    if unique_id.endswith("geocoded_location"):  # A phone's address
        yield f"device_tracker.{entry.get('device_id')}"
    if platform in _HELPERS:
        yield entry.get("device_id")
        # An unavailable entity has no attributes to name its sources, but it has a history.
        if state.get("state") == "unavailable" and platform != "template":
            yield f"{domain}.*"
