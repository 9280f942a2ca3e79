"""The role's switch, on files in a temporary folder and a stand-in for systemd."""

import os
import signal
import socket
import subprocess

import pytest

from tests.ansible.playing import load
from tests.support.service import Service
from tests.support.toolfiles import write

BLANK = dict.fromkeys(
    ("content", "variables", "secret_set", "group", "check", "checks_read_it_as", "reloadable")
)


class Host:
    """Its service fails to start while its one unit file says `broken`.

    It answers a reload with the status text and error number in `verdict`.
    """

    def __init__(self, folder):
        self.switch = load("library/homeiq_executor_switch.py")
        self.switch.LOCK = folder / "lock"
        self._really_run, self.switch.run = self.switch.run, self._run
        self.folder, self.unit = folder, folder / "etc/unit"
        self.enabled, self.running, self.starts, self.stopped_with = False, None, 0, []
        self.reloaded_with, self.verdict, self.status = [], ("in force", "0"), ("", "0")

    def _run(self, *command, environment=None):
        match command:
            case ("systemctl", "show", *_, name, _):
                return {
                    "UnitFileState": "enabled" if self.enabled else "disabled",
                    "ActiveState": "active" if self.running else "inactive",
                    "LoadState": "loaded" if self.unit.exists() else "not-found",
                    "StatusText": self.status[0],
                    "StatusErrno": self.status[1],
                }[name]
            case ("systemctl", "start", _):
                self.starts += 1
                if self.unit.read_text() == "broken":
                    raise self.switch.SwitchError("Job failed")
                self.running = self.unit.read_text()
            case ("systemctl", "stop", _):
                self.stopped_with.append(self.unit.read_text())
                self.running = None
            case ("systemctl", "reload", _):
                self.reloaded_with.append((self.folder / "etc/tools").read_text())
                if self.verdict:
                    self.status = f"{len(self.reloaded_with)} {self.verdict[0]}", self.verdict[1]
            case ("systemctl", "enable" | "disable" as verb, *_):
                self.enabled = verb == "enable"
            case ("journalctl", *_):
                return "the service's own words"
            case ("sh", *_):
                return self._really_run(*command, environment=environment)
            case _:
                assert command[:2] in (
                    ("systemctl", "daemon-reload"),
                    ("systemctl", "reset-failed"),
                )
        return ""

    def deploy(self, release, *, check_mode=False, secrets=None, **files):
        folder = self.folder / "releases" / release
        if not folder.exists():
            folder.mkdir(parents=True)
            os.utime(folder, (1, 1))
        entries = [
            {**BLANK, "path": self.folder / "etc" / name, "mode": "0644", "force": True, **entry}
            for name, entry in {"unit": {"content": release}, **files}.items()
        ]
        params = {
            "units": ["unit"],
            "release": folder,
            "keep_releases": 2,
            "self_test": ["sh", "-c", f"! grep wrong {self.unit}"],
            "check_environment": {},
            "secrets": {"set": secrets},
            "check_secrets": secrets or {},
            "files": entries,
        }
        return self.switch.apply(params, check_mode=check_mode)["changed"]

    def files(self):
        return {path.name: self.switch.read(path) for path in (self.folder / "etc").glob("*")}


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path)


def test_the_same_files_restart_nothing(host):
    assert [host.deploy("one"), host.deploy("one")] == [True, False]
    assert (host.running, host.starts) == ("one", 1)


def test_a_stopped_service_or_a_changed_mode_is_put_right(host):
    host.deploy("one")
    host.running = None
    assert host.deploy("one")
    assert host.running == "one"
    host.unit.chmod(0o666)
    assert host.deploy("one")
    assert host.files()["unit"].mode == 0o644


def test_the_old_service_stops_before_its_files_change(host):
    host.deploy("one")
    host.deploy("two")
    assert (host.stopped_with, host.running) == (["one"], "two")


@pytest.mark.parametrize("release", ["broken", "wrong"])
def test_a_failed_start_or_self_test_brings_every_file_back(host, release):
    host.deploy("one", token={"content": "old", "mode": "0600"}, gone={"content": "kept"})
    before = host.files()
    with pytest.raises(host.switch.SwitchError, match=r"(?s)are back.*the service's own words"):
        host.deploy(release, token={"content": "new"}, gone={}, added={"content": "x"})
    assert (host.files(), host.running) == (before, "one")


def test_a_failed_first_install_leaves_nothing_enabled(host):
    with pytest.raises(host.switch.SwitchError, match="nothing runs now"):
        host.deploy("broken")
    assert (host.files(), host.enabled) == ({}, False)


def test_it_says_so_when_going_back_fails_too(host):
    host.deploy("one")
    host.unit.write_text("broken")
    with pytest.raises(host.switch.SwitchError, match="previous release failed too"):
        host.deploy("wrong")


def test_a_token_is_made_once_unless_forced(host):
    for value, force, kept in [("a", False, "a"), ("b", False, "a"), ("c", True, "c")]:
        host.deploy("one", secrets={"TOKEN": value}, token={"secret_set": "set", "force": force})
        assert host.files()["token"].content == f"TOKEN={kept}\n".encode()


