"""Each layer alone. These guests have no Python policy: the code here is plain CPython."""

import errno
import os
import struct

import pytest

import proctree
from tests.support import guests, sandboxes
from tests.support.service import TOKEN, eventually

SECRET = "host-secret-4f1c9a"
ATTEMPT = """
import ctypes, os, resource, signal, socket, threading
def attempt(action):
    try:
        action()
    except OSError as error:
        return error.errno
    except (RuntimeError, ValueError) as error:
        return type(error).__name__
    return "succeeded"
"""


def raw(service, code, **fields):
    return service.run("0", context={"raw": ATTEMPT + code}, **fields)


def raw_value(service, code):
    return service.value("0", context={"raw": ATTEMPT + code})


@pytest.fixture(scope="module")
def escaped(isolation):
    settings = {"POOL_SIZE": 1, "EXECUTION_TIMEOUT": 200, "MAX_CPU_PERCENT": 2, "SECRET": SECRET}
    with guests.service_with("no-policy", isolation, **settings) as service:
        yield service


@pytest.mark.both
class TestWithoutThePolicy:
    def test_worker_is_unprivileged_and_limited_before_the_code_is_compiled(self, escaped):
        uid, limits = raw_value(
            escaped,
            "names = 'AS DATA STACK CPU FSIZE NPROC NOFILE CORE'.split()\n"
            "limits = [getattr(resource, 'RLIMIT_' + name) for name in names]\n"
            "_ = os.getuid(), [resource.getrlimit(limit)[1] for limit in limits]",
        )
        assert uid != 0
        assert all(0 <= limit < 2**29 for limit in limits)
        assert limits[4:] == [64 * 2**20, 0, 128, 0]

    def test_filter_refuses_sockets_processes_threads_and_tracing(self, escaped):
        outcomes = raw_value(
            escaped,
            """
libc = ctypes.CDLL(None, use_errno=True)
_ = [
    attempt(lambda: socket.socket(socket.AF_UNIX)),
    attempt(lambda: socket.socket(socket.AF_INET)),
    attempt(os.fork),
    attempt(lambda: os.execv("/nothing", ["x"])),
    attempt(lambda: os.kill(1, 0)),
    libc.ptrace(0, 0, 0, 0) and ctypes.get_errno(),
    attempt(threading.Thread(target=int).start),
    attempt(lambda: resource.setrlimit(resource.RLIMIT_AS, (-1, -1))),
]""",
        )
        assert outcomes == [errno.EPERM] * 6 + ["RuntimeError", "ValueError"]

    def test_code_finds_no_host_file_or_secret_and_can_write_only_its_folder(self, escaped):
        hidden = [__file__, str(escaped.folder), "/etc/passwd", "/run", "/sys"]
        seen, environment, processes, writes = raw_value(
            escaped,
            f"""
_ = [
    [path for path in {hidden} if os.path.exists(path)],
    repr(os.environ),
    sum(name.isdecimal() for name in os.listdir("/proc")),
    [attempt(lambda: open(path, "w")) for path in ("/new", os.__file__, "/proc/1/mem")],
]""",
        )
        assert seen == []
        assert SECRET not in environment
        assert TOKEN not in environment
        assert processes <= 2
        assert set(writes) <= {errno.EROFS, errno.EACCES, errno.ENOENT}

    def test_spinning_with_the_timer_off_is_ended_by_the_rlimit(self, escaped):
        code = (
            "signal.setitimer(signal.ITIMER_PROF, 0)\nsignal.signal(signal.SIGXCPU, signal.SIG_IGN)"
        )
        assert raw(escaped, f"{code}\nwhile True: pass")["error_kind"] == "cpu"

    def test_mappings_count_against_the_memory_limit(self, escaped):
        code = "import mmap\n_ = attempt(lambda: mmap.mmap(-1, 2**28))"
        assert raw_value(escaped, code) == errno.ENOMEM

    def test_segmentation_fault_is_a_crash_that_keeps_the_output(self, escaped):
        reply = raw(escaped, "print('before')\nctypes.string_at(0)")
        assert (reply["error_kind"], reply["stdout"]) == ("crashed", "before\n")
        assert "SIGSEGV" in reply["error"]


def test_the_strict_languages_filter_lets_nothing_be_written():
    code = """
paths = "/new", "/dev/null", "/proc/self/mem"
limits = [resource.getrlimit(resource.RLIMIT_FSIZE), resource.getrlimit(resource.RLIMIT_NOFILE)]
_ = [attempt(lambda: open(path, "w")) for path in paths], limits"""
    with guests.service_with(
        "no-policy", "local", ALLOWED_IMPORTS="strict", POOL_SIZE=0
    ) as service:
        assert raw_value(service, code) == [[errno.EPERM] * 3, [[0, 0], [32, 32]]]


def frame(text):
    return struct.pack(">I", len(text)) + text


