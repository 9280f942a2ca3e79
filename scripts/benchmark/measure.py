"""Takes the samples for one backend on this host, and prints them as JSON. Times are in seconds."""

import argparse
import contextlib
import json
import os
import platform
import re
import sys
import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import proctree
from benchmark import baselines, large_house, questions, snippets, triggers
from benchmark.target import Connection, Target, body_of, serving, wait_for_rest

Samples = defaultdict[str, list[float]]
_IDLE_SECONDS = 10
_CALLERS = 4
PARTS = ("hits", "cycle", "packages", "calls", "week", "history", "triggers", "house", "rest")


class Bench:
    def __init__(self, target: Target, connection: Connection, samples: Samples) -> None:
        self._target = target
        self._connection = connection
        self._samples = samples
        self._pause = min(baselines.fresh_process(snippets.TRIVIAL) for _ in range(3))

    def hit(self, name: str, code: str, context: object = None, files: object = None) -> float:
        """Time one request to a pool at rest. Returns the seconds that the code itself took."""
        self.rest()
        answer = self._connection.execute(code, context, files)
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

    def large_context(self, rounds: int) -> None:
        body = body_of("_ = len(rows)", snippets.near_the_limit())
        with ThreadPoolExecutor(1) as sender, self._target.connection() as other:
            for _ in range(rounds):
                self.rest()
                self._samples["large.baseline"].append(baselines.parsing(body))
                waits, sending = [0.0], sender.submit(self._connection.post, body)
                while not sending.done():
                    waits.append(other.request("GET /ready").seconds)
                sending.result()
                self._samples["large.ready"].append(max(waits))

    def packages(self, rounds: int) -> None:
        self.rest()  # First: beside a booting template, the next line can outlast the keep-alive.
        readings, month = dict(snippets.READINGS), [snippets.month_of_readings()]
        baselines.fresh_process(snippets.CHART, readings)  # matplotlib lists its fonts once.
        for _ in range(rounds):
            self.in_turns("groupby", snippets.GROUPBY, readings)
            self.in_turns("chart", snippets.CHART, readings)
        for _ in range(3):
            self.hit("month", snippets.MONTH, files=month)

    def question(self, name: str, code: str, house: questions.House, rounds: int) -> None:
        """In turns with a warm CPython. An untimed first run shows that both give one answer."""
        self.rest()
        ours, (_, theirs) = self._connection.execute(code).body["return_value"], house.plain(code)
        if ours != theirs:
            raise RuntimeError(f"For {name}, the service gave {ours} and plain CPython {theirs}")
        for _ in range(rounds):
            self.hit(name, code)
            self.rest()
            self._samples[f"{name}.baseline"].append(house.plain(code)[0])

    def memory(self, name: str) -> None:
        self.rest()
        for vm in proctree.named(self._target.pid, "firecracker"):
            if Path(f"/proc/{vm}/root/sockets/vsock").exists():  # Not the spare
                self._samples[name].append(proctree.kib(vm, "RssAnon") / 1024)

    def idle(self) -> None:
        self.rest()
        before = proctree.cpu_seconds(self._target.pid)
        time.sleep(_IDLE_SECONDS)
        used = proctree.cpu_seconds(self._target.pid) - before
        self._samples["idle_share"].append(used / _IDLE_SECONDS)

    def bursts(self, rounds: int) -> None:
        with ThreadPoolExecutor(_CALLERS) as callers:
            for _ in range(rounds):
                self.rest()
                each = callers.map(self._series, [1] * _CALLERS)
                self._samples["burst"] += [one for (one,) in each]
                self.rest()
                self._samples["ten"].append(sum(self._series(10)))

    def sustained(self, name: str, runs: int, code: str, context: object = None) -> None:
        self.rest()
        os.sync()
        written, began = proctree.bytes_written(self._target.pid), time.perf_counter()
        with ThreadPoolExecutor(_CALLERS) as callers:
            each = callers.map(
                lambda n: self._series(n, code, context), [runs // _CALLERS] * _CALLERS
            )
            done = sum(map(len, each))
        self.rest()  # The pool was full at the start, so refilling it counts too.
        self._samples[name].append(done / (time.perf_counter() - began))
        written = proctree.bytes_written(self._target.pid) - written
        self._samples[f"{name}.disk"].append(written / done)

    def _series(
        self, count: int, code: str = snippets.TRIVIAL, context: object = None
    ) -> list[float]:
        with self._target.connection() as connection:
            return [connection.execute(code, context).seconds for _ in range(count)]

    def cycle(self, rounds: int) -> None:
        """With no pool: from the request until its sandbox is gone."""
        self.rest()
        spare = self._wait_for_spare()
        for _ in range(rounds):
            began = time.perf_counter()
            self._connection.execute(snippets.TRIVIAL)
            while spare and Path(f"/proc/{spare}").exists():  # Asking /pool takes more CPU time.
                time.sleep(self._pause / 100)
            while self._connection.request("GET /pool").body["vms"]:
                time.sleep(self._pause / 20)
            self._samples["cycle"].append(time.perf_counter() - began)
            spare = self._wait_for_spare()
            self._samples["cycle.spare"].append(time.perf_counter() - began)
            time.sleep(self._pause / 4)
            self._samples["cycle.baseline"].append(baselines.fresh_process(snippets.TRIVIAL))

    def _wait_for_spare(self) -> int | None:
        """Between runs, the service starts a Firecracker that has no guest yet."""
        while self._target.isolation == "firecracker":
            time.sleep(self._pause / 4)
            for pid in proctree.named(self._target.pid, "firecracker"):
                if Path(f"/proc/{pid}/root/sockets/api").exists():
                    return pid
        return None


def _measure_monty(samples: Samples, rounds: int) -> None:
    groups: dict[str, list[tuple[str, object]]] = {
        "trivial": [(snippets.TRIVIAL, None)] * rounds,
        "ordinary": snippets.ordinary(),
        **{f"compute.{name}": [(code, None)] * 3 for name, code in snippets.COMPUTE.items()},
    }
    for name, jobs in groups.items():
        samples[f"{name}.monty"] = [seconds for seconds in baselines.monty(jobs) if seconds]


def _measure_boot(samples: Samples) -> None:
    """One cold boot and the restores right after it, so that both see the same load on the host."""
    # Of an odd number of restores, the p50 that /pool gives is the middle one.
    with serving("firecracker", POOL_SIZE="5") as target, target.connection() as connection:
        samples["boot.restore"].append(wait_for_rest(connection, 1)["restore_seconds"]["p50"])
        samples["boot"] += map(float, re.findall(r"booted in ([\d.]+) s", target.log.read_text()))


@contextlib.contextmanager
def _bench(isolation: str, samples: Samples, **settings: str) -> Iterator[Bench]:
    with serving(isolation, **settings) as target, target.connection() as connection:
        yield Bench(target, connection, samples)


def measure(isolation: str, rounds: int, parts: Collection[str]) -> Samples:
    samples: Samples = defaultdict(list)
    local = isolation == "local"
    few = max(rounds // 5, 3)  # For what takes seconds
    many = 10 * rounds if local else max(rounds, 8)
    if "hits" in parts:
        with _bench(isolation, samples, POOL_SIZE="4") as bench:
            bench.latency(rounds)
            bench.memory("anonymous_mib")
            if local:
                bench.large_context(rounds)
    if "cycle" in parts:
        with _bench(isolation, samples, POOL_SIZE="0") as bench:
            bench.cycle(rounds)
    if "packages" in parts:
        with _bench(isolation, samples, POOL_SIZE="0", PACKAGES_POOL_SIZE="2") as bench:
            bench.packages(few)
            bench.memory("packages_mib")
            bench.sustained(
                "sustained.packages", many // 2, snippets.GROUPBY, {**snippets.READINGS}
            )
    with_packages = {"POOL_SIZE": "0", "PACKAGES_POOL_SIZE": "2"}
    for name, code, start_house, count, pools in (
        ("calls", questions.CALLS, questions.stand_in, rounds, {"POOL_SIZE": "4"}),
        ("week", questions.WEEK, questions.stand_in, rounds if local else few, with_packages),
        ("history", questions.HISTORY, questions.home_assistant, rounds, with_packages),
    ):
        if name in parts:
            with (
                start_house() as house,
                _bench(isolation, samples, **pools, **house.settings) as bench,
            ):
                bench.question(name, code, house, count)
    if "triggers" in parts:  # Before the house is made large
        triggers.measure(samples, rounds)
    if "house" in parts:
        large_house.measure(samples, rounds)
    if "rest" in parts:
        with _bench(isolation, samples, POOL_SIZE="4") as bench:
            bench.idle()
            bench.scaling(few)
            if local:
                bench.compute(few)
            bench.bursts(3)
            bench.sustained("sustained", many, snippets.TRIVIAL)
            fresh = sum(baselines.fresh_process(snippets.TRIVIAL) for _ in range(few))
            samples["sustained.baseline"].append(few / fresh)
        if local:
            _measure_monty(samples, rounds)
        else:
            for _ in range(3):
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
    parser.add_argument("parts", nargs="*")
    options = parser.parse_args()
    taken = measure(options.isolation, options.rounds, options.parts)
    json.dump({"host": describe_host(), "samples": taken}, sys.stdout)
