"""Measures each backend, then prints the tables or writes them into docs/performance.md."""

import argparse
import json
import re
import shutil
import subprocess
import sys
from typing import Any

from benchmark import chart, report
from benchmark.measure import PARTS, describe_host
from benchmark.report import Run
from homeiq_executor.build.cache import Cache
from homeiq_executor.settings import load_settings
from virtual_nuc import anywhere
from virtual_nuc.workbench import ROOT

_EPILOG = """
Parts: hits (pool hits), cycle (an empty pool), packages (pandas and a chart), calls (fifty tool
calls), week (a week of readings from a tool, drawn), history (the same from a real Home Assistant,
on `local`; needs micromamba), triggers (a program beside an automation there), house (states and
plans there, and with 41,000 entities), rest (scaling, compute, bursts, throughput).
For example: scripts/bench --local --only calls week. The store has its own: scripts/bench --store.
"""
_WITH_A_HOUSE = ("history", "triggers", "house")
_BESIDE_THE_HOUSE = [sys.executable, "-m", "tests.home_assistant.by_hand", "--beside"]


def _measure(isolation: str, rounds: int, parts: list[str]) -> Run:
    print(f"Measuring {isolation}", file=sys.stderr)
    measure = ["-m", "benchmark.measure", isolation, str(rounds)]
    command = [*measure, *(part for part in parts if part not in _WITH_A_HOUSE)]
    with_a_house = [part for part in parts if part in _WITH_A_HOUSE]
    emulated = isolation == "firecracker" and anywhere.emulated()
    if isolation == "local":
        result = _result(_run([sys.executable, *command]))
        if with_a_house and shutil.which("micromamba"):
            beside = _run([*_BESIDE_THE_HOUSE, sys.executable, *measure, *with_a_house])
            result["samples"] |= _result(beside)["samples"]
        elif with_a_house:
            print(
                "There is no micromamba, so the parts with a house are left out.", file=sys.stderr
            )
    else:
        cache = Cache(load_settings().cache_dir, lambda text: print(text, file=sys.stderr))
        images = {"product": anywhere.product_images(cache)}
        result = _result(
            anywhere.run_python(cache, images, command, subprocess.PIPE, ("run", "data"))
        )
    host = (
        f"the virtual NUC ({result['host']}) on {describe_host()}" if emulated else result["host"]
    )
    return Run(isolation, emulated, host, rounds, result["samples"])


def _run(command: list[str]) -> "subprocess.CompletedProcess[bytes]":
    return subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=False)


def _result(done: "subprocess.CompletedProcess[bytes]") -> Any:
    if done.returncode:
        sys.exit("The benchmark failed.")
    return json.loads(done.stdout)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="scripts/bench", description="The benchmark.", epilog=_EPILOG
    )
    add = parser.add_argument
    add("--local", action="store_true", help="leave Firecracker out")
    add("--firecracker", action="store_true", help="leave `local` out")
    add("--rounds", type=int, default=40, help="samples of each latency")
    some = parser.add_mutually_exclusive_group().add_argument
    some("--only", nargs="+", choices=PARTS, default=PARTS, help="measure these parts alone")
    some("--write", action="store_true", help="update docs/performance.md")
    options = parser.parse_args()
    both = ["firecracker", "local"]
    backends = [name for name in both if getattr(options, name)] or both
    runs = [_measure(name, max(options.rounds, 1), options.only) for name in backends]
    tables = report.markdown(runs)
    print(tables)
    if options.write:
        page = ROOT / "docs/performance.md"
        between = re.compile(r"(?<=<!-- measured -->\n).*(?=<!-- /measured -->)", re.DOTALL)
        page.write_text(between.sub(lambda _: tables, page.read_text()))
        (ROOT / "docs/images/latency.svg").write_text(chart.svg(runs))


main()
