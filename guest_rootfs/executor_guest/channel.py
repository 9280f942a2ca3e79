"""The guest's end of the connection to the host."""

# Imported by name, so that code which mocks `os.write` at the full level still reaches the host.
from os import read, write
from select import select

from executor_protocol import frames
from executor_protocol.messages import FromGuest, FromHost


class Channel:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._decoder = frames.Decoder()

    def connect(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def send(self, message: FromGuest) -> None:
        rest = memoryview(frames.encode(message))
        while rest:
            rest = rest[write(self._descriptor, rest) :]

    def receive(self) -> FromHost:
        """Wait for the next message. Raises EOFError once the host has hung up."""
        while (frame := self._decoder.next_frame()) is None:
            self._read()
        return frames.parse_from_host(frame)

    def poll(self, timeout: float | None) -> FromHost | None:
        """The next message, or None if the host stays silent for `timeout` seconds."""
        while (frame := self._decoder.next_frame()) is None:
            if not select([self._descriptor], [], [], timeout)[0]:
                return None
            self._read()
        return frames.parse_from_host(frame)

    def wait_for_hang_up(self) -> None:
        """Wait until the host closes the connection. Exiting sooner could lose the last message."""
        while read(self._descriptor, 65536):
            pass

    def _read(self) -> None:
        data = read(self._descriptor, 65536)
        if not data:
            raise EOFError
        self._decoder.feed(data)
