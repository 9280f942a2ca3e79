"""Things break. Callers get true answers, /health tells the truth, and the pool heals."""

import contextlib
import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

import proctree
from tests.support import sandboxes
from tests.support.sandboxes import read_reply, send_request
from tests.support.service import Service, eventually

SLEEP = "import time\ntime.sleep(1000)"
SETTINGS = {
    "POOL_SIZE": 1,
    "MAX_CONCURRENT_EXECUTIONS": 1,
    "EXECUTION_TIMEOUT": 200,
    "MAX_CPU_PERCENT": 1,
    "MAX_MEMORY_MB": 16,
    "ALLOWED_IMPORTS": "strict",  # The smallest guest starts soonest.
}


@pytest.fixture(scope="module")
def programs():
    """The service finds bubblewrap here, where a test can take it away."""
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)
        (folder / "bwrap").symlink_to(shutil.which("bwrap") or "absent")
        yield folder


@pytest.fixture(scope="module")
def shared(isolation, programs):
    with Service(isolation, PATH=programs, **SETTINGS) as service:
        yield service


@pytest.fixture
def victim(shared):
    """Every test ends with a service that has healed, and holds nothing but its pool."""
    shared.wait_for_pool()
    yield shared
    eventually(lambda: shared.post("6 * 7").json().get("return_value") == 42, "a good run")
    ready = shared.wait_for_pool()["ready"]
    assert health(shared) == (200, "healthy")
    assert len(sandboxes.pids(shared)) == ready
    assert len(sandboxes.jails_and_cgroups(shared)) in (0, 2 * ready)


def health(service):
    response = service.http.get("/health")
    return response.status_code, response.json()["status"]


def kill_sandboxes(service):
    sandboxes.send(signal.SIGKILL, sandboxes.pids(service))


def assert_says_that_nothing_can_run(service):
    assert health(service) == (503, "unhealthy")
    assert service.http.get("/ready").status_code == 503
    response = service.post("1")
    assert (response.status_code, "Retry-After" in response.headers) == (503, True)
    assert response.json() == {"detail": "No sandbox can be made at present"}


@pytest.mark.both
def test_endless_loop_ends_at_the_cpu_limit_and_keeps_its_output(victim):
    reply = victim.run("print('half', end='')\nwhile True: pass")
    assert (reply["error_kind"], reply["stdout"]) == ("cpu", "half")
    assert "timeout" in reply["error"]
    assert "2 CPU seconds" in reply["error"]


@pytest.mark.parametrize(
    "code",
    [
        "x = None\nwhile True: x = (x, 1.5)",
        "rows = []\nfor i in range(10**8): rows.append((i, i + 1))",
        "def fill(table):\n    for i in range(10**8): table[str(i)] = [i]\nfill({})",
    ],
)
def test_filling_memory_to_the_last_byte_still_gives_the_line(victim, code):
    reply = victim.run(f"print('before')\n{code}")
    assert (reply["error_kind"], reply["stdout"]) == ("memory", "before\n")
    assert "line 3" in reply["traceback"]


def test_code_that_frees_its_memory_may_go_on(victim):
    code = """
x = None
try:
    for n in range(10**9): x = [x]
except MemoryError:
    x = None
len(bytearray(2**22))
"""
    assert victim.value(code) == 2**22


@pytest.mark.both
def test_timeout_kills_the_sandbox(victim):
    (sandbox,) = sandboxes.pids(victim)
    assert victim.run(SLEEP, timeout=0.5)["error_kind"] == "timeout"
    eventually(lambda: not proctree.alive(sandbox), "the sandbox's end")


@pytest.mark.both
def test_sandbox_killed_while_idle_is_replaced_and_never_given_out(victim):
    failures = victim.pool()["failures"]
    kill_sandboxes(victim)
    assert (
        "died while it waited"
        in victim.wait_for_pool(failures=failures + 1)["last_failure"]["cause"]
    )
    assert victim.value("1") == 1


def test_worker_that_dies_in_the_pool_is_replaced_and_no_caller_notices(victim):
    def kill_worker():
        (sandbox,) = sandboxes.pids(victim)
        sandboxes.send(signal.SIGKILL, proctree.descendants(sandbox))
        return sandbox

    failures = victim.pool()["failures"]
    kill_worker()
    victim.wait_for_pool(failures=failures + 1)
    victim.wait_for_pool()
    # Again, but the news of the death comes only after the code has been sent.
    sandboxes.send(signal.SIGSTOP, sandboxes.pids(victim))
    sandbox = kill_worker()
    connection = send_request(victim, "6 * 7")
    victim.wait_for_pool(busy=1)
    os.kill(sandbox, signal.SIGCONT)
    assert read_reply(connection)[1]["return_value"] == 42
    assert victim.pool()["failures"] == failures + 2


@pytest.mark.both
def test_sandbox_killed_while_starting_is_tried_again(victim):
    def killed_one_that_was_starting():
        kill_sandboxes(victim)
        failure = victim.pool()["last_failure"]
        return failure and "while it waited" not in failure["cause"]

    victim.run("1")
    while not killed_one_that_was_starting():
        assert victim.process.poll() is None
    eventually(lambda: health(victim) == (200, "healthy"))


@pytest.mark.both
def test_sandbox_killed_while_running_is_a_crash_and_is_not_run_again(victim):
    (sandbox,) = sandboxes.pids(victim)
    taken = victim.pool()["hits"] + victim.pool()["misses"]
    connection = send_request(victim, SLEEP)
    victim.wait_for_pool(busy=1)
    os.kill(sandbox, signal.SIGKILL)
    status, reply = read_reply(connection)
    assert (status, reply["error_kind"]) == (200, "crashed")
    assert victim.pool()["hits"] + victim.pool()["misses"] == taken + 1