def done(value=b"1", kind=b"null", error=b"null"):
    fields = b'"error_kind":%s,"error":%s,"traceback":null,"memory_kb":0' % (kind, error)
    return frame(b'{"type":"done",%s}\n%s' % (fields, value))


def file(name, size=0, omitted=b"null"):
    return frame(b'{"type":"file","name":"%s","size":%d,"omitted":%s}' % (name, size, omitted))


DATA = frame(b'{"type":"data"}\nx')
OUTPUT = frame(b'{"type":"output","stream":"stdout","text":"%s","cut":false}' % (b"x" * 999))
CALL = frame(b'{"type":"call","id":1,"name":"lock.open"}\n{}')
# What the guest writes, and how many times. Each must end the run as `crashed`.
LIES = {
    "oversized": (b"\xff\xff\xff\xff", 1),
    "not-json": (frame(b"\x80\x04pickle"), 1),
    "deeply-nested": (done(b"[" * 100_000 + b"]" * 100_000), 1),
    "nan": (done(b"NaN"), 1),
    "lone-surrogate": (done(b'"\\ud800"'), 1),
    "result-over-the-limit": (done(b'"%s"' % (b"x" * 2**20)), 1),
    "mistyped": (frame(b'{"type":"output","stream":"stdout","text":7,"cut":false}'), 1),
    "invented-outcome": (done(kind=b'"timeout"', error=b'"x"'), 1),
    "out-of-order": (frame(b'{"type":"ready"}'), 1),
    "hosts-own-frame": (frame(b'{"type":"answer","id":1,"error":null}\n1'), 1),
    "endless-output": (OUTPUT, 10**9),
    "endless-empty-output": (
        frame(b'{"type":"output","stream":"stdout","text":"","cut":false}'),
        10**9,
    ),
    "endless-calls": (CALL, 10**9),
    "call-over-the-limit": (frame(CALL[4:] + b" " * 2**21), 1),
    "picture-for-a-tool-that-takes-none": (frame(CALL[4:] + b"\0" + b" " * 2**21), 1),
    "refusal-after-output": (OUTPUT + frame(b'{"type":"rejected","detail":"x"}'), 1),
    "file-outside-the-folder": (file(b"../a") + done(), 1),
    "file-twice": (file(b"a") + file(b"a") + done(), 1),
    "file-as-a-folder": (file(b"a/b") + file(b"a") + done(), 1),
    "file-too-large": (file(b"a", 2**25 + 1), 1),
    "file-of-negative-size": (file(b"a", -1) + done(), 1),
    "file-cut-short": (file(b"a", 2) + DATA + done(), 1),
    "files-too-many": (b"".join(file(b"%d" % n) for n in range(33)) + done(), 1),
    "endless-content": (file(b"a", 2) + DATA * 3, 1),
    "endless-omissions": (file(b"a", omitted=b'"x"'), 10**9),
}


def lie(service, data, times=1, then="", **fields):
    code = f"""
import time
stream = open(channel, "wb", closefd=False)
for n in range({times}):
    stream.write(data.encode("latin-1"))
    stream.flush()
{then}
time.sleep(1000)
"""
    return service.run("0", context={"raw": code, "data": data.decode("latin-1")}, **fields)


# The host reads every lie with the same code. These also strain the channel, which differs in a VM.
ON_VSOCK = ("oversized", "result-over-the-limit", "endless-output", "endless-calls")


class TestALyingGuest:
    @pytest.mark.parametrize(
        "name", [pytest.param(name, marks=[pytest.mark.both] * (name in ON_VSOCK)) for name in LIES]
    )
    def test_lie_ends_that_run_alone_in_bounded_memory(self, escaped, name):
        before = proctree.kib(escaped.process.pid, "VmHWM")
        reply = lie(escaped, *LIES[name])
        assert (reply["error_kind"], reply["return_value"]) == ("crashed", None)
        assert len(reply["stdout"]) <= 65536
        assert len(reply["tool_calls"]) <= 101
        assert proctree.kib(escaped.process.pid, "VmHWM") < before + 50 * 1024
        assert escaped.http.get("/health").json()["status"] == "healthy"

    @pytest.mark.both
    def test_frame_that_is_cut_short_or_slow_meets_the_deadline(self, escaped):
        drip = "while True:\n    stream.write(b' '); stream.flush(); time.sleep(0.1)"
        assert lie(escaped, done()[:-5], timeout=1)["error_kind"] == "timeout"
        assert lie(escaped, b"\0\1\0\0", then=drip, timeout=1)["error_kind"] == "timeout"

    def test_forged_tool_call_is_refused_and_listed(self, escaped):
        wait = f"import os; os.read(channel, 99); os.write(channel, {done()!r})"
        calls = lie(escaped, CALL, then=wait)["tool_calls"]
        assert [(call["name"], call["outcome"]) for call in calls] == [("lock.open", "refused")]

    @pytest.mark.both
    def test_code_that_runs_on_after_saying_done_is_killed(self, escaped):
        escaped.wait_for_pool()
        (sandbox,) = sandboxes.pids(escaped)
        processes = [sandbox, *proctree.descendants(sandbox)]
        assert lie(escaped, done(), then="while True: pass")["return_value"] == 1
        eventually(lambda: not any(map(proctree.alive, processes)), "the sandbox's end")
        assert raw_value(escaped, "_ = 2") == 2


