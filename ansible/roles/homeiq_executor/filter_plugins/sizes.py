"""Ansible filter: reads a size as the service does. `human_to_bytes` would take MB for MiB."""

import math
import re
from collections.abc import Callable

_PREFIXES = {"": 1} | {
    letter + binary: base**power
    for power, letter in enumerate("kmgtpe", start=1)
    for binary, base in (("", 1000), ("i", 1024))
}
_UNITS = {
    **{prefix: size for prefix, size in _PREFIXES.items() if "i" not in prefix},
    **{f"{prefix}b": size for prefix, size in _PREFIXES.items()},
    **{f"{prefix}bit": size / 8 for prefix, size in _PREFIXES.items()},
}


def mebibytes(size: object) -> int:
    """Rounded up, or 0 for what is not a size."""
    found = re.fullmatch(r"(\d+(?:_\d+)*)|(\d*\.?\d+) *([a-z]+)", str(size).strip().lower())
    if not found:
        return 0
    return math.ceil(int(float(found[1] or found[2]) * _UNITS.get(found[3] or "", 0)) / 2**20)


class FilterModule:
    def filters(self) -> dict[str, Callable[[object], int]]:
        return {"homeiq_executor_mebibytes": mebibytes}
