"""Checks of the host's kernel and CPU. `root` is where /proc and /sys are found."""

import re
from collections.abc import Iterator
from pathlib import Path

from homeiq_executor.build.binaries import TEST_FIRECRACKER
from homeiq_executor.checks.findings import Finding, ok, skip, warn


def read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def _version(root: Path) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", read(root / "proc/sys/kernel/osrelease"))[:2]))


def favordynmods(root: Path) -> Finding:
    """From Linux 6.1 on, moving a new VM into its cgroup is slow without this mount option."""
    mount = re.search(r" /sys/fs/cgroup cgroup2 (\S+)", read(root / "proc/mounts"))
    if not mount:
        return skip("favordynmods", "cgroup v2 is not mounted")
    if "favordynmods" in mount[1].split(","):
        return ok("favordynmods", "The cgroup mount has it")
    if _version(root) < (6, 1):
        return ok("favordynmods", "This kernel does not need it")
    remedy = (
        "Run `sudo mount -o remount,favordynmods /sys/fs/cgroup`. A deployment does so at boot."
    )
    return warn("favordynmods", "The cgroup mount lacks it, so VMs start more slowly", remedy)


def restore_problem(firecracker: str, root: Path = Path("/")) -> str | None:
    """Why this Firecracker's restored guests will probably crash on this host, if they will.

    The test version's snapshots leave out the IA32_XSS register. That matters once KVM offers
    guests control-flow enforcement (CET), as Linux 6.18 does on Intel's 11th generation and later.
    The crash is inferred from others' reports on servers; this project has not seen it.
    """
    cpu = set(read(root / "proc/cpuinfo").split())
    has_cet = "GenuineIntel" in cpu and not cpu.isdisjoint({"ibt", "user_shstk"})
    if firecracker == TEST_FIRECRACKER and has_cet and _version(root) >= (6, 18):
        return (
            f"Firecracker {firecracker} does not save the IA32_XSS register. With this Intel CPU "
            "and Linux 6.18 or later, its restored guests will probably crash."
        )
    return None


def side_channels(root: Path) -> Iterator[Finding]:
    if read(root / "sys/kernel/mm/ksm/run") == "1":
        remedy = "Run `echo 2 | sudo tee /sys/kernel/mm/ksm/run`, and disable ksmtuned."
        yield warn("page merging", "KSM is on, which lets one guest probe another", remedy)
    else:
        yield ok("page merging", "KSM is off")
    cpu = root / "sys/devices/system/cpu"
    if read(cpu / "smt/active") == "1":
        remedy = "To trade speed for one side channel fewer, set homeiq_executor_disable_smt."
        yield warn("smt", "A guest may share a core with the host", remedy)
    else:
        yield ok("smt", "Hyper-threading is off")
    flaws = sorted(
        file.name
        for file in cpu.glob("vulnerabilities/*")
        if re.search(r"^Vulnerable|no microcode", read(file), re.IGNORECASE)
    )
    if flaws:
        remedy = (
            "Install intel-microcode or amd64-microcode and the latest kernel, take any "
            "mitigations=off out of /etc/default/grub, and reboot."
        )
        yield warn("cpu flaws", f"Not mitigated: {', '.join(flaws)}", remedy)
    else:
        yield ok("cpu flaws", "The kernel reports none as unmitigated")
