"""Runs the command line with a stub resolver, and a `connect` that reaches nothing but 127.0.0.1.

So a test of the address guard sends no packet, even if the guard is broken. A name spells its own
answer: `10-0-0-1_127-0-0-1.test` has those two addresses, and `x` stands for a colon.
"""

import errno
import ipaddress
import socket
import sys
from collections import Counter

from homeiq_executor.cli import main

_real_connect = socket.socket.connect


def _addresses(host, lookups):
    try:
        return [str(ipaddress.ip_address(host))]
    except ValueError:
        lookups[host] += 1
        print(f"stub: resolve {host}", file=sys.stderr, flush=True)
    if host == "rebinds.test":
        return ["127.0.0.1" if lookups[host] == 1 else "169.254.7.7"]
    if host in ("house.test", "homeassistant.local"):
        return ["127.0.0.1"]
    if "-" not in host and "x" not in host:
        raise socket.gaierror(socket.EAI_NONAME, "no such name")
    return host.removesuffix(".test").replace("-", ".").replace("x", ":").split("_")


def _connect(self, address):
    if self.family != socket.AF_UNIX and address[0] != "127.0.0.1":
        print(f"stub: connect {address[0]}", file=sys.stderr, flush=True)
        raise OSError(errno.ENETUNREACH, "stubbed")
    _real_connect(self, address)


def install():
    lookups = Counter()

    def getaddrinfo(host, port, *args, **options):
        host = host.decode() if isinstance(host, bytes) else host
        return [
            (
                socket.AF_INET6 if ":" in one else socket.AF_INET,
                socket.SOCK_STREAM,
                6,
                "",
                (one, port),
            )
            for one in _addresses(host, lookups)
        ]

    socket.getaddrinfo = getaddrinfo
    socket.socket.connect = _connect


if __name__ == "__main__":
    install()
    main()
