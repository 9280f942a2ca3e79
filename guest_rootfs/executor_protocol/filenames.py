"""Which names a file may have, going in or coming out."""

import re

MAX_NAME_BYTES = 255
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_SURROGATE = re.compile("[\ud800-\udfff]")


def name_problem(name: str) -> str | None:
    """Why this cannot be the name of one file in a folder, if it cannot."""
    if name in ("", ".", ".."):
        return "a file's name cannot be empty, '.' or '..'"
    if "/" in name or "\\" in name:
        return "a file's name cannot hold / or \\"
    if _CONTROL.search(name) or _SURROGATE.search(name):
        return "a file's name cannot hold a control character or invalid Unicode"
    if len(name.encode()) > MAX_NAME_BYTES:
        return f"a file's name cannot be over {MAX_NAME_BYTES} bytes"
    return None


def path_problem(path: str) -> str | None:
    """The same for a file that comes out, which may be in a folder that the code made."""
    if len(path) > MAX_NAME_BYTES:
        return f"a file's path cannot be over {MAX_NAME_BYTES} characters"
    return next(filter(None, map(name_problem, path.split("/"))), None)


def printable(name: str) -> str:
    """A name that is safe to show, for a file that was left out."""
    return _SURROGATE.sub("\ufffd", _CONTROL.sub("\ufffd", name[:MAX_NAME_BYTES]))
