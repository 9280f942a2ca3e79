"""A sandbox's console: drained as it comes, with only the tail kept to explain a failed start."""

import asyncio
import os
import re

_KEPT_BYTES = 2048
_UNPRINTABLE = re.compile(r"[^\n -~]")


class Console:
    def __init__(self, descriptor: int) -> None:
        """Take over the reading end of a pipe."""
        self._descriptor = descriptor
        self._tail = b""
        self.ended = False
        os.set_blocking(descriptor, False)
        asyncio.get_running_loop().add_reader(descriptor, self._drain)

    def explain(self, cause: str) -> str:
        if not self.ended:
            self._drain()
        tail = _UNPRINTABLE.sub("", self._tail.decode("latin-1")).strip()
        return f"{cause}. Its console ends:\n{tail}" if tail else cause

    def close(self) -> None:
        if not self.ended:
            self.ended = True
            asyncio.get_running_loop().remove_reader(self._descriptor)
            os.close(self._descriptor)

    def _drain(self) -> None:
        try:
            data = os.read(self._descriptor, 65536)
        except BlockingIOError:
            return
        self._tail = (self._tail + data)[-_KEPT_BYTES:]
        if not data:
            self.close()
