"""A saved program's global `state`, which the next run must get back unchanged."""

from typing import Any

from executor_guest.run import results
from executor_protocol import frames
from executor_protocol.limits import MAX_STATE_BYTES


def to_json(state: object) -> bytes:
    """Raises `ResultError`. A result may turn a date into text, but a state may not."""
    if not isinstance(state, dict):
        raise results.ResultError("`state` must stay a dict")
    try:
        encoded = results.to_json(state, MAX_STATE_BYTES)
    except results.ResultError as error:
        if error.args == results.too_large(MAX_STATE_BYTES).args:
            raise results.ResultError(f"it is over {MAX_STATE_BYTES} bytes; keep less") from None
        raise
    _check_same(state, frames.load(encoded), "state")
    return encoded


def _check_same(value: Any, loaded: Any, path: str) -> None:
    if isinstance(value, dict):
        for key, member in value.items():
            if not isinstance(key, str) or key not in loaded:
                raise results.ResultError(f"{path} has the key {key!r:.50}; use text, with str()")
            _check_same(member, loaded[key], f"{path}[{key!r:.50}]")
    elif isinstance(value, list | tuple) and isinstance(loaded, list):
        for index, (item, loaded_item) in enumerate(zip(value, loaded, strict=True)):
            _check_same(item, loaded_item, f"{path}[{index}]")
    elif isinstance(loaded, list | dict) or not _equal(value, loaded):
        raise results.ResultError(
            f"{path} is {value!r:.50}, which JSON would change. Keep only text, finite numbers, "
            "True, False, None, lists and dicts, such as date.isoformat() for a date"
        )


def _equal(value: Any, loaded: Any) -> bool:
    """A numpy number passes, since it comes back as the plain number that it equals."""
    if loaded is None or isinstance(loaded, str):
        return isinstance(value, type(loaded)) and value == loaded
    return bool(value == loaded)
