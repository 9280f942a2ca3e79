"""Readiness and watchdog messages to systemd. Outside a unit they go nowhere."""

import contextlib
import os
import socket


def notify(state: str) -> None:
    address = os.environ.get("NOTIFY_SOCKET")
    if address:
        kind = socket.SOCK_DGRAM | socket.SOCK_NONBLOCK
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, kind) as sender:
            sender.sendto(state.encode(), "\0" + address[1:] if address[0] == "@" else address)


def watchdog_interval() -> float | None:
    """How often to send `WATCHDOG=1`: a third of the unit's `WatchdogSec`."""
    microseconds = os.environ.get("WATCHDOG_USEC")
    return int(microseconds) / 3e6 if microseconds else None
