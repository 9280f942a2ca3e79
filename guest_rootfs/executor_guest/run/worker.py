"""The unprivileged process that runs the code: loaded and confined ahead, then used once."""

import gc
import os
import random
import signal
import socket
import sys
import time
import warnings

from executor_guest.boot import confinement, heap, machine, rlimits, warmup
from executor_guest.channel import Channel
from executor_guest.policy import frozen, rules
from executor_guest.run import eventloop, streams
from executor_guest.run.language import Language
from executor_guest.run.runner import Runner, out_of_memory
from executor_protocol import frames
from executor_protocol.limits import Limits
from executor_protocol.messages import Ready, Run

_RECURSION_LIMIT = 1020  # CPython's 1000, above the agent's own frames.
_WARM_UP_RUNS = 8  # Enough for the interpreter to specialise the agent's bytecode.


class Worker:
    def __init__(self) -> None:
        self._runner: Runner
        self._language = Language()
        eventloop.install(self._wait)
        vars(warnings)["showwarning"] = streams.show_warning
        sys.unraisablehook = streams.show_unraisable
        sys.setrecursionlimit(_RECURSION_LIMIT)
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        frozen.freeze_all_classes()

    def _wait(self, timeout: float | None) -> None:
        self._runner.calls.wait(timeout)

    def warm_up(self) -> None:
        """Do once, before the snapshot, what each clone would otherwise do on its first run."""
        limits = Limits(0, 0, 1024, 1024, 0, list(rules.ALLOWED_IMPORTS), "UTC")
        code = warmup.CODE + warmup.BEFORE_SNAPSHOT
        frame = frames.encode(Run(code, True, {}, [], warmup.CONTEXT))[4:]
        with open(os.devnull, "wb") as sink:
            for _ in range(_WARM_UP_RUNS):
                self._runner = Runner(self._language, Channel(sink.fileno()), limits)
                self._runner.run(frames.expect(frames.parse_from_host(frame), Run))

    def serve(self, channel: Channel, limits: Limits) -> None:
        random.seed()
        os.environ["TZ"] = limits.timezone
        time.tzset()
        rlimits.apply(limits)
        idle_kb = rlimits.peak_memory_kb()
        channel.send(Ready())
        warming_up = True
        while warming_up:
            self._runner = Runner(self._language, channel, limits)
            try:
                run = frames.expect(channel.receive(), Run)
            except MemoryError:  # The context alone is over the limit.
                rlimits.open_reserve()
                done, warming_up = out_of_memory(limits), False
            else:
                warming_up = run.warmup
                if not warming_up:
                    rlimits.start_cpu_timer(limits)
                done = self._runner.run(run)
            channel.send(done._replace(memory_kb=rlimits.peak_memory_kb() - idle_kb))


def main(supervisor: socket.socket, *, for_snapshot: bool) -> None:
    """Load, tell the supervisor so, then take the host's connection from it."""
    worker = Worker()
    if for_snapshot:
        worker.warm_up()
        heap.settle()
        machine.map_every_page()
    gc.freeze()  # The code's collections need not walk the agent's objects.
    confinement.drop_privileges()
    confinement.filter_system_calls()
    os.closerange(0, 3)
    os.write(supervisor.fileno(), b"%d" % rlimits.peak_memory_kb())
    limits, descriptors, _, _ = socket.recv_fds(supervisor, 65536, 1)
    supervisor.close()
    worker.serve(Channel(descriptors[0]), Limits(**frames.load(limits)))
    time.sleep(3600)  # Exiting takes CPU time from the reply. The host ends the sandbox.
