"""PID 1 of a sandbox: starts the worker, greets the host, and reports the worker's death."""

import contextlib
import os
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from typing import NoReturn

from executor_guest.boot import linux
from executor_guest.channel import Channel
from executor_protocol import frames
from executor_protocol.messages import Exit, Hello, Setup

_PR_SET_DUMPABLE = 4


def run_and_exit(work: Callable[[], None]) -> NoReturn:
    """For the child of a fork, which must never return into its parent's code."""
    try:
        work()
    except BaseException:
        traceback.print_exc(file=sys.__stderr__)
    finally:
        os._exit(1)


def greet(connection: int) -> Setup:
    channel = Channel(connection)
    channel.receive()
    channel.send(Hello())
    return frames.expect(channel.receive(), Setup)


class Supervisor:
    """The worker writes to us twice: once it is confined, and as it takes a caller's code.

    The second message is the memory that it has used until then, in KiB.
    """

    def __init__(self, work: Callable[[socket.socket], None]) -> None:
        """Fork the worker, and wait until it is confined."""
        self._to_worker, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._worker = os.fork()
        if self._worker == 0:
            self._to_worker.close()
            run_and_exit(lambda: work(theirs))
        theirs.close()
        # Where both have one uid, this keeps the worker out of our memory and descriptors.
        linux.call("prctl", _PR_SET_DUMPABLE, 0, 0, 0, 0)
        if not self._to_worker.recv(32):
            sys.exit("The worker failed to start")

    def hand_over(self, connection: int, setup: Setup) -> None:
        """Give the worker the host's connection. Returns only once the host has hung up."""
        with contextlib.suppress(OSError):  # A worker that has died is reported below.
            socket.send_fds(self._to_worker, [frames.dump(setup.limits)], [connection])
        report = self._wait_for_death(setup.limits["cpu_seconds"])
        channel = Channel(connection)
        with contextlib.suppress(OSError, EOFError):
            channel.send(report)
            # Leaving would stop the machine, perhaps with the report still in it.
            while os.read(connection, 65536):
                pass

    def _wait_for_death(self, cpu_seconds: float) -> Exit:
        _, status, usage = os.wait4(self._worker, 0)
        code = os.waitstatus_to_exitcode(status)
        out_of_cpu = -code in (signal.SIGPROF, signal.SIGXCPU) or (
            -code == signal.SIGKILL and usage.ru_utime + usage.ru_stime > cpu_seconds
        )
        idle_kb = b""
        with contextlib.suppress(OSError):
            idle_kb = self._to_worker.recv(32)
        memory_kb = usage.ru_maxrss - int(idle_kb) if idle_kb else 0
        return Exit(out_of_cpu, code, memory_kb, had_code=bool(idle_kb))
