"""Where a template starts.

In a microVM this is PID 1, takes no argument and listens on vsock. On the local backend its
arguments are its job (`forks` or `command`), the descriptor of a Unix socket, and the limits.
"""

import contextlib
import gc
import json
import os
import socket
import sys

from executor_guest.boot import command, heap, linux, machine
from executor_guest.boot.supervisor import Supervisor
from executor_guest.channel import Channel
from executor_protocol import frames
from executor_protocol.limits import Limits
from executor_protocol.messages import WAKE, Hello, Ready, Setup
from executor_protocol.templates import Template


def main() -> None:
    gc.disable()
    sys.modules["ssl"] = None  # type: ignore[assignment]  # Keeps asyncio from loading it
    template = Template.from_environment(os.environ)
    if len(sys.argv) == 1:
        _boot_microvm(template)
        return
    job, descriptor, limits = sys.argv[1], int(sys.argv[2]), Limits(**json.loads(sys.argv[3]))
    if job == "command":
        linux.prepare_mounts(template.folder_mib)
        command.serve(descriptor, limits)
    else:
        from executor_guest.boot import forks

        forks.serve(socket.socket(fileno=descriptor), template, limits)


def _boot_microvm(template: Template) -> None:
    def load_and_work(supervisor: socket.socket) -> None:
        # Importing after the fork keeps PID 1 small, and spares the worker copy-on-write faults.
        from executor_guest.run.worker import Worker

        listener.close()
        first.close()
        worker = Worker(template, limits)
        heap.settle()
        if not template.packages:  # Most of what the packages map is never touched.
            machine.map_every_page()
        worker.confine()
        os.write(supervisor.fileno(), b"confined")
        worker.serve(supervisor, socket.recv_fds(supervisor, 1, 1)[1][0])

    linux.prepare_mounts(template.folder_mib)
    if template.packages:
        machine.mount_packages()
    listener = machine.listen()
    first, limits = _greet(listener)
    with first:
        supervisor = Supervisor(load_and_work)
        supervisor.wait_until_confined()
        heap.settle()
        machine.map_every_page()
        Channel(first.fileno()).send(Ready())
        first.recv(1)
    connection, wake = _wait_for_wake(listener)  # The snapshot is taken in here.
    now, entropy, for_a_command = WAKE.unpack(wake)
    machine.refresh(now, entropy)
    if for_a_command:
        command.serve(connection, limits)
    else:
        supervisor.hand_over(connection)
        supervisor.report_death(connection, limits)


def _greet(listener: socket.socket) -> tuple[socket.socket, Limits]:
    """Accept connections until one brings the limits: the host retries if we answer late."""
    while True:
        with contextlib.suppress(OSError, EOFError), listener.accept()[0] as connection:
            channel = Channel(connection.fileno())
            channel.receive()
            channel.send(Hello())
            return connection.dup(), Limits(**frames.expect(channel.receive(), Setup).limits)


def _wait_for_wake(listener: socket.socket) -> tuple[int, bytes]:
    """Accept connections until one brings the wake message: a clone's first may be reset."""
    while True:
        with contextlib.suppress(OSError), listener.accept()[0] as connection:
            if len(wake := connection.recv(WAKE.size, socket.MSG_WAITALL)) == WAKE.size:
                return connection.detach(), wake
