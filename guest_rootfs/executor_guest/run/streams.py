"""Standard output and error. Text leaves for the host as it is written, so a kill loses none."""

import codecs
import contextlib
import io
import sys
from collections.abc import Callable, Iterable
from typing import Any

from executor_guest.channel import Channel
from executor_guest.policy import rules
from executor_guest.run.failures import headline
from executor_protocol import frames
from executor_protocol.messages import Output


class _Buffer(io.BufferedIOBase):
    """`sys.stdout.buffer`. A reply holds text, so bytes that are not UTF-8 become U+FFFD."""

    def __init__(self, stream: "Stream") -> None:
        self._stream = stream
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.is_wrapped = False

    def writable(self) -> bool:
        self.is_wrapped = True  # `io.TextIOWrapper` asks this, and then holds text back.
        return True

    def write(self, data: Any) -> int:
        view = memoryview(data)
        self._stream.write(self._decoder.decode(view.tobytes()))
        return view.nbytes

    def close(self) -> None:
        """Write out an unfinished character, and stay open: a discarded wrapper calls this."""
        if self._decoder.getstate()[0]:
            self._stream.write(self._decoder.decode(b"", final=True))


class Stream:
    encoding, errors, closed = "utf-8", "replace", False

    def __init__(self, channel: Channel, name: str, max_bytes: int) -> None:
        self._channel = channel
        self._name = name
        self._left = max_bytes
        self._parts: list[str] = []
        self.gathering = False
        self.name = f"<{name}>"
        self.buffer = _Buffer(self)

    def isatty(self) -> bool:
        return False

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")

    def close(self) -> None:
        """Stay open, for the agent's own warnings."""

    def detach(self) -> _Buffer:
        return self.buffer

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


def flush_all(ours: Iterable[Stream]) -> None:
    """Flush a buffered wrapper that the code put round a stream, as CPython does at its exit."""
    for stream in (sys.stdout, sys.stderr):
        if type(stream) is io.TextIOWrapper:
            with contextlib.suppress(Exception):  # The code may have closed it.
                stream.flush()
    for own in ours:
        own.buffer.close()


def display(file_for: Callable[[object], str | None] | None, *values: Any) -> None:
    """The notebook's `display`: a picture comes back as a file, and anything else is printed."""
    pandas: Any = sys.modules.get("pandas")
    for value in values:
        if pandas and isinstance(value, pandas.DataFrame):  # `print` would leave out columns.
            print(value.to_string(max_rows=60, min_rows=10, show_dimensions="truncate"))
        elif type(value).__module__ == "pandas.io.formats.style":
            print(value.to_string(), end="")
        elif not (file_for and file_for(value)):
            print(value)


def gathering_print(stdout: Stream) -> Callable[..., None]:
    """Return a `print` that sends one frame, and not one for each argument and separator."""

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
