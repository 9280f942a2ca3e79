"""Making and removing cgroup v2 groups."""

import contextlib
import os
import time
from collections.abc import Mapping
from pathlib import Path

from homeiq_launcher.host import CGROUP_ROOT

_CONTROLLERS = "+cpu +memory +pids"
KILL_SECONDS = 10  # A process that is stuck in the kernel can outlive SIGKILL.


def delegated() -> Path:
    """The cgroup of our systemd unit. Moves us to a leaf: a parent cgroup may hold no process."""
    own = CGROUP_ROOT / Path("/proc/self/cgroup").read_text().strip().partition("::/")[2]
    unit = own.parent if own.name == "launcher" else own
    (unit / "launcher").mkdir(exist_ok=True)
    (unit / "launcher/cgroup.procs").write_text(str(os.getpid()))
    return unit


def make_parent(group: Path) -> None:
    (group.parent / "cgroup.subtree_control").write_text(_CONTROLLERS)
    group.mkdir(exist_ok=True)
    (group / "cgroup.subtree_control").write_text(_CONTROLLERS)


def make_leaf(group: Path, limits: Mapping[str, object]) -> None:
    group.mkdir()
    for name, value in limits.items():
        (group / name).write_text(str(value))
    with contextlib.suppress(PermissionError):  # The file is absent from a kernel without swap.
        (group / "memory.swap.max").write_text("0")


def remove(group: Path, wait: float = KILL_SECONDS) -> bool:
    """Kill all that is in a group, and remove it with its children. False if a process lives on."""
    if group.exists():
        (group / "cgroup.kill").write_text("1")
        deadline = time.monotonic() + wait
        events = group / "cgroup.events"
        while "populated 1" in events.read_text() and time.monotonic() < deadline:
            time.sleep(0.01)
        for folder, _, _ in os.walk(group, topdown=False):
            with contextlib.suppress(OSError):
                os.rmdir(folder)
    return not group.exists()