def test_a_file_is_checked_with_its_secrets_before_anything_stops(host):
    host.deploy("one")
    tools = {"content": "key", "check": ["sh", "-c", 'grep -qx "$SECRET" "$0"']}
    with pytest.raises(host.switch.SwitchError, match="tools was refused"):
        host.deploy("two", tools=tools, secrets={"SECRET": "other"})
    assert (host.stopped_with, set(host.files())) == ([], {"unit"})
    assert host.deploy("two", tools=tools, secrets={"SECRET": "key"})


def test_a_check_reads_another_new_file_before_it_is_installed(host):
    tools = {"content": "trusted", "check": ["sh", "-c", 'cmp "$AUTHORITIES" "$0"']}
    assert host.deploy(
        "one", tools=tools, ca={"content": "trusted", "checks_read_it_as": "AUTHORITIES"}
    )


def tools_file(text):
    return {"content": text, "reloadable": True}


def test_a_change_to_the_tools_alone_is_reloaded(host):
    for text in ("a", "b", "b"):
        host.deploy("one", tools=tools_file(text), secrets_env={"content": "same"})
    assert (host.starts, host.reloaded_with) == (1, ["b"])


@pytest.mark.parametrize("reason", ["secrets", "stopped"])
def test_it_restarts_when_a_reload_would_not_do(host, reason):
    host.deploy(reason, tools=tools_file("a"), secrets_env={"content": "same"})
    if reason == "stopped":
        host.running = None
    secrets = {"content": "other" if reason == "secrets" else "same"}
    host.deploy(reason, tools=tools_file("b"), secrets_env=secrets)
    assert (host.starts, host.reloaded_with, host.files()["tools"].content) == (2, [], b"b")


def test_a_failed_reload_puts_the_old_file_back_and_stops_nothing(host):
    host.deploy("one", tools=tools_file("a"))
    before = host.files()
    host.verdict = "ca.pem cannot be read", "22"
    with pytest.raises(host.switch.SwitchError, match=r"(?s)is back.*ca.pem cannot be read"):
        host.deploy("one", tools=tools_file("b"))
    assert (host.files(), host.reloaded_with, host.stopped_with) == (before, ["b"], [])


def test_a_reload_that_the_service_does_not_confirm_becomes_a_restart(host):
    host.deploy("one", tools=tools_file("a"))
    host.status = "an earlier reload is in force", "0"
    host.verdict, host.switch._RELOAD_SECONDS = None, 0
    host.deploy("one", tools=tools_file("b"))
    assert (host.starts, host.files()["tools"].content) == (2, b"b")


def test_the_service_gives_systemd_each_reloads_verdict(tmp_path):
    tools, address = tmp_path / "tools.yaml", f"homeiq-test-{os.getpid()}"
    settings = {"TOOLS_FILE": write(tools, {"tools": {}}), "NOTIFY_SOCKET": f"@{address}"}
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{address}")
        with Service("local", POOL_SIZE=0, **settings) as service:
            assert systemd.recv(4096) == b"READY=1"
            verdicts = []
            for content in ({"tools": {}}, {"tools": {}}, {"tols": {}, "calers": {}}):
                write(tools, content)
                service.process.send_signal(signal.SIGHUP)
                lines = systemd.recv(4096).decode().splitlines()
                verdicts.append(dict(line.split("=", 1) for line in lines))
    assert [verdict["ERRNO"] for verdict in verdicts] == ["0", "0", "22"]
    assert len({verdict["STATUS"] for verdict in verdicts}) == 3
    assert "is it `callers`?" in verdicts[-1]["STATUS"]


def test_check_mode_reports_a_change_and_makes_none(host):
    assert host.deploy("one", check_mode=True)
    assert (host.files(), host.starts) == ({}, 0)


def test_pruning_keeps_the_release_that_last_worked(host):
    host.deploy("one")
    with pytest.raises(host.switch.SwitchError):
        host.deploy("broken")
    host.deploy("two")
    assert sorted(os.listdir(host.folder / "releases")) == ["one", "two"]


def test_a_shell_reads_variables_back_as_they_were_given(host):
    variables = {"A": 'it\'s "$HOME" `id`\n\\ #', "B": True, "C": ["x", "y"]}
    host.deploy("one", env={"variables": variables})
    script = f'. {host.folder}/etc/env; printf "%s|" "$A" "$B" "$C"'
    assert subprocess.check_output(["sh", "-c", script], text=True) == f"{variables['A']}|true|x,y|"


@pytest.mark.parametrize("variables", [{"A B": "1"}, {"A": None}])
def test_a_bad_variable_is_refused_by_name(host, variables):
    with pytest.raises(host.switch.SwitchError, match=next(iter(variables))):
        host.deploy("one", env={"variables": variables})


def test_a_second_switch_at_the_same_time_is_refused(host):
    host.deploy("one")
    with host.switch.alone(), pytest.raises(host.switch.SwitchError, match="Another deployment"):
        host.deploy("two")
    assert (host.running, host.unit.read_text()) == ("one", "one")
    host.deploy("two")
    assert host.running == "two"
