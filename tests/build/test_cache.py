import shutil

import pytest

from homeiq_executor.build import binaries
from homeiq_executor.build.cache import Cache, fingerprint
from homeiq_executor.errors import SetupError


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path / "cache", print)


def writing(text):
    return lambda out: (out / "product").write_text(text)


def test_product_is_built_once_until_its_inputs_change_or_it_is_refreshed(cache, tmp_path):
    source = tmp_path / "agent/worker.py"
    source.parent.mkdir()

    def get(text, **options):
        folder = cache.get("disk", fingerprint(source.parent), writing(text), **options)
        return (folder / "product").read_text()

    source.write_text("one")
    assert [get("first"), get("second"), get("third", refresh=True)] == ["first", "first", "third"]
    source.write_text("two")
    assert get("fourth") == "fourth"


def test_failed_refresh_keeps_the_earlier_product(cache):
    folder = cache.get("disk", "key", writing("good"))
    with pytest.raises(ZeroDivisionError):
        cache.get("disk", "key", lambda _out: 1 / 0, refresh=True)
    assert (folder / "product").read_text() == "good"
    assert [path for path in cache.root.iterdir() if path.is_dir()] == [folder]


def test_firecracker_that_does_not_match_its_pin_is_refused(cache, tmp_path):
    (tmp_path / "release.tgz").write_bytes(b"something else")
    with pytest.raises(SetupError, match="not the pinned 1ac8eec8"):
        binaries.fetch_release(cache, tmp_path / "release.tgz")


def test_another_firecracker_is_taken_from_a_folder_with_its_own_version(cache, tmp_path):
    with pytest.raises(SetupError, match="one program named firecracker"):
        binaries.take_from(cache, tmp_path)
    firecracker = tmp_path / "firecracker-v1.19.0-x86_64"  # As in upstream's archive
    for name in ("jailer", f"{firecracker.name}.debug"):
        (tmp_path / name).write_text("another")
    firecracker.write_text("#!/bin/sh\necho Firecracker v1.19.0")
    version, folder = binaries.take_from(cache, tmp_path)
    assert (version, (folder / "jailer").read_text()) == ("1.19.0", "another")
    firecracker.write_text("no program")
    with pytest.raises(SetupError, match="does not run here"):
        binaries.take_from(cache, tmp_path)
    shutil.copy("/bin/sh", firecracker)
    with pytest.raises(SetupError, match="linked statically"):
        binaries.take_from(cache, tmp_path)
