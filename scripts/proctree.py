"""What /proc says of a process and all that descends from it."""

import contextlib
import os
from pathlib import Path


def _read(pid: int, name: str) -> str:
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/{name}").read_text()
    return ""


def status(pid: int) -> dict[str, str]:
    """Return the fields of /proc/PID/status, or an empty dict if the process is gone."""
    pairs = (line.partition(":") for line in _read(pid, "status").splitlines())
    return {name: value.strip() for name, _, value in pairs}


def alive(pid: int) -> bool:
    return status(pid).get("State", "Z")[0] not in "ZX"


def descendants(root: int) -> list[int]:
    """Return the pids of all descendants of `root`, parents before their children."""
    children: dict[int, list[int]] = {}
    for pid in sorted(int(name) for name in os.listdir("/proc") if name.isdecimal()):
        if fields := _read(pid, "stat").rpartition(")")[2].split():
            children.setdefault(int(fields[1]), []).append(pid)
    found = [root]
    for pid in found:
        found.extend(children.get(pid, []))
    return found[1:]


def named(root: int, name: str) -> list[int]:
    return [pid for pid in descendants(root) if status(pid).get("Name") == name]


def kib(pid: int, field: str) -> int:
    return int(status(pid)[field].split()[0])


def cpu_seconds(root: int) -> float:
    """User and system time of the tree, with that of the children that it has reaped."""
    stats = [_read(pid, "stat").rpartition(")")[2].split() for pid in [root, *descendants(root)]]
    return sum(int(ticks) for fields in stats for ticks in fields[11:15]) / os.sysconf("SC_CLK_TCK")


def bytes_written(root: int) -> int:
    """Bytes that the tree has sent towards a disk. A tmpfs does not count."""
    lines = [line for pid in [root, *descendants(root)] for line in _read(pid, "io").splitlines()]
    return sum(int(line.split()[1]) for line in lines if line.startswith("write_bytes"))
