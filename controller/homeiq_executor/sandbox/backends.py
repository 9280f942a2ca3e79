"""Picks the backend that ISOLATION names. There is no falling back from one to the other."""

import contextlib
import itertools
import json
import logging
import os
import platform
import subprocess
from collections.abc import Iterator
from pathlib import Path

import homeiq_launcher
from homeiq_executor.errors import SetupError
from homeiq_executor.sandbox.base import Backend
from homeiq_executor.sandbox.firecracker.backend import FirecrackerBackend
from homeiq_executor.sandbox.local import bubblewrap
from homeiq_executor.sandbox.local.backend import LocalBackend
from homeiq_executor.sandbox.privileges import become
from homeiq_executor.settings import Settings
from homeiq_launcher import host

log = logging.getLogger(__name__)

_LOCAL_UID = 2_099_999_999  # No account has it. The launcher's uids begin just above.


@contextlib.contextmanager
def backend_for(settings: Settings, state: Path | None = None) -> Iterator[Backend]:
    """Enter this outside the event loop. A root process gives up root, and keeps `state`."""
    if platform.system() != "Linux":
        raise SetupError("Only Linux can enforce the sandbox's limits. Use a Linux host or VM.")
    if settings.isolation == "local":
        backend = LocalBackend(settings)
        if state:
            _refuse_if_sandboxes_see(state)
        if os.geteuid() == 0:
            _give_up_root_for_local(backend.bwrap, state)
        yield backend
    else:
        with _launcher_socket(settings, state) as launcher:
            yield FirecrackerBackend(settings, launcher)


def _refuse_if_sandboxes_see(state: Path) -> None:
    options = bubblewrap.view_of_host([], folder=False, programs=True)
    for option, source in itertools.pairwise(options):
        if option == "--ro-bind" and state.is_relative_to(Path(source).resolve()):
            raise SetupError(
                f"STATE_DIR is inside {source}, which ISOLATION=local shows to sandboxes. "
                "Choose a folder elsewhere, such as /var/lib/homeiq-executor."
            )


def _give_up_root_for_local(bwrap: str, state: Path | None) -> None:
    """A child process tries first, since some hosts let only root make namespaces."""
    if (child := os.fork()) == 0:
        try:
            become(_LOCAL_UID)
            os._exit(0 if bubblewrap.works(bwrap) else 1)
        finally:
            os._exit(1)
    if os.waitpid(child, 0)[1] == 0:
        become(_LOCAL_UID, state)
    else:
        log.warning(
            "The controller stays root, since an ordinary user could not read this Python or make "
            "namespaces here. Allow both, or use ISOLATION=firecracker."
        )


@contextlib.contextmanager
def _launcher_socket(settings: Settings, state: Path | None) -> Iterator[Path]:
    """The socket of the launcher to use. Enter this before the process has a second thread."""
    if settings.launcher_socket:
        yield settings.launcher_socket
        return
    if problem := host.problem():
        raise SetupError(f"{problem} {host.OTHERWISE}")
    if os.geteuid() != 0:
        raise SetupError(
            "Firecracker's jailer needs root. Start this with sudo (it gives root up once its "
            "launcher runs), or set LAUNCHER_SOCKET to a launcher that is running."
        )
    with subprocess.Popen(
        _launcher_command(settings),
        stdin=subprocess.PIPE,  # Closes when we end, however we end, and the launcher cleans up.
        stdout=subprocess.PIPE,
        env={},
        start_new_session=True,
    ) as launcher:
        line = launcher.stdout.readline() if launcher.stdout else b""
        report = json.loads(line or '{"error": "The launcher ended before it listened."}')
        if "error" in report:
            raise SetupError(report["error"])
        become(report["uid"], state)
        yield Path(report["socket"])


def _launcher_command(settings: Settings) -> list[str]:
    return [
        *homeiq_launcher.command(),
        *("--images", str(settings.images.absolute())),
        *("--memory-mb", str(settings.max_memory_mb)),
        *("--files-mb", str(settings.files_mib)),
        *("--slots", str(settings.max_sandboxes)),
        "--until-eof",
        *(["--allow-unsupported"] if settings.allow_unsupported_firecracker else []),
    ]
