"""The bubblewrap command that confines a template, and so every sandbox that is forked from it."""

import importlib.metadata
import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pydantic

from executor_protocol import templates
from executor_protocol.templates import FOLDER, PACKAGES

_SYSTEM = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/share/zoneinfo", "/etc/ld.so.cache")
# The `data` extra
_DISTRIBUTIONS = """
    jinja2 matplotlib numpy openpyxl pandas pillow python-dateutil pytz pyyaml scikit-learn scipy
    seaborn tabulate
"""


def interpreter() -> str:
    return os.path.realpath(getattr(sys, "_base_executable", sys.executable))


def isolation_options() -> list[str]:
    options = "--unshare-pid --unshare-net --unshare-ipc --unshare-uts --unshare-cgroup-try"
    options += " --as-pid-1 --die-with-parent --hostname sandbox --chdir /"
    # The template needs this to give each sandbox its namespaces. Each then drops it.
    options += " --cap-drop ALL --cap-add CAP_SYS_ADMIN"
    if os.geteuid() == 0:  # With --uid the real uid would stay 0, so each sandbox changes it.
        options += " --cap-add CAP_SETUID --cap-add CAP_SETGID"
    else:
        options += " --unshare-user"
    return options.split()


def view_of_host(packages: list[Path], *, folder: bool) -> list[str]:
    """Shared libraries, this Python, time zones and these packages, all read-only."""
    python = [interpreter(), sysconfig.get_path("stdlib"), f"{sys.base_prefix}/lib"]
    binds = {path: path for path in [*_SYSTEM, *python] if os.path.exists(path)}
    binds |= {f"{PACKAGES}/{path.name}": str(path) for path in packages}
    # bubblewrap would make these itself, but closed to others.
    parents = sorted({str(parent) for target in binds for parent in Path(target).parents[:-1]})
    options = [word for parent in [*parents, "/dev"] for word in ("--dir", parent)]
    for target, source in binds.items():
        options += ["--ro-bind", source, target]
    for device in ("/dev/null", "/dev/urandom"):
        options += ["--dev-bind", device, device]
    if folder:
        options += ["--tmpfs", FOLDER]
        if "/tmp" not in parents:
            options += ["--symlink", FOLDER, "/tmp"]
    return [*options, "--proc", "/proc"]


def works() -> bool:
    """Whether this user can read our own modules, and start this Python in new namespaces."""
    view = view_of_host([], folder=False)
    command = ["bwrap", *view, *isolation_options(), interpreter(), "-ISc", ""]
    readable = all(
        os.access(module.__file__ or "", os.R_OK) for module in (os, pydantic, templates)
    )
    return readable and subprocess.run(command, capture_output=True, check=False).returncode == 0


def installed_packages() -> list[Path]:
    """The top folders of the `data` extra and of all that it needs. Empty if it is missing.

    The rest of the controller's environment stays out of a sandbox's sight.
    """
    pending, seen, found = _DISTRIBUTIONS.split(), set(), set()
    while pending:
        if (name := pending.pop()) in seen:
            continue
        seen.add(name)
        try:
            distribution = importlib.metadata.distribution(name)
        except importlib.metadata.PackageNotFoundError:
            if name in _DISTRIBUTIONS.split():
                return []
            continue  # Needed only on another system
        record = distribution.read_text("RECORD") or ""
        tops = set(re.findall(r"^[^/,]+", record, re.MULTILINE)) - {"..", "__pycache__"}
        found |= {Path(str(distribution.locate_file(top))) for top in tops}
        needs = (line for line in distribution.requires or () if "extra ==" not in line)
        pending += (re.split(r"[^\w.-]", line)[0] for line in needs)
    return sorted(filter(Path.exists, found))
