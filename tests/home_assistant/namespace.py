"""Moves this process, and so all that it starts, into a network that has loopback alone.

Home Assistant reaches out unasked: it looks for devices, and calls its makers' servers.
"""

import ctypes
import fcntl
import os
import socket
import struct
from pathlib import Path

import pytest

from homeiq_launcher import linux

_CLONE_NEWUSER = 0x10000000
_GET_FLAGS, _SET_FLAGS, _UP = 0x8913, 0x8914, 1
_ADD_ROUTE, _RTENTRY = 0x890B, struct.Struct("8x16s16x16sH30xP24x")
_IFREQ = struct.Struct("16sH22x")


def enter():
    """There is no way back."""
    uid, gid = os.geteuid(), os.getegid()
    try:
        linux.unshare(linux.CLONE_NEWNET | (_CLONE_NEWUSER if uid else 0))
        if uid:
            Path("/proc/self/setgroups").write_text("deny")
            Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
            Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")
        _flags(_SET_FLAGS, "lo", _UP)
        _route_multicast_to_loopback()
    except OSError as error:
        pytest.fail(f"Cannot make a network namespace ({error}). Run this tier as root.")
    assert interfaces_up() == ["lo"]


def interfaces_up():
    return [name for _, name in socket.if_nameindex() if _flags(_GET_FLAGS, name) & _UP]


def _route_multicast_to_loopback():
    """Home Assistant's HTTP client starts zeroconf, which fails without such a route."""
    group, mask = (struct.pack("H2x4s", socket.AF_INET, bytes([n])) for n in (224, 240))
    device = ctypes.create_string_buffer(b"lo")
    with socket.socket() as handle:
        fcntl.ioctl(handle, _ADD_ROUTE, _RTENTRY.pack(group, mask, _UP, ctypes.addressof(device)))


def _flags(request, interface, flags=0):
    with socket.socket() as handle:
        answer = fcntl.ioctl(handle, request, _IFREQ.pack(interface.encode(), flags))
    return _IFREQ.unpack(answer)[1]
