"""What the pool needs of a backend, and of the sandboxes that it makes."""

from collections.abc import Mapping
from typing import Protocol

from homeiq_executor.sandbox.link import Link
from homeiq_executor.schemas import Isolation


class StartError(Exception):
    """A sandbox could not be made. The message is for the operator, not for callers."""


class Sandbox(Protocol):
    @property
    def link(self) -> Link: ...

    async def destroy(self) -> None:
        """End it, and return once its processes are gone. Never raises."""


class Backend(Protocol):
    @property
    def isolation(self) -> Isolation: ...

    @property
    def versions(self) -> Mapping[str, str]: ...

    @property
    def snapshot_age(self) -> float | None: ...

    async def open(self) -> None:
        """Do what is done once, or raise `SetupError`."""

    async def start(self) -> Sandbox:
        """Return a new sandbox whose agent has answered. A failed start leaves nothing behind."""

    async def close(self) -> None: ...
