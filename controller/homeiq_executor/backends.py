"""Picks the backend that ISOLATION names. There is no falling back from one to the other."""

import contextlib
import platform
from collections.abc import Iterator

from homeiq_executor.errors import SetupError
from homeiq_executor.sandbox.base import Backend
from homeiq_executor.sandbox.firecracker.backend import FirecrackerBackend
from homeiq_executor.sandbox.firecracker.privileges import launcher_socket
from homeiq_executor.sandbox.local import LocalBackend
from homeiq_executor.settings import Settings


@contextlib.contextmanager
def backend_for(settings: Settings) -> Iterator[Backend]:
    """Enter this outside the event loop. With Firecracker, a root process gives up root."""
    if platform.system() != "Linux":
        raise SetupError("Only Linux can enforce the sandbox's limits. Use a Linux host or VM.")
    if settings.isolation == "local":
        yield LocalBackend(settings)
    else:
        with launcher_socket(settings) as launcher:
            yield FirecrackerBackend(settings, launcher)
