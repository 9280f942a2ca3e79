"""Opens a few fixed files for a controller that was started as root, and has dropped root.

The controller must still reload its tools file and reopen its audit log, which may be root's. The
files are named once, as arguments: `--keep read:PATH append:PATH folder:PATH`. An order is one
byte, an argument's position. The answer is a descriptor, or the number of an error.
"""

import errno
import os
import socket
import stat
from collections.abc import Mapping
from types import MappingProxyType

FLAGS: Mapping[str, int] = MappingProxyType(
    {
        "read": os.O_RDONLY,
        "append": os.O_RDWR | os.O_APPEND | os.O_CREAT,
        "folder": os.O_PATH | os.O_DIRECTORY,
    }
)


def main(arguments: list[str]) -> None:
    """Takes orders on standard input, a socket, until that closes."""
    pairs = (argument.split(":", 1) for argument in arguments)
    files = [(FLAGS[use], os.path.realpath(path)) for use, path in pairs]
    with socket.socket(fileno=0) as controller:
        controller.send(b"0")  # The paths are resolved. From here on no link is followed.
        while order := controller.recv(1):
            try:
                descriptor = _open(*files[order[0]])
            except OSError as error:
                controller.send(b"%d" % (error.errno or errno.EIO))
            else:
                socket.send_fds(controller, [b"0"], [descriptor])
                os.close(descriptor)


def _open(flags: int, path: str) -> int:
    if os.path.realpath(path) == path:
        descriptor = os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o640)
        status = os.fstat(descriptor)
        if stat.S_ISDIR(status.st_mode) or (stat.S_ISREG(status.st_mode) and status.st_nlink == 1):
            return descriptor
        os.close(descriptor)
    raise PermissionError(errno.EACCES, "not a plain file")
