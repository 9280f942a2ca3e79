"""Time zones. Their rules come from the `tzdata` wheel, as Home Assistant's do.

The host's own rules may be older, and may lack old names such as Asia/Calcutta.
"""

import contextlib
import functools
from importlib import resources
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import tzlocal

RULES = Path(str(resources.files("tzdata")), "zoneinfo")
NAMES = frozenset(RULES.with_name("zones").read_text().split())


@functools.cache
def zone(name: str) -> ZoneInfo:
    """`name` must be one of `NAMES`."""
    with (RULES / name).open("rb") as file:
        return ZoneInfo.from_file(file, name)


def of_host() -> str:
    with contextlib.suppress(ZoneInfoNotFoundError, ValueError, OSError):
        if (name := tzlocal.get_localzone_name()) in NAMES:
            return name
    return "UTC"
