"""The files that make up the guest agent, wherever this release is installed."""

import importlib.util
import shutil
from pathlib import Path

ENTRY = "from executor_guest.init import main; main()"


def packages() -> list[Path]:
    specs = [importlib.util.find_spec(name) for name in ("executor_guest", "RestrictedPython")]
    return [Path(spec.origin).parent for spec in specs if spec and spec.origin]


def copy_to(folder: Path, sources: list[Path]) -> None:
    """Copy the agent's sources, readable by anyone whatever the umask."""
    for package in sources:
        copy = folder / package.name
        shutil.copytree(package, copy, ignore=shutil.ignore_patterns("__pycache__"))
        for path in [copy, *copy.rglob("*")]:
            path.chmod(0o755 if path.is_dir() else 0o644)
