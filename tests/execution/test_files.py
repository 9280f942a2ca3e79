"""Files into the working folder, and out of it."""

import base64
import io
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from executor_protocol import filenames
from homeiq_executor.client import Client
from tests.support.service import PATIENCE, TOKEN, Service


def text(name, content=""):
    return {"name": name, "text": content}


def contents(reply):
    assert all(file["size"] == len(base64.b64decode(file["content"])) for file in reply["files"])
    return {file["name"]: base64.b64decode(file["content"]) for file in reply["files"]}


@pytest.fixture(scope="module")
def small():
    with Service("local", MAX_FILES=2, MAX_FILES_BYTES=1000, POOL_SIZE=1) as service:
        yield service


@pytest.mark.both
def test_only_new_and_changed_files_come_back_byte_for_byte(service):
    noise = bytes(range(256)) * 1500
    files = [
        text("Zähler März.csv", "a;b\r\nä;1\r\n"),
        text("kept", "same"),
        text("edited", "old"),
        text("gone"),
        {"name": "noise", "content": base64.encodebytes(noise).decode()},
    ]
    code = """
from pathlib import Path
Path("copy ü.csv").write_bytes(Path("Zähler März.csv").read_bytes())
Path("kept").write_text("same")
Path("edited").write_text("new")
Path("gone").unlink()
Path("out").mkdir()
Path("noise").rename("out/noise")
never_closed = open("/tmp/log.txt", "w")
never_closed.write("last")
1 / 0
"""
    reply = service.run(code, files=files)
    assert (reply["error_kind"], reply["files_omitted"]) == ("exception", [])
    assert contents(reply) == {
        "copy ü.csv": "a;b\r\nä;1\r\n".encode(),
        "edited": b"new",
        "log.txt": b"last",
        "out/noise": noise,
    }
    assert reply["files"][0]["media_type"] == "text/csv"


@pytest.mark.both
def test_no_file_reaches_the_next_run(service):
    code = """
import pathlib, sqlite3
seen = sorted(path.name for path in pathlib.Path().iterdir())
with sqlite3.connect("house.db") as database:
    database.execute("create table t (w)")
seen
"""
    assert service.value(code, files=[text("mine")]) == ["mine"]
    assert [service.value(code) for _ in range(2)] == [[], []]


@pytest.mark.both
@pytest.mark.parametrize(
    "code",
    [
        "for n in range(3):\n    with open(str(n), 'wb') as f:\n"
        "        for m in range(33): f.write(bytes(2**20))",
        "for n in range(2000): open(str(n), 'w').close()",
    ],
    ids=["bytes", "files"],
)
def test_a_full_working_folder_gives_a_clear_error(service, code):
    # The cleaning up spares an emulator the sending.
    tidy = "import pathlib\ntry:\n" + "".join(f" {line}\n" for line in code.split("\n"))
    reply = service.run(tidy + "finally:\n [path.unlink() for path in pathlib.Path().iterdir()]")
    assert reply["error_kind"] == "exception"
    assert "the working folder is full: it holds 64 MiB" in reply["error"]


@pytest.mark.parametrize("code", ["open('Usage.csv')", "open('/mnt/data/out.csv', 'w')"])
def test_a_wrong_path_names_the_files_that_are_there(service, code):
    assert "which holds 'usage.csv'" in service.run(code, files=[text("usage.csv")])["error"]


def test_open_takes_no_descriptor(service):
    assert service.run("open(3, 'wb')")["error"].startswith("TypeError")


def test_a_month_of_readings_goes_in_and_a_chart_comes_out(with_packages):
    rows = (
        f"2030-06-{n // 8640 + 1:02}T{n // 360 % 24:02}:{n // 6 % 60:02}:{n % 6}0,"
        f"sensor.power,{n % 1000}.25"
        for n in range(259_200)
    )
    code = """
import pandas as pd
readings = pd.read_csv("month.csv", parse_dates=["time"])
readings.resample("D", on="time").watts.sum().plot()
readings.watts.sum()
"""
    month = "time,entity,watts\n" + "\n".join(rows)
    reply = with_packages.run(code, files=[text("month.csv", month)])
    assert len(month) > 10**7
    assert reply["return_value"] == sum(n % 1000 + 0.25 for n in range(259_200)), reply["error"]
    assert contents(reply)["figure-1.png"].startswith(b"\x89PNG")


def test_a_workbook_comes_out_and_goes_in_again_through_the_client(with_packages, tmp_path):
    with Client(with_packages.url, TOKEN, timeout=PATIENCE) as client:
        made = client.execute("import pandas as pd\npd.DataFrame({'w': [4]}).to_excel('bill.xlsx')")
        (bill,) = made.files
        assert zipfile.is_zipfile(io.BytesIO(bill.data))
        (tmp_path / bill.name).write_bytes(bill.data)
        for files in ({bill.name: bill.data}, [tmp_path / bill.name]):
            read = client.execute("import pandas\npandas.read_excel('bill.xlsx').w", files=files)
            assert (read.return_value, read.files) == ([4], [])


def test_what_a_limit_leaves_out_is_listed(small):
    code = r"""
for name, size in {"a": 600, "b": 600, "c": 1, "d": 1, "e\n": 2}.items():
    open(name, "w").write("x" * size)
"""
    reply = small.run(code)
    assert list(contents(reply)) == ["a", "c"]
    omitted = {file["name"]: (file["size"], file["reason"]) for file in reply["files_omitted"]}
    assert omitted == {
        "b": (600, "the limit is 1000 bytes in all (MAX_FILES_BYTES)"),
        "d": (1, "the limit is 2 files (MAX_FILES)"),
        "e\ufffd": (2, "a file's name cannot hold a control character or invalid Unicode"),
    }


@pytest.mark.parametrize(
    ("files", "status", "words"),
    [
        *(([text(name)], 422, "name") for name in ("", "..", "a/b", "a\\b", "a\n", "é" * 128)),
        ([text("a"), text("a")], 422, "another file has this name"),
        ([{"name": "a", "content": "not Base64!"}], 422, "not Base64"),
        ([{"name": "a"}], 422, "either"),
        ([{"name": "a", "text": "", "content": ""}], 422, "either"),
        ([text("a"), text("b"), text("c")], 413, "MAX_FILES"),
        ([text("a", "x" * 500), text("b", "é" * 251)], 413, "MAX_FILES_BYTES"),
    ],
)
def test_bad_files_are_refused_with_the_cause(small, files, status, words):
    response = small.post("1", files=files)
    assert response.status_code == status
    assert words in response.text


@given(st.text(st.sampled_from("./\\\0\n a") | st.characters(), max_size=8))
def test_a_path_that_passes_stays_inside_its_folder(tmp_path_factory, path):
    folder = tmp_path_factory.getbasetemp()
    if filenames.path_problem(path) is None:
        assert (folder / path).resolve().relative_to(folder).as_posix() == path
    else:
        assert filenames.printable(path).encode().count(b"\n") == 0
