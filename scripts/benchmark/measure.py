"""Takes the samples for one backend on this host, and prints them as JSON. Times are in seconds."""

import argparse
import json
import os
import platform
import re
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import proctree
from benchmark import baselines, snippets
from benchmark.target import Connection, Target, serving, wait_for_rest

Samples = defaultdict[str, list[float]]
_IDLE_SECONDS = 10


class Bench:
    def __init__(self, target: Target, connection: Connection, samples: Samples) -> None:
        self._target = target
        self._connection = connection
        self._samples = samples
        self._pause = min(baselines.fresh_process(snippets.TRIVIAL) for _ in range(3))

    def hit(self, name: str, code: str, context: object = None) -> float:
        """Time one request to a pool at rest. Returns the seconds that the code itself took."""
        self.rest()
        answer = self._connection.execute(code, context)
        self._samples[name].append(answer.seconds)
        for phase, seconds in answer.phases.items():
            self._samples[f"{name}.{phase}"].append(seconds)
        self._samples[f"{name}.http"].append(answer.seconds - sum(answer.phases.values()))
        return float(answer.body["execution_time"])

    def rest(self) -> None:
        wait_for_rest(self._connection, self._pause)

    def in_turns(self, name: str, code: str, context: object = None) -> None:
        self.hit(name, code, context)
        self.rest()
        self._samples[f"{name}.baseline"].append(baselines.fresh_process(code, context))

    def latency(self, rounds: int) -> None:
        self._connection.execute(snippets.TRIVIAL)
        for _ in range(rounds):
            self.in_turns("trivial", snippets.TRIVIAL)
            self.rest()
            self._samples["floor"].append(self._connection.request("GET /ready").seconds)
        cases = snippets.ordinary()
        for code, context in cases[:: max(1, len(cases) // rounds)]:
            self.in_turns("ordinary", code, context)
        restores = wait_for_rest(self._connection, self._pause)["restore_seconds"]
        self._samples["restore.p50"], self._samples["restore.p99"] = (
            [restores["p50"]],
            [restores["p99"]],
        )

    def compute(self, rounds: int) -> None:
        for _ in range(rounds):
            for name, code in snippets.COMPUTE.items():
                self._samples[f"compute.{name}"].append(self.hit("computing", code))
                self.rest()
                self._samples[f"compute.{name}.baseline"].append(baselines.plain_cpython(code))

    def scaling(self, rounds: int) -> None:
        for _ in range(rounds):
            for kind in ("context", "output", "result"):
                for scale in (1, 10):
                    self.hit(f"{kind}.x{scale}", *snippets.scaled(kind, scale))

    def idle(self) -> None:
        self.rest()
        pid = self._target.pid
        for vm in proctree.named(pid, "firecracker"):
            self._samples["anonymous_mib"].append(proctree.kib(vm, "RssAnon") / 1024)
        before = proctree.cpu_seconds(pid)
        time.sleep(_IDLE_SECONDS)
        self._samples["idle_share"].append((proctree.cpu_seconds(pid) - before) / _IDLE_SECONDS)

    def load(self, runs: int) -> None:
        def series(count: int) -> list[float]:
            with self._target.connection() as connection:
                return [connection.execute(snippets.TRIVIAL).seconds for _ in range(count)]

        size = wait_for_rest(self._connection, self._pause)["target"]
        with ThreadPoolExecutor(size) as threads:
            for _ in range(5):
                self.rest()
                self._samples["burst"] += [one for (one,) in threads.map(series, [1] * size)]
            self.rest()
            os.sync()
            written, began = proctree.bytes_written(self._target.pid), time.perf_counter()
            done = sum(map(len, threads.map(series, [runs // size] * size)))
        self.rest()  # The pool's head start is paid back before the clock stops.
        self._samples["runs_per_second"].append(done / (time.perf_counter() - began))
        self._samples["disk_bytes"].append(
            (proctree.bytes_written(self._target.pid) - written) / done
        )

    def cycle(self, rounds: int) -> None:
        """With no pool: from the request until its sandbox is gone."""
        for _ in range(rounds):
            began = time.perf_counter()
            self._connection.execute(snippets.TRIVIAL)
            wait_for_rest(self._connection, self._pause / 10)
            self._samples["cycle"].append(time.perf_counter() - began)
            self._samples["cycle.baseline"].append(baselines.fresh_process(snippets.TRIVIAL))


def _measure_monty(samples: Samples, rounds: int) -> None:
    groups: dict[str, list[tuple[str, object]]] = {
        "trivial": [(snippets.TRIVIAL, None)] * rounds,
        "ordinary": snippets.ordinary(),
        **{f"compute.{name}": [(code, None)] * 3 for name, code in snippets.COMPUTE.items()},
    }
    for name, jobs in groups.items():
        samples[f"{name}.monty"] = [seconds for seconds in baselines.monty(jobs) if seconds]


def _measure_boot(samples: Samples) -> None:
    """One cold boot and the restores right after it, so that both meet the host in one state."""
    # Of an odd number of restores, the p50 that /pool gives is the middle one.
    with serving("firecracker", POOL_SIZE="5") as target, target.connection() as connection:
        samples["boot.restore"].append(wait_for_rest(connection, 1)["restore_seconds"]["p50"])
        samples["boot"] += map(float, re.findall(r"booted in ([\d.]+) s", target.log.read_text()))


def measure(isolation: str, rounds: int) -> Samples:
    samples: Samples = defaultdict(list)
    few = max(rounds // 5, 3)  # For what takes seconds
    with serving(isolation, POOL_SIZE="4") as target, target.connection() as connection:
        bench = Bench(target, connection, samples)
        bench.latency(rounds)
        bench.idle()
        bench.scaling(few)
        if isolation == "local":
            bench.compute(rounds)
        bench.load(max(rounds, 8))
    with serving(isolation, POOL_SIZE="0") as target, target.connection() as connection:
        Bench(target, connection, samples).cycle(few)
    if isolation == "local":
        _measure_monty(samples, rounds)
    else:
        for _ in range(few):
            _measure_boot(samples)
    return samples


def describe_host() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cpu = f"{os.cpu_count()} x {model[1] if model else platform.machine()}"
    return f"{cpu}, Linux {platform.release().split('-')[0]}, Python {platform.python_version()}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("isolation", choices=["local", "firecracker"])
    parser.add_argument("rounds", type=int)
    options = parser.parse_args()
    result = {"host": describe_host(), "samples": measure(options.isolation, options.rounds)}
    json.dump(result, sys.stdout)
