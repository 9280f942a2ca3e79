"""The second template: its pool, and what code finds once it has got round the policy."""

import errno
import json
import signal

import pytest

import proctree
from executor_guest.boot import warmup
from tests.support import sandboxes
from tests.support.service import TOKEN, Service, eventually

# pandas unpickles the `builtins` module. From there on, nothing of the Python policy is left.
ESCAPE = """
import io, pandas
builtins = pandas.read_pickle(io.BytesIO(b"cimportlib\\nimport_module\\n(Vbuiltins\\ntR."))
found = {"__builtins__": builtins, **context}
builtins.exec(raw, found)
found["_"]
"""
RAW = """
import ctypes, os, socket, threading
def attempt(action):
    try:
        action()
    except OSError as error:
        return error.errno
    except RuntimeError:
        return "no thread"
"""


def escaped(service, code, **context):
    return service.value(ESCAPE, context={"raw": RAW + code, **context})


@pytest.mark.both
def test_escaped_code_finds_no_network_process_host_file_or_secret(with_packages):
    code = """
libc = ctypes.CDLL(None, use_errno=True)
_ = [
    [attempt(lambda: socket.socket(family)) for family in (socket.AF_INET, socket.AF_UNIX)],
    list(map(attempt, [os.fork, lambda: os.execv("/x", ["x"]), lambda: os.symlink("/", "a")])),
    [libc.unshare(0x10000000) and ctypes.get_errno(), attempt(threading.Thread(target=int).start)],
    [path for path in hidden if os.path.exists(path)],
    [attempt(lambda: open(path, "w")) for path in ("/new", "/packages/new", "/proc/self/mem")],
    sum(name.isdecimal() for name in os.listdir("/proc")) <= 2,
    os.getuid() != 0 and "CapEff:\\t0000000000000000" in open("/proc/self/status").read(),
    repr(os.environ),
]"""
    hidden = [__file__, str(with_packages.folder), "/etc/passwd", "/packages/aiohttp", "/sys"]
    *found, environment = escaped(with_packages, code, hidden=hidden)
    assert found[:4] == [[errno.EPERM] * 2, [errno.EPERM] * 3, [errno.EPERM, "no thread"], []]
    assert set(found[4]) <= {errno.EROFS, errno.EACCES}
    assert found[5:] == [True, True]
    assert TOKEN not in environment


def test_all_of_a_sandboxs_memory_holds_nothing_of_earlier_runs_or_the_controller(with_packages):
    with_packages.value("import numpy\nlen(mark)", context={"mark": "left-by-" + "a-run"})
    code = """
import re
def count(backwards):
    # Spelt so that the pattern itself is no match
    pattern = re.compile(b"".join(b"[%c]" % byte for byte in reversed(backwards.encode())))
    total = 0
    for line in open("/proc/self/maps"):
        span, mode = line.split()[:2]
        start, end = (int(part, 16) for part in span.split("-"))
        if mode == "rw-p":
            total += bool(pattern.search((ctypes.c_char * (end - start)).from_address(start)))
    return total
_ = [count(text) > 0 for text in texts]
"""
    texts = [text[::-1] for text in ("left-by-a-run", TOKEN, "OPENBLAS_NUM_THREADS")]
    assert escaped(with_packages, code, texts=texts) == [False, False, True]


@pytest.mark.both
def test_clones_differ_in_numpys_random_numbers(with_packages):
    code = "import numpy as np\n[np.random.rand(), np.random.default_rng().random()]"
    draws = [with_packages.value(code) for _ in range(3)]
    assert [len(set(column)) for column in zip(*draws, strict=True)] == [3, 3]


@pytest.mark.both
def test_the_codes_imports_choose_the_pool(with_packages):
    def taken():
        pool = with_packages.pool()
        return [one["hits"] + one["misses"] for one in (pool, pool["packages"])]

    lean, packages = taken()
    assert with_packages.value("import json, logging\n'import numpy'") == "import numpy"
    assert taken() == [lean + 1, packages]
    assert with_packages.value("def f():\n    import yaml\n1") == 1
    assert taken()[0] == lean + 1
    assert taken()[1] > packages


def started_by(service):
    """bubblewrap's own child has its name too, until that becomes Python."""
    pid = service.process.pid
    found = proctree.named(pid, "bwrap")
    return [one for one in found if proctree.status(one).get("PPid") == str(pid)]


def test_the_lean_pool_serves_while_the_packages_load_and_both_fill():
    with Service("local", PACKAGES_POOL_SIZE="", QUEUE_TIMEOUT=0.01) as service:
        # The second template has seconds of imports ahead of it.
        bwrap = eventually(lambda: started_by(service)[1:])[0]
        loading = eventually(lambda: proctree.descendants(bwrap))
        sandboxes.send(signal.SIGSTOP, loading)
        early = service.post("import numpy")
        assert (early.status_code, early.headers["Retry-After"]) == (503, "5")
        assert early.json() == {"detail": "The packages are still loading"}
        assert service.value("1") == 1
        assert service.http.get("/health").json()["status"] == "healthy"
        sandboxes.send(signal.SIGCONT, loading)
        eventually(lambda: service.pool()["packages"]["ready"] == 2)
        assert service.value("import matplotlib.pyplot as plt\nplt.get_fignums()") == []
        assert service.pool()["packages"]["hits"] == 1
        assert "executor_packages_pool_hits_total 1.0" in service.http.get("/metrics").text


def test_the_warm_ups_run_to_their_end(with_packages):
    code = warmup.PACKAGES_CODE + warmup.PACKAGES_BEFORE_SNAPSHOT
    assert with_packages.value(code, context=json.loads(warmup.CONTEXT))[2] == 1.75
