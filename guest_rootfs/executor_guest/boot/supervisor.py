"""PID 1 of a sandbox: starts the worker, and reports the worker's death."""

import contextlib
import os
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from typing import NoReturn

from executor_guest.boot import confinement
from executor_guest.channel import Channel
from executor_protocol.limits import Limits
from executor_protocol.messages import Exit


def run_and_exit(work: Callable[[], None]) -> NoReturn:
    """Run `work` in the child of a fork, which must never return into its parent's code."""
    try:
        work()
    except BaseException:
        traceback.print_exc(file=sys.__stderr__)
    finally:
        os._exit(1)


class Supervisor:
    """Owns the worker, and a socket on which the worker reports each run that it takes.

    The report is the worker's idle memory in KiB, or 0 for a warm-up. It shows whether a worker
    that died had a caller's code.
    """

    def __init__(self, work: Callable[[socket.socket], None]) -> None:
        """Fork the worker."""
        confinement.keep_others_out()
        self._to_worker, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._worker = os.fork()
        if self._worker == 0:
            self._to_worker.close()
            run_and_exit(lambda: work(theirs))
        theirs.close()

    def wait_until_confined(self) -> None:
        if not self._to_worker.recv(32):
            sys.exit("The worker failed to start")

    def hand_over(self, connection: int) -> None:
        """Pass the host's connection to the worker, which was forked before the snapshot."""
        with contextlib.suppress(OSError):  # A worker that has died is reported next.
            socket.send_fds(self._to_worker, [b"\0"], [connection])

    def report_death(self, connection: int, limits: Limits) -> None:
        """Wait for the worker to die, tell the host, and return once the host has hung up."""
        report, channel = self._wait_for_death(limits.cpu_seconds), Channel(connection)
        with contextlib.suppress(OSError):
            channel.send(report)
            channel.wait_for_hang_up()

    def _wait_for_death(self, cpu_seconds: float) -> Exit:
        _, status, usage = os.wait4(self._worker, 0)
        code = os.waitstatus_to_exitcode(status)
        out_of_cpu = -code in (signal.SIGPROF, signal.SIGXCPU) or (
            -code == signal.SIGKILL and usage.ru_utime + usage.ru_stime > cpu_seconds
        )
        idle_kb = b""
        with contextlib.suppress(OSError):
            while (idle_kb := self._to_worker.recv(32)) == b"0":
                pass
        memory_kb = usage.ru_maxrss - int(idle_kb) if idle_kb else 0
        return Exit(out_of_cpu, code, memory_kb, had_code=bool(idle_kb))
