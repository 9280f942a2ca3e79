"""A context's bounds, and a way to check one without building it as objects."""

from typing import NamedTuple

import msgspec

from executor_protocol import nesting

MAX_DEPTH = 32
MAX_CONTAINERS = 200_000
_MEMBERS = msgspec.json.Decoder(dict[str, msgspec.Raw])  # It checks each value, and builds none.
_BLOCK = 2048  # A number that is too long for Python's int, at 4300 digits, fills one of these.


class Parts(NamedTuple):
    context: bytes  # As it was sent
    rest: bytes  # The request, with null for each of the context's values


def take_apart(body: bytes | bytearray, max_bytes: int) -> Parts | None:
    """None unless the body is standard JSON, with a context that is within every bound.

    Any other body is left to the full parser, which accepts more, and explains what it refuses.
    """
    try:
        fields = _MEMBERS.decode(body)
        context = bytes(fields.get("context", b""))
        if len(context) > max_bytes:
            return None
        keys = dict.fromkeys(_MEMBERS.decode(context))
        if not context.isascii():
            context.decode()
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
    depth, containers = nesting.measure(context, most_containers=MAX_CONTAINERS)
    if depth > MAX_DEPTH or containers > MAX_CONTAINERS:
        return None
    if any(context[at : at + _BLOCK].isdigit() for at in range(0, len(context), _BLOCK)):
        return None
    return Parts(context, msgspec.json.encode({**fields, "context": keys}))
