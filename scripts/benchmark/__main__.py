"""Measures each backend, then prints the tables or writes them into docs/performance.md."""

import argparse
import json
import re
import subprocess
import sys

from benchmark import chart, report
from benchmark.measure import describe_host
from benchmark.report import Run
from homeiq_executor.build.cache import Cache
from homeiq_executor.build.images import build_images
from homeiq_executor.settings import load_settings
from virtual_nuc import anywhere
from virtual_nuc.workbench import ROOT


def _measure(isolation: str, rounds: int) -> Run:
    print(f"Measuring {isolation}", file=sys.stderr)
    command = ["-m", "benchmark.measure", isolation, str(rounds)]
    emulated = isolation == "firecracker" and anywhere.emulated()
    if isolation == "local":
        done = subprocess.run([sys.executable, *command], stdout=subprocess.PIPE, check=False)
    else:
        cache = Cache(load_settings().cache_dir, lambda text: print(text, file=sys.stderr))
        images = {"product": build_images(cache, test_firecracker=anywhere.emulated())}
        done = anywhere.run_python(cache, images, command, stdout=subprocess.PIPE)
    if done.returncode:
        sys.exit(f"The {isolation} benchmark failed.")
    result = json.loads(done.stdout)
    host = (
        f"the virtual NUC ({result['host']}) on {describe_host()}" if emulated else result["host"]
    )
    return Run(isolation, emulated, host, result["samples"])


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description="The benchmark.")
    parser.add_argument("--local", action="store_true", help="leave Firecracker out")
    parser.add_argument("--rounds", type=int, default=40, help="samples of each latency")
    parser.add_argument("--write", action="store_true", help="update docs/performance.md")
    options = parser.parse_args()
    backends = ["local"] if options.local else ["firecracker", "local"]
    runs = [_measure(isolation, max(options.rounds, 1)) for isolation in backends]
    tables = report.markdown(runs)
    print(tables)
    if options.write:
        page = ROOT / "docs/performance.md"
        between = re.compile(r"(?<=<!-- measured -->\n).*(?=<!-- /measured -->)", re.DOTALL)
        page.write_text(between.sub(lambda _: tables, page.read_text()))
        (ROOT / "docs/images/latency.svg").write_text(chart.svg(runs))


main()
