"""`verify HOST`, against an SSH server on loopback."""

import subprocess

import paramiko
import pytest

from homeiq_executor.checks.findings import fail, ok
from homeiq_executor.checks.verify import verify_remotely
from homeiq_executor.errors import SetupError
from tests.checks.sshd import Sshd
from tests.support.service import COMMAND

REMOTE = "/usr/local/bin/homeiq-executor verify --json"
PASSED, FAILED = ok("guest", "One booted"), fail("run", "No [red]answer", "Look at the log.")


@pytest.fixture
def dot_ssh(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    (tmp_path / ".ssh").mkdir()
    return tmp_path / ".ssh"


@pytest.fixture
def sshd(dot_ssh):
    key = paramiko.ECDSAKey.generate()
    key.write_private_key_file(dot_ssh / "nuc_key")
    with Sshd(key) as server:
        server.output = PASSED.model_dump_json() + "\n"
        (dot_ssh / "known_hosts").write_text(server.known_host())
        (dot_ssh / "config").write_text(
            "Host far\n  ProxyJump gate@nuc\n"
            "Host loop\n  ProxyJump loop\n"
            f"Host nuc far loop\n  HostName 127.0.0.1\n  Port {server.port}\n  User owner\n"
            "  IdentityFile ~/.ssh/absent\n  IdentityFile ~/.ssh/nuc_key\n"
        )
        yield server


def verify(target="nuc", password=None):
    return list(verify_remotely(target, None, password))[1:]


@pytest.mark.parametrize(
    ("target", "password", "user", "command"),
    [
        ("nuc", None, "owner", (f"sudo -n {REMOTE}", "")),
        ("nuc", "secret", "owner", (f"sudo -S -p '' {REMOTE}", "secret\n")),
        ("root@nuc", "secret", "root", (REMOTE, "")),
    ],
)
def test_the_ssh_config_is_honoured_and_sudo_is_used(sshd, target, password, user, command):
    assert verify(target, password) == [PASSED]
    assert (set(sshd.logins), sshd.commands) == ({user}, [command])


def test_a_jump_host_is_used_and_a_circle_of_them_is_refused(sshd):
    assert verify("far") == [PASSED]
    assert (set(sshd.logins), sshd.tunnels) == ({"gate", "owner"}, 1)
    with pytest.raises(SetupError, match="circle"):
        verify("loop")


def test_the_agents_key_is_used(sshd, dot_ssh, monkeypatch):
    (dot_ssh / "nuc_key").unlink()
    with pytest.raises(SetupError, match="ssh-add"):
        verify()
    monkeypatch.setattr(paramiko.Agent, "get_keys", lambda _: (sshd.client_key,))
    assert verify(f"owner@127.0.0.1:{sshd.port}") == [PASSED]


def test_hashed_names_and_marked_lines_in_known_hosts_are_read(sshd, dot_ssh):
    name, key = sshd.known_host().split(" ", 1)
    lines = f"# mine\n@cert-authority * {key}damaged ssh-ed25519 A\n"
    (dot_ssh / "known_hosts").write_text(f"{lines}{paramiko.HostKeys.hash_host(name)} {key}")
    assert verify() == [PASSED]


@pytest.mark.parametrize("fault", ["unknown", "changed", "revoked"])
def test_a_host_key_that_is_not_the_known_one_stops_before_login(sshd, dot_ssh, fault):
    known, cause = {
        "unknown": ("", "not a known one"),
        "changed": (sshd.known_host(paramiko.ECDSAKey.generate()), "has changed"),
        "revoked": (f"{sshd.known_host()}@revoked {sshd.known_host()}", "not a known one"),
    }[fault]
    (dot_ssh / "known_hosts").write_text(known)
    with pytest.raises(SetupError, match=cause):
        verify()
    assert sshd.logins == []


@pytest.mark.parametrize(
    ("output", "status", "remedy"),
    [
        ("sudo: a password is required\n", 1, "-K"),
        ("sudo: homeiq-executor: command not found\n", 1, "scripts/deploy"),
        ("", 0, "on the host"),
        (PASSED.model_dump_json() + "\nTraceback\n", 1, "on the host"),
    ],
)
def test_checks_that_did_not_finish_are_a_failure(sshd, output, status, remedy):
    sshd.output, sshd.status = output, status
    last = verify()[-1]
    assert (last.name, last.status) == ("remote checks", "fail")
    assert remedy in last.remedy


def test_the_command_shows_a_remote_failure_and_exits_with_1(sshd):
    sshd.output, sshd.status = f"A greeting\n{FAILED.model_dump_json()}\n", 1
    done = subprocess.run([*COMMAND, "verify", "nuc"], capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "fail run No [red]answer Look at the log. 1 ok, 1 fail" in " ".join(done.stdout.split())
