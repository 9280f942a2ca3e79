"""What models bring along from notebooks and terminals, and file names as a Mac spells them."""

import pytest

pytestmark = pytest.mark.language

NFC, NFD = "K\u00fcche.csv", "Ku\u0308che.csv"


def test_display_prints_each_value_and_every_column(with_packages):
    code = "import pandas as pd\nwide = pd.DataFrame([range(40)])\ndisplay('on', wide, wide.style)"
    reply = with_packages.run(code)
    first, *table = reply["stdout"].splitlines()
    assert (first, reply["return_value"]) == ("on", None)
    assert [line.split()[-40:] for line in table] == [[str(n) for n in range(40)]] * 4


def test_the_name_display_stays_free(service, strict):
    assert service.value("display", context={"display": "hall"}) == "hall"
    assert strict.run("display(1)")["error"].startswith("NameError")


@pytest.mark.parametrize(
    ("code", "stdout"),
    [
        ("print(1); sys.stdout.buffer.write(b'2'); print(3)", "1\n23\n"),
        ("for byte in '°'.encode(): sys.stdout.buffer.write(bytes([byte]))", "°"),
        ("sys.stdout.buffer.write(b'\\xff \\xc2')", "\ufffd \ufffd"),
        ("sys.stdout = io.TextIOWrapper(sys.stdout.buffer, 'utf-8'); print('°')", "°\n"),
        ("out = io.TextIOWrapper(sys.stdout.buffer); out.write('on'); f = open('a', 'w')", "on"),
        ("out = io.TextIOWrapper(sys.stdout.buffer); out.write('on')", "on"),
        ("sys.stdout = codecs.getwriter('utf-8')(sys.stdout.detach()); print('°')", "°\n"),
    ],
)
def test_bytes_written_to_stdout_arrive_in_order(service, code, stdout):
    reply = service.run(f"import codecs, io, sys\n{code}")
    assert (reply["error"], reply["stdout"]) == (None, stdout)


def test_chart_set_up_is_skipped_but_not_inside_a_string(service):
    code = "%matplotlib inline\n%config InlineBackend.figure_format = 'svg'\n'''\n%matplotlib'''"
    assert service.value(code) == "\n%matplotlib"


@pytest.mark.parametrize(
    "line", ["!pip install plotly", "%%time", "%pip install a", "pip install a"]
)
def test_other_notebook_commands_are_refused_with_the_cause(service, line):
    detail = service.post(f"a = 1\n{line}").json()["detail"]
    assert "(line 2)" in detail
    assert "not a notebook" in detail


@pytest.mark.parametrize("sent", [NFC, NFD])
def test_a_file_opens_by_either_spelling_and_comes_back_under_its_own(with_packages, sent):
    code = """
import glob, pandas, pathlib
_ = [glob.glob("K\u00fc*")]
for name in names:
    path = pathlib.Path(name)
    _ += [open(name).read(), path.read_text(), path.exists(), pandas.read_csv(name).w]
open(names[1], "a").write("6")
"""
    files = [{"name": sent, "text": "w\n5\n"}]
    reply = with_packages.run(code, context={"names": [NFC, NFD]}, files=files)
    assert reply["return_value"] == [[NFC], *["w\n5\n", "w\n5\n", True, [5]] * 2]
    assert [(file["name"], file["size"]) for file in reply["files"]] == [(sent, 5)]


def test_two_files_that_differ_only_in_spelling_stay_apart(service):
    files = [{"name": NFD, "text": "mac"}, {"name": NFC, "text": "pc"}]
    code = "[open(name).read() for name in names]"
    reply = service.run(code, context={"names": [NFD, NFC]}, files=files)
    assert (reply["return_value"], reply["files"]) == (["mac", "pc"], [])


def test_a_file_from_a_macs_archive_opens_by_the_usual_spelling(service):
    code = f"""
import zipfile
with zipfile.ZipFile("in.zip", "w") as archive:
    archive.writestr({NFD!a}, "5")
zipfile.ZipFile("in.zip").extractall("out")
open("out/{NFC}").read()"""
    assert service.value(code, files=[{"name": "in.zip", "text": ""}]) == "5"
