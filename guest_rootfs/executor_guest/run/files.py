"""The working folder: the caller's files go in, and what is new or changed comes out."""

import contextlib
import errno
import io
import os
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from os import stat
from pathlib import Path
from typing import Any

from executor_guest.channel import Channel
from executor_guest.run import spelling
from executor_guest.run.failures import headline
from executor_protocol import filenames, frames
from executor_protocol.limits import CHUNK_BYTES, Limits
from executor_protocol.messages import Data, File
from executor_protocol.templates import FOLDER, FOLDER_ENTRIES


def guarded_open(file: Any, *args: Any, **kwargs: Any) -> Any:
    """`open` for paths alone: a number could name the connection to the host."""
    if len(args) > 5 or kwargs.get("opener"):
        raise TypeError("open() takes no opener here")
    return open(os.fspath(file), *args, **kwargs)


def explain(error: BaseException, folder_mib: int) -> str:
    """What to add to an error that the folder's bounds have caused."""
    number = error.errno if folder_mib and isinstance(error, OSError) else None
    if number in (errno.ENOSPC, errno.EFBIG):
        return (
            f"; the working folder is full: it holds {folder_mib} MiB (twice MAX_FILES_BYTES) "
            f"and {FOLDER_ENTRIES - 1} files"
        )
    if number in (errno.ENOENT, errno.EROFS, errno.EACCES):
        names = ", ".join(map(repr, sorted(os.listdir(FOLDER))[:20])) or "nothing"
        return frames.well_formed(f"; use plain names in the working folder, which holds {names}")
    return ""


class Folder:
    def __init__(self, channel: Channel, limits: Limits) -> None:
        self._channel = channel
        self._limits = limits
        # By the name on disk: the name that the caller gave, the size and the checksum
        self._received: dict[str, tuple[str, int, int]] = {}
        self._size_when_empty = stat(FOLDER).st_size if limits.folder_mib else 0

    def receive(self, sizes: Mapping[str, int], source: str) -> None:
        if not sizes:
            return
        for name, on_disk in spelling.names_on_disk(sizes, source).items():
            checksum = 0
            if "/" in name:  # An earlier run's file, through `files_from`
                os.makedirs(os.path.dirname(on_disk), exist_ok=True)
            with open(on_disk, "wb") as file:
                while file.tell() < sizes[name]:
                    chunk = frames.expect(self._channel.receive(), Data).chunk
                    file.write(chunk)
                    checksum = zlib.crc32(chunk, checksum)
            self._received[on_disk] = name, sizes[name], checksum
        spelling.accept_either()

    def is_empty(self) -> bool:
        """On a tmpfs a folder's size counts its entries, and that is quicker than a listing."""
        return stat(FOLDER).st_size == self._size_when_empty

    def send_changes(
        self, pictures: Iterable[tuple[str, bytes | Exception]], saved_pictures: Collection[str]
    ) -> None:
        """List every file before any content, so that the host knows how much is to come.

        The limits cut from the end, so the order is: figures, the top folder's files, the rest.
        """
        limits = self._limits
        changed = sorted(self._changed(), key=lambda file: ("/" in file[0], file[0]))
        saved = [file for file in changed if str(file[1]) in saved_pictures]
        others = [file for file in changed if str(file[1]) not in saved_pictures]
        sent: list[Path | bytes] = []
        room = limits.max_files_bytes
        for name, source in [*saved, *pictures, *others][: 2 * FOLDER_ENTRIES]:
            if isinstance(source, Exception):
                self._omit(name, 0, f"it could not be made: {headline(source)}")
                continue
            if isinstance(source, Path) and source.is_symlink():
                self._omit(name, 0, "it is a symbolic link; copy the file instead")
                continue
            size = len(source) if isinstance(source, bytes) else source.stat().st_size
            if problem := filenames.path_problem(name):
                self._omit(name, size, problem)
            elif len(sent) == limits.max_files:
                self._omit(name, size, f"the limit is {limits.max_files} files (MAX_FILES)")
            elif size > room:
                limit = f"{limits.max_files_bytes} bytes in all (MAX_FILES_BYTES)"
                self._omit(name, size, f"the limit is {limit}")
            else:
                self._channel.send(File(name, size))
                sent.append(source)
                room -= size
        for source in sent:
            for chunk in _chunks(source):
                self._channel.send(Data(chunk))

    def _omit(self, name: str, size: int, reason: str) -> None:
        self._channel.send(File(filenames.printable(name), size, reason))

    def _changed(self) -> Iterator[tuple[str, Path]]:
        found = dict(_walk(Path(FOLDER)))
        for name, path in found.items():
            as_sent, size, checksum = self._received.get(name, (name, -1, 0))
            if path.is_symlink() or size != path.stat().st_size or checksum != _checksum(path):
                yield (name if as_sent in found else as_sent), path


def _walk(top: Path) -> Iterator[tuple[str, Path]]:
    pending = [top]
    while pending:
        for path in pending.pop().iterdir():
            with contextlib.suppress(OSError):  # A path too long to name
                if not (is_link := path.is_symlink()):
                    path.chmod(0o700)  # The code may have taken its own permissions away.
                if not is_link and path.is_dir():
                    pending.append(path)
                else:
                    yield str(path.relative_to(top)), path


def _chunks(source: Path | bytes) -> Iterator[bytes]:
    with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
        yield from iter(lambda: file.read(CHUNK_BYTES), b"")


def _checksum(path: Path) -> int:
    checksum = 0
    for chunk in _chunks(path):
        checksum = zlib.crc32(chunk, checksum)
    return checksum
