"""Boots each template's VM, snapshots it, and restores a clone for each sandbox."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator
from pathlib import Path

import aiohttp

from executor_protocol.frames import ProtocolError
from executor_protocol.messages import Setup
from executor_protocol.templates import TemplateName
from homeiq_executor.errors import SetupError
from homeiq_executor.sandbox.base import StartError
from homeiq_executor.sandbox.firecracker.api import ApiError
from homeiq_executor.sandbox.firecracker.vm import Vm
from homeiq_executor.sandbox.link import Link, max_frame_bytes
from homeiq_executor.schemas import Isolation
from homeiq_executor.settings import Settings
from homeiq_launcher import host, orders
from homeiq_launcher.orders import Order, OrderError

log = logging.getLogger(__name__)

# Unless it trusts the CPU's generator, the template spins for entropy before Python can start.
# Clones do not rely on that seed: each gets its own from the host. With overcommit, a command that
# asks for too much memory meets the limit that can be named.
_BOOT_ARGUMENTS = (
    "console=ttyS0 quiet reboot=k panic=1 pci=off random.trust_cpu=on rootfstype=erofs init=/init "
    "sysctl.vm.overcommit_memory=1"
)
_FAILURES = (OSError, EOFError, OrderError, ApiError, ProtocolError, aiohttp.ClientError)
# A snapshot has no checksum. This many failed restores in a row are taken to mean it is damaged.
_SUSPECT_AFTER = 2


class FirecrackerBackend:
    isolation: Isolation = "microvm"

    def __init__(self, settings: Settings, launcher: Path) -> None:
        self._launcher = launcher
        self.templates = {
            name: SnapshotTemplate(settings, name, launcher) for name in settings.pool_sizes
        }

    @property
    def versions(self) -> dict[str, str]:
        return self.templates["lean"].versions

    async def open(self) -> None:
        if problem := host.socket_path_problem(self._launcher):
            raise SetupError(f"LAUNCHER_SOCKET cannot be used. {problem}")
        try:
            await self.templates["lean"].load()
        except StartError as error:
            raise SetupError(
                f"{error}\nNo guest ran. `homeiq-executor doctor` looks for the cause; on a slow "
                f"host, raise BOOT_TIMEOUT. {host.OTHERWISE}"
            ) from error

    async def start_for_command(self) -> Vm:
        return await self.templates["lean"].start(for_a_command=True)

    async def close(self) -> None:
        """The snapshots are the launcher's to remove."""
        await self.templates["lean"].drop_spare()


