"""One Firecracker process under the jailer, with its folder and cgroup.

A running Firecracker could plant symbolic links in its jail, so the launcher follows none there.
"""

import contextlib
import os
import secrets
import shutil
import stat
import subprocess
import threading
from collections.abc import Collection, Iterable
from pathlib import Path

from homeiq_launcher import cgroups, linux, orders
from homeiq_launcher.host import CGROUP_ROOT
from homeiq_launcher.instance import Instance

_FIRECRACKER_MIB = 32  # The process's own memory and its page tables, beside the guest's


def sweep(instance: Instance, idle_slots: Collection[int]) -> set[int]:
    """Remove what earlier VMs left in these slots. Returns the slots whose VM has not died yet."""
    held = set()
    for group in instance.cgroup.glob("slot*"):
        slot = int(group.name.removeprefix("slot").partition("-")[0])
        if slot in idle_slots and not cgroups.remove(group, wait=0):
            held.add(slot)
    return held


class Jail:
    def __init__(self, instance: Instance, slot: int) -> None:
        self._instance = instance
        self._slot = slot
        self._id = f"slot{slot}-{secrets.token_hex(4)}"
        self._root = instance.jails / self._id / "root"
        self._cgroup = instance.cgroup / self._id
        self._bound: Path | None = None
        self._process: subprocess.Popen[bytes] | None = None

    def show_read_only(self, file: Path) -> None:
        """Bind a file of another file system into the jail, before `start` and in its thread."""
        self._root.mkdir(parents=True)
        (target := self._root / file.name).touch()
        linux.own_mounts()  # A private mount namespace, so no mount outlives a killed launcher
        linux.mount(str(file), target, "", linux.MS_BIND)
        self._bound = target
        linux.mount("", target, "", linux.MS_BIND | linux.MS_REMOUNT | linux.MS_RDONLY)

    def start(self, files: Iterable[Path], memory_mib: int, client_gid: int) -> list[int]:
        """Start the VM's process. Returns descriptors of its socket folder and its console."""
        uid = self._instance.slot_uid(self._slot)
        sockets = self._root / orders.SOCKET_FOLDER
        sockets.mkdir(parents=True)
        # Sockets made here take the controller's group, so it can connect with no help from root.
        os.chown(sockets, uid, client_gid)
        sockets.chmod(stat.S_ISGID | 0o750)
        for file in files:
            os.link(file, self._root / file.name)
        limits = {
            "memory.max": (memory_mib + _FIRECRACKER_MIB) * 2**20,
            "cpu.max": "100000 100000",
            "pids.max": 8,
        }
        cgroups.make_leaf(self._cgroup, limits)
        with contextlib.ExitStack() as on_failure:
            folder = os.open(sockets, os.O_PATH | os.O_DIRECTORY)
            on_failure.callback(os.close, folder)
            console, writing_end = os.pipe()
            on_failure.callback(os.close, console)
            with open(writing_end, "wb") as output:
                self._process = subprocess.Popen(
                    self._command(uid),
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    env={},
                    umask=0o007,
                )
            on_failure.pop_all()
        return [folder, console]

    def set_frozen(self, *, frozen: bool) -> None:
        """Use the cgroup's freezer, since Firecracker's own pause breaks vsock in some releases."""
        (self._cgroup / "cgroup.freeze").write_text(str(int(frozen)))

    def take_snapshot_files(self, target: Path) -> None:
        """End the VM, then move its snapshot files to `target`, owned by root and read-only."""
        self._stop()
        for name in (orders.SNAPSHOT_STATE, orders.SNAPSHOT_MEMORY):
            file = (self._root / name).rename(target / name)
            status = file.lstat()
            if not stat.S_ISREG(status.st_mode) or status.st_nlink != 1:
                raise orders.OrderError(f"the template's {name} is not a plain file")
            os.chown(file, 0, 0)
            file.chmod(0o444)

    def destroy(self) -> None:
        """Raises OSError if the process will not die. Its cgroup then stays, for `sweep`."""
        try:
            self._stop()
        finally:
            if self._bound:
                with contextlib.suppress(OSError):
                    linux.unmount(self._bound)
            shutil.rmtree(self._root.parent, ignore_errors=True)

    def _stop(self) -> None:
        # Each step is taken even if the one before it raised: kill, wait, remove the cgroup.
        with contextlib.ExitStack() as steps:
            steps.callback(self._remove_cgroup)
            if self._process:
                steps.callback(_wait_for, self._process)
                self._process.kill()

    def _remove_cgroup(self) -> None:
        if not cgroups.remove(self._cgroup, wait=1):
            raise OSError(f"VM {self._id} outlived SIGKILL; its slot is set aside until it dies")

    def _command(self, uid: int) -> list[str]:
        # With neither --daemonize nor --new-pid-ns, our child becomes Firecracker itself.
        return [
            str(self._instance.images / "jailer"),
            *("--id", self._id, "--uid", str(uid), "--gid", str(uid)),
            *("--exec-file", str(self._instance.images / "firecracker")),
            *("--chroot-base-dir", str(self._instance.store)),
            *("--cgroup-version", "2"),
            *("--parent-cgroup", str(self._cgroup.relative_to(CGROUP_ROOT))),
            *("--resource-limit", "no-file=128"),
            "--",
            *("--api-sock", f"/{orders.SOCKET_FOLDER}/{orders.API_SOCKET}"),
            *("--level", "Warning"),
        ]


def _wait_for(process: "subprocess.Popen[bytes]") -> None:
    try:
        process.wait(cgroups.KILL_SECONDS)
    except subprocess.TimeoutExpired:
        threading.Thread(target=process.wait, daemon=True).start()  # Reaps it whenever it dies
