"""VMs that will not die or will not answer, and bugs in the launcher, on real Firecracker."""

import contextlib
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import proctree
from homeiq_executor.sandbox.firecracker.api import Api
from homeiq_launcher.instance import EXTRA_SLOTS
from tests.launcher import faulty
from tests.support import sandboxes
from tests.support.service import PATIENCE, Service, eventually

pytestmark = pytest.mark.microvm

SETTINGS = {
    "POOL_SIZE": 1,
    "MAX_CONCURRENT_EXECUTIONS": 1,
    "MAX_MEMORY_MB": 16,
    "ALLOWED_IMPORTS": "strict",  # The smallest guest starts soonest.
    "START_TIMEOUT": 30,
}
SLOTS = 2 * 3 + EXTRA_SLOTS  # Three for each template


@pytest.fixture(scope="module")
def shared():
    with Service("firecracker", (sys.executable, faulty.__file__, "serve"), **SETTINGS) as service:
        yield service


@pytest.fixture
def victim(shared):
    """Every test ends with a full pool, and with no jail or cgroup beside the pool's."""
    shared.wait_for_young_pool()
    yield shared
    shared.wait_for_pool()
    assert len(vms(shared)) == 1
    assert len(sandboxes.jails_and_cgroups(shared)) == 2


def vms(service):
    """A VM that died after the launcher gave up waiting for it may be reaped only later."""
    return list(filter(proctree.alive, sandboxes.pids(service)))


def connect(service):
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    connection.settimeout(PATIENCE)
    connection.connect(str(sandboxes.footprint(service)[0] / "launcher.sock"))
    return connection


def order(connection, word):
    """The error in the launcher's answer, if it has one."""
    with contextlib.suppress(BrokenPipeError):
        connection.send(word)
    try:
        answer = connection.recv(4096)
    except ConnectionResetError:  # It answered and hung up without reading the order.
        answer = connection.recv(4096)
    return json.loads(answer).get("error")


def count_free_slots(service):
    with contextlib.ExitStack() as stack:
        started = []
        while not (error := order(last := stack.enter_context(connect(service)), b"clone")):
            started.append(last)
        assert "every slot is in use" in error
        assert [order(connection, b"destroy") for connection in started] == [None] * len(started)
    return len(started)


def uid(pid):
    return proctree.status(pid)["Uid"].split()[0]


def descriptors(service):
    _keeper, server, *_rest = proctree.descendants(service.process.pid)
    return len(os.listdir(f"/proc/{server}/fd"))


def inject(service, function, kind):
    assert function in faulty.BREAKABLE
    (service.folder / f"raise-in-{function}").write_text(kind.__name__)


@pytest.fixture
def freezer(tmp_path):
    """A frozen cgroup of version 1. A process in it does not die until it is thawed."""
    subprocess.run(["mount", "-t", "cgroup", "-o", "freezer", "none", tmp_path], check=True)
    group = tmp_path / f"homeiq-test-{os.getpid()}"
    group.mkdir()
    yield group
    (group / "freezer.state").write_text("THAWED")
    for pid in (group / "cgroup.procs").read_text().split():
        with contextlib.suppress(ProcessLookupError):
            (tmp_path / "cgroup.procs").write_text(pid)
    group.rmdir()
    subprocess.run(["umount", tmp_path], check=True)


def test_vms_that_survive_sigkill_are_set_aside_and_the_pool_goes_on(victim, freezer):
    stuck = []
    for _ in range(2):
        (vm,) = set(vms(victim)) - set(stuck)
        stuck.append(vm)
        (freezer / "cgroup.procs").write_text(str(vm))
        (freezer / "freezer.state").write_text("FROZEN")
        eventually(lambda: (freezer / "freezer.state").read_text() == "FROZEN\n")
        assert victim.run("1", timeout=0.5)["error_kind"] == "timeout"
        victim.wait_for_pool()
    assert all(map(proctree.alive, stuck))
    assert victim.log.count("An order failed: VM slot") == 2
    assert "outlived SIGKILL; its slot is set aside" in victim.log
    assert count_free_slots(victim) == SLOTS - 3 >= 7, "all of the pools' slots, and a template's"
    assert victim.value("6 * 7") == 42
    victim.wait_for_pool()
    assert len(set(map(uid, vms(victim)))) == 3

    (freezer / "freezer.state").write_text("THAWED")
    eventually(lambda: not any(map(proctree.alive, stuck)), "the thawed VMs' end")
    assert count_free_slots(victim) == SLOTS - 1


