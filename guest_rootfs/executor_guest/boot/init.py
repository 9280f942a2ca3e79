"""Where a template starts.

In a microVM this is PID 1, takes no argument and listens on vsock. On the local backend its
argument is the descriptor of a Unix socket, on which the controller asks for forks.
"""

import contextlib
import gc
import os
import socket
import sys

from executor_guest.boot import heap, linux, machine
from executor_guest.boot.supervisor import Supervisor, greet
from executor_protocol.messages import Setup
from executor_protocol.templates import Template


def main() -> None:
    gc.disable()
    sys.modules["ssl"] = None  # type: ignore[assignment]  # asyncio does without it
    template = Template.from_environment(os.environ)
    if len(sys.argv) > 1:
        from executor_guest.boot import forks

        forks.serve(socket.socket(fileno=int(sys.argv[1])), template)
    else:
        _boot_microvm(template)


def _boot_microvm(template: Template) -> None:
    def load_and_work(supervisor: socket.socket) -> None:
        # Importing after the fork keeps PID 1 small, and spares the worker copy-on-write faults.
        from executor_guest.run.worker import Worker

        worker = Worker(template)
        heap.settle()
        if not template.packages:  # Most of what the packages map is never touched.
            machine.map_every_page()
        worker.serve(supervisor)

    linux.mount_proc()
    if template.folder_mib:
        linux.enter_working_folder(template.folder_mib)
    if template.packages:
        machine.mount_packages()
    supervisor = Supervisor(load_and_work)
    heap.settle()
    machine.map_every_page()
    connection, setup = _greet_over_vsock()  # The snapshot is taken in here.
    machine.refresh(setup.now, bytes.fromhex(setup.entropy))
    supervisor.hand_over(connection, setup)


def _greet_over_vsock() -> tuple[int, Setup]:
    """Accept until a connection brings `Setup`. The template's never does, nor a clone's first."""
    with machine.listen() as listener:
        while True:
            with contextlib.suppress(OSError, EOFError), listener.accept()[0] as connection:
                setup = greet(connection.fileno())
                return connection.detach(), setup
