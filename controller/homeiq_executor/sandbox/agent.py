"""The files that make up the guest agent, wherever this release is installed."""

import importlib.util
import io
import marshal
import shutil
import zipfile
from pathlib import Path

ENTRY = "from executor_guest.boot.init import main; main()"


def packages() -> list[Path]:
    specs = map(
        importlib.util.find_spec, ("executor_guest", "executor_protocol", "RestrictedPython")
    )
    return [Path(spec.origin).parent for spec in specs if spec and spec.origin]


def archive() -> bytes:
    """The agent as a zip file of bytecode, for this very Python to import."""
    file = io.BytesIO()
    header = importlib.util.MAGIC_NUMBER + bytes(12)  # No flags, and no source to compare with
    with zipfile.ZipFile(file, "w") as contents:
        for package in packages():
            for source in package.rglob("*.py"):
                name = str(source.relative_to(package.parent))
                code = compile(source.read_bytes(), name, "exec", dont_inherit=True)
                contents.writestr(f"{name}c", header + marshal.dumps(code))
    return file.getvalue()


def copy_to(folder: Path, sources: list[Path]) -> None:
    """Copy the agent's sources, readable by anyone whatever the umask."""
    for package in sources:
        copy = folder / package.name
        shutil.copytree(package, copy, ignore=shutil.ignore_patterns("__pycache__"))
        for path in [copy, *copy.rglob("*")]:
            path.chmod(0o755 if path.is_dir() else 0o644)
