"""STATE_DIR: which folder holds the databases, and the lock that gives it to one service."""

import contextlib
import errno
import fcntl
import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path

from homeiq_executor.errors import SetupError

log = logging.getLogger(__name__)

DATABASES = ("programs.db", "runs.db")
SUBFOLDER = "homeiq-executor-state"


def located(state_dir: Path) -> Path:
    """Return STATE_DIR, or our subfolder of it. Nothing is changed. Raises OSError.

    A store stays where it is, whatever is put beside it. A new store goes into the subfolder
    unless STATE_DIR is empty, so that a folder such as a home keeps its owner and mode.
    """
    outer = state_dir.expanduser().resolve()
    inner = outer / SUBFOLDER
    if _holds_a_store(inner) or (_names(outer) and not _holds_a_store(outer)):
        return inner
    return outer


@contextlib.contextmanager
def claimed(state_dir: Path | None) -> Iterator[Path | None]:
    """Make and lock the folder, and yield its real path. Enter this before giving up root."""
    if state_dir is None:
        yield None
        return
    with contextlib.ExitStack() as stack:
        try:
            folder = located(state_dir)
            folder.mkdir(0o700, parents=True, exist_ok=True)
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            only_ours = all(name.startswith(DATABASES) for name in _names(folder))
            if only_ours and folder.stat().st_mode & 0o077:
                folder.chmod(0o700)
            if not os.access(folder, os.W_OK):
                raise OSError(errno.EROFS, "it is read-only")
        except BlockingIOError:
            raise SetupError(
                f"Another homeiq-executor uses STATE_DIR {state_dir}. Stop it, or give each its "
                "own folder."
            ) from None
        except OSError as error:
            cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
            raise SetupError(
                f"STATE_DIR {state_dir} cannot be used: {cause}. Name a folder that this user "
                "can write, or may make."
            ) from None
        for name in DATABASES:
            if folder.name == SUBFOLDER and os.path.exists(folder.parent / name):
                log.warning("%s is ignored: the store is in %s", folder.parent / name, folder)
        yield folder


def _names(folder: Path) -> set[str]:
    return set(os.listdir(folder)) - {"lost+found"} if folder.is_dir() else set()


def _holds_a_store(folder: Path) -> bool:
    """A damaged file that was set aside does not count, since the owner may have moved it here."""
    return any(re.fullmatch(r"(runs|programs)\.db(\.new)?", name) for name in _names(folder))
