"""Reading the text that people save: UTF-8 or UTF-16, with or without a byte order mark."""

import json
import stat
from pathlib import Path

from homeiq_executor.errors import SetupError
from homeiq_executor.system import keptfiles


def encoding_of(data: bytes | bytearray) -> str:
    # JSON's detection works for any text that starts with ASCII. It looks for a byte order mark,
    # and then at the positions of the zero bytes.
    return json.detect_encoding(data)


def decode(data: bytes, name: str) -> str:
    encoding = encoding_of(data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise SetupError(
            f"{name} is not valid {encoding.removesuffix('-sig').upper()} (line {line}). "
            "It may be in a Windows code page: save it as UTF-8."
        ) from None


def read_bytes(path: Path) -> bytes:
    try:
        with open(keptfiles.open_file(path, "read"), "rb") as file:
            return file.read()
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}") from None


def read_text(path: Path) -> str:
    return decode(read_bytes(path), str(path))


def exists(path: Path) -> bool:
    """Whether it is a plain file that we can read."""
    try:
        return stat.S_ISREG(keptfiles.status_of(path, "read").st_mode)
    except OSError:
        return False
