"""A folder of images: the guest's kernel and two disks, Firecracker, the jailer and a manifest."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path

from homeiq_launcher import SetupError, orders

# These are copied to the launcher's tmpfs. The packages' disk stays where it is, since the
# snapshot holds the pages of it that matter.
COPIED = (orders.KERNEL, orders.ROOT_DISK, "firecracker", "jailer")
FILES = (*COPIED, orders.PACKAGES_DISK)
PROGRAMS = "programs.txt"  # The list of the programs on the root disk
SUPPORTED_FIRECRACKER = "1.18.0"
_MANIFEST = "manifest.json"
_REBUILD = "Run `homeiq-executor build`, or set IMAGES_DIR."


def sha256(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@dataclass(frozen=True)
class Manifest:
    versions: dict[str, str]
    sha256: dict[str, str]
    # When the older of the kernel and the root disk took Debian's packages, in Unix seconds
    packages_from: float

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        try:
            return cls(**json.loads((folder / _MANIFEST).read_text()))
        except (OSError, ValueError, TypeError):
            raise SetupError(f"There are no guest images in {folder}. {_REBUILD}") from None

    def write(self, folder: Path) -> None:
        (folder / _MANIFEST).write_text(json.dumps(asdict(self), indent=2) + "\n")

    def check_hash(self, file: Path) -> None:
        if not file.is_file() or sha256(file) != self.sha256.get(file.name):
            raise SetupError(f"The image '{file.name}' is missing or damaged. {_REBUILD}")

    def verify(
        self, folder: Path, *, allow_unsupported: bool, names: tuple[str, ...] = FILES
    ) -> None:
        for name in names:
            self.check_hash(folder / name)
        version = self.versions["firecracker"]
        if version != SUPPORTED_FIRECRACKER and not allow_unsupported:
            raise SetupError(
                f"These images hold Firecracker {version}, which is out of support here; older "
                f"ones have known flaws. Run `homeiq-executor build` for {SUPPORTED_FIRECRACKER}, "
                "or to try this one set ALLOW_UNSUPPORTED_FIRECRACKER=true."
            )
