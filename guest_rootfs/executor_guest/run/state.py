"""A saved program's global `state`, which the next run must get back unchanged, and `wake`."""

import contextlib
import signal
import time
from datetime import datetime, timedelta
from typing import Any

from executor_guest.channel import Channel
from executor_guest.run import results
from executor_protocol import frames
from executor_protocol.limits import MAX_STATE_BYTES, MAX_WAKE_TIME
from executor_protocol.messages import Run, State

_TIMERS = {signal.SIGALRM: signal.ITIMER_REAL, signal.SIGPROF: signal.ITIMER_PROF}


class ProgramState:
    """Sends the state to the host: at the end of a good run, and as the code goes on after a write.

    A run that has written keeps its state however it ends, or the next run would write again.
    """

    def __init__(self, channel: Channel, variables: dict[str, Any], run: Run) -> None:
        assert run.state
        self._channel = channel
        self._variables = variables
        self._latest = State(None, run.state.encode())
        self._wake: float | None = None
        self._has_written = False

        def wake(time: object) -> None:
            self._wake = 0.0 if time is None else _unix_time(time)

        if run.trigger:
            variables["trigger"] = frames.load(run.trigger.encode())
        if run.may_wake:
            variables["wake"] = wake

    def send(self) -> None:
        """Raises `ResultError` if the state cannot be saved as it is."""
        self._send(_to_json(self._variables.get("state")))

    def before_write(self) -> None:
        self._has_written = True
        for number in _TIMERS:
            signal.signal(number, self._send_and_time_out)

    def send_if_written(self) -> None:
        """Send as much as can be saved. A key whose value cannot be saved keeps its last value."""
        if not self._has_written:
            return
        try:
            self.send()
        except Exception:
            with contextlib.suppress(Exception):
                self._send(_to_json(self._savable()))

    def _savable(self) -> dict[str, Any]:
        state = self._variables["state"]
        latest = frames.load(self._latest.value)
        kept = {key: value for key, value in latest.items() if key in state}
        room = MAX_STATE_BYTES - len(frames.dump(kept))
        for key, value in state.items():
            with contextlib.suppress(Exception):
                earlier = len(frames.dump({key: kept[key]})) if key in kept else 0
                if (more := len(_to_json({key: value})) - earlier) <= room:
                    kept[key], room = value, room - more
        return kept

    def _send(self, encoded: bytes) -> None:
        if (message := State(self._wake, encoded)) != self._latest:
            self._channel.send(message)
            self._latest = message

    def _send_and_time_out(self, number: int, _frame: object) -> None:
        """Afterwards the same timer kills the process, so that PID 1 reports the right limit."""
        self.send_if_written()
        signal.signal(number, signal.SIG_DFL)
        signal.setitimer(_TIMERS[signal.Signals(number)], 1e-6)
        while True:
            pass


def _unix_time(when: object) -> float:
    if isinstance(when, timedelta):
        seconds = time.time() + when.total_seconds()
    elif isinstance(when, datetime):
        seconds = datetime.timestamp(when)  # pandas' own method would take a naive time for UTC.
    else:
        raise TypeError(f"wake() takes a datetime, a timedelta or None, and not {when!r:.50}")
    if not 0 < seconds < MAX_WAKE_TIME:
        raise ValueError(f"wake() cannot wait for {when}")
    return seconds


def _to_json(state: object) -> bytes:
    """Raises `ResultError`. A result may turn a date into text, but a state may not."""
    if not isinstance(state, dict):
        raise results.ResultError("`state` must stay a dict")
    try:
        encoded = results.to_json(state, MAX_STATE_BYTES)
    except results.TooLarge:
        raise results.ResultError(f"it is over {MAX_STATE_BYTES} bytes; keep less") from None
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
