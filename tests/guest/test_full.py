"""ALLOWED_IMPORTS=full: the real standard library, inside the same sandbox.

The sandbox's promises are tested here with plain `os`, `socket` and `ctypes`.
"""

import errno
import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.guest.cases import cases, check_reply
from tests.support.service import TOKEN, Service, refused_start

pytestmark = pytest.mark.language

PROGRAMS = Path(__file__).with_name("full.txt").read_text().split("----\n")
ON_THE_IMAGE = (0, 5)  # These use the guest's kernel and shared libraries.
SECRET = "host-secret-9b27e0"
ATTEMPT = """
import _socket, _thread, ctypes, mmap, os, posix, resource, signal
def attempt(action, *arguments):
    try:
        action(*arguments)
    except OSError as error:
        return error.errno
    except (RuntimeError, ValueError) as error:
        return type(error).__name__
    return "succeeded"
"""


@pytest.fixture(scope="module")
def full(isolation):
    settings = {"EXECUTION_TIMEOUT": 280, "MAX_CPU_PERCENT": 100, "POOL_SIZE": 1, "SECRET": SECRET}
    with Service(isolation.title(), ALLOWED_IMPORTS="Full", **settings) as service:
        yield service


@pytest.mark.parametrize("case", cases("full.jsonl"))
def test_case(full, case):
    check_reply(full, case)


@pytest.mark.parametrize(
    "number",
    [pytest.param(n, marks=[pytest.mark.both] * (n in ON_THE_IMAGE)) for n in range(len(PROGRAMS))],
)
def test_ordinary_programs_give_cpythons_answers(full, tmp_path, number):
    (tmp_path / "program.py").write_text(PROGRAMS[number])
    plain = subprocess.run(
        [sys.executable, "-I", "program.py"], cwd=tmp_path, capture_output=True, check=True
    )
    reply = full.run(PROGRAMS[number], files=[{"name": "program.py", "text": PROGRAMS[number]}])
    assert reply["success"], reply["traceback"]
    assert reply["stdout"] == plain.stdout.decode()


def test_the_default_levels_programs_give_the_same_answers(full):
    for case in (param.values[0] for param in cases("ordinary.jsonl")):
        reply = full.run(case["code"], context=case["context"])
        assert (reply["stdout"], reply["return_value"]) == (case["stdout"], case["return_value"])


def test_a_failing_unit_test_fails_the_run_and_shows_why(full):
    code = "import unittest\nclass T(unittest.TestCase):\n def test(self): self.assertEqual(1, n)"
    good, bad = (full.run(f"{code}\nunittest.main()", context={"n": n}) for n in (1, 2))
    assert (good["success"], bad["success"]) == (True, False)
    assert "AssertionError: 1 != 2" in bad["stderr"]


def test_packages_figures_and_files_work_after_chdir_and_a_patch_that_was_left_on(full):
    code = """
import os, pickle, pandas as pd
from unittest import mock
os.mkdir("out"), os.chdir("out")
frame = pickle.loads(pickle.dumps(pd.DataFrame({"w": [1, 2]})))
limit = 1
frame.plot(), frame.to_csv("w.csv")
mock.patch("os.listdir", return_value=[]).start()
frame.query("w > @limit")"""
    reply = full.run(code)
    assert reply["return_value"] == [{"index": 1, "w": 2}], reply["traceback"]
    assert [file["name"] for file in reply["files"]] == ["figure-1.png", "out/w.csv"]


def test_a_tool_hides_a_module_from_the_code_alone(tmp_path):
    tools = {"version": 1, "tools": {"email.count": {"kind": "python", "code": "7"}}}
    tools["tools"]["email.count"]["description"] = "Counts."
    (file := tmp_path / "tools.yaml").write_text(json.dumps(tools))
    settings = {"TOOLS_FILE": file, "ENABLE_MCP_NETWORK_TOOLS": True, "POOL_SIZE": 0}
    with Service("local", ALLOWED_IMPORTS="full", **settings) as service:
        code = "import email, http.client\nfrom email import count\n"
        assert service.value(code + "await email.count() + await count()") == 14


@pytest.mark.parametrize("name", ["eval", "exec", "compile"])
def test_eval_and_its_kin_stay_refused(full, name):
    assert f"Use of '{name}' is not allowed" in full.post(f"{name}('1')").json()["detail"]
    assert full.run(f"import builtins\nbuiltins.{name}('1')")["error_kind"] == "policy"


@pytest.mark.parametrize(
    ("code", "hint"),
    [
        ("import socket; socket.socket()", "no network"),
        ("import socket; socket.create_connection(('localhost', 9))", "no network"),
        ("import urllib.request as r; r.urlopen('https://localhost:9')", "no network"),
        ("import os; os.system('true')", "no other processes"),
        ("import os; os.popen('true')", "no other processes"),
        ("import subprocess; subprocess.run(['/bin/true'])", "no other processes"),
        ("import multiprocessing; multiprocessing.Pool(1)", "no other processes"),
        (
            "from concurrent.futures import *; ProcessPoolExecutor().submit(int)",
            "no other processes",
        ),
        ("from concurrent.futures import *; ThreadPoolExecutor().submit(int)", "or threads"),
        ("import multiprocessing; multiprocessing.Lock()", "no other processes"),
        ("import threading; threading.Timer(0, int).start()", "or threads"),
        ("import signal; signal.alarm(1)", "time.monotonic"),
        ("input()", "no keyboard"),
    ],
)
def test_what_the_sandbox_lacks_fails_as_it_is_tried_with_a_hint(full, code, hint):
    assert hint in full.run(code)["error"]


