"""Opens the operator's files after the controller has given up root, through a root helper."""

import contextlib
import errno
import os
import socket
import subprocess
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

import homeiq_launcher
from homeiq_launcher.keeper import FLAGS

Use = Literal["read", "append", "folder"]

# For each file, the socket to the helper (the keeper) and the byte that asks it for that file
_KEPT: dict[tuple[Use, Path], tuple[socket.socket, bytes]] = {}
_ONE_AT_A_TIME = threading.Lock()


@contextlib.contextmanager
def keeping(files: Sequence[tuple[Use, Path]]) -> Iterator[None]:
    """If we are root, start the keeper: a process that stays root and opens only these files."""
    if os.geteuid() != 0 or not files:
        yield
        return
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    command = [*homeiq_launcher.command(), "--keep", *(f"{use}:{path}" for use, path in files)]
    with subprocess.Popen(command, stdin=theirs.fileno(), env={}, start_new_session=True), ours:
        theirs.close()
        ours.recv(1)
        _KEPT.update({file: (ours, bytes([order])) for order, file in enumerate(files)})
        try:
            yield
        finally:
            _KEPT.clear()


def open_file(path: Path, use: Use) -> int:
    """A descriptor, from the keeper if we cannot open the file ourselves. Raises OSError."""
    try:
        return os.open(path, FLAGS[use], 0o640)
    except OSError:
        if (use, path) not in _KEPT:
            raise
    keeper, order = _KEPT[use, path]
    with _ONE_AT_A_TIME:
        keeper.send(order)
        answer, descriptors, _, _ = socket.recv_fds(keeper, 16, 1, socket.MSG_CMSG_CLOEXEC)
    if not descriptors:
        number = int(answer or errno.EPIPE)
        raise OSError(number, os.strerror(number))
    return descriptors[0]


def status_of(path: Path, use: Use) -> os.stat_result:
    descriptor = open_file(path, use)
    try:
        return os.fstat(descriptor)
    finally:
        os.close(descriptor)
