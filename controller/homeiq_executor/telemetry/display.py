"""How figures and arguments read to a person, the same on a page and in the terminal."""

import json

from homeiq_executor.schemas import Isolation

_UNITS = ((86_400, "d"), (3_600, "h"), (60, "min"), (1, "s"))


def duration(seconds: float | None) -> str:
    """Such as `0.42 ms`, `17 ms` or `3.5 h`."""
    if seconds is None:
        return "-"
    size, unit = next((pair for pair in _UNITS if seconds >= pair[0]), (0.001, "ms"))
    amount = seconds / size
    digits = 0 if amount >= 10 else 1 if amount >= 1 else 2
    return f"{round(amount, digits):g} {unit}"


def boundary(isolation: Isolation) -> str:
    return "Firecracker microVMs" if isolation == "microvm" else "process isolation, without VMs"


def visible(json_text: str, also_escape: str = "") -> str:
    """The same JSON, with an escape for each character that could hide or move its neighbours."""

    def escape(character: str) -> str:
        if character.isprintable() and character not in also_escape:
            return character
        return f"\\u{ord(character):04x}" if character.isascii() else json.dumps(character)[1:-1]

    return "".join(map(escape, json_text))
