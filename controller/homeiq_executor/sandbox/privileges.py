"""Gives up root, for a controller that was started by hand with it."""

import os
import stat
import sys
from pathlib import Path

from homeiq_launcher import linux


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
    paths = sorted(
        {
            Path(entry).resolve()
            for entry in [*sys.path, sys.base_prefix]
            if entry and Path(entry).is_dir()
        }
    )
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
