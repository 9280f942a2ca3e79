"""The soak: mixed runs and injected faults against one service.

It fails on a wrong answer, on growth, and on any fault that ledger.py finds in writes and state.
At its end the service itself is killed under load, again and again.
"""

import base64
import contextlib
import itertools
import os
import random
import signal
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

import proctree
from soaking import jobs
from soaking.chores import Checked, Chores, save_the_program
from soaking.jobs import Fields
from soaking.ledger import Ledger
from tests.support import sandboxes
from tests.support.service import ADMIN_TOKEN, Service, eventually
from tests.support.toolfiles import write

CALLERS = 3
PARTS = 10
FAULT_EVERY = 20
CHORE_EVERY = 10
STORE_MIB = 128  # The slow readers' files pass this, so the store must drop some.


class Soak:
    def __init__(self, service: Service, admin: httpx.Client, ledger: Ledger) -> None:
        self.service = service
        self.chores = Chores(service, admin, ledger)
        self.kills_begun: list[int] = []
        self.kills_ended: list[int] = []
        self.crashed = self.wrong = 0

    def take(self, number: int) -> None:
        if number % CHORE_EVERY == CHORE_EVERY // 2:
            self.judge(number, self.chores.all[number // CHORE_EVERY % len(self.chores.all)])
        elif number % FAULT_EVERY:
            self.check(number, *jobs.job(number))
        else:
            faults = [self.kill_sandbox, self.hang_up, self.kill_worker]
            faults += [self.read_slowly, self.refuse]
            faults[number // FAULT_EVERY % len(faults)](number)
            self.check(number, *jobs.marking(number))  # At once, so that it may meet the fault

    def check(self, number: int, request: Fields, expected: Fields) -> None:
        def run(_number: int) -> Checked:
            reply = self.service.http.post("/execute", json=request).json()
            for file in reply.get("files", ()):
                url = file.pop("url")
                if not url or self.service.http.get(url).content != base64.b64decode(
                    file["content"]
                ):
                    file["url"] = f"{url} does not give the file"
            return reply, expected

        self.judge(number, run)

    def judge(self, number: int, run: Callable[[int], Checked]) -> None:
        """`run` gives a reply, and the fields that this must have."""
        kills = len(self.kills_ended)
        reply, expected = run(number)
        if {field: reply.get(field) for field in expected} == expected:
            return
        if reply.get("error_kind") == "crashed" and len(self.kills_begun) > kills:
            self.crashed += 1
        else:
            self.wrong += 1
            print(f"Run {number} is wrong: {str(reply)[:500]}", flush=True)

    def write_until_the_service_dies(self, numbers: Iterator[int]) -> None:
        with contextlib.suppress(httpx.TransportError):
            for number in numbers:
                if number % 2:
                    self.judge(number, self.chores.program)
                else:
                    self.check(number, *jobs.marking(number))

    def kill_sandbox(self, number: int) -> None:
        self._kill(number, sandboxes.pids(self.service))

    def kill_worker(self, number: int) -> None:
        if self.service.isolation == "local":
            self._kill(number, proctree.named(self.service.process.pid, "worker"))
        else:  # The host cannot reach inside a VM, so the worker is made to overflow its stack.
            code = "x = ()\nfor n in range(4 * 10**5): x = (x,)\nhash(x)"
            self.check(number, {"code": code}, {"error_kind": "crashed"})

    def _kill(self, number: int, processes: list[int]) -> None:
        """Kill one of the processes at random, whether it is starting, waiting or running."""
        victims = random.Random(number).sample(processes, min(1, len(processes)))
        self.kills_begun.append(number)
        sandboxes.send(signal.SIGKILL, victims)
        eventually(lambda: not any(map(proctree.alive, victims)))
        self.service.pool()  # Once the controller answers this, it has noticed the death.
        self.kills_ended.append(number)

    def hang_up(self, _number: int) -> None:
        with sandboxes.send_request(self.service, "import time\ntime.sleep(99)"):
            time.sleep(0.05)

    def read_slowly(self, number: int) -> None:
        code = "open('big', 'wb').write(bytes(5 * 2**20))"
        with sandboxes.send_request(self.service, code) as connection:
            connection.recv(1000)
            time.sleep(0.05)
            while number % 3 and connection.recv(2**16):  # Each third one never finishes.
                pass

    def refuse(self, _number: int) -> None:
        assert self.service.post("import os").status_code == 400


def at_rest(pool: Fields) -> bool:
    return bool(pool["target"] <= pool["ready"] == len(pool["vms"]))


def census(service: Service) -> dict[str, int]:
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
    # SQLite keeps a closed reader's descriptor for the next one, and the store has two readers.
    kept_by_sqlite = min(targets.count("runs.db") - 1, 2)
    folders = [service.folder, *sandboxes.footprint(service)[:1]]
    files = [path.lstat() for top in folders for path in top.rglob("*")]
    return {
        "processes": len(processes),
        "descriptors": sum(target not in tcp for target in targets) - kept_by_sqlite,
        "jails_and_cgroups": len(sandboxes.jails_and_cgroups(service)),
        "disk_mib": sum({file.st_ino: file.st_size for file in files}.values()) // 2**20,
    }


@contextlib.contextmanager
def service_and_admin(
    isolation: str, folder: Path, **more: int
) -> Iterator[tuple[Service, httpx.Client]]:
    """Yields the service, and a client with ADMIN_TOKEN."""
    settings = {
        "AUDIT_LOG": os.devnull,  # It is meant to grow.
        "TOOLS_FILE": folder / "tools.yaml",
        "ENABLE_MCP_NETWORK_TOOLS": True,
        "STATE_DIR": folder / "state",
        "STATE_MAX_BYTES": f"{STORE_MIB}MiB",
        "ADMIN_TOKEN": ADMIN_TOKEN,
        "MAX_WAITING_RUNS": 3 * CALLERS,
        "APPROVAL_TIMEOUT": 1500,
        "EXECUTION_TIMEOUT": 240,
        "QUEUE_TIMEOUT": 1500,
    }
    with Service(isolation, **settings, **more) as service, service.client(ADMIN_TOKEN) as admin:
        yield service, admin


def run_the_mix(service: Service, admin: httpx.Client, ledger: Ledger, runs: int) -> bool:
    """Returns whether each answer was right and nothing grew."""
    held, memory = [], []
    state = Soak(service.load_packages(), admin, ledger)
    save_the_program(service, admin)
    # Each kind of request loads something once, which must not count as growth.
    for _, request, expected in jobs.kinds(-1, jobs.CASES[0]):
        state.check(-1, request, expected)
    for number, chore in enumerate(state.chores.all, start=2):
        state.judge(-number, chore)
    state.read_slowly(1)
    with ThreadPoolExecutor(CALLERS) as callers:
        for part in range(PARTS):
            numbers = range(part * runs // PARTS, (part + 1) * runs // PARTS)
            list(callers.map(state.take, numbers))
            held.append(census(service))
            ledger.read_the_store(admin)
            memory.append(proctree.kib(service.process.pid, "VmRSS") / 1024)
            print(
                f"{numbers.stop:>6} runs, {state.wrong} wrong, {memory[-1]:.1f} MiB, {held[-1]}",
                flush=True,
            )
    growth = max(memory) / memory[0] - 1
    problems = service.http.get("/health").json()["problems"]
    print(
        f"{len(state.kills_ended)} kills of sandboxes ended {state.crashed} runs; "
        f"memory grew {growth:.1%}; health names {problems or 'no problem'}"
    )
    return all(now == held[0] for now in held) and growth <= 0.1 and not (state.wrong or problems)


def kill_under_load(
    service: Service, admin: httpx.Client, ledger: Ledger, numbers: Iterator[int]
) -> bool:
    """SIGKILL the service while it writes. Returns whether each answer until then was right."""
    state, enough = Soak(service, admin, ledger), len(ledger.marks) + 3 * CALLERS
    with ThreadPoolExecutor(CALLERS) as callers:
        load = [callers.submit(state.write_until_the_service_dies, numbers) for _ in range(CALLERS)]
        try:
            eventually(lambda: len(ledger.marks) >= enough, "the writes")
        finally:
            service.stop(signal.SIGKILL)
    for caller in load:
        caller.result()
    return not state.wrong


def soak(isolation: str, runs: int, kills: int | None = None) -> bool:
    """Returns whether it passed."""
    began, kills = time.monotonic(), kills or 2 + runs // 1000
    with jobs.upstream() as (tools, marks), tempfile.TemporaryDirectory() as name:
        folder, ledger, numbers = Path(name), Ledger(marks), itertools.count(runs)
        write(folder / "tools.yaml", tools)
        with service_and_admin(isolation, folder, PACKAGES_POOL_SIZE=1) as both:
            passed = run_the_mix(*both, ledger, runs)
            passed &= kill_under_load(*both, ledger, numbers)
        for _ in range(kills - 1):
            with service_and_admin(isolation, folder, POOL_SIZE=2) as both:
                passed &= kill_under_load(*both, ledger, numbers)
        with service_and_admin(isolation, folder, POOL_SIZE=0) as (_, admin):
            ledger.read_the_store(admin)
        stored = sum(file.stat().st_size for file in (folder / "state").iterdir()) / 2**20
    print(f"The service was killed {kills} times; {ledger.summary()}")
    print(f"{time.monotonic() - began:.0f} s; the store takes {stored:.0f} of {STORE_MIB} MiB")
    for fault, examples in (faults := ledger.faults()).items():
        print(f"{len(examples)} {fault}: {examples[:20]}")
    return passed and not faults and stored <= 1.25 * STORE_MIB
