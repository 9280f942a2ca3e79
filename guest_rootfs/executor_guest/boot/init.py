"""PID 1 of a sandbox. It starts the worker, greets the host, and reports the worker's death.

In a microVM it takes no argument and listens on vsock. On the local backend its argument is the
descriptor of a connected Unix socket.
"""

import contextlib
import ctypes
import gc
import os
import signal
import socket
import sys
import traceback
from typing import NoReturn

from executor_guest.boot import heap, machine
from executor_guest.channel import Channel
from executor_protocol import frames
from executor_protocol.messages import Exit, Hello, Setup

_PR_SET_DUMPABLE = 4


def main() -> None:
    gc.disable()
    inherited = int(sys.argv[1]) if len(sys.argv) > 1 else None
    if inherited is None:
        machine.mount_proc()
    to_worker, to_supervisor = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    worker = os.fork()
    if worker == 0:
        to_worker.close()
        if inherited is not None:
            os.close(inherited)
        _become_worker(to_supervisor, for_snapshot=inherited is None)
    to_supervisor.close()
    # Where both have one uid, this keeps the worker out of our memory and descriptors.
    ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)
    idle_kb = to_worker.recv(32)
    if not idle_kb:
        sys.exit("The worker failed to start")
    if inherited is None:
        heap.settle()
        machine.map_every_page()
        connection, setup = _greet_over_vsock()
        machine.refresh(setup.now, bytes.fromhex(setup.entropy))
    else:
        connection, setup = inherited, _greet(inherited)
    socket.send_fds(to_worker, [frames.dump(setup.limits)], [connection])
    _report_death(worker, Channel(connection), int(idle_kb), setup.limits["cpu_seconds"])


def _become_worker(supervisor: socket.socket, *, for_snapshot: bool) -> NoReturn:
    """Importing after the fork keeps PID 1 small, and spares the worker copy-on-write faults."""
    try:
        sys.modules["ssl"] = None  # type: ignore[assignment]  # asyncio does without it
        from executor_guest.run import worker

        worker.main(supervisor, for_snapshot=for_snapshot)
    except BaseException:
        traceback.print_exc(file=sys.__stderr__)
    finally:
        os._exit(1)


def _greet(connection: int) -> Setup:
    channel = Channel(connection)
    channel.receive()
    channel.send(Hello())
    return frames.expect(channel.receive(), Setup)


def _greet_over_vsock() -> tuple[int, Setup]:
    """Accept until a connection brings `Setup`. The template's never does, nor a clone's first."""
    with machine.listen() as listener:
        while True:
            with contextlib.suppress(OSError, EOFError), listener.accept()[0] as connection:
                setup = _greet(connection.fileno())
                return connection.detach(), setup


def _report_death(worker: int, channel: Channel, idle_kb: int, cpu_seconds: float) -> None:
    _, status, usage = os.wait4(worker, 0)
    code = os.waitstatus_to_exitcode(status)
    out_of_cpu = -code in (signal.SIGPROF, signal.SIGXCPU) or (
        -code == signal.SIGKILL and usage.ru_utime + usage.ru_stime > cpu_seconds
    )
    with contextlib.suppress(OSError, EOFError):
        channel.send(Exit(out_of_cpu, code, usage.ru_maxrss - idle_kb))
        while True:  # Leaving would stop the machine, perhaps with the report still in it.
            channel.receive()