def test_a_model_is_told_of_this_level(full):
    text = full.http.get("/prompt").text
    assert "The whole standard library" in text
    assert not any(words in text for words in ("not `os`", "`__dict__`"))
    assert "the whole standard library, PIL" in full.post("import requests").json()["detail"]


@pytest.mark.parametrize("code", ["import os", "import unittest", "vars()", "print.__dict__"])
def test_the_default_level_keeps_its_refusals(service, code):
    assert service.post(code).status_code == 400


@pytest.mark.parametrize(("value", "cause"), [("os", "`full`"), ("strict,full", "one level")])
def test_only_the_word_alone_gives_this_level(tmp_path, value, cause):
    assert cause in refused_start(tmp_path, ALLOWED_IMPORTS=value)


@pytest.mark.both
class TestTheSandboxsPromises:
    def test_there_is_no_network_process_or_thread_below_the_hints(self, full):
        code = """
libc = ctypes.CDLL(None, use_errno=True)
[
    *(attempt(_socket.socket, family) for family in (_socket.AF_INET, _socket.AF_UNIX)),
    attempt(posix.fork), attempt(posix.execv, "/x", ["x"]), attempt(os.kill, 1, 0),
    attempt(os.chroot, "."), attempt(os.mkfifo, "fifo"),
    libc.unshare(0x10000000) and ctypes.get_errno(), libc.ptrace(0, 0, 0, 0) and ctypes.get_errno(),
    attempt(_thread.start_new, int, ()),
]"""
        assert full.value(ATTEMPT + code) == [errno.EPERM] * 9 + ["RuntimeError"]

    def test_there_is_no_host_file_or_secret_and_only_the_folder_can_be_written(self, full):
        code = """
os.symlink(os.__file__, "link")
[
    [path for path in hidden if os.path.exists(path)],
    os.getuid() != 0 and sum(name.isdecimal() for name in os.listdir("/proc")) <= 2,
    [attempt(open, path, "w") for path in ("/new", "link", "/proc/1/mem")]
    + [attempt(os.symlink, "a", "/new"), attempt(os.truncate, "link", 0)],
    attempt(os.link, os.__file__, "hard"),
    repr(os.environ),
]"""
        hidden = [__file__, str(full.folder), "/etc/passwd", "/run", "/sys"]
        seen, alone, writes, link, environment = full.value(
            ATTEMPT + code, context={"hidden": hidden}
        )
        assert (seen, alone, link) == ([], True, errno.EXDEV)
        assert set(writes) <= {errno.EROFS, errno.EACCES, errno.ENOENT}
        assert not any(secret in environment for secret in (SECRET, TOKEN))

    def test_a_link_brings_nothing_out(self, full):
        code = "import os\nlist(map(os.symlink, ['/', os.__file__, '.', 'missing'], 'abcd'))"
        reply = full.run(code)
        assert (reply["success"], reply["files"]) == (True, [])
        assert ["link" in file["reason"] for file in reply["files_omitted"]] == [True] * 4

    def test_the_limits_cannot_be_lifted(self, full):
        code = """
def fill():
    for n in range(2000):
        os.symlink("a", f"d/{n}")
import shutil
os.mkdir("d")
_ = [
    attempt(resource.setrlimit, resource.RLIMIT_AS, (-1, -1)), attempt(mmap.mmap, -1, 2**28),
    attempt(fill), shutil.rmtree("d"),
]"""
        assert full.value(ATTEMPT + code) == ["ValueError", errno.ENOMEM, errno.ENOSPC, None]
        spin = "import signal\nsignal.setitimer(signal.ITIMER_REAL, 0)\nwhile True: pass"
        assert full.run(spin, timeout=1)["error_kind"] == "timeout"

    def test_a_lie_to_the_host_ends_that_run_alone(self, full):
        code = """
import os, time
os.write(tools._calls._channel._descriptor, b"\\xff" * 4)
time.sleep(1000)"""
        assert full.run(code)["error_kind"] == "crashed"
        assert full.value("1") == 1

    def test_each_run_is_fresh_with_its_own_entropy_and_the_right_time(self, full):
        code = """
import builtins, os, random, time
seen = [os.listdir(), os.getcwd(), os.getenv("MARK"), hasattr(builtins, "mark")]
os.environ["MARK"] = builtins.mark = "left"
os.mkdir("left"), os.chdir("left")
seen, os.urandom(8).hex(), random.random(), time.time()"""
        first, second = (full.value(code) for _ in range(2))
        assert first[0] == second[0] == [[], "/files", None, False]
        assert all(a != b for a, b in zip(first[1:], second[1:], strict=True))
        assert second[3] == pytest.approx(time.time(), abs=300)
