"""A run's time limit. It stands still exactly while the sandbox is frozen."""

import asyncio
import contextlib
from collections.abc import Iterator
from typing import Any

from homeiq_executor.sandbox.base import Sandbox


class Clock:
    def __init__(self, sandbox: Sandbox, seconds: float) -> None:
        self._sandbox = sandbox
        self._now = asyncio.get_running_loop().time
        self._seconds = seconds
        self._zero = self._now()
        self._stopped_at: float | None = None
        self._timeout = asyncio.timeout(seconds)
        self._freezes = self._thaws = 0
        self._over = False

    def used(self) -> float:
        return (self._stopped_at or self._now()) - self._zero

    def left(self) -> float:
        return max(0.0, self._seconds - self.used())

    @property
    def is_running(self) -> bool:
        return not self._over and not self._timeout.expired()

    async def __aenter__(self) -> None:
        """The block raises TimeoutError once the time is used up."""
        await self._timeout.__aenter__()

    async def __aexit__(self, *error: Any) -> None:
        self._over = True
        await self._timeout.__aexit__(*error)

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        """However the block ends, the sandbox and its deadline go on afterwards."""
        try:
            self._change(freezes=1)
            yield
        finally:
            self._change(freezes=-1)

    @contextlib.contextmanager
    def thawed(self) -> Iterator[None]:
        """Let a frozen sandbox run for this block, at the cost of its own time."""
        try:
            self._change(thaws=1)
            yield
        finally:
            self._change(thaws=-1)

    def _change(self, *, freezes: int = 0, thaws: int = 0) -> None:
        self._freezes += freezes
        self._thaws += thaws
        frozen = self._freezes > 0 and self._thaws == 0
        if not self.is_running or frozen == (self._stopped_at is not None):
            return
        if frozen:
            self._sandbox.set_frozen(frozen=True)
            self._stopped_at = self._now()
            self._timeout.reschedule(None)
        else:
            self._zero, self._stopped_at = self._now() - self.used(), None
            self._timeout.reschedule(self._zero + self._seconds)
            self._sandbox.set_frozen(frozen=False)
