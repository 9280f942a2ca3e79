"""The Python half of scripts/report.

The soak and the benchmark start services of their own, with the installed service's images and
with tokens that they make. Only `verify` reads the real settings, and it prints no secret.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from dotenv import dotenv_values

from benchmark.measure import describe_host
from homeiq_executor.errors import SetupError
from homeiq_executor.settings import Settings
from homeiq_launcher.images import Manifest
from virtual_nuc.workbench import ROOT

SETTINGS = Path("/etc/homeiq-executor/settings.env")
COMMAND = "/usr/local/bin/homeiq-executor"
_CARRIED = ("IMAGES_DIR", "BOOT_TIMEOUT", "START_TIMEOUT")


def _as_root(*command: str) -> list[str]:
    return [*([] if os.geteuid() == 0 else ["sudo"]), *command]


def _installed_settings() -> dict[str, str]:
    if not SETTINGS.is_file():
        raise SetupError(f"There is no {SETTINGS}. Run this on a host that has been deployed to.")
    values = dotenv_values(SETTINGS)
    return {name: value for name in _CARRIED if (value := values.get(name))}


def _section(title: str, command: list[str], environment: dict[str, str]) -> tuple[str, bool]:
    """Run a step, and return its section and whether it passed. The section omits stderr."""
    print(f"== {title}", file=sys.stderr)
    done = subprocess.run(
        command, env=environment, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=False
    )
    passed = done.returncode == 0
    return f"## {title}: {'passed' if passed else 'FAILED'}\n\n```\n{done.stdout}```\n", passed


def main() -> bool:
    parser = argparse.ArgumentParser(
        prog="scripts/report", description="Check, soak and measure the installed Firecracker."
    )
    add = parser.add_argument
    add("--output", type=Path, default=Path("report.md"), help="by default, report.md")
    add("--runs", type=int, default=300, help="for the soak")
    add("--rounds", type=int, default=40, help="samples of each latency")
    options = parser.parse_args()
    installed = _installed_settings()
    versions = Manifest.read(Path(installed["IMAGES_DIR"])).versions
    ours = {k: v for k, v in os.environ.items() if k.lower() not in Settings.model_fields}
    python = [sys.executable, "-m"]
    steps = {
        "Checks": _as_root(COMMAND, "verify"),
        "Soak": [*python, "soaking", "firecracker", str(options.runs)],
        "Benchmark": [*python, "benchmark", "--firecracker", f"--rounds={options.rounds}"],
    }
    virtual = " hypervisor" in Path("/proc/cpuinfo").read_text()
    with options.output.open("w") as report:
        report.write(
            f"# homeiq-executor on {describe_host()}{', a virtual machine' * virtual}\n\n"
            f"{', '.join(f'{name} {version}' for name, version in versions.items())}\n"
        )
        verdicts = []
        for title, command in steps.items():
            text, passed = _section(title, command, ours | installed)
            print(f"\n{text}", end="", file=report, flush=True)
            verdicts.append(passed)
    print(options.output)
    return all(verdicts)


if __name__ == "__main__":
    try:
        sys.exit(0 if main() else 1)
    except (SetupError, OSError) as error:
        sys.exit(f"scripts/report: {error}")
