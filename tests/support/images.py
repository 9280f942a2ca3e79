"""A stand-in for a folder of images."""

import time

import pytest

from homeiq_launcher.images import (
    FILES,
    SUPPORTED_FIRECRACKER,
    Manifest,
    sha256,
)


@pytest.fixture
def make_images(tmp_path):
    """A folder of images that pass their checksums, and could never boot."""

    def make(firecracker=SUPPORTED_FIRECRACKER, days_old=0):
        folder = tmp_path / "images"
        folder.mkdir(exist_ok=True)
        for name in FILES:
            (folder / name).write_text(name)
        sums = {name: sha256(folder / name) for name in FILES}
        Manifest({"firecracker": firecracker}, sums, time.time() - days_old * 86_400).write(folder)
        return folder

    return make
