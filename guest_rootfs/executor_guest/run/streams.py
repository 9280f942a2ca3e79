"""Standard output and error. Text leaves for the host as it is written, so a kill loses none."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

from executor_guest.channel import Channel
from executor_guest.policy import rules
from executor_guest.run.failures import headline
from executor_protocol import frames
from executor_protocol.messages import Output


class Stream:
    encoding, errors, closed = "utf-8", "replace", False

    def __init__(self, channel: Channel, name: str, max_bytes: int) -> None:
        self._channel = channel
        self._name = name
        self._left = max_bytes
        self._parts: list[str] = []
        self.gathering = False

    def isatty(self) -> bool:
        return False

    def reconfigure(self, **_options: object) -> None:
        """Programs call this to get UTF-8, which they have already."""

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def write(self, text: str) -> int:
        if not isinstance(text, str):
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        if self._left >= 0:
            self._parts.append(text[: self._left + 1])
            if not self.gathering:
                self.flush()
        return len(text)

    def flush(self) -> None:
        if not self._parts:
            return
        data = frames.well_formed("".join(self._parts)).encode()
        self._parts.clear()
        if data:
            text = data[: self._left].decode(errors="ignore")
            self._channel.send(Output(self._name, text, cut=len(data) > self._left))
            self._left -= len(data)


def gathering_print(stdout: Stream) -> Callable[..., None]:
    """`print`, which writes each argument and separator apart, made to send one frame."""

    def gathered(*args: Any, **kwargs: Any) -> None:
        stdout.gathering = True
        try:
            print(*args, **kwargs)
        finally:
            stdout.gathering = False
            stdout.flush()

    gathered.__name__ = gathered.__qualname__ = "print"
    return staticmethod(gathered)  # Like the builtin, it must not bind when a class keeps it.


def show_warning(
    message: Warning | str, category: type[Warning], filename: str, line: int, *_rest: object
) -> None:
    place = f"{filename}:{line}: " if filename == rules.FILENAME else ""
    sys.stderr.write(f"{place}{category.__name__}: {message}\n")


def show_unraisable(report: "sys.UnraisableHookArgs") -> None:
    if report.exc_value is not None:
        sys.stderr.write(f"Exception ignored: {headline(report.exc_value)}\n")
