"""Describes an exception in the code's own terms: its lines, and nothing of the agent's."""

import difflib
import itertools
import re
import traceback
from collections.abc import Iterator, Mapping

from executor_guest.policy import imports, rules
from executor_protocol import frames
from executor_protocol.limits import MAX_ERROR_CHARS, MAX_TRACEBACK_CHARS

_MAX_CHAIN = 8
_REPEATS_SHOWN = 3
_USUAL_ALIASES = {"np": "numpy", "pd": "pandas", "plt": "matplotlib.pyplot", "sns": "seaborn"}


def headline(error: BaseException) -> str:
    """One line, such as `KeyError: 'power'`."""
    try:
        text = " ".join(str(error)[:MAX_ERROR_CHARS].splitlines())
    except BaseException:
        text = "<its __str__ failed>"
    name = type(error).__name__
    if isinstance(error, ImportError) or text.startswith("Could not find plotting backend"):
        text = _without_pip(text)
    line = f"{name}: {text}" if text else name
    if isinstance(error, BaseExceptionGroup):
        line += f" The first is {headline(error.exceptions[0])}"
    return frames.well_formed(line[:MAX_ERROR_CHARS])


def _without_pip(text: str) -> str:
    """Packages tell their user to install what they lack. Say what works here instead."""
    if not re.search(r"\b(pip|conda|install|installed)\b|^No module named", text):
        return text
    for name in re.findall(r"\w+", text):
        if name in imports.INSTEAD and name != "xlrd":
            return f"'{name}' is not available and cannot be installed; {imports.INSTEAD[name]}"
    cause = re.split(r"\s+(?:Use pip|Ensure that)", text)[0].rstrip(".")
    return f"{cause}. It cannot be installed here."


def describe(error: BaseException, source: str, variables: Mapping[str, object]) -> str:
    """The traceback, with the exceptions that led to this one."""
    text = "\n".join(_chain(error, source.split("\n"), set())) + _hint(error, variables) + "\n"
    if len(text) > MAX_TRACEBACK_CHARS:
        text = "...\n" + text[4 - MAX_TRACEBACK_CHARS :]
    return frames.well_formed(text)


def _chain(error: BaseException, lines: list[str], seen: set[int]) -> Iterator[str]:
    seen.add(id(error))
    earlier, link = error.__cause__, "The exception above was the direct cause of this one:"
    if earlier is None and not error.__suppress_context__:
        earlier, link = error.__context__, "While the exception above was handled, another came:"
    related = [] if earlier is None else [(earlier, link)]
    if isinstance(error, BaseExceptionGroup):
        related += [(part, "The exception above is part of a group:") for part in error.exceptions]
    for other, link in related:
        if id(other) not in seen and len(seen) < _MAX_CHAIN:
            yield from _chain(other, lines, seen)
            yield f"\n{link}\n"
    yield "Traceback (most recent call last):"
    yield from _frames(error, lines)
    yield headline(error)
    yield from (note for note in getattr(error, "__notes__", ()) if isinstance(note, str))


def _frames(error: BaseException, lines: list[str]) -> Iterator[str]:
    places = (
        (number, frame.f_code.co_name)
        for frame, number in traceback.walk_tb(error.__traceback__)
        if frame.f_code.co_filename == rules.FILENAME and 0 < (number or 0) <= len(lines)
    )
    for (number, name), repeats in itertools.groupby(places):
        count = sum(1 for _ in repeats)
        entry = (
            f'  File "{rules.FILENAME}", line {number}, in {name}\n    {lines[number - 1].strip()}'
        )
        yield from [entry] * min(count, _REPEATS_SHOWN)
        if count > _REPEATS_SHOWN:
            yield f"  [Previous line repeated {count - _REPEATS_SHOWN} more times]"


def _hint(error: BaseException, variables: Mapping[str, object]) -> str:
    if not isinstance(error, NameError | AttributeError) or not isinstance(error.name, str):
        return ""
    if isinstance(error, NameError) and error.name in imports.ALL:
        return f"\nAdd `import {error.name}`."
    if isinstance(error, NameError) and error.name in _USUAL_ALIASES:
        return f"\nAdd `import {_USUAL_ALIASES[error.name]} as {error.name}`."
    known = variables if isinstance(error, NameError) else dir(error.obj)
    names = [name for name in itertools.islice(known, 1000) if not name.startswith("_")]
    close = difflib.get_close_matches(error.name, names, 1)
    return f"\nDid you mean '{close[0]}'?" if close else ""
