"""The soak: mixed runs and injected faults against one service.

It fails on a wrong answer, on code that ran twice, and on growth.
"""

import contextlib
import os
import random
import signal
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import proctree
from tests.soak import jobs
from tests.support import sandboxes
from tests.support.service import Service, eventually
from tests.tools.files import write

CALLERS = 3
PARTS = 10
FAULT_EVERY = 20


class Soak:
    def __init__(self, service):
        self.service = service
        self.kills_begun, self.kills_ended = [], []
        self.crashed = self.wrong = 0

    def take(self, number):
        if number % FAULT_EVERY:
            self.check(number, *jobs.job(number))
            return
        faults = (self.kill_sandbox, self.hang_up, self.kill_worker, self.read_slowly, self.refuse)
        faults[number // FAULT_EVERY % len(faults)](number)
        self.check(number, *jobs.marking(number))  # At once, so that it may meet the fault

    def check(self, number, request, expected):
        kills = len(self.kills_ended)
        reply = self.service.http.post("/execute", json=request).json()
        if {field: reply.get(field) for field in expected} == expected:
            return
        if reply.get("error_kind") == "crashed" and len(self.kills_begun) > kills:
            self.crashed += 1
        else:
            self.wrong += 1
            print(f"Run {number} is wrong: {str(reply)[:500]}", flush=True)

    def kill_sandbox(self, number):
        self._kill(number, sandboxes.pids(self.service))

    def kill_worker(self, number):
        if self.service.isolation == "local":
            self._kill(number, proctree.named(self.service.process.pid, "worker"))
        else:  # The host cannot reach inside a VM, so the worker is made to overflow its stack.
            code = "x = ()\nfor n in range(4 * 10**5): x = (x,)\nhash(x)"
            self.check(number, {"code": code}, {"error_kind": "crashed"})

    def _kill(self, number, processes):
        """Any one of them, whether it is starting, waiting or running."""
        victims = random.Random(number).sample(processes, min(1, len(processes)))
        self.kills_begun.append(number)
        sandboxes.send(signal.SIGKILL, victims)
        eventually(lambda: not any(map(proctree.alive, victims)))
        self.service.pool()  # By its answer, the controller has seen the end.
        self.kills_ended.append(number)

    def hang_up(self, _number):
        with sandboxes.send_request(self.service, "import time\ntime.sleep(99)"):
            time.sleep(0.05)

    def read_slowly(self, number):
        code = "open('big', 'wb').write(bytes(5 * 2**20))"
        with sandboxes.send_request(self.service, code) as connection:
            connection.recv(1000)
            time.sleep(0.05)
            while number % 3 and connection.recv(2**16):  # Each third one never finishes.
                pass

    def refuse(self, _number):
        assert self.service.post("import os").status_code == 400


def at_rest(pool):
    return pool["target"] <= pool["ready"] == len(pool["vms"])


def census(service):
    """What the service holds at rest. Nothing here but memory may change at all."""
    eventually(lambda: at_rest(pool := service.pool()) and at_rest(pool["packages"]))
    processes = [service.process.pid, *proctree.descendants(service.process.pid)]
    sandboxed = set(sandboxes.pids(service))
    sandboxed |= {pid for top in sandboxed for pid in proctree.descendants(top)}
    targets = [
        link.readlink().name
        for pid in set(processes) - sandboxed
        for link in Path(f"/proc/{pid}/fd").iterdir()
    ]
    tcp = {f"socket:[{line.split()[9]}]" for line in Path("/proc/net/tcp").read_text().splitlines()}
    folders = [service.folder, *sandboxes.footprint(service)[:1]]
    files = [path.lstat() for top in folders for path in top.rglob("*")]
    return {
        "processes": len(processes),
        "descriptors": sum(target not in tcp for target in targets),
        "jails_and_cgroups": len(sandboxes.jails_and_cgroups(service)),
        "disk_mib": sum({file.st_ino: file.st_size for file in files}.values()) // 2**20,
    }


@contextlib.contextmanager
def serving(isolation, tools):
    with tempfile.TemporaryDirectory() as folder:
        settings = {
            "AUDIT_LOG": os.devnull,  # It is meant to grow.
            "TOOLS_FILE": write(Path(folder) / "tools.yaml", tools),
            "ENABLE_MCP_NETWORK_TOOLS": True,
            "PACKAGES_POOL_SIZE": 1,
            "EXECUTION_TIMEOUT": 240,
            "QUEUE_TIMEOUT": 1500,
        }
        with Service(isolation, **settings) as service:
            yield service.load_packages()


def soak(isolation, runs):
    """Returns whether it passed."""
    held, memory = [], []
    with (
        jobs.upstream() as (tools, marks),
        serving(isolation, tools) as service,
        ThreadPoolExecutor(CALLERS) as callers,
    ):
        began, state = time.monotonic(), Soak(service)
        for _, request, expected in jobs.kinds(runs, jobs.CASES[0]):  # Each loads something once.
            state.check(runs, request, expected)
        state.read_slowly(1)
        for part in range(PARTS):
            numbers = range(part * runs // PARTS, (part + 1) * runs // PARTS)
            list(callers.map(state.take, numbers))
            held.append(census(service))
            memory.append(proctree.kib(service.process.pid, "VmRSS") / 1024)
            print(
                f"{numbers.stop:>6} runs, {state.wrong} wrong, {memory[-1]:.1f} MiB, {held[-1]}",
                flush=True,
            )
    growth = max(memory) / memory[0] - 1
    twice = sum(count > 1 for count in marks.values())
    print(
        f"{time.monotonic() - began:.0f} s; {len(state.kills_ended)} kills ended {state.crashed} "
        f"runs; {twice} of {len(marks)} marks came twice; memory grew {growth:.1%}"
    )
    steady = all(now == held[0] for now in held)
    return steady and growth <= 0.1 and not state.wrong and not twice and len(marks) > 0
