"""The three sets of modules, and the strict language."""

import base64
import sys
from pathlib import Path

import pytest

from executor_guest.policy import imports
from tests.support.service import Service

MORE_STDLIB = {
    "import array, binascii, struct; binascii.hexlify(struct.pack('>H', 258)), array.array('b', [1])": [
        "0102",
        [1],
    ],
    "import ast; ast.literal_eval('{1: (2,)}')": {"1": [2]},
    "import colorsys, graphlib; graphlib.TopologicalSorter({1: [2]}).static_order()": [2, 1],
    "import gzip, zlib; gzip.decompress(gzip.compress(b'on')), zlib.crc32(b'')": ["on", 0],
    "import hmac, secrets; len(hmac.new(secrets.token_bytes(), b'', 'sha256').digest())": 32,
    "import html.parser; html.escape('<'), html.parser.HTMLParser.__name__": ["&lt;", "HTMLParser"],
    "from ipaddress import *; ip_address('10.0.0.1') in ip_network('10.0.0.0/8')": True,
    "import numbers, queue, types; isinstance(queue.Queue().qsize(), numbers.Real)": True,
    "import sqlite3; sqlite3.connect(':memory:').execute('select 1, 2')": [[1, 2]],
    "import sys; sys.version_info >= (3, 11), sys.maxsize > 0": [True, True],
    "import io, sys; sys.stdout = kept = io.StringIO(); print(1); kept.getvalue()": "1\n",
    "import codecs, shlex; codecs.encode('on', 'rot13'), shlex.split('a \"b c\"')": [
        "ba",
        ["a", "b c"],
    ],
    "import configparser as c; p = c.ConfigParser(); p.read_string('[a]\\nb=1'); p['a'].getint('b')": 1,
    "import glob, tempfile\nwith tempfile.TemporaryDirectory() as d: open(d + '/a', 'w')\nglob.glob('*')": [],
    "import tempfile\nwith tempfile.NamedTemporaryFile() as f: f.write(b'on'); f.flush(); _ = open(f.name).read()": "on",
    "import tarfile; open('a', 'w').write('on')\nwith tarfile.open('t', 'w:gz') as t: t.add('a')\ntarfile.open('t').extractall('d'); open('d/a').read()": "on",
    "import tomllib; tomllib.loads('a = 1')": {"a": 1},
    "import urllib; from urllib import parse; urllib.parse.quote(parse.unquote('%20'))": "%20",
    "from xml.etree import ElementTree as tree; tree.fromstring('<a>1</a>').text": "1",
    "import json; json.decoder.JSONDecodeError is json.JSONDecodeError": True,
    "from json.decoder import JSONDecodeError as E; import json.decoder as d; d.JSONDecodeError is E": True,
    "import asyncio; asyncio.exceptions.CancelledError.__name__": "CancelledError",
}
PACKAGES = {
    "import numpy; numpy.__version__[:2]": "2.",
    "import numpy as np\nclass A:\n    def __array__(self, *a, **k): return np.ones(1)\nnp.array(A())": [
        1.0
    ],
    "from numpy import *; linalg.det(eye(2))": 1.0,
    "import scipy; scipy.constants.zero_Celsius": 273.15,
    "from sklearn.neural_network import MLPRegressor; MLPRegressor.__name__": "MLPRegressor",
    "from mpl_toolkits.mplot3d import Axes3D; Axes3D.name": "3d",
    "import pytz, dateutil.tz; pytz.timezone('Europe/Berlin').zone": "Europe/Berlin",
    "import pandas as pd; limit = 1; pd.DataFrame({'w': [1, 2]}).query('w > @limit').w.sum()": 2,
    "import pandas as pd; pd.DataFrame({'w': [1]}).to_markdown(index=False)[:7]": "|   w |",
    "import pandas as pd; '<table' in pd.DataFrame({'w': [1]}).style.to_html()": True,
    "from PIL import Image; Image.MAX_IMAGE_PIXELS = 5; Image.MAX_IMAGE_PIXELS": 5,
}
PATHS_TO_THE_SYSTEM = [
    "import pandas as pd; pd.io.common.os",
    "from pandas.io.common import os",
    "import numpy as np; np.ctypeslib.ctypes",
    "import matplotlib; getattr(matplotlib, 'subprocess')",
    "import matplotlib; matplotlib.sys.modules",
    "import logging; logging.os",
    "import glob; glob.os",
    "import codecs; codecs.builtins",
    "import sys; sys.modules",
    "import ast; ast.parse",
    "import xml.etree.ElementTree; xml.etree.ElementTree.sys.path",
    "import asyncio; asyncio.subprocess.create_subprocess_exec",
]


@pytest.mark.quick
@pytest.mark.guest_python
@pytest.mark.parametrize("code", MORE_STDLIB)
def test_more_of_the_standard_library_works(service, code):
    assert service.value(code) == MORE_STDLIB[code]


@pytest.mark.language
@pytest.mark.both
def test_every_listed_module_is_in_the_sandbox(with_packages):
    for modules in (imports.MORE_STDLIB, imports.PACKAGES):
        assert with_packages.value(f"import {', '.join(sorted(modules))}\n1") == 1


@pytest.mark.parametrize("code", PACKAGES)
def test_packages_work_as_documented(with_packages, code):
    assert with_packages.value(code) == PACKAGES[code]