@pytest.mark.both
def test_hanging_up_frees_the_queue_slot_and_the_sandbox(victim):
    (sandbox,) = sandboxes.pids(victim)
    hits = victim.pool()["hits"]
    with send_request(victim, SLEEP):
        victim.wait_for_pool(busy=1)
        with send_request(victim, SLEEP):
            victim.wait_for_pool(queued=1)
        victim.wait_for_pool(queued=0, busy=1)
    pool = victim.wait_for_pool(busy=0)
    eventually(lambda: not proctree.alive(sandbox), "the sandbox's end")
    assert pool["hits"] == hits + 1, "the request that left the queue must not run"


def test_health_follows_a_backend_that_cannot_start_sandboxes(victim, programs):
    (programs / "bwrap").rename(programs / "away")
    sandboxes.send(signal.SIGKILL, proctree.named(victim.process.pid, "bwrap"))
    eventually(lambda: health(victim)[0] == 503)
    assert_says_that_nothing_can_run(victim)
    (programs / "away").rename(programs / "bwrap")


@pytest.mark.microvm
@pytest.mark.parametrize("damage", ["cut", "deleted"])
def test_damaged_snapshot_is_made_again(victim, damage):
    snapshot = sandboxes.footprint(victim)[0] / "store/snapshot"
    original = (snapshot / "snapshot.state").stat().st_ino
    if damage == "cut":
        os.truncate(snapshot / "snapshot.memory", 2**20)
    else:
        (snapshot / "snapshot.state").unlink()
    reply = victim.run("6 * 7")
    assert reply["return_value"] == 42 or reply["error_kind"] == "crashed"
    victim.wait_for_pool()
    assert (snapshot / "snapshot.state").stat().st_ino != original


@pytest.mark.microvm
def test_full_disk_stops_new_vms_until_there_is_room(victim):
    store = sandboxes.footprint(victim)[0] / "store"

    def full_and_unhealthy():
        with contextlib.suppress(OSError), (store / "filler").open("ab") as filler:
            room = os.statvfs(store)
            os.posix_fallocate(filler.fileno(), filler.tell(), room.f_bavail * room.f_frsize)
        kill_sandboxes(victim)
        return health(victim)[0] == 503

    eventually(full_and_unhealthy)
    assert_says_that_nothing_can_run(victim)
    (store / "filler").unlink()


@pytest.mark.microvm
def test_killed_launcher_is_replaced_and_leaves_no_orphan(victim):
    _keeper, server, vm = proctree.descendants(victim.process.pid)
    connection = send_request(victim, SLEEP)
    victim.wait_for_pool(busy=1)
    os.kill(server, signal.SIGKILL)
    assert read_reply(connection)[1]["error_kind"] == "crashed"
    eventually(lambda: not proctree.alive(vm), "the orphan's end")


@pytest.mark.both
def test_killed_controller_leaves_no_orphan_and_spares_another_instance(victim, isolation):
    neighbours = sandboxes.pids(victim)
    with Service(isolation, **SETTINGS) as doomed, send_request(doomed, SLEEP):
        doomed.wait_for_pool(busy=1, ready=1)
        processes, folders = proctree.descendants(doomed.process.pid), sandboxes.footprint(doomed)
        if isolation == "firecracker":  # The launcher outlives the loss of its first process too.
            os.kill(processes[0], signal.SIGKILL)
        doomed.stop(signal.SIGKILL)
        eventually(lambda: not any(map(proctree.alive, processes)), "the orphans' end")
        assert not any(folder.exists() for folder in folders)
    assert sandboxes.pids(victim) == neighbours
    assert victim.value("1") == 1


@pytest.mark.both
def test_after_many_runs_sigterm_lets_the_last_finish_and_leaves_nothing(shared):
    """It ends the service that has been through all the faults above, so it must follow them."""
    assert [shared.value(f"{n} * 2") for n in range(3)] == [0, 2, 4]
    with sandboxes.frozen(shared):
        folders = sandboxes.footprint(shared)
        running = send_request(shared, "'finished'")
        shared.wait_for_pool(busy=1)
        queued = send_request(shared, "1")
        shared.wait_for_pool(queued=1, ready=1)
        processes = proctree.descendants(shared.process.pid)
        shared.process.terminate()
        assert read_reply(queued) == (503, {"detail": "The service is stopping"})
        assert (health(shared), shared.post("1").status_code) == ((503, "unhealthy"), 503)
    assert read_reply(running)[1]["return_value"] == "finished"
    assert shared.process.wait() == 0
    assert [pid for pid in processes if proctree.status(pid)] == []
    assert [folder for folder in folders if folder.exists()] == []
    assert not any(f"{folder}/" in Path("/proc/mounts").read_text() for folder in folders)


@pytest.mark.microvm
def test_an_empty_pool_keeps_a_spare_process_and_does_without_one_that_has_died():
    with Service("firecracker", **SETTINGS | {"POOL_SIZE": 0}) as service:

        def spare():
            service.wait_for_pool()
            (pid,) = eventually(lambda: list(filter(proctree.alive, sandboxes.pids(service))))
            eventually(Path(f"/proc/{pid}/root/sockets/api").exists)
            assert not Path(f"/proc/{pid}/root/sockets/vsock").exists(), "it has no guest"
            return pid

        used = spare()
        assert service.value("6 * 7") == 42
        killed = spare()
        assert not proctree.alive(used)
        os.kill(killed, signal.SIGKILL)
        eventually(lambda: not proctree.alive(killed))
        assert (service.value("6 * 7"), service.pool()["failures"]) == (42, 0)
        last = spare()
    assert not proctree.alive(last)
