"""The bubblewrap command that confines a template, and so every sandbox that is forked from it."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pydantic

from executor_protocol import templates
from executor_protocol.templates import FOLDER, PACKAGES
from homeiq_executor.system import zones

_SYSTEM = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/etc/ld.so.cache")
# Where the C library, and conda's Python, look for time zones
_ZONES = ("/usr/share/zoneinfo", f"{sys.base_prefix}/share/zoneinfo")
_PROGRAMS = ("/usr", "/bin", "/sbin", "/etc/alternatives")  # For a command alone
_FONTS = ("/usr/share/fonts", "/usr/local/share/fonts")  # For the packages alone
# Some hosts let bubblewrap make namespaces, but not what it starts.
_MAKE_A_NAMESPACE = "import ctypes, sys; sys.exit(ctypes.CDLL(None).unshare(0x20000))"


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


def view_of_host(packages: list[Path], *, folder: bool, programs: bool = False) -> list[str]:
    """Shared libraries, this Python, time zones, these packages and fonts, all read-only."""
    python = [interpreter(), sysconfig.get_path("stdlib"), f"{sys.base_prefix}/lib"]
    shown = [*_SYSTEM, *python, *(_FONTS if packages else ()), *(_PROGRAMS if programs else ())]
    binds = {path: path for path in shown if os.path.exists(path)}
    # A command sees the host's /usr, in which no folder can be made.
    binds |= {path: str(zones.RULES) for path in _ZONES if not programs or os.path.isdir(path)}
    binds |= {f"{PACKAGES}/{path.name}": str(path) for path in packages}
    # bubblewrap would make these itself, but closed to others.
    parents = sorted({str(parent) for target in binds for parent in Path(target).parents[:-1]})
    options = [word for parent in [*parents, "/dev"] for word in ("--dir", parent)]
    for target, source in binds.items():
        options += ["--ro-bind", source, target]
    for device in ("/dev/null", "/dev/urandom", *(["/dev/zero"] if programs else ())):
        options += ["--dev-bind", device, device]
    if folder:
        options += ["--tmpfs", FOLDER]
        if "/tmp" not in parents:
            options += ["--symlink", FOLDER, "/tmp"]
    return [*options, "--proc", "/proc"]


def works(bwrap: str) -> bool:
    """Whether this user can read our own modules, and start this Python in new namespaces."""
    view = view_of_host([], folder=False)
    command = [bwrap, *view, *isolation_options(), interpreter(), "-ISc", _MAKE_A_NAMESPACE]
    readable = all(
        os.access(module.__file__ or "", os.R_OK) for module in (os, pydantic, templates)
    )
    return readable and subprocess.run(command, capture_output=True, check=False).returncode == 0


def shows_program(path: str) -> bool:
    """Whether a command's sandbox can run this."""
    inside = (any(map(Path(p).is_relative_to, _PROGRAMS)) for p in (path, os.path.realpath(path)))
    return all(inside) and os.path.isfile(path) and os.access(path, os.X_OK)
