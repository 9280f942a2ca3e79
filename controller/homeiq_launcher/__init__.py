"""The launcher: all that runs as root, because Firecracker's jailer must. Standard library only.

To audit it, read in this order:

    orders      the nine orders that the controller may send, each one bare word
    main        start-up, the socket, and the supervisor that restarts the server
    dispatch    carries out an order
    jail        one VM's process, folder and cgroup
    instance    this launcher's uids, folder and tmpfs
    images      the files that the launcher runs, checked against their hashes
    keeper      a second, tiny program: opens fixed files for a controller that has given up root

`cgroups`, `host`, `linux`, `log` and `systemd` wrap the system. The controller imports a few of
these modules, and the launcher imports nothing of the controller.
"""

import sys


class SetupError(Exception):
    """Something on this host is missing or wrong. The message gives the cause and the remedy."""


def command() -> list[str]:
    """With -I -S, no variable, `.pth` file or installed package can add code to the process."""
    return [sys.executable, "-I", "-S", __path__[0]]
