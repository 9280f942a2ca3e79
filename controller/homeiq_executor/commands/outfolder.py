"""Writes a reply's files into the folder that --out names, and nowhere else."""

import contextlib
import os
import secrets
from pathlib import Path

from executor_protocol import filenames
from homeiq_executor.schemas import OutputFile


def save(file: OutputFile, folder: Path) -> None:
    """Write the file atomically, replacing any of the same name and following no symlink.

    Raises OSError or ValueError.
    """
    if problem := filenames.path_problem(file.name):  # A service at --url could send anything.
        raise ValueError(problem)
    *subfolders, name = file.name.split("/")
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, here := os.open(folder, os.O_DIRECTORY))
        for subfolder in subfolders:
            with contextlib.suppress(FileExistsError):
                os.mkdir(subfolder, dir_fd=here)
            here = os.open(subfolder, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=here)
            stack.callback(os.close, here)
        draft = f".{secrets.token_hex(8)}.part"
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=here)
        try:
            with open(descriptor, "wb") as stream:
                stream.write(file.data)
            os.replace(draft, name, src_dir_fd=here, dst_dir_fd=here)
        except BaseException:
            os.unlink(draft, dir_fd=here)
            raise
