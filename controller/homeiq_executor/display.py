"""How figures and arguments read to a person, the same on a page and in the terminal."""

import json
import re

from homeiq_executor.schemas import Isolation

_UNITS = ((86_400, "d"), (3_600, "h"), (60, "min"), (1, "s"))
# Python calls these printable, but they draw nothing. The console's values.js has the same set.
_INVISIBLE = re.compile(
    # Unicode's default-ignorable code points that are letters or marks
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef"
    # Blanks, fillers and joiners that Unicode does not count among those
    r"\u2800\u2d7f\u303f\ufffc\U0001107f\U00013440-\U00013442\U00016fe4\U0001bc9d\U0001d159]"
)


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
        shows = character.isprintable() and not _INVISIBLE.match(character)
        if shows and character not in also_escape:
            return character
        return f"\\u{ord(character):04x}" if character.isascii() else json.dumps(character)[1:-1]

    return "".join(map(escape, json_text))