class SnapshotTemplate:
    def __init__(self, settings: Settings, name: TemplateName, launcher: Path) -> None:
        self._settings = settings
        self._name: TemplateName = name
        self._template = settings.template(name)
        self._launcher = launcher
        self._max_frame = max_frame_bytes(settings.guest_limits)
        self._snapshot_lock = asyncio.Lock()
        self._snapshot_made: float | None = None
        self._failed_restores = 0
        self._boot_seconds = 0.0
        self._spare: asyncio.Task[Vm | None] | None = None
        self.versions: dict[str, str] = {}

    @property
    def loaded(self) -> bool:
        return self._snapshot_made is not None

    @property
    def snapshot_age(self) -> float | None:
        return None if self._snapshot_made is None else time.monotonic() - self._snapshot_made

    def prestart_process(self) -> None:
        """Start a jailed Firecracker that has no guest yet. That is almost half of a restore."""
        if not (self._spare or self._template.packages):
            self._spare = asyncio.create_task(self._launch_spare())

    async def drop_spare(self) -> None:
        if vm := await self._take_spare():
            await vm.destroy()

    async def start(self, *, for_a_command: bool = False) -> Vm:
        snapshot = self._snapshot_made
        try:
            spare = await self._take_spare()
            async with self._starting("A restored VM", self._settings.start_timeout, spare) as vm:
                if not spare:
                    await vm.launch(self._clone_order)
                await self._restore(vm, for_a_command=for_a_command)
        except StartError:
            if snapshot == self._snapshot_made:
                self._failed_restores += 1
            raise
        self._failed_restores = 0
        return vm

    async def load(self) -> None:
        async with self._snapshot_lock:
            if self._snapshot_made is None or self._failed_restores >= _SUSPECT_AFTER:
                self._snapshot_made = None
                await self.drop_spare()  # Its jail holds the old snapshot.
                memory_mib = await self._describe_launcher()
                suffix = " with packages" if self._template.packages else ""
                seconds = self._settings.template_timeout(self._name)
                async with self._starting(f"The template VM{suffix}", seconds) as vm:
                    await self._boot(vm, memory_mib)
                    await self._snapshot(vm)
                await vm.destroy()
                self._snapshot_made, self._failed_restores = time.monotonic(), 0
                log.info(
                    "Made the snapshot; the template%s booted in %.2f s", suffix, self._boot_seconds
                )

    @property
    def _clone_order(self) -> Order:
        return Order.PACKAGES_CLONE if self._template.packages else Order.CLONE

    async def _launch_spare(self) -> Vm | None:
        with contextlib.suppress(StartError):  # The next start fails too, and reports the cause.
            async with self._starting("A spare", self._settings.start_timeout) as vm:
                await vm.launch(self._clone_order)
                await vm.until_listening()
            return vm
        return None

    async def _take_spare(self) -> Vm | None:
        if not (task := self._spare):
            return None
        await asyncio.wait([task])  # If we are cancelled, the spare stays for the next start.
        if task is not self._spare:
            return None
        self._spare = None
        if (vm := task.result()) and vm.exited:
            await vm.destroy()
            return None
        return vm

    @contextlib.asynccontextmanager
    async def _starting(
        self, subject: str, seconds: float, vm: Vm | None = None
    ) -> AsyncIterator[Vm]:
        """A VM that outlives the block only if the block succeeds in time."""
        vm = vm or Vm(self._launcher)
        try:
            async with asyncio.timeout(seconds):
                yield vm
        except BaseException as error:
            late = isinstance(error, TimeoutError)
            cause = (
                f"did not answer in {seconds:g} s"
                if late
                else f"failed: {str(error) or repr(error)}"
            )
            explanation = vm.explain(f"{subject} {cause}")
            await vm.destroy()
            if isinstance(error, _FAILURES):
                raise StartError(explanation) from error
            raise

    async def _describe_launcher(self) -> int:
        settings = self._settings
        async with self._starting(
            f"The launcher at {self._launcher}", settings.start_timeout
        ) as vm:
            launcher = await vm.describe_launcher()
        await vm.destroy()
        memory_mib: int = launcher["memory_mib"]
        if (
            memory_mib < orders.guest_mib(settings.max_memory_mb, settings.files_mib)
            or launcher["slots"] < settings.max_sandboxes
        ):
            raise StartError(
                "The launcher is too small for these settings. Start it with "
                f"--memory-mb {settings.max_memory_mb} --files-mb {settings.files_mib} "
                f"--slots {settings.max_sandboxes}"
            )
        self.versions = launcher["versions"]
        return memory_mib + orders.PACKAGES_MIB * self._template.packages

    async def _boot(self, vm: Vm, memory_mib: int) -> None:
        # The kernel passes unknown boot arguments to the agent as environment variables.
        variables = (f"{name}={value}" for name, value in self._template.to_environment().items())
        arguments, packages = " ".join([_BOOT_ARGUMENTS, *variables]), self._template.packages
        began = time.monotonic()
        await vm.launch(Order.PACKAGES_TEMPLATE if packages else Order.TEMPLATE)
        async with vm.api() as api:
            await api.machine_config.put(vcpu_count=1, mem_size_mib=memory_mib)
            await api.boot.put(kernel_image_path=orders.KERNEL, boot_args=arguments)
            await api.drive.put(
                drive_id="root",
                path_on_host=orders.ROOT_DISK,
                is_root_device=True,
                is_read_only=True,
            )
            if packages:
                await api.drive.put(
                    drive_id="packages",
                    path_on_host=orders.PACKAGES_DISK,
                    is_root_device=False,
                    is_read_only=True,
                )
            await api.vsock.put(
                guest_cid=3, uds_path=f"{orders.SOCKET_FOLDER}/{orders.VSOCK_SOCKET}"
            )
            await api.actions.put(action_type="InstanceStart")
        await vm.connect(self._max_frame, self._connect_timeout, Link.greet)
        vm.link.send(Setup(self._settings.guest_limits._asdict()))
        await vm.link.ready()
        self._boot_seconds = time.monotonic() - began

    async def _snapshot(self, vm: Vm) -> None:
        vm.link.close()
        await asyncio.sleep(self._boot_seconds / 50)  # For the agent to go back to `accept`
        async with vm.api() as api:
            await api.vm.patch(state="Paused")
            await api.create_snapshot.put(
                snapshot_path=orders.SNAPSHOT_STATE, mem_file_path=orders.SNAPSHOT_MEMORY
            )
        await vm.seal()

    async def _restore(self, vm: Vm, *, for_a_command: bool) -> None:
        async def wake(link: Link) -> None:
            link.wake(for_a_command=for_a_command)
            await link.ready()

        async with vm.api() as api:
            await api.load_snapshot.put(
                snapshot_path=orders.SNAPSHOT_STATE,
                mem_backend={"backend_type": "File", "backend_path": orders.SNAPSHOT_MEMORY},
                resume_vm=True,
            )
        await vm.connect(self._max_frame, self._connect_timeout, wake)

    @property
    def _connect_timeout(self) -> float:
        """How long one connection may go unanswered before the next is tried."""
        return self._settings.start_timeout / 10
