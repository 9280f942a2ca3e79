"""The local backend's template: loads once, then forks each sandbox into namespaces of its own.

The controller sends one byte for each sandbox. The answer is two descriptors: a connection to the
sandbox, and a pidfd of its PID 1. The template closes its copies, so it never sees a caller's data.
"""

import gc
import os
import signal
import socket

from executor_guest.boot import confinement, linux
from executor_guest.boot.supervisor import Supervisor, run_and_exit
from executor_guest.run.worker import Worker
from executor_protocol.limits import Limits
from executor_protocol.templates import Template

_NEW_PID = 0x20000000
_NEW_MOUNT_CGROUP_UTS_IPC_NET = 0x00020000 | 0x02000000 | 0x04000000 | 0x08000000 | 0x40000000
_PR_SET_NAME = 15


def serve(control: socket.socket, template: Template, limits: Limits) -> None:
    """Fork sandboxes until the controller hangs up. We are PID 1, so our exit kills them all."""
    worker = Worker(template, limits)
    gc.collect()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel reaps the sandboxes.
    own_pids = os.open("/proc/self/ns/pid", os.O_RDONLY)
    control.send(b"ready")
    while control.recv(1):
        hosts_end, guests_end = socket.socketpair()
        linux.call("unshare", _NEW_PID)  # The next child is PID 1 of a new namespace.
        if (pid := os.fork()) == 0:
            for unneeded in (control.detach(), hosts_end.detach(), own_pids):
                os.close(unneeded)
            run_and_exit(lambda: _be_sandbox(guests_end.detach(), worker, limits))  # noqa: B023
        linux.call("setns", own_pids, _NEW_PID)
        process = linux.pidfd_open(pid)
        socket.send_fds(control, [b"forked"], [hosts_end.fileno(), process])
        for sent in (hosts_end.detach(), guests_end.detach(), process):
            os.close(sent)
    os._exit(0)


def _be_sandbox(connection: int, worker: Worker, limits: Limits) -> None:
    def work(supervisor: socket.socket) -> None:
        linux.call("prctl", _PR_SET_NAME, b"worker", 0, 0, 0)
        worker.confine()
        worker.serve(supervisor, connection)

    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.setpgid(0, 0)  # The controller freezes the worker through this group.
    linux.call("prctl", _PR_SET_NAME, b"sandbox", 0, 0, 0)
    linux.call("unshare", _NEW_MOUNT_CGROUP_UTS_IPC_NET)
    linux.prepare_mounts(limits.folder_mib)
    confinement.drop_privileges()
    Supervisor(work).report_death(connection, limits)
