"""Lets code open a file by either Unicode spelling of its name.

A Mac saves `ü` as `u` and a combining mark (NFD), and everyone types it as one character (NFC).
Linux takes the two for different names.
"""

import builtins
import functools
import io
import os
import sys
import unicodedata
from collections.abc import Callable, Collection
from typing import Any


def names_on_disk(names: Collection[str], source: str) -> dict[str, str]:
    """Give each received file the usual spelling, so that listings and patterns match it.

    A name stays as it was sent if the code spells it that way, or if another file has the other.
    """
    chosen: dict[str, str] = {}
    for name in names:
        usual = unicodedata.normalize("NFC", name)
        keep = name in source or usual in names or usual in chosen.values()
        chosen[name] = name if keep else usual
    return chosen


def accept_either() -> None:
    """Wrap the functions through which the standard library and the packages find a file."""
    builtins.open = io.open = _respelling(io.open)
    os.stat = _respelling(os.stat)
    for functions in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        functions.add(os.stat)  # `shutil` looks it up in these.
    if sqlite3 := sys.modules.get("sqlite3"):  # It would make an empty database in silence.
        vars(sqlite3)["connect"] = _respelling(sqlite3.connect)


def _respelling(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def respelt(*args: Any, **kwargs: Any) -> Any:
        if args and isinstance(args[0], str | os.PathLike) and kwargs.get("dir_fd") is None:
            args = _existing(args[0]), *args[1:]
        return function(*args, **kwargs)

    return staticmethod(respelt)  # Like a builtin, it must not bind when a class keeps it.


def _existing(path: Any) -> Any:
    text = os.fspath(path)
    if isinstance(text, bytes) or text.isascii() or os.access(text, os.F_OK):
        return path
    spellings = (unicodedata.normalize(form, text) for form in ("NFC", "NFD"))
    return next((other for other in spellings if os.access(other, os.F_OK)), path)
