"""Build products, kept outside the checkout and named by the hash of their inputs."""

import fcntl
import hashlib
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

Progress = Callable[[str], None]


def fingerprint(*inputs: str | Path) -> str:
    """Hash strings, files and trees by content, regardless of their location."""
    digest = hashlib.sha256()
    for item in inputs:
        if isinstance(item, str):
            digest.update(hashlib.sha256(item.encode()).digest())
            continue
        for file in sorted(item.rglob("*")) if item.is_dir() else [item]:
            if file.is_file() and "__pycache__" not in file.parts:
                digest.update(str(file.relative_to(item)).encode())
                digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()[:16]


@dataclass(frozen=True)
class Cache:
    root: Path
    progress: Progress

    def get(
        self, name: str, key: str, build: Callable[[Path], None], *, refresh: bool = False
    ) -> Path:
        """Return a product's cached folder. On a miss or with `refresh`, `build` fills it first.

        A build that fails or is interrupted leaves the earlier product in place.
        """
        product = self.root / f"{name}-{key}"
        self.root.mkdir(parents=True, exist_ok=True)
        with (self.root / f".{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if product.is_dir() and not refresh:
                return product
            with self.scratch() as scratch:
                fresh = scratch / "product"
                fresh.mkdir()
                build(fresh)
                shutil.rmtree(product, ignore_errors=True)
                fresh.rename(product)
        return product

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A temporary folder on the cache's own disk, since /tmp is often small or noexec."""
        self.root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.root, prefix=".scratch-") as folder:
            yield Path(folder)
