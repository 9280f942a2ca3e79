"""Every check of a deployed host. They run on the host itself, so its token never leaves it."""

from collections.abc import Iterator
from pathlib import Path

import pydantic

from homeiq_executor.checks import doctor, units
from homeiq_executor.checks.findings import Finding, fail, ok
from homeiq_executor.checks.probes import Probes
from homeiq_executor.errors import SetupError
from homeiq_executor.settings import Settings

_COMMAND = "/usr/local/bin/homeiq-executor verify --json"


def verify_here(settings: Settings) -> Iterator[Finding]:
    yield from doctor.examine(settings)
    yield from units.examine()
    try:
        probes = Probes(settings)
    except SetupError:
        yield fail("service", "It cannot be tried without its token", "Run this with sudo.")
    else:
        yield from probes.all()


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
        words = "".join(noise[-20:]).strip() or "The checks ended early"
        yield fail("remote checks", words, _remedy(words))


def _remedy(words: str) -> str:
    if "password" in words:
        return "sudo wants the right password: pass -K."
    if "not found" in words or "No such file" in words:
        return "Deploy with `scripts/deploy HOST`, and log in as root or a user with sudo."
    return "Run `sudo homeiq-executor verify` on the host."
