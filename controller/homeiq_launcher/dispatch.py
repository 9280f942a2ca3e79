"""Carries out the controller's orders, one thread for each connection."""

import contextlib
import json
import logging
import os
import shutil
import socket
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from homeiq_launcher import SetupError, orders
from homeiq_launcher.images import Manifest
from homeiq_launcher.instance import EXTRA_SLOTS, Instance
from homeiq_launcher.jail import Jail, sweep
from homeiq_launcher.orders import Order, OrderError

log = logging.getLogger(__name__)


class _HungUp(Exception):
    """The controller closed the connection, which is one way to end its VM."""


class Dispatcher:
    def __init__(
        self,
        instance: Instance,
        memory_mib: int,
        slots: int,
        client_gid: int,
        manifest: Manifest,
        packages_disk: Path,
    ) -> None:
        self._manifest = manifest
        self._packages_disk = packages_disk
        self._instance = instance
        self._memory_mib = memory_mib
        self._client_gid = client_gid
        self._description = {
            "memory_mib": memory_mib,
            "slots": slots,
            "versions": manifest.versions,
        }
        self._free = list(range(2 * slots + EXTRA_SLOTS))
        self._most_connections = 2 * len(self._free)
        self._serving: list[tuple[threading.Thread, socket.socket]] = []
        # Guards the free slots and the snapshots. It also starts jailers one at a time, because
        # parallel jailers slow each other.
        self._lock = threading.Lock()

    def serve(self, connection: socket.socket) -> None:
        self._serving = [(thread, other) for thread, other in self._serving if thread.is_alive()]
        if len(self._serving) >= self._most_connections:
            connection.close()
            return
        thread = threading.Thread(target=self._serve_connection, args=[connection])
        try:
            thread.start()
        except RuntimeError as error:
            with connection:
                _report(connection, error)
            return
        self._serving.append((thread, connection))

    def close(self) -> None:
        """Hang up on the controller, and wait until each of its VMs is destroyed."""
        for _, connection in self._serving:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        for thread, _ in self._serving:
            thread.join()

    def _serve_connection(self, connection: socket.socket) -> None:
        """Serve one connection: one order, or a VM's whole life."""
        with connection:
            try:
                order = _next_order(connection, None)
                if order is Order.DESCRIBE:
                    _reply(connection, self._description)
                else:
                    with self._slot() as slot:
                        self._run_vm(connection, order, Jail(self._instance, slot))
                    _reply(connection, {})
            except _HungUp:
                pass
            except BaseException as error:
                _report(connection, error)

    @contextlib.contextmanager
    def _slot(self) -> Iterator[int]:
        """Reserve a slot, which stands for a uid. Skip a slot whose last VM is still alive."""
        with self._lock:
            held = sweep(self._instance, self._free)
            slot = next((slot for slot in self._free if slot not in held), None)
            if slot is None:
                raise OrderError(f"every slot is in use, {len(held)} by VMs that outlived SIGKILL")
            self._free.remove(slot)
        try:
            yield slot
        finally:
            with self._lock:
                self._free.append(slot)

    def _run_vm(self, connection: socket.socket, order: Order, jail: Jail) -> None:
        try:
            descriptors = self._start(jail, order)
            try:
                _reply(connection, {}, descriptors)
            finally:
                for descriptor in descriptors:
                    os.close(descriptor)
            while (then := _next_order(connection, order)) in (Order.FREEZE, Order.THAW):
                jail.set_frozen(frozen=then is Order.FREEZE)
            if then is Order.SEAL:
                self._seal(jail, order)
        finally:
            jail.destroy()

    def _start(self, jail: Jail, order: Order) -> list[int]:
        images = self._instance.images
        snapshot = self._instance.snapshot(packages=order.with_packages)
        memory_mib = self._memory_mib + orders.PACKAGES_MIB * order.with_packages
        if order is Order.PACKAGES_TEMPLATE:
            self._manifest.check_hash(self._packages_disk)
        if order.with_packages:
            jail.show_read_only(self._packages_disk)
        with self._lock:
            if order in orders.TEMPLATES:
                shutil.rmtree(snapshot, ignore_errors=True)
                # The snapshot is as large as the guest, and counts against the template's cgroup.
                files, memory_mib = [images / orders.KERNEL], 2 * memory_mib
            else:
                files = [snapshot / orders.SNAPSHOT_STATE, snapshot / orders.SNAPSHOT_MEMORY]
                if (
                    not all(map(Path.exists, files))
                    or files[1].stat().st_size != memory_mib * 2**20
                ):
                    raise OrderError("the snapshot is missing or cut short")
            return jail.start([*files, images / orders.ROOT_DISK], memory_mib, self._client_gid)

    def _seal(self, jail: Jail, order: Order) -> None:
        snapshot = self._instance.snapshot(packages=order.with_packages)
        with tempfile.TemporaryDirectory(dir=self._instance.store) as scratch:
            fresh = Path(scratch) / "snapshot"
            fresh.mkdir()
            jail.take_snapshot_files(fresh)
            with self._lock:
                shutil.rmtree(snapshot, ignore_errors=True)
                fresh.rename(snapshot)
        if order.with_packages:
            # The snapshot holds the pages that the guest read, so drop them from the host's cache.
            with self._packages_disk.open("rb") as disk:
                os.posix_fadvise(disk.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _next_order(connection: socket.socket, started_by: Order | None) -> Order:
    with contextlib.suppress(ConnectionError):
        if data := connection.recv(orders.MAX_BYTES):
            return orders.parse(data, started_by)
    raise _HungUp


def _reply(connection: socket.socket, body: object, descriptors: list[int] | None = None) -> None:
    try:
        socket.send_fds(connection, [json.dumps(body).encode()], descriptors or [])
    except ConnectionError:
        raise _HungUp from None


def _report(connection: socket.socket, error: BaseException) -> None:
    expected = isinstance(error, OrderError | OSError | SetupError)
    text = str(error) if expected else f"the launcher met {error!r}"
    with contextlib.suppress(_HungUp):
        _reply(connection, {"error": text[:300]})  # Fits in MAX_BYTES, however it is escaped
    log.warning("An order failed: %s", text, exc_info=None if expected else error)
