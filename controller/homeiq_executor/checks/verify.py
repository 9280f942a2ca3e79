"""Every check of a deployed host. They run on the host itself, so its token never leaves it."""

import re
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path

import pydantic

from homeiq_executor.checks import doctor
from homeiq_executor.checks.findings import Finding, fail, ok, skip
from homeiq_executor.checks.probes import Probes
from homeiq_executor.errors import SetupError
from homeiq_executor.settings import Settings

_COMMAND = "/usr/local/bin/homeiq-executor verify --json"
_UNIT = "homeiq-executor.service"
_REDEPLOY = f"Deploy again, and look for overrides with `systemctl cat {_UNIT}`."
_DID_NOT_START = (
    "If sudo wants a password, pass -K. If the command is missing, deploy with `scripts/deploy "
    "HOST`. "
)


def verify_here(settings: Settings) -> Iterator[Finding]:
    yield from doctor.examine(settings)
    yield from _examine_unit()
    try:
        probes = Probes(settings)
    except SetupError:
        yield fail("service", "It cannot be tried without its token", "Run this with sudo.")
    else:
        yield from probes.all()


def _examine_unit() -> Iterator[Finding]:
    try:
        shown = subprocess.run(
            ["systemctl", "show", _UNIT], capture_output=True, text=True, check=False
        ).stdout
    except OSError:
        shown = ""
    yield from judge_unit(dict(re.findall(r"^(\w+)=(.*)", shown, re.MULTILINE)), Path("/"))


def judge_unit(unit: Mapping[str, str], root: Path) -> Iterator[Finding]:
    """Check that the unit confines the service as the role set it up to.

    `unit` has the properties that `systemctl show` gave, and `root` holds /proc and /sys.
    """
    if unit.get("LoadState") != "loaded":
        yield skip("unit", f"This host has no {_UNIT}")
        return
    state = f"{_UNIT} is {unit['ActiveState']} and {unit['UnitFileState']}"
    if (unit["ActiveState"], unit["UnitFileState"]) != ("active", "enabled"):
        yield fail("unit", state, f"Run `sudo systemctl enable --now {_UNIT}`.")
        return
    yield ok("unit", state)

    status = (root / "proc" / unit["MainPID"] / "status").read_text()
    process = dict(re.findall(r"^(\w+):\s*(.*)", status, re.MULTILINE))
    uids = process["Uid"].split()
    if "0" in uids or int(process["CapPrm"], 16):
        yield fail("privileges", "The HTTP process is root, or has capabilities", _REDEPLOY)
    else:
        yield ok("privileges", f"The HTTP process has uid {uids[0]} and no capabilities")

    group = (root / "sys/fs/cgroup" / unit["ControlGroup"].lstrip("/")).parent
    most, used = ((group / name).read_text().strip() for name in ("memory.max", "memory.current"))
    if most == "max":
        yield fail("ceiling", "Nothing bounds the memory of the service and its VMs", _REDEPLOY)
    else:
        detail = f"The service and its VMs use {int(used) >> 20} of at most {int(most) >> 20} MB"
        yield ok("ceiling", detail)


def verify_remotely(
    target: str, ssh_config: Path | None, sudo_password: str | None
) -> Iterator[Finding]:
    from homeiq_executor.checks import ssh

    with ssh.connected(target, ssh.read_config(ssh_config)) as client:
        transport = client.get_transport()
        assert transport is not None
        transport.set_keepalive(15)
        user = transport.get_username()
        yield ok("ssh", f"Logged in to {target} as {user}; its host key is the known one")
        sudo = "sudo -n " if sudo_password is None else "sudo -S -p '' "
        channel = transport.open_session()
        channel.set_combine_stderr(True)
        channel.exec_command(_COMMAND if user == "root" else sudo + _COMMAND)
        if sudo_password is not None and user != "root":
            channel.sendall(f"{sudo_password}\n".encode())
        channel.shutdown_write()
        statuses, noise = set(), []
        for line in channel.makefile("rb"):
            try:
                finding = Finding.model_validate_json(line)
            except pydantic.ValidationError:
                noise.append(bytes(line).decode(errors="replace"))
            else:
                statuses.add(finding.status)
                yield finding
        status = channel.recv_exit_status()
    if not statuses or status != int("fail" in statuses):
        output = "".join(noise[-20:]).strip() or "The checks ended early"
        remedy = "Run `sudo homeiq-executor verify` on the host."
        yield fail("remote checks", output, remedy if statuses else _DID_NOT_START + remedy)
