"""Boots the virtual NUC, cut off from every network, and reaches it over SSH on loopback."""

import contextlib
import shlex
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from homeiq_executor.build.cache import Cache
from homeiq_executor.build.programs import require
from homeiq_executor.errors import SetupError
from virtual_nuc.image import build_image

HOST = "nuc"
_BOOT_SECONDS = 600
# On a busy host the kernel takes a late clock read for a broken TSC, and changes to the HPET.
# That counter wraps in 43 seconds, so one missed timer interrupt then stops the machine's time.
_CLOCK = "tsc=reliable"
# These spare the emulator work. Without CPU feature 112, the kernel clears and copies memory with
# plain loops rather than with `rep`, which the emulator runs one word at a time.
_SPEED = "mitigations=off init_on_alloc=0 clearcpuid=112 norandmaps audit=0"
_KERNEL_ARGUMENTS = f"console=ttyS0 root=/dev/vda rw quiet {_CLOCK} {_SPEED}"


@dataclass(frozen=True)
class Nuc:
    """`ssh_config` names the machine `nuc`, with its port, user, key and known host key."""

    ssh_config: Path
    console: Path
    emulator: "subprocess.Popen[bytes]"

    def ssh(
        self,
        command: str | Sequence[str],
        env: Mapping[str, str] | None = None,
        options: Sequence[str] = (),
    ) -> list[str]:
        """The command line that runs a shell command, or a list of arguments, as root inside."""
        exports = [f"export {name}={shlex.quote(value)};" for name, value in (env or {}).items()]
        remote = command if isinstance(command, str) else shlex.join(command)
        return ["ssh", "-F", str(self.ssh_config), *options, HOST, " ".join([*exports, remote])]

    def run(self, command: str | Sequence[str], *, stdin: str = "") -> str:
        """Run a command inside and return its output. If it fails, the error holds its output."""
        done = subprocess.run(
            self.ssh(command), input=stdin, capture_output=True, text=True, check=False
        )
        if done.returncode:
            raise SetupError(f"In the virtual NUC, {command!r} failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    def wait_for_ssh(self) -> None:
        deadline = time.monotonic() + _BOOT_SECONDS
        while self.emulator.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(SetupError):
                self.run("true")
                return
            time.sleep(1)
        tail = self.console.read_text(errors="replace")[-2000:]
        raise SetupError(f"The virtual NUC did not come up. Its console ends:\n{tail}")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextlib.contextmanager
def booted(cache: Cache, second_disk: Path | None = None) -> Iterator[Nuc]:
    """A fresh machine. Writes to its disks survive a reboot, and are lost when the block ends."""
    require({"qemu-system-x86_64": "qemu-system-x86", "ssh": "openssh-client"})
    image, port = build_image(cache), free_port()
    disks = [image / "disk.img", *([second_disk] if second_disk else [])]
    cache.progress("Virtual NUC: booting")
    with cache.scratch() as scratch, (scratch / "console").open("wb") as console:
        emulator = subprocess.Popen(
            _emulator_command(image, disks, port),
            stdin=subprocess.DEVNULL,
            stdout=console,
            stderr=console,
            start_new_session=True,
        )
        try:
            nuc = Nuc(_write_ssh_config(scratch, image, port), scratch / "console", emulator)
            nuc.wait_for_ssh()
            yield nuc
        finally:
            emulator.kill()
            emulator.wait()


def _emulator_command(image: Path, disks: list[Path], port: int) -> list[str]:
    return [
        *("setpriv", "--pdeathsig", "KILL", "qemu-system-x86_64"),
        # One CPU: with two, nested guests are lost and the host's kernel panics.
        *("-accel", "tcg", "-cpu", "EPYC,+svm,+npt", "-smp", "1", "-M", "q35", "-m", "4G"),
        *("-nodefaults", "-snapshot", "-display", "none", "-serial", "stdio"),
        *("-kernel", str(image / "vmlinuz"), "-initrd", str(image / "initrd.img")),
        *("-append", _KERNEL_ARGUMENTS),
        *(part for disk in disks for part in ("-drive", f"file={disk},format=raw,if=virtio")),
        *("-device", "virtio-rng-pci", "-device", "virtio-net-pci,netdev=net"),
        *("-netdev", f"user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22"),
    ]


def _write_ssh_config(folder: Path, image: Path, port: int) -> Path:
    known_hosts, config = folder / "known_hosts", folder / "ssh_config"
    known_hosts.write_text(f"[127.0.0.1]:{port} {(image / 'host_key.pub').read_text()}")
    config.write_text(
        f"""Host {HOST}
    HostName 127.0.0.1
    Port {port}
    User root
    IdentityFile "{image / "client_key"}"
    IdentitiesOnly yes
    UserKnownHostsFile "{known_hosts}"
    StrictHostKeyChecking yes
    BatchMode yes
    ConnectTimeout 20
    LogLevel ERROR
"""
    )
    return config
