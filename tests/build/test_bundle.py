import json
import subprocess
import tarfile

import pytest

from homeiq_executor import __version__
from homeiq_executor.build import bundle
from homeiq_executor.build.cache import Cache
from homeiq_executor.errors import SetupError


@pytest.fixture
def build(tmp_path, monkeypatch):
    """Builds for real, but with one file in place of the dependencies that pip would fetch."""
    (tmp_path / "wheels").mkdir()
    (tmp_path / "wheels/private.py").touch(mode=0o600)
    monkeypatch.setattr(bundle, "_dependencies", lambda *_: tmp_path / "wheels")
    cache = Cache(tmp_path / "cache", lambda _: None)
    return lambda images, python="3.12": bundle.build_bundle(
        cache, images, python, tmp_path / "out"
    )


def test_a_bundle_holds_a_whole_release_that_is_roots_and_checksummed(build, make_images):
    archive = build(make_images(firecracker="1.12.1"))
    subprocess.run(["sha256sum", "-c", f"{archive}.sha256"], cwd=archive.parent, check=True)
    with tarfile.open(archive) as tar:
        about = json.load(tar.extractfile(tar.next()))
        members = {member.name.removeprefix("./"): member for member in tar}
    assert archive.name == f"homeiq-executor-{about['release']}.tar.gz"
    assert about["release"].startswith(__version__)
    assert (about["python"], about["compiled"], about["supported"]) == ("3.12", False, False)
    assert "MAX_CODE_BYTES" in about["settings"]
    assert members["bin/python"].linkname == "/usr/bin/python3.12"
    assert {"images/jailer", "images/vmlinux", "images/manifest.json", "pyvenv.cfg"} < set(members)
    for name in ("homeiq_executor/cli.py", "executor_guest/channel.py", "private.py"):
        assert f"lib/python3.12/site-packages/{name}" in members
    assert {(member.uid, member.mode) for member in members.values()} == {(0, 0o644), (0, 0o755)}


def test_a_bundle_is_made_again_only_if_damaged_or_its_inputs_change(build, make_images):
    images = make_images()
    archive = build(images)
    made = archive.stat().st_mtime_ns
    assert build(images).stat().st_mtime_ns == made
    archive.write_bytes(archive.read_bytes()[:-100])
    assert not bundle.is_intact(archive)
    assert bundle.is_intact(build(images))
    assert build(make_images(days_old=1)) != archive


def test_damaged_images_and_other_pythons_are_refused(build, make_images, tmp_path):
    images = make_images()
    with pytest.raises(SetupError, match=r"Python 3\.9 is not"):
        build(images, "3.9")
    (images / "jailer").write_text("changed")
    with pytest.raises(SetupError, match="'jailer' is missing or damaged"):
        build(images)
    assert not (tmp_path / "out").exists()
