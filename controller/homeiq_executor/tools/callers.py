"""Who holds a token, and what they were granted."""

from collections.abc import Iterable
from dataclasses import dataclass, field

_MAX_GLOB_LENGTH = 256


@dataclass(frozen=True)
class Caller:
    name: str
    grants: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()  # Names or globs of the programs that it may run or propose
    token: str = field(default="", repr=False)  # Empty unless it comes from the tools file


# The holder of EXECUTOR_API_TOKEN, who is granted every tool and may watch the pool.
OPERATOR = Caller("operator", ("*",), ("*",))
# The holder of ADMIN_TOKEN, who decides approvals and can run only saved programs. The brackets
# keep this name from clashing with a caller in the tools file.
ADMIN = Caller("(admin)", programs=("*",))
# Runs the programs that have `when`. It has no token.
TRIGGER = Caller("trigger", programs=("*",))


def covers(patterns: Iterable[str], name: str) -> bool:
    """Whether one of these names or globs matches. `*` stands for any text, dots included."""
    return any(_matches(pattern, name) for pattern in patterns)


def _matches(pattern: str, name: str) -> bool:
    # Avoid fnmatch, which would compile and cache every glob that a request sends.
    if len(pattern) > _MAX_GLOB_LENGTH or "*" not in pattern:
        return pattern == name
    first, *middle, last = pattern.split("*")
    position, end = len(first), len(name) - len(last)
    for part in middle:
        if (found := name.find(part, position, end)) < 0:
            return False
        position = found + len(part)
    return position <= end and name.startswith(first) and name.endswith(last)
