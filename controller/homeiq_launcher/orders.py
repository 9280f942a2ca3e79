"""What the controller may ask of the launcher, and the names of the files inside a jail.

A connection is a Unix SEQPACKET socket, and owns at most one VM: when it closes, the VM is
destroyed. An order is one bare word. None takes an argument, so a controller that has been taken
over cannot name a path, a uid or another connection's VM. A reply is one JSON object, with
`error` if the order failed.

    describe    -> {memory_mib, slots, versions}
    template    -> {} and two descriptors: the jail's socket folder, and the console
    clone       -> the same, with the snapshot in the jail
    packages-template, packages-clone
                -> the same for the larger guest, which has the packages' disk too
    seal        -> {}    after a template: ends the VM, and keeps the snapshot that it wrote
    freeze, thaw
                -> no reply; after a clone. A failure ends the VM, with an `error` reply.
    destroy     -> {}    after a template or a clone, once the VM's process is gone
"""

from collections.abc import Mapping
from enum import Enum
from types import MappingProxyType

MAX_BYTES = 4096
# Beyond the code's memory and files: the kernel, PID 1, the idle worker, and a reserve that lets
# the worker report running out of memory.
GUEST_OVERHEAD_MIB = 96
PACKAGES_MIB = 112  # What a worker with the packages loaded needs beyond that

KERNEL = "vmlinux"
ROOT_DISK = "rootfs.erofs"
PACKAGES_DISK = "packages.erofs"
SNAPSHOT_STATE = "snapshot.state"
SNAPSHOT_MEMORY = "snapshot.memory"
SOCKET_FOLDER = "sockets"
API_SOCKET = "api"
VSOCK_SOCKET = "vsock"


class Order(Enum):
    DESCRIBE = b"describe"
    TEMPLATE = b"template"
    CLONE = b"clone"
    PACKAGES_TEMPLATE = b"packages-template"
    PACKAGES_CLONE = b"packages-clone"
    SEAL = b"seal"
    FREEZE = b"freeze"
    THAW = b"thaw"
    DESTROY = b"destroy"

    @property
    def with_packages(self) -> bool:
        return self in (Order.PACKAGES_TEMPLATE, Order.PACKAGES_CLONE)


class OrderError(Exception):
    """An order was refused, or could not be carried out."""


TEMPLATES = (Order.TEMPLATE, Order.PACKAGES_TEMPLATE)
CLONES = (Order.CLONE, Order.PACKAGES_CLONE)
# The orders allowed next, by the order that started this connection's VM (None: no VM yet).
_ALLOWED_AFTER: Mapping[Order | None, tuple[Order, ...]] = MappingProxyType(
    {
        None: (Order.DESCRIBE, *TEMPLATES, *CLONES),
        **dict.fromkeys(TEMPLATES, (Order.SEAL, Order.DESTROY)),
        **dict.fromkeys(CLONES, (Order.FREEZE, Order.THAW, Order.DESTROY)),
    }
)


def guest_mib(memory_mb: int, files_mb: int) -> int:
    """The size of a lean guest. Its working folder holds the files going in and coming out."""
    return memory_mb + 2 * files_mb + GUEST_OVERHEAD_MIB


def parse(data: bytes, started_by: Order | None) -> Order:
    for order in _ALLOWED_AFTER[started_by]:
        if data == order.value:
            return order
    raise OrderError("that is no order, or not one that can be given now")
