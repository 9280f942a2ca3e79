"""One archive with all that a host needs beyond its distribution's Python.

    bundle.json    what is inside; first, so that the playbook reads it without unpacking the rest
    images/        the guest's kernel and two disks, Firecracker and the jailer
    bin/python, pyvenv.cfg, lib/
                   a virtual environment, filled from the locked wheels, that works from any path

Its name holds a hash of its inputs, so the same inputs give the same release.
"""

import io
import json
import shutil
import tarfile
from pathlib import Path

from homeiq_executor import __version__
from homeiq_executor.build import rootdisk
from homeiq_executor.build.cache import Cache, fingerprint
from homeiq_executor.build.programs import PIP_INSTALL, PLATFORMS, install_wheels, run
from homeiq_executor.errors import SetupError
from homeiq_executor.settings import Settings
from homeiq_launcher.images import SUPPORTED_FIRECRACKER, Manifest, sha256
from homeiq_launcher.orders import ROOT_DISK

CHECKOUT = Path(__file__).resolve().parents[3]
PYTHONS = ("3.13", "3.12", "3.14")  # Of Debian 13, Ubuntu 24.04 and Ubuntu 26.04

_LOCK = CHECKOUT / "requirements/run.txt"
_SOURCES = ("controller", "examples/programs", "guest_rootfs", "kernel", "pyproject.toml")


def check_request(python: str) -> None:
    """Refuse early what would otherwise fail after the images are built."""
    if python not in PYTHONS:
        raise SetupError(
            f"Python {python} is not 3.13 (Debian 13), 3.12 (Ubuntu 24.04) or 3.14 (Ubuntu 26.04)."
        )
    if not _LOCK.is_file():
        raise SetupError("A bundle is made from a clone of the repository. Run it from one.")


def build_bundle(cache: Cache, images: Path, python: str, folder: Path) -> Path:
    """Return the archive in `folder`, with its checksum beside it. An existing one is reused."""
    check_request(python)
    manifest = Manifest.read(images)
    key = fingerprint(repr(manifest), _LOCK, *(CHECKOUT / name for name in _SOURCES))
    release = f"{__version__}-{key[:12]}-py{python}"
    archive = folder / f"homeiq-executor-{release}.tar.gz"
    if is_intact(archive):
        return archive
    manifest.verify(images, allow_unsupported=True)
    with cache.scratch() as tree:
        _make_environment(cache, python, tree)
        shutil.copytree(images, tree / "images")
        about = {
            "release": release,
            "python": python,
            "compiled": python == rootdisk.PYTHON_VERSION,
            "launcher": f"lib/python{python}/site-packages/homeiq_launcher",
            "images": manifest.versions,
            "root_disk_mb": (images / ROOT_DISK).stat().st_size // 2**20,
            "supported": manifest.versions["firecracker"] == SUPPORTED_FIRECRACKER,
            "settings": sorted(name.upper() for name in Settings.model_fields),
        }
        cache.progress(f"Bundle: packing {release}")
        pack(tree, about, archive)
    return archive


def pack(tree: Path, about: dict[str, object], archive: Path) -> None:
    """Write the archive, then its checksum. Every entry is owned by root and world-readable."""
    size = sum(path.lstat().st_size for path in tree.rglob("*"))
    text = json.dumps({**about, "unpacked_mb": size // 2**20 + 1}, indent=2).encode() + b"\n"
    header = tarfile.TarInfo("bundle.json")
    header.size = len(text)
    draft = archive.with_name(f".{archive.name}.part")
    try:
        archive.parent.mkdir(parents=True, exist_ok=True)
        with tarfile.open(draft, "w:gz", compresslevel=4, format=tarfile.GNU_FORMAT) as tar:
            tar.addfile(_plain(header), io.BytesIO(text))
            tar.add(tree, ".", filter=_plain)
        draft.replace(archive)
        _checksum_file(archive).write_text(_checksum_line(archive))
    except OSError as error:
        raise SetupError(f"Cannot write {archive}: {error.strerror}") from None
    finally:
        if draft.exists():
            draft.unlink()


def is_intact(archive: Path) -> bool:
    try:
        return _checksum_file(archive).read_text() == _checksum_line(archive)
    except OSError:
        return False


def _checksum_file(archive: Path) -> Path:
    return archive.with_name(f"{archive.name}.sha256")


def _checksum_line(archive: Path) -> str:
    return f"{sha256(archive)}  {archive.name}\n"


def _plain(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = "root"
    entry.mtime = 1_000_000_000
    entry.mode = 0o755 if entry.isdir() or entry.mode & 0o100 else 0o644
    return entry


def _make_environment(cache: Cache, python: str, tree: Path) -> None:
    packages = tree / f"lib/python{python}/site-packages"
    shutil.copytree(_dependencies(cache, python), packages)
    with cache.scratch() as ours:
        run(*PIP_INSTALL, "--no-build-isolation", "--target", ours, CHECKOUT)
        for record in ours.glob("*.dist-info/direct_url.json"):
            record.unlink()  # The file holds this checkout's path.
        _finish(cache, python, ours)
        shutil.copytree(ours, packages, dirs_exist_ok=True)
    (tree / "bin").mkdir()
    (tree / "bin/python").symlink_to(f"/usr/bin/python{python}")
    (tree / "pyvenv.cfg").write_text("home = /usr/bin\ninclude-system-site-packages = false\n")


def _dependencies(cache: Cache, python: str) -> Path:
    def build(out: Path) -> None:
        cache.progress(f"Bundle: fetching the wheels for Python {python}")
        install_wheels(_LOCK, python, out)
        _finish(cache, python, out)

    return cache.get("wheels", fingerprint(python, _LOCK, *PLATFORMS), build)


def _finish(cache: Cache, python: str, packages: Path) -> None:
    """Remove the scripts, whose shebangs name this machine's Python, and byte-compile.

    Compiling needs the target's Python version, and the only one that we have is the guest's.
    """
    shutil.rmtree(packages / "bin", ignore_errors=True)
    if python == rootdisk.PYTHON_VERSION:
        rootdisk.byte_compile(rootdisk.build_python(cache), packages, "site-packages")
