"""What the pools need of a backend, of its templates, and of the sandboxes copied from those."""

from collections.abc import Mapping
from typing import Protocol

from executor_protocol.templates import TemplateName
from homeiq_executor.sandbox.link import Link
from homeiq_executor.schemas import Isolation


class StartError(Exception):
    """A sandbox could not be made. The message is for the operator, not for callers."""


class Sandbox(Protocol):
    @property
    def link(self) -> Link: ...

    def set_frozen(self, *, frozen: bool) -> None:
        """While it is frozen its code gets no CPU time, and its death still ends the link."""

    async def destroy(self) -> None:
        """End it, and return once its processes are gone. Never raises."""


class Template(Protocol):
    """The warm process or snapshot from which sandboxes are copied."""

    @property
    def loaded(self) -> bool: ...

    @property
    def snapshot_age(self) -> float | None: ...

    async def load(self) -> None:
        """Start the template, unless it is there and sound."""

    def prestart_process(self) -> None:
        """Begin what can be done for the next `start` without making a sandbox."""

    async def start(self) -> Sandbox:
        """A new sandbox that has said `Ready`. A failed start leaves nothing behind."""


class Backend(Protocol):
    @property
    def isolation(self) -> Isolation: ...

    @property
    def versions(self) -> Mapping[str, str]: ...

    @property
    def templates(self) -> Mapping[TemplateName, Template]:
        """It lacks `packages` if no package is allowed or installed."""

    async def start_for_command(self) -> Sandbox:
        """As `Template.start`, once the lean template is loaded. It takes a `Command`."""

    async def open(self) -> None:
        """Start the lean template, or raise `SetupError`."""

    async def close(self) -> None: ...
