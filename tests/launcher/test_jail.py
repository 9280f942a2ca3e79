"""What surrounds each Firecracker process on the host."""

import json
import os
import socket
from pathlib import Path

import pytest

import proctree
from homeiq_executor.sandbox.firecracker.api import Api, ApiError
from tests.support import sandboxes

pytestmark = pytest.mark.microvm


@pytest.fixture
def vms(service):
    service.wait_for_young_pool()
    return sandboxes.pids(service)


def test_controller_has_given_up_root(service):
    status = proctree.status(service.process.pid)
    assert "0" not in status["Uid"].split() + status["Gid"].split()
    assert (int(status["CapPrm"], 16), status["NoNewPrivs"], status["Groups"]) == (0, "1", "")


def test_each_vm_has_its_own_uid_root_and_limits_and_no_network(service, vms):
    statuses = [proctree.status(pid) for pid in [service.process.pid, *vms]]
    assert len({status["Uid"] for status in statuses}) == len(vms) + 1 == 5
    for pid, status in zip(vms, statuses[1:], strict=True):
        process = Path(f"/proc/{pid}")
        assert (status["Seccomp"], int(status["CapPrm"], 16)) == ("2", 0)
        assert not (process / "root/etc").exists()
        assert [line.split()[0] for line in (process / "net/dev").read_text().splitlines()[2:]] == [
            "lo:"
        ]
        cgroup = Path(
            "/sys/fs/cgroup", (process / "cgroup").read_text().strip().partition("0::/")[2]
        )
        assert (cgroup / "cgroup.procs").read_text().split() == [str(pid)]
        limits = [
            (cgroup / name).read_text().strip() for name in ("memory.max", "cpu.max", "pids.max")
        ]
        assert limits == [str(320 * 2**20), "100000 100000", "8"]


def test_clones_share_one_memory_file_that_none_can_write(vms):
    files = [os.stat(f"/proc/{pid}/root/snapshot.memory") for pid in vms]
    assert {(file.st_ino, file.st_uid, file.st_mode & 0o777) for file in files} == {
        (files[0].st_ino, 0, 0o444)
    }


async def test_api_client_reads_a_vm_and_reports_faults(service, vms):
    async with Api(f"/proc/{vms[0]}/root/sockets/api") as api:
        assert (await api.describe.get()).json()["state"] == "Running"
        version = (await api.version.get()).json()["firecracker_version"]
        assert version == service.pool()["versions"]["firecracker"]
        assert (await api.vm_config.get()).json()["network-interfaces"] == []
        with pytest.raises(ApiError) as refusal:
            await api.drive.put(
                drive_id="late", path_on_host="x", is_root_device=False, partuuid=None
            )
    assert "PUT /drives/late with 400" in str(refusal.value)
    # From 1.16 a drive can be plugged in later, but only over PCI.
    plugs_in = tuple(map(int, version.split(".")[:2])) >= (1, 16)
    cause = "PCI is not enabled" if plugs_in else "after starting the microVM"
    assert cause in refusal.value.fault_message


@pytest.mark.parametrize("order", [b"clone /etc/shadow", b"seal", b"destroy", b"\xff" * 9000])
def test_launcher_takes_no_argument_and_no_order_out_of_turn(service, vms, order):
    path = sandboxes.footprint(service)[0] / "launcher.sock"
    assert path.stat().st_mode & 0o077 == 0
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
        connection.connect(str(path))
        connection.send(order)
        assert "no order" in json.loads(connection.recv(4096))["error"]
    assert sandboxes.pids(service) == vms
