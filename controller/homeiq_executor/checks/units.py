"""Checks that the deployed units confine the service as the role set them up to."""

import re
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path

from homeiq_executor.checks.findings import Finding, fail, ok, skip

_UNIT = "homeiq-executor.service"
_REDEPLOY = f"Deploy again, and look for overrides with `systemctl cat {_UNIT}`."


def examine() -> Iterator[Finding]:
    try:
        shown = subprocess.run(
            ["systemctl", "show", _UNIT], capture_output=True, text=True, check=False
        ).stdout
    except OSError:
        shown = ""
    yield from judge(dict(re.findall(r"^(\w+)=(.*)", shown, re.MULTILINE)), Path("/"))


def judge(unit: Mapping[str, str], root: Path) -> Iterator[Finding]:
    """Check the properties that `systemctl show` gave as `unit`. `root` holds /proc and /sys."""
    if unit.get("LoadState") != "loaded":
        yield skip("unit", f"This host has no {_UNIT}")
        return
    state = f"{_UNIT} is {unit['ActiveState']} and {unit['UnitFileState']}"
    if (unit["ActiveState"], unit["UnitFileState"]) != ("active", "enabled"):
        yield fail("unit", state, f"Run `sudo systemctl enable --now {_UNIT}`.")
        return
    yield ok("unit", state)

    status = (root / "proc" / unit["MainPID"] / "status").read_text()
    process = dict(re.findall(r"^(\w+):\s*(.*)", status, re.MULTILINE))
    uids = process["Uid"].split()
    if "0" in uids or int(process["CapPrm"], 16):
        yield fail("privileges", "The HTTP process is root, or has capabilities", _REDEPLOY)
    else:
        yield ok("privileges", f"The HTTP process has uid {uids[0]} and no capabilities")

    group = (root / "sys/fs/cgroup" / unit["ControlGroup"].lstrip("/")).parent
    most, used = ((group / name).read_text().strip() for name in ("memory.max", "memory.current"))
    if most == "max":
        yield fail("ceiling", "Nothing bounds the memory of the service and its VMs", _REDEPLOY)
    else:
        detail = f"The service and its VMs use {int(used) >> 20} of at most {int(most) >> 20} MB"
        yield ok("ceiling", detail)
