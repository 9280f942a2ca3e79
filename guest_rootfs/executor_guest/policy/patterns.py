"""The guard on class patterns, which read attributes without an `ast.Attribute` node."""

import functools
from typing import Any

from executor_guest.policy import rules
from executor_guest.policy.guards import check_ownership
from executor_guest.policy.rules import Access
from executor_guest.policy.violations import refuse

# With these, and their subclasses, one positional pattern matches the subject itself.
_SELF_MATCHING = (bytearray, bytes, dict, float, frozenset, int, list, set, str, tuple)
_ABSENT: Any = object()


class _StandIn(type):
    """Takes a class's place in a pattern, with `__match_args__` fixed at what was checked."""

    target: type
    guarded: tuple[str, ...]

    def __instancecheck__(cls, subject: object) -> bool:
        if not isinstance(subject, cls.target):
            return False
        for name in cls.guarded:
            if rules.access(name) is Access.REFUSED or name in rules.ACCESSORS:
                refuse(rules.attribute_refusal(name))
            check_ownership(subject, name)
        return True


class Patterns:
    """Holds the stand-in class of each guarded pattern, under a name such as `p0`.

    The transformer inserts a case whose guard calls `stage`, which returns False so that the
    inserted case never matches.
    """

    def stage(self, slot: str, cls: Any, positions: int, keywords: tuple[str, ...]) -> bool:
        if issubclass(type(cls), type):  # The pattern itself rejects what is not a class.
            names = getattr(cls, "__match_args__", _ABSENT)
            if names is not _ABSENT and (
                type(names) is not tuple or any(type(name) is not str for name in names)
            ):
                raise TypeError(f"{cls.__name__}.__match_args__ must be a tuple of strings")
            cls = _stand_in(cls, names, positions, keywords)
        setattr(self, slot, cls)
        return False


@functools.lru_cache(maxsize=256)
def _stand_in(
    cls: type, names: tuple[str, ...], positions: int, keywords: tuple[str, ...]
) -> _StandIn:
    read = keywords if names is _ABSENT else names[:positions] + keywords
    guarded = tuple(name for name in read if rules.access(name) is not Access.PLAIN)
    members: dict[str, object] = {"target": cls, "guarded": guarded}
    if names is not _ABSENT:
        members["__match_args__"] = names
    return _StandIn(cls.__name__, (int,) if issubclass(cls, _SELF_MATCHING) else (), members)
