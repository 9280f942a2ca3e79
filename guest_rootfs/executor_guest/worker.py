"""The unprivileged process that runs the code: loaded and confined ahead, then used once."""

import gc
import os
import random
import signal
import socket
import sys
import time
import warnings

from executor_guest import (
    confinement,
    eventloop,
    frozen,
    heap,
    limits,
    machine,
    rehearsal,
    rules,
    streams,
    wire,
)
from executor_guest.channel import Channel
from executor_guest.language import Language
from executor_guest.limits import Limits
from executor_guest.runner import Runner, out_of_memory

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
        budget = Limits(0, 0, 1024, 1024, 0, list(rules.ALLOWED_IMPORTS), "UTC")
        code = rehearsal.CODE + rehearsal.BEFORE_SNAPSHOT
        fields = {"code": code, "rehearsal": True, "tools": [], "tool_modules": []}
        frame = wire.encode("run", context=rehearsal.CONTEXT, **fields)[4:]
        with open(os.devnull, "wb") as sink:
            for _ in range(_WARM_UP_RUNS):
                self._runner = Runner(self._language, Channel(sink.fileno()), budget)
                self._runner.run(wire.parse_from_host(frame))

    def serve(self, channel: Channel, budget: Limits) -> None:
        random.seed()
        os.environ["TZ"] = budget.timezone
        time.tzset()
        limits.apply(budget)
        idle_kb = limits.peak_memory_kb()
        channel.send("ready")
        rehearsing = True
        while rehearsing:
            self._runner = Runner(self._language, channel, budget)
            try:
                run = channel.receive()
            except MemoryError:  # The context alone is over the budget.
                limits.open_reserve()
                ending, rehearsing = out_of_memory(budget), False
            else:
                rehearsing = run["rehearsal"]
                if not rehearsing:
                    limits.start_cpu_timer(budget)
                ending = self._runner.run(run)
            channel.send("done", **ending._asdict(), memory_kb=limits.peak_memory_kb() - idle_kb)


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
    os.write(supervisor.fileno(), b"%d" % limits.peak_memory_kb())
    budget, descriptors, _, _ = socket.recv_fds(supervisor, 65536, 1)
    supervisor.close()
    worker.serve(Channel(descriptors[0]), Limits(**wire.parse_from_host(budget)["limits"]))
    time.sleep(3600)  # Exiting takes CPU time from the reply. The host ends the sandbox.
