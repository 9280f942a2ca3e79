"""A context's bounds, and a way to check one without building it as objects."""

from typing import NamedTuple

import msgspec

from executor_protocol import nesting

MAX_DEPTH = 32
MAX_CONTAINERS = 200_000
_MEMBERS = msgspec.json.Decoder(dict[str, msgspec.Raw])  # It checks each value, and builds none.
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_TOO_MANY_DIGITS = b"0" * 4301  # For Python's int


class Parts(NamedTuple):
    context: bytes  # As it was sent
    rest: bytes  # The request, with null for each of the context's values


def take_apart(body: bytes | bytearray, max_bytes: int) -> Parts | None:
    """None unless the body is standard JSON, with a context that is within every bound.

    Any other is left to the full parser, which accepts more, and explains what it refuses.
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
    if _TOO_MANY_DIGITS in context.translate(_DIGITS_AS_ZEROS):
        return None
    return Parts(context, msgspec.json.encode({**fields, "context": keys}))
