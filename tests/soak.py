"""The soak: seeded, mixed runs against one service. Fails on a wrong answer, or on growth."""

import argparse
import json
import os
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import proctree
from homeiq_executor.build.cache import Cache
from homeiq_executor.build.images import build_images
from homeiq_executor.settings import load_settings
from tests.support import sandboxes
from tests.support.service import ROOT, Service
from virtual_nuc import anywhere

CASES = [
    json.loads(line) for line in (ROOT / "tests/cases/ordinary.jsonl").read_text().splitlines()
]
CALLERS = 3
PARTS = 10  # The first is the warm-up.


def job(number):
    """A request, and the fields that its reply must have."""
    chance = random.Random(number)
    case = chance.choice(CASES)
    kinds = [
        (45, {"code": "n * 3", "context": {"n": number}}, {"return_value": 3 * number}),
        (30, case, {"stdout": case["stdout"], "return_value": case["return_value"]}),
        (
            8,
            {"code": f"print({number})\n{{}}['k']"},
            {"error": "KeyError: 'k'", "stdout": f"{number}\n"},
        ),
        (4, {"code": "getattr(1, '__class__')"}, {"error_kind": "policy"}),
        (4, {"code": "'x' * 2**30"}, {"error_kind": "memory"}),
        (3, {"code": "print('x' * 10**5)"}, {"truncated": ["stdout"]}),
        (2, {"code": "while True: pass", "timeout": 0.2}, {"error_kind": "timeout"}),
        (2, {"code": "len(s)", "context": {"s": "x" * 300_000}}, {"return_value": 300_000}),
        (2, {"code": "tools['a.b'].run()"}, {"error_kind": "exception"}),
    ]
    return chance.choices(kinds, [kind[0] for kind in kinds])[0][1:]


def is_right(service, number):
    if number % 50 == 0:  # Beside the runs: a refusal, and a caller who hangs up.
        assert service.post("import os").status_code == 400
        with sandboxes.send_request(service, "import time\ntime.sleep(99)"):
            time.sleep(0.1)
    request, expected = job(number)
    reply = service.http.post("/execute", json=request).json()
    if not (right := {field: reply.get(field) for field in expected} == expected):
        print(f"Run {number} is wrong: {reply}")
    return right


def census(service):
    """What the service holds at rest. Nothing here but memory may change at all."""
    service.wait_for_pool()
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


def soak(isolation, runs):
    began, wrong, held, memory = time.monotonic(), 0, [], []
    with (
        Service(isolation, AUDIT_LOG=os.devnull) as service,
        ThreadPoolExecutor(CALLERS) as callers,
    ):
        for part in range(PARTS):
            numbers = range(part * runs // PARTS, (part + 1) * runs // PARTS)
            wrong += list(callers.map(lambda number: is_right(service, number), numbers)).count(
                False
            )
            held.append(census(service))
            memory.append(proctree.kib(service.process.pid, "VmRSS") / 1024)
            print(
                f"{numbers.stop:>6} runs, {wrong} wrong, {memory[-1]:.1f} MiB, {held[-1]}",
                flush=True,
            )
        failures = service.pool()["failures"]
    growth = max(memory) / memory[0] - 1
    steady = all(now == held[0] for now in held)
    print(f"{time.monotonic() - began:.0f} s; {failures} failed starts; memory grew {growth:.1%}")
    passed = not wrong and steady and growth <= 0.1
    print("The soak passed." if passed else "The soak FAILED.")
    return 0 if passed else 1


def main():
    parser = argparse.ArgumentParser(prog="scripts/soak")
    parser.add_argument("isolation", choices=["local", "firecracker"])
    parser.add_argument("runs", type=int, nargs="?")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.here or options.isolation == "local":
        return soak(options.isolation, options.runs or 10_000)
    cache = Cache(load_settings().cache_dir, print)
    images = {"product": build_images(cache, test_firecracker=True)}
    command = ["-m", "tests.soak", "firecracker", str(options.runs or 1_000), "--here"]
    return anywhere.run_python(cache, images, command).returncode


if __name__ == "__main__":
    sys.exit(main())