@pytest.fixture(scope="module")
def rooted():
    settings = {"POOL_SIZE": 1, "EXECUTION_TIMEOUT": 200, "MAX_MEMORY_MB": 16, "SECRET": SECRET}
    settings["MAX_FILES_BYTES"] = "1MiB"
    with guests.service_with("root", "firecracker", **settings) as service:
        yield service


@pytest.mark.microvm
class TestWithRootInTheGuest:
    """No policy, no filter, no RLIMIT and no change of user: only the VM is left."""

    def test_only_the_snapshots_objects_go_uncounted(self, rooted):
        code = "import sys\nmine = []\n_ = sys.getrefcount(os.getenv), sys.getrefcount(mine)"
        assert raw_value(rooted, code) == [2**32 - 1, 2]

    def test_there_is_no_network_to_find(self, rooted):
        uid, families, host, devices = raw_value(
            rooted,
            """
ctypes.CDLL(None).mount(b"sysfs", b"/proc", b"sysfs", 0, None)
families = socket.AF_INET, socket.AF_INET6, socket.AF_PACKET
os.chdir("/proc/bus/virtio/devices")
_ = [
    os.getuid(),
    [attempt(lambda: socket.socket(f, socket.SOCK_DGRAM)) for f in families],
    attempt(lambda: socket.socket(socket.AF_VSOCK).connect((socket.VMADDR_CID_HOST, 8030))),
    sorted(int(open(f"{device}/device").read(), 16) for device in os.listdir()),
]""",
        )
        assert (uid, families, host) == (0, [errno.EAFNOSUPPORT] * 3, errno.ECONNRESET)
        assert devices == [2, 19], "a disk and vsock, and no network device"

    def test_disk_is_read_only_and_holds_nothing_of_the_host(self, rooted):
        writes, top, programs, environment = raw_value(
            rooted,
            """
def write_to_the_device():
    os.write(os.open("/dev/vda", os.O_WRONLY), bytes(512))
_ = [
    [attempt(lambda: open("/new", "w")), attempt(write_to_the_device)],
    sorted(os.listdir("/")), os.listdir("/usr/bin"), repr(os.environ),
]""",
        )
        assert writes == [errno.EROFS, errno.EPERM]
        assert (top, programs) == (
            "dev files init lib lib64 packages proc tmp usr".split(),
            ["python3.13"],
        )
        assert SECRET not in environment

    def test_nothing_of_one_run_reaches_the_next_or_the_snapshot(self, rooted):
        code = "_ = os.path.exists('/dev/mark')\nopen('/dev/mark', 'w').write('left-by-' + 'a-run')"
        assert [raw_value(rooted, code) for _ in range(2)] == [False, False]
        memory = (sandboxes.footprint(rooted)[0] / "store/snapshot/snapshot.memory").read_bytes()
        assert b"executor_guest" in memory
        assert not any(text.encode() in memory for text in ("left-by-a-run", SECRET, TOKEN))

    @pytest.mark.parametrize(
        "abuse",
        [
            "while True: pass",
            "while True: attempt(os.fork)",
            "console = os.open('/dev/console', os.O_WRONLY)\n"
            "while True: os.write(console, b'x' * 4096)",
        ],
        ids=["spinning", "forking", "flooding-the-serial-port"],
    )
    def test_deadline_holds(self, rooted, abuse):
        rooted.wait_for_pool()
        (vm,) = sandboxes.pids(rooted)
        before = proctree.kib(rooted.process.pid, "VmHWM")
        assert raw(rooted, abuse, timeout=3)["error_kind"] in ("timeout", "crashed")
        eventually(lambda: not proctree.alive(vm), "the VM's end")
        assert proctree.kib(rooted.process.pid, "VmHWM") < before + 10 * 1024

    def test_filling_memory_stays_inside_the_cgroup(self, rooted):
        rooted.wait_for_pool()
        (cgroup,) = sandboxes.footprint(rooted)[1].glob("slot*")
        ceiling = int((cgroup / "memory.max").read_text())
        gauge = os.open(cgroup.parent / "memory.current", os.O_RDONLY)
        idle = int(os.pread(gauge, 32, 0))
        connection = sandboxes.send_request(
            rooted, "0", context={"raw": "held = []\nwhile True: held.append(b'x' * 2**20)"}
        )
        readings = []
        eventually(lambda: readings.append(int(os.pread(gauge, 32, 0))) or not cgroup.exists())
        os.close(gauge)
        assert sandboxes.read_reply(connection)[1]["error_kind"] in ("crashed", "memory")
        assert ceiling == (16 + 2 + 96 + 32) * 2**20
        assert max(readings) - idle < ceiling
