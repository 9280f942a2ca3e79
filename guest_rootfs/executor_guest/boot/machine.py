"""What is done only in a microVM: mounting, vsock, and readying a snapshot and its clones."""

import ctypes
import fcntl
import os
import socket
import struct
import time

from executor_guest.boot import linux
from executor_protocol.messages import VSOCK_PORT
from executor_protocol.templates import PACKAGES

_MCL_CURRENT = 1
_RNDADDENTROPY = 0x40085203
_RNDRESEEDCRNG = 0x5207


def mount_packages() -> None:
    linux.mount("/dev/vdb", PACKAGES, "erofs", linux.READ_ONLY | linux.NOSUID | linux.NODEV)


def map_every_page() -> None:
    """Fault in all of this process's pages now, so that no clone has to read them from disk."""
    libc = ctypes.CDLL(None)
    libc.mlockall(_MCL_CURRENT)
    libc.munlockall()


def listen() -> socket.socket:
    listener = socket.socket(socket.AF_VSOCK, socket.SOCK_STREAM)
    listener.bind((socket.VMADDR_CID_ANY, VSOCK_PORT))
    listener.listen()
    return listener


def refresh(now: float, entropy: bytes) -> None:
    """Set the clock and reseed the kernel: every clone wakes with the snapshot's state."""
    time.clock_settime(time.CLOCK_REALTIME, now)
    device = os.open("/dev/urandom", os.O_WRONLY)
    try:
        credited = struct.pack("ii", 8 * len(entropy), len(entropy)) + entropy
        fcntl.ioctl(device, _RNDADDENTROPY, credited)
        fcntl.ioctl(device, _RNDRESEEDCRNG)
    finally:
        os.close(device)
