"""The guest's end of the connection to the host."""

import os
import select

from executor_guest import wire


class Channel:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._decoder = wire.Decoder()

    def send(self, kind: str, /, **fields: object) -> None:
        rest = memoryview(wire.encode(kind, **fields))
        while rest:
            rest = rest[os.write(self._descriptor, rest) :]

    def receive(self) -> wire.Message:
        """Wait for the next message. Raises EOFError once the host has hung up."""
        while (frame := self._decoder.next_frame()) is None:
            self._read()
        return wire.parse_from_host(frame)

    def poll(self, timeout: float | None) -> wire.Message | None:
        """The next message, or None if the host stays silent for `timeout` seconds."""
        while (frame := self._decoder.next_frame()) is None:
            if not select.select([self._descriptor], [], [], timeout)[0]:
                return None
            self._read()
        return wire.parse_from_host(frame)

    def _read(self) -> None:
        data = os.read(self._descriptor, 65536)
        if not data:
            raise EOFError
        self._decoder.feed(data)
