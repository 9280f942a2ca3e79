"""The operator's wheels, from a folder of our own making. pip reaches no index."""

import io
import tarfile
import zipfile

import pytest

from homeiq_executor.build import additions, rootdisk
from homeiq_executor.build.cache import Cache
from homeiq_executor.errors import SetupError


def wheel(folder, name, version="1.0", *, needs=(), tag="py3-none-any", module=None):
    about = f"{name}-{version}.dist-info"
    requires = "".join(f"Requires-Dist: {need}\n" for need in needs)
    files = {
        f"{module or name}.py": f"VERSION = '{version}'",
        f"{about}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}",
        f"{about}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    files[f"{about}/RECORD"] = "".join(f"{path},,\n" for path in files)
    with zipfile.ZipFile(path := folder / f"{name}-{version}-{tag}.whl", "w") as archive:
        for member, text in files.items():
            archive.writestr(member, text)
    return path


def source_archive(folder):
    """Building it would leave a mark."""
    setup = f"open({str(folder / 'mark')!r}, 'w')".encode()
    with tarfile.open(path := folder / "unbuilt-1.0.tar.gz", "w:gz") as archive:
        member = tarfile.TarInfo("unbuilt-1.0/setup.py")
        member.size = len(setup)
        archive.addfile(member, io.BytesIO(setup))
    return path


@pytest.fixture
def add(tmp_path, monkeypatch):
    """Our own packages are `base` 1.0 alone."""
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    monkeypatch.setattr(rootdisk, "byte_compile", lambda *_: None)
    with zipfile.ZipFile(wheel(tmp_path, "base")) as base:
        base.extractall(tmp_path / "ours")
    wheel(tmp_path, "base", "2.0")
    wheel(tmp_path, "sun", needs=["base", "moon"])
    wheel(tmp_path, "moon")

    def add_wheels(text, encoding="utf-8"):
        (file := tmp_path / "requirements.txt").write_bytes(text.encode(encoding))
        return additions.add_wheels(Cache(tmp_path / "cache", print), None, tmp_path / "ours", file)

    return add_wheels


def modules(added):
    return {path.name: path.read_text() for path in (added / "tree").glob("*.py")}


def test_the_lock_makes_the_same_again_once_newer_versions_are_out(add, tmp_path):
    first = add("sun")
    assert modules(first) == {"sun.py": "VERSION = '1.0'", "moon.py": "VERSION = '1.0'"}
    lock = (first / additions.WHEELS_LOCK).read_text()
    assert [line.partition(":")[0] for line in lock.splitlines()] == [
        f"{name}==1.0 --hash=sha256" for name in ("base", "moon", "sun")
    ]
    wheel(tmp_path, "moon", "1.1")
    assert modules(add("sun"))["moon.py"] == "VERSION = '1.1'"
    assert add(lock) == first
    wheel(tmp_path, "moon", module="changed")
    with pytest.raises(SetupError, match="DO NOT MATCH THE HASHES"):
        add(lock)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_gives_the_same(add, encoding):
    assert add("# Für später\r\n\r\nMoon >= 1 \r\n", encoding) == add("moon\n")


def test_a_file_with_nothing_in_it_adds_nothing(add):
    assert modules(add("# None yet\n")) == {}


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("windows", "windows"),
        ("base==2.0", "base==1.0"),
        ("greedy", "greedy"),
        ("twin", "twin would replace base.py"),
        ("unbuilt", "unbuilt"),
        ("--no-binary :all:\nunbuilt", "only wheels"),
        ("{source}", "only wheels"),
        ("indirect", "only wheels"),
    ],
)
def test_what_cannot_be_added_is_named_and_none_of_its_code_runs(add, tmp_path, text, named):
    source = source_archive(tmp_path)
    wheel(tmp_path, "windows", tag="cp313-cp313-win_amd64")
    wheel(tmp_path, "greedy", needs=["base>=2"])
    wheel(tmp_path, "twin", module="base")
    wheel(tmp_path, "indirect", needs=[f"unbuilt @ {source.as_uri()}"])
    with pytest.raises(SetupError, match=named):
        add(text.format(source=source))
    assert not (tmp_path / "mark").exists()


def test_a_module_that_no_package_holds_is_named(add):
    tree = add("moon") / "tree"
    additions.check_imports(["moon.phases"], [tree])
    with pytest.raises(SetupError, match="EXTRA_IMPORTS names mooon"):
        additions.check_imports(["moon", "mooon"], [tree])
