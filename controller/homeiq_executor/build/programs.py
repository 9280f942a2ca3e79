"""Running the programs that a build needs, with errors that say what went wrong."""

import os
import shutil
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Mapping
from pathlib import Path

from homeiq_executor.errors import SetupError

_PATH = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin"])
# Accept wheels for glibc up to 2.39, whatever the build machine has. That is Ubuntu 24.04's
# version, the oldest on any system where the wheels will run.
PLATFORMS = ("manylinux2014", *(f"manylinux_2_{minor}" for minor in range(39, 16, -1)))
PIP_INSTALL = (sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile")


def shipped(name: str) -> Path:
    """Return a shipped file's path: in the package if installed from a wheel, else the checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / name if (package / name).exists() else package.parents[1] / name


def require(packages: Mapping[str, str]) -> None:
    """Raise `SetupError` if a program or file is missing. Each maps to its Debian package."""
    missing = {
        package
        for name, package in packages.items()
        if not (Path(name).exists() if name.startswith("/") else shutil.which(name, path=_PATH))
    }
    if missing:
        names = " ".join(sorted(missing))
        raise SetupError(f"The build needs more packages. Run: sudo apt-get install {names}")


def run(
    *command: str | Path, cwd: Path | None = None, on_line: Callable[[str], None] | None = None
) -> None:
    """Run a program to its end. If it fails, the error holds the end of its output."""
    tail: deque[str] = deque(maxlen=20)
    with subprocess.Popen(
        command,
        cwd=cwd,
        env={**os.environ, "PATH": _PATH},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as process:
        for line in process.stdout or ():
            tail.append(line)
            if on_line:
                on_line(line.strip())
    if process.returncode:
        name = Path(command[0]).name
        raise SetupError(f"{name} failed with status {process.returncode}:\n{''.join(tail)}")


def wheels_for(python: str) -> list[str]:
    """Return the pip options that select wheels for another Python version."""
    platforms = (f"--platform={platform}_x86_64" for platform in PLATFORMS)
    return ["--python-version", python, "--only-binary", ":all:", *platforms]


def install_wheels(lock: Path, python: str, target: Path) -> None:
    """Unpack a lock file's wheels for another Python. None of their code runs."""
    run(*PIP_INSTALL, "--target", target, "--require-hashes", "-r", lock, *wheels_for(python))
