"""STATE_DIR: a private folder that one service uses at a time."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from homeiq_executor.errors import SetupError

_OURS = ("runs.db", "programs.db")


@contextlib.contextmanager
def claimed(state_dir: Path | None) -> Iterator[Path | None]:
    """Make and lock the folder, and yield its real path. Enter this before giving up root."""
    if state_dir is None:
        yield None
        return
    with contextlib.ExitStack() as stack:
        try:
            folder = _private_folder(state_dir.expanduser().resolve())
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SetupError(
                f"Another homeiq-executor uses STATE_DIR {state_dir}. Give each its own folder."
            ) from None
        except OSError as error:
            cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
            raise SetupError(
                f"STATE_DIR {state_dir} cannot be used: {cause}. Name a folder that this user "
                "owns, or may make."
            ) from None
        yield folder


def _private_folder(folder: Path) -> Path:
    """Return a folder of mode 0700 for our files.

    If `folder` holds only other files, as a home folder does, use a subfolder, so that the owner
    and mode of `folder` stay as they are.
    """
    folder.mkdir(0o700, parents=True, exist_ok=True)
    names = set(os.listdir(folder)) - {"lost+found"}
    if names and not any(name.startswith(_OURS) for name in names):
        folder /= "homeiq-executor-state"
        folder.mkdir(0o700, exist_ok=True)
    if folder.stat().st_mode & 0o077:
        folder.chmod(0o700)
    return folder
