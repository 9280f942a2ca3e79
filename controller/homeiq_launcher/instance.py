"""One launcher's share of the host: a number, and with it a folder, a cgroup and a range of uids.

A file lock holds the number, and the kernel releases the lock however the launcher ends. So an
unlocked number's folder and cgroup are leftovers and can be removed. A locked one's are left alone.
"""

import fcntl
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from homeiq_launcher import SetupError, cgroups, images, linux, orders
from homeiq_launcher.host import CGROUP_ROOT

_STATE = Path("/run/homeiq-executor")
_MAX_INSTANCES = 16
# Above the ranges that Debian and systemd give to users, subordinate ids and containers.
_FIRST_UID = 2_100_000_000
_UIDS_EACH = 1000
_JAIL_MIB = 8  # The jailer's copy of Firecracker, with room to spare
# Beyond what the controller asks for: two for templates, and four in case VMs survive SIGKILL
EXTRA_SLOTS = 6


@dataclass(frozen=True)
class Instance:
    number: int
    cgroup: Path

    @classmethod
    def claim(cls, *, delegated: bool) -> "Instance":
        """Take the lowest free number for the life of this process and its forks."""
        _STATE.mkdir(exist_ok=True)
        _STATE.chmod(0o755)
        claimed = None
        for number in range(_MAX_INSTANCES):
            lock = os.open(_STATE / f"{number}.lock", os.O_CREAT | os.O_RDWR, 0o600)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(lock)
                continue
            free = cls(number, CGROUP_ROOT / f"homeiq-executor-{number}")
            free.release()
            if claimed:
                os.close(lock)
            else:
                claimed = cls(number, cgroups.delegated() / "vms") if delegated else free
        if not claimed:
            raise SetupError(f"{_MAX_INSTANCES} launchers run on this host already. Stop one.")
        return claimed

    @property
    def folder(self) -> Path:
        return _STATE / str(self.number)

    @property
    def store(self) -> Path:
        """Our own tmpfs, so that jails cause no disk writes and /run's `nodev` does not apply."""
        return self.folder / "store"

    @property
    def images(self) -> Path:
        return self.store / "images"

    def snapshot(self, *, packages: bool) -> Path:
        return self.store / ("snapshot-packages" if packages else "snapshot")

    @property
    def jails(self) -> Path:
        """The jailer names this folder after the Firecracker binary."""
        return self.store / "firecracker"

    @property
    def spare_uid(self) -> int:
        """The uid for a controller that has no user of its own."""
        return _FIRST_UID + self.number * _UIDS_EACH

    def slot_uid(self, slot: int) -> int:
        return self.spare_uid + 1 + slot

    def mount_store(self, source: Path, memory_mib: int, slots: int) -> None:
        """Mount the store, and copy the images in: hard links into jails need one file system."""
        self.store.mkdir(parents=True)
        self.folder.chmod(0o711)
        files = [source / name for name in images.COPIED if (source / name).is_file()]
        images_mib = sum(file.stat().st_size for file in files) // 2**20 + 1
        snapshots_mib = 2 * memory_mib + orders.PACKAGES_MIB + 16  # With their state files
        size = images_mib + snapshots_mib + _JAIL_MIB * (2 * slots + EXTRA_SLOTS)
        linux.mount(
            "homeiq-executor", self.store, "tmpfs", linux.MS_NOSUID, f"size={size}m,mode=700"
        )
        self.images.mkdir()
        for file in files:
            shutil.copyfile(file, self.images / file.name)
            (self.images / file.name).chmod(0o555)
        self.reset()

    def reset(self) -> None:
        """End every VM, and leave the instance ready for new ones."""
        cgroups.remove(self.cgroup)
        shutil.rmtree(self.jails, ignore_errors=True)
        cgroups.make_parent(self.cgroup)

    def release(self) -> None:
        cgroups.remove(self.cgroup)
        if self.store.is_mount():
            linux.unmount(self.store)
        shutil.rmtree(self.folder, ignore_errors=True)
