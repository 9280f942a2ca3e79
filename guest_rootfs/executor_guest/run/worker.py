"""The unprivileged process that runs the code: loaded and confined ahead, then used once."""

import gc
import os
import random
import signal
import socket
import sys
import warnings
import weakref

from executor_guest.boot import confinement, filters, memory, packages, rlimits, warmup
from executor_guest.channel import Channel
from executor_guest.policy import frozen, imports, rules
from executor_guest.policy.imports import Imports, Level
from executor_guest.run import eventloop, full, streams
from executor_guest.run.figures import Figures
from executor_guest.run.language import Language
from executor_guest.run.runner import Runner, out_of_memory
from executor_protocol import frames
from executor_protocol.limits import Limits
from executor_protocol.messages import Done, Ready, Rejected, Run
from executor_protocol.templates import FOLDER, Template

_RECURSION_LIMIT = 1020  # CPython's 1000, above the agent's own frames.
_A_DAY = 86_400.0  # The timers of a warm-up. No sandbox lives that long.
_WARM_UP_RUNS = 8  # Enough for the interpreter to specialise the agent's bytecode.


class Worker:
    def __init__(self, template: Template, limits: Limits) -> None:
        """Load everything. This happens once, in the template."""
        self._template = template
        self._runner: Runner
        self._memory: memory.MemoryLimit
        self._limits = limits
        self._channel = Channel(-1)  # `serve` connects it.
        allowed = Imports(limits.imports)
        self._filter = filters.for_worker(allowed.level)
        self._language = Language(template, allowed.level)
        self._figures: Figures | None = None
        eventloop.install(self._wait, lambda: self._runner.calls.paused_seconds)
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.environ.update(HOME=FOLDER, TMPDIR=FOLDER)
        # This comes before the packages load, since they change their own classes.
        if allowed.level is not Level.FULL:
            # `tempfile` uses `finalize`, which keeps its state in class attributes.
            frozen.freeze_all_classes(but=[weakref.finalize] * (allowed.level is Level.DEFAULT))
        if template.packages:
            packages.load(sorted(filter(allowed.is_package, allowed.modules - imports.PACKAGES)))
            self._figures = Figures()
        vars(warnings)["showwarning"] = streams.show_warning
        sys.unraisablehook = streams.show_unraisable
        sys.setrecursionlimit(_RECURSION_LIMIT)
        sys.argv = [rules.FILENAME]
        self._warm_up(imports.FULL if allowed.level is Level.FULL else imports.ALL)

    def confine(self) -> None:
        """Drop privileges and take the limits. In a VM, this comes before the snapshot."""
        gc.freeze()  # Garbage collections during the run then skip the agent's objects.
        _silence_standard_descriptors()
        confinement.drop_privileges()
        if Level.of(self._limits.imports) is Level.FULL:
            full.add_hints()
        self._memory = memory.MemoryLimit()
        confinement.filter_system_calls(self._filter)
        self._memory.apply(self._limits.memory_mb)
        rlimits.apply(self._limits)
        self._prepare()

    def _prepare(self) -> None:
        """Ready the next run. In a VM, the first run is readied before the snapshot."""
        self._runner = Runner(self._language, self._figures, self._channel, self._limits)
        gc.collect()  # Free the warm-up's objects, so that the next run reuses their warm pages.

    def serve(self, supervisor: socket.socket, connection: int) -> None:
        """Run one program for the host."""
        channel = self._channel
        channel.connect(connection)
        random.seed()
        if self._template.packages:
            packages.reseed()
        channel.send(Ready())
        while self._serve_one(supervisor, channel, self._limits):
            self._prepare()
        channel.wait_for_hang_up()  # Exiting would take CPU time from the reply.

    def _serve_one(self, supervisor: socket.socket, channel: Channel, limits: Limits) -> bool:
        """Serve one run, and return whether it was a warm-up, which takes the same steps."""
        self._memory.close_reserve()
        self._memory.watch()
        idle_kb = memory.peak_kb()
        ending: Done | Rejected
        try:
            run = frames.expect(channel.receive(), Run)
        except MemoryError:  # The context alone is over the limit.
            self._memory.open_reserve()
            ending, more = out_of_memory(limits), False
        else:
            more = run.warmup
            os.write(supervisor.fileno(), b"%d" % (0 if more else idle_kb))
            rlimits.start_timers(*((_A_DAY, _A_DAY) if more else (limits.cpu_seconds, run.seconds)))
            ending = self._runner.run(run, self._memory.open_reserve)
        if isinstance(ending, Done):
            ending = ending._replace(memory_kb=memory.peak_kb() - idle_kb)
        channel.send(ending)
        return more

    def _wait(self, timeout: float | None) -> None:
        self._runner.calls.wait(timeout)

    def _warm_up(self, modules: frozenset[str]) -> None:
        """Do once what each sandbox would otherwise do on its first run."""
        limits = Limits(0, 0, 4096, 4096, 0, 0, 0, 0, list(modules))
        streams_before = sys.stdout, sys.stderr
        programs = [warmup.CODE + warmup.BEFORE_SNAPSHOT] * _WARM_UP_RUNS
        if self._template.packages:
            programs.append(warmup.PACKAGES_CODE + warmup.PACKAGES_BEFORE_SNAPSHOT)
        with open(os.devnull, "wb") as sink:
            for code in programs:
                frame = frames.encode(Run.warming_up(code, warmup.CONTEXT))[4:]
                self._runner = Runner(self._language, None, Channel(sink.fileno()), limits)
                self._runner.run(frames.expect(frames.parse_from_host(frame), Run))
        sys.stdout, sys.stderr = streams_before
        vars(sys).update(__stdout__=sys.stdout, __stderr__=sys.stderr)
        if self._figures:
            self._figures.forget()


def _silence_standard_descriptors() -> None:
    """Point 0, 1 and 2 at /dev/null. If they were closed, the code's files would reuse them."""
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in range(3):
        os.dup2(null, descriptor)
    os.close(null)