@pytest.mark.language
@pytest.mark.both
def test_code_that_asks_for_every_core_gets_one(with_packages):
    code = """
from scipy.spatial import KDTree
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import cross_val_score
x, y = [[n] for n in range(4)], [2] * 4
forest = RandomForestRegressor(2, n_jobs=4)
scores = cross_val_score(forest, x, y, cv=2, n_jobs=-1, scoring="neg_max_error")
[scores, KDTree(x).query(x, workers=-1)[1]]
"""
    assert with_packages.value(code) == [[0, 0], [0, 1, 2, 3]]


def test_logging_and_tracebacks_reach_stderr_with_the_codes_lines(service):
    code = "import logging\ntry:\n    1 / 0\nexcept Exception:\n    logging.exception('lost')"
    stderr = service.run(code)["stderr"]
    assert stderr.startswith("ERROR:root:lost\nTraceback")
    assert "1 / 0" in stderr


@pytest.mark.parametrize("code", PATHS_TO_THE_SYSTEM)
def test_a_plain_path_to_a_refused_module_is_refused(with_packages, code):
    assert with_packages.run(code)["error_kind"] == "policy"


@pytest.mark.parametrize(
    ("code", "name", "hint"),
    [
        ("import os.path", "os.path", "pathlib"),
        ("import pandas, subprocess", "subprocess", "no other processes"),
        ("from urllib import request", "urllib.request", "no network"),
        ("import plotly.express as px", "plotly.express", "draw with matplotlib"),
        ("import xlsxwriter", "xlsxwriter", "engine='openpyxl'"),
        ("import xml.dom.minidom", "xml.dom.minidom", "xml.etree.ElementTree"),
    ],
)
def test_a_refused_import_says_what_to_use(service, code, name, hint):
    detail = service.post(code).json()["detail"]
    assert detail.startswith(f"Import of '{name}' is not permitted (line 1)")
    assert hint in detail


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        ("frame.to_parquet('a')", "use CSV"),
        ("frame.to_feather('a')", "use CSV"),
        ("pd.read_html(io.StringIO('<table>'))", "html.parser"),
        ("pd.read_xml(io.StringIO('<a/>'))", "parser='etree'"),
        ("frame.to_excel('a.xlsx', engine='xlsxwriter')", "engine='openpyxl'"),
        ("frame.plot(backend='plotly')", "draw with matplotlib"),
        ("frame.to_hdf('a', key='a')", "cannot be installed"),
        ("frame.to_excel('a.ods')", "cannot be installed"),
    ],
)
def test_a_missing_package_is_not_to_be_fetched_with_pip(with_packages, call, advice):
    reply = with_packages.run(f"import io, pandas as pd\nframe = pd.DataFrame([1])\n{call}")
    assert advice in reply["error"]
    assert "pip" not in reply["error"] + reply["traceback"]


@pytest.mark.language
@pytest.mark.both
def test_an_old_excel_file_is_read(with_packages):
    content = base64.b64encode(Path(__file__).with_name("meter.xls").read_bytes()).decode()
    files = [{"name": "meter.xls", "content": content}]
    assert with_packages.value("import pandas\npandas.read_excel('meter.xls')", files=files) == [
        {"Tag": "2030-01-01T00:00:00", "Zähler": 7.5}
    ]


@pytest.mark.parametrize(
    "code",
    [
        "import pandas",
        "import pathlib",
        "import glob",
        "import json.decoder",
        "open('a')",
        "(1).__array__",
    ],
)
def test_the_strict_language_refuses_all_that_was_added(strict, code):
    assert strict.post(code).status_code == 400


def test_the_strict_language_has_no_files_and_no_second_template(strict):
    assert strict.run("from json import decoder")["error_kind"] == "policy"
    assert strict.run("def f(open): pass\nopen('a', 'w')")["error_kind"] == "policy"
    assert "strict" in strict.post("1", files=[{"name": "a", "text": ""}]).json()["detail"]
    assert strict.pool()["packages"] is None


@pytest.mark.parametrize(
    ("code", "spelling"),
    [
        ("import json\njson.decoder.JSONDecodeError", "json.JSONDecodeError"),
        ("import asyncio\nasyncio.exceptions.CancelledError", "asyncio.CancelledError"),
    ],
)
def test_refusal_of_a_submodule_gives_the_spelling_that_works(strict, code, spelling):
    reply = strict.run(code)
    assert reply["error_kind"] == "policy"
    assert spelling in reply["error"]


def test_import_of_a_submodule_points_to_its_package(strict):
    reply = strict.post("from json.decoder import JSONDecodeError")
    assert reply.status_code == 400
    assert "take its names from 'json' itself" in reply.json()["detail"]


def test_a_list_narrows_the_wider_sets_too():
    with Service("local", ALLOWED_IMPORTS="strict, pathlib", POOL_SIZE=0) as service:
        assert service.value("import json, pathlib\npathlib.Path('a').write_text('on')") == 2
        assert [service.post(f"import {name}").status_code for name in ("gzip", "yaml")] == [
            400
        ] * 2


def test_missing_packages_are_refused_with_the_command_that_adds_them():
    script = """
from homeiq_executor import cli
from homeiq_executor.sandbox.local import installed
installed._DATA_EXTRA.append("not-installed")
cli.main()
"""
    with Service("local", (sys.executable, "-c", script, "serve"), POOL_SIZE=0) as service:
        response = service.post("import pandas")
        assert (response.status_code, service.pool()["packages"]) == (400, None)
        assert "pip install 'homeiq-executor[data]'" in response.json()["detail"]