async def test_restored_vm_whose_vsock_stays_silent_never_counts_as_ready(victim):
    (victim.folder / "stay-paused").touch()
    (used,) = vms(victim)
    before = victim.pool()["failures"]
    victim.run("0")
    (silent,) = eventually(lambda: set(vms(victim)) - {used})
    sockets = Path(f"/proc/{silent}/root/sockets")
    eventually((sockets / "vsock").exists, "the snapshot's loading")
    async with Api(str(sockets / "api")) as api:
        assert (await api.describe.get()).json()["state"] == "Paused"
    (victim.folder / "stay-paused").unlink()

    def given_up():
        pool = victim.pool()
        assert pool["failures"] > before or pool["ready"] == 0
        return pool["failures"] > before and pool["last_failure"]["cause"]

    assert "A restored VM did not answer in 30 s" in eventually(given_up)
    assert not proctree.alive(silent)


@pytest.mark.parametrize(
    ("earlier", "failing", "function", "kind"),
    [
        (None, b"clone", "threading.Thread.start", RuntimeError),
        (None, b"clone", "secrets.token_hex", NotImplementedError),
        (None, b"clone", "os.link", ConnectionResetError),
        (None, b"clone", "os.pipe", MemoryError),
        (None, b"clone", "subprocess.Popen.__init__", ValueError),
        (None, b"clone", "socket.send_fds", TypeError),
        (b"clone", b"destroy", "homeiq_launcher.orders.parse", SystemExit),
        (b"clone", b"destroy", "subprocess.Popen.kill", KeyError),
    ],
)
def test_unexpected_exception_is_answered_and_leaves_nothing(
    victim, earlier, failing, function, kind
):
    before = sandboxes.jails_and_cgroups(victim), vms(victim), descriptors(victim)
    if not earlier:
        inject(victim, function, kind)
    with connect(victim) as connection:
        if earlier:
            assert order(connection, earlier) is None
            inject(victim, function, kind)
        assert "injected" in order(connection, failing)
    assert sandboxes.jails_and_cgroups(victim) == before[0]
    assert vms(victim) == before[1]
    eventually(lambda: descriptors(victim) <= before[2], "the closing of its descriptors")
    with connect(victim) as connection:
        assert [order(connection, b"clone"), order(connection, b"destroy")] == [None, None]


def test_exception_while_sealing_leaves_no_template(victim):
    store = sandboxes.footprint(victim)[0] / "store"
    (store / "snapshot").rename(store / "kept")  # A new template would discard it.
    inject(victim, "homeiq_launcher.jail.Jail.take_snapshot_files", AssertionError)
    with connect(victim) as connection:
        assert order(connection, b"template") is None
        assert "injected" in order(connection, b"seal")
    (store / "kept").rename(store / "snapshot")
    assert sorted(os.listdir(store)) == ["firecracker", "images", "snapshot"]


def test_what_a_failed_clean_up_leaves_is_swept_and_no_exception_has_cost_a_slot(victim):
    with connect(victim) as connection:
        assert order(connection, b"clone") is None
        inject(victim, "homeiq_launcher.cgroups.remove", RecursionError)
        assert "injected" in order(connection, b"destroy")
    assert count_free_slots(victim) == SLOTS - 1


def test_launcher_that_fails_between_orders_is_replaced(victim):
    inject(victim, "homeiq_launcher.dispatch.Dispatcher.serve", KeyError)
    (vm,) = vms(victim)
    connect(victim).close()
    eventually(lambda: not proctree.alive(vm), "the end of its VM")
    eventually(lambda: victim.post("6 * 7").json().get("return_value") == 42, "a good run")
