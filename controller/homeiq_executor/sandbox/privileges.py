"""Gives up root, for a controller that was started by hand with it."""

import os
import pwd
import re
import stat
import sys
from pathlib import Path

from homeiq_executor.errors import SetupError
from homeiq_launcher import linux

_STORE_FILE = re.compile(r"(runs|programs)\.db(\.new)?(-wal|-shm|-journal)?")


def become(uid: int, state: Path | None = None) -> None:
    """Also give that user the store in the folder `state`. The uid can differ between starts."""
    imports = [Path(entry).resolve() for entry in [*sys.path, sys.base_prefix] if entry]
    if state:
        _hand_over(state, uid)
    _keep_reachable(sorted({path for path in [*imports, state] if path and path.is_dir()}))
    os.setgroups([])
    os.setresgid(uid, uid, uid)
    os.setresuid(uid, uid, uid)
    linux.forbid_new_privileges()


def _hand_over(folder: Path, uid: int) -> None:
    """Give away the folder and the store's own files, and nothing else that lies there.

    Links are left alone: the folder's last owner could have pointed one at a file of root's.
    """
    status = folder.stat()
    if status.st_mode & 0o077 and any(user.pw_uid == status.st_uid for user in pwd.getpwall()):
        raise SetupError(
            f"STATE_DIR {folder} holds the store among other things, so the service will not take "
            "it over. Move runs.db* and programs.db* into a folder of their own, and name that."
        )
    try:
        for path in folder.iterdir():
            status = path.lstat()
            is_plain_file = stat.S_ISREG(status.st_mode) and status.st_nlink == 1
            if is_plain_file and _STORE_FILE.fullmatch(path.name):
                os.lchown(path, uid, uid)
        os.chown(folder, uid, uid)
    except OSError as error:
        raise SetupError(f"STATE_DIR {folder} cannot be used: {error.strerror}.") from None


def _keep_reachable(paths: list[Path]) -> None:
    """Keep these folders within reach where they sit in a closed one, such as root's home.

    In a mount namespace of our own, each closed folder is covered by an empty one that holds
    only these paths. The rest of that home stays out of reach.
    """
    closed = {path: folder for path in paths if (folder := _first_closed(path))}
    if not closed:
        return
    linux.own_mounts()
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
