"""The files that go into a run and come out of it, as bytes in memory."""

import base64
import binascii
import mimetypes
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from executor_protocol import filenames, messages
from executor_protocol.frames import ProtocolError
from executor_protocol.limits import MAX_ERROR_CHARS, Limits
from executor_protocol.templates import FOLDER_ENTRIES
from homeiq_executor.errors import Reason, Refused, bad_field
from homeiq_executor.schemas import InputFile, OmittedFile, OutputFile
from homeiq_executor.settings import Settings

# Python's own table, and not the host's, so that every host gives the same answer
_MEDIA_TYPES = mimetypes.MimeTypes().types_map[True] | {
    ".db": "application/vnd.sqlite3",
    ".gz": "application/gzip",
    ".ics": "text/calendar",
    ".jsonl": "application/x-ndjson",
    ".log": "text/plain",
    ".md": "text/markdown",
    ".sqlite": "application/vnd.sqlite3",
    ".toml": "application/toml",
    ".webp": "image/webp",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    ".yaml": "application/yaml",
    ".yml": "application/yaml",
}


def decode_input(files: Sequence[InputFile], settings: Settings) -> dict[str, bytes]:
    """Each file's content, by its name. Raises `Refused`."""
    _check_allowed(len(files), settings)
    contents: dict[str, bytes] = {}
    for position, file in enumerate(files):
        problem = "another file has this name" if file.name in contents else None
        if problem := problem or filenames.name_problem(file.name):
            raise _malformed(position, "name", problem)
        contents[file.name] = _content(position, file)
    _check_size(contents, settings)
    return contents


def merged(
    earlier: dict[str, bytes], sent: dict[str, bytes], settings: Settings
) -> dict[str, bytes]:
    """An earlier run's files, and those of this request, which win where a name is the same."""
    _check_allowed(len(earlier), settings)
    both = {
        name: data for name, data in earlier.items() if name.partition("/")[0] not in sent
    } | sent
    _check_size(both, settings)
    return both


def _check_allowed(count: int, settings: Settings) -> None:
    if count and not settings.folder_mib:
        raise Refused(
            Reason.INVALID,
            "Files are not permitted, since ALLOWED_IMPORTS is strict: pass data in `context`",
        )
    if count > settings.max_files:
        limit = f"limit is {settings.max_files} (MAX_FILES)"
        raise Refused(Reason.TOO_LARGE, f"There are {count} files; {limit}")


def _check_size(contents: dict[str, bytes], settings: Settings) -> None:
    if (size := sum(map(len, contents.values()))) > settings.max_files_bytes:
        limit = f"limit is {settings.max_files_bytes:d} bytes (MAX_FILES_BYTES)"
        raise Refused(Reason.TOO_LARGE, f"The files are {size} bytes; {limit}")


def _content(position: int, file: InputFile) -> bytes:
    try:
        if file.text is not None and file.content is None:
            return file.text.encode()
        if file.content is not None and file.text is None:
            # The `base64` command breaks its lines.
            return binascii.a2b_base64("".join(file.content.split()), strict_mode=True)
    except ValueError:
        if file.text is not None:
            raise _malformed(position, "text", "it holds a lone surrogate") from None
        raise _malformed(position, "content", "it is not Base64; send text as `text`") from None
    raise _malformed(position, "content", "a file needs either `text`, or `content` in Base64")


def _malformed(position: int, name: str, problem: str) -> Refused:
    return bad_field(["files", position, name], problem)


@dataclass
class File:
    """A file that the code made."""

    name: str
    size: int
    data: bytearray = field(default_factory=bytearray)
    url: str | None = None  # Its link, if it is kept

    @property
    def media_type(self) -> str:
        _, dot, extension = self.name.rpartition(".")
        return _MEDIA_TYPES.get(dot + extension.lower(), "application/octet-stream")

    def to_schema(self, *, with_content: bool = True) -> OutputFile:
        content = base64.b64encode(self.data).decode() if with_content else ""
        return OutputFile(
            name=self.name,
            media_type=self.media_type,
            size=self.size,
            url=self.url,
            content=content,
        )

    def base64_pieces(self) -> Iterator[bytes]:
        step = 3 * 2**16
        for start in range(0, self.size, step):
            yield base64.b64encode(memoryview(self.data)[start : start + step])


class Collector:
    """Takes a guest's files, and checks every name, count and size itself."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._started = False
        self.files: list[File] = []
        self.omitted: list[OmittedFile] = []
        self.total_bytes = 0

    @property
    def complete(self) -> bool:
        return all(len(file.data) == file.size for file in self.files)

    def results(self) -> tuple[list[File], list[OmittedFile]]:
        """The whole files, and those that were left out or that the run's end cut short."""
        whole = [file for file in self.files if len(file.data) == file.size]
        cut = [
            OmittedFile(name=file.name, size=file.size, reason="the run ended before it was sent")
            for file in self.files
            if len(file.data) < file.size
        ]
        return whole, self.omitted + cut

    def announce(self, file: messages.File) -> None:
        listed = len(self.files) + len(self.omitted)
        if self._started or listed >= 2 * FOLDER_ENTRIES or not self._limits.folder_mib:
            raise ProtocolError("it listed a file too many, or too late")
        if not 0 <= file.size < 2**63:
            raise ProtocolError("it listed a file of an impossible size")
        if file.omitted is not None:
            name, reason = filenames.printable(file.name), file.omitted[:MAX_ERROR_CHARS]
            self.omitted.append(OmittedFile(name=name, size=file.size, reason=reason))
            return
        # No folder can hold both `a` and `a/b`, or one name twice.
        names = (sorted([f"{file.name}/", f"{other.name}/"]) for other in self.files)
        if filenames.path_problem(file.name) or any(b.startswith(a) for a, b in names):
            raise ProtocolError("it listed a file under a name that is not allowed")
        self.files.append(File(file.name, file.size))
        self.total_bytes += file.size
        limits = self._limits
        if len(self.files) > limits.max_files or self.total_bytes > limits.max_files_bytes:
            raise ProtocolError("its files are over the limit")

    def add(self, chunk: bytes) -> None:
        self._started = True
        file = next((file for file in self.files if len(file.data) < file.size), None)
        if file is None or not 0 < len(chunk) <= file.size - len(file.data):
            raise ProtocolError("it sent content that it had not listed")
        file.data += chunk
