"""What Firecracker needs of a host, as far as can be told without starting a guest."""

import os
import platform
import re
from pathlib import Path

CGROUP_ROOT = Path("/sys/fs/cgroup")
OTHERWISE = "Without KVM, ISOLATION=local gives weaker, process-level isolation."
_MAX_SOCKET_PATH_BYTES = 107


def kvm_problem() -> str | None:
    """The cause and the remedy, if no guest can run here. /dev/kvm may exist and not work."""
    if platform.system() != "Linux" or platform.machine() != "x86_64":
        return "Firecracker is set up for Linux on x86-64 only. Use such a host."
    if not re.search(r"^flags.*\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
        return (
            "KVM does not work here: the CPU shows neither vmx nor svm. Turn on virtualisation "
            "(VT-x or AMD-V) in the BIOS, or nested virtualisation if this is a VM."
        )
    if not Path("/dev/kvm").exists():
        return (
            "KVM does not work here: /dev/kvm is missing. Run `sudo modprobe kvm_intel` (or "
            "kvm_amd), and check that virtualisation is on in the BIOS."
        )
    return None


def cgroup_problem() -> str | None:
    if not (CGROUP_ROOT / "cgroup.controllers").exists():
        return (
            "This host does not use cgroup v2, so a VM's limits could not be enforced. Boot it "
            "with systemd.unified_cgroup_hierarchy=1."
        )
    return None


def socket_path_problem(path: Path) -> str | None:
    if (size := len(os.fsencode(path))) > _MAX_SOCKET_PATH_BYTES:
        return (
            f"The socket path {path} is {size} bytes long, and Linux allows "
            f"{_MAX_SOCKET_PATH_BYTES}. Choose a shorter folder."
        )
    return None


def problem() -> str | None:
    return kvm_problem() or cgroup_problem()
