"""User namespaces on a host that restricts them, as Ubuntu does through AppArmor from 24.04 on.

On such a host, the owner installs a copy of the program that only one group can run, with an
AppArmor profile that allows user namespaces.
"""

import os
import shutil
from pathlib import Path

COPIES = "/usr/local/libexec/homeiq-executor"
RESTRICTION = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")


def program(name: str) -> str | None:
    """Return the path of the owner's copy if we may run it, or else of the system's program."""
    return shutil.which(name, path=COPIES) or shutil.which(name)


def remedy(name: str) -> str:
    """What to do if this program was refused a namespace."""
    if not RESTRICTION.exists() or RESTRICTION.read_text().strip() != "1":
        return (
            f"If {name} may not make namespaces here, allow unprivileged user namespaces, "
            "or run as root."
        )
    copy, file = f"{COPIES}/{name}", f"/etc/apparmor.d/homeiq-executor-{name}"
    profile = (
        f"abi <abi/4.0>, profile homeiq-executor-{name} {copy} flags=(unconfined) {{ userns, }}"
    )
    return (
        f"AppArmor restricts user namespaces here. To allow them for a copy of {name} that only "
        "your group can run:\n"
        f"  sudo install -D -m 750 -g {os.getgid()} /usr/bin/{name} {copy}\n"
        f"  echo '{profile}' | sudo tee {file}\n"
        f"  sudo apparmor_parser -r {file}"
    )
