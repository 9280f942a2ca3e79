"""For a controller started as root: hand root to a launcher of its own, and give it up."""

import contextlib
import json
import os
import stat
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from homeiq_executor.errors import SetupError
from homeiq_executor.sandbox.firecracker import host, linux
from homeiq_executor.settings import Settings


@contextlib.contextmanager
def launcher_socket(settings: Settings) -> Iterator[Path]:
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
        env={name: os.environ[name] for name in ("PYTHONPATH",) if name in os.environ},
        start_new_session=True,
    ) as launcher:
        line = launcher.stdout.readline() if launcher.stdout else b""
        report = json.loads(line or '{"error": "The launcher ended before it listened."}')
        if "error" in report:
            raise SetupError(report["error"])
        become(report["uid"])
        yield Path(report["socket"])


def _launcher_command(settings: Settings) -> list[str]:
    return [
        *(sys.executable, "-P", "-m", "homeiq_executor.sandbox.firecracker.launcher"),
        *("--images", str(settings.images.absolute())),
        *("--memory-mb", str(settings.max_memory_mb)),
        *("--slots", str(settings.max_sandboxes)),
        "--until-eof",
        *(["--allow-unsupported"] if settings.allow_unsupported_firecracker else []),
    ]


def become(uid: int) -> None:
    _keep_importable()
    os.setgroups([])
    os.setresgid(uid, uid, uid)
    os.setresuid(uid, uid, uid)
    linux.forbid_new_privileges()


def _keep_importable() -> None:
    """Keep imports working where Python or the checkout sits in a closed home folder.

    In a mount namespace of our own, each closed folder is covered by an empty one that holds
    only the import paths. The rest of that home stays out of reach.
    """
    paths = sorted({Path(entry).resolve() for entry in sys.path if entry and Path(entry).is_dir()})
    closed = {path: folder for path in paths if (folder := _first_closed(path))}
    if not closed:
        return
    linux.unshare(linux.CLONE_NEWNS)
    linux.mount("", Path("/"), "", linux.MS_REC | linux.MS_SLAVE)
    sources = {path: os.open(path, os.O_PATH) for path in closed}
    for folder in set(closed.values()):
        linux.mount("tmpfs", folder, "tmpfs", linux.MS_NOSUID, "mode=755,size=1m")
    umask = os.umask(0o022)
    for path, source in sources.items():
        path.mkdir(parents=True, exist_ok=True)
        linux.mount(f"/proc/self/fd/{source}", path, "", linux.MS_BIND | linux.MS_REC)
        os.close(source)
    os.umask(umask)


def _first_closed(path: Path) -> Path | None:
    closed = (
        folder for folder in reversed(path.parents) if not folder.stat().st_mode & stat.S_IXOTH
    )
    return next(closed, None)
