"""A service that lasts for one command, in a clone whose own service is not running.

It fires no trigger: listing the programs must not act on the house.
"""

import contextlib
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from urllib.parse import urlsplit

from homeiq_executor.errors import SetupError
from homeiq_executor.settings import (
    CLONE_STATE_DIR,
    DEPLOYED_FILE,
    ENV_FILE,
    Settings,
    load_settings,
)

_SERVE = (sys.executable, "-P", "-m", "homeiq_executor", "serve", "--no-triggers")
# Stops the service when its input closes, and so when this process ends, however that ends.
_UNTIL_EOF = 'exec 3<&0; (read -r _ <&3; kill $$) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-'


@contextlib.contextmanager
def unless_served(url: str | None) -> Iterator[None]:
    """Serve this folder's programs during the block, if no other service does."""
    settings = load_settings()
    if url or not _is_needed(settings):
        yield
        return
    for name in {"EXECUTOR_API_TOKEN", "ADMIN_TOKEN"} - settings.secrets.keys():
        os.environ[name] = secrets.token_urlsafe(32)
    state = settings.state_dir or CLONE_STATE_DIR
    # Firecracker needs root and built images, so it is used only if ISOLATION names it.
    isolation = settings.isolation if "isolation" in settings.model_fields_set else "local"
    if state.exists() and not os.access(state, os.R_OK):
        raise SetupError(f"{state} is another user's since it was served as root. Use scripts/run.")
    chosen = {"STATE_DIR": str(state), "ISOLATION": isolation, "LOG_LEVEL": "ERROR"}
    alone = dict.fromkeys(("POOL_SIZE", "PACKAGES_POOL_SIZE", "DRAIN_SECONDS"), "0")
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            ["sh", "-c", _UNTIL_EOF, "sh", *_SERVE],
            env=os.environ | chosen | alone | {"SERVICE_HOST": _own_host(settings)},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=log,
            start_new_session=True,
        ) as service,
    ):
        while not _listens(settings):
            if service.poll() is not None:
                log.seek(0)
                raise SetupError(log.read().strip().removeprefix("homeiq-executor: "))
            time.sleep(0.05)
        print(
            f"[No service is running, so this command has its own, with ISOLATION={isolation}. "
            "Programs run by themselves under scripts/run, or after scripts/deploy]",
            file=sys.stderr,
        )
        yield


def _is_needed(settings: Settings) -> bool:
    in_a_clone = ENV_FILE.is_file() or CLONE_STATE_DIR.is_dir() or os.path.isfile("scripts/run")
    elsewhere = DEPLOYED_FILE.exists() or settings.launcher_socket or not settings.service_port
    here = settings.on_loopback or settings.service_host in ("0.0.0.0", "::")
    return in_a_clone and here and not elsewhere and not _listens(settings)


def _own_host(settings: Settings) -> str:
    return str(urlsplit(settings.own_url).hostname)


def _listens(settings: Settings) -> bool:
    try:
        socket.create_connection((_own_host(settings), settings.service_port), 5).close()
    except OSError:
        return False
    return True
