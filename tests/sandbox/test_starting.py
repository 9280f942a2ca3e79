"""Getting a service at all: from a checkout, a wheel or a git URL, as root or not, with no KVM."""

import json
import os
import re
import signal
import socket
import subprocess
import sys

import pytest

import homeiq_launcher
import proctree
import quickstart
from homeiq_launcher import host
from tests.support.service import COMMAND, PATIENCE, ROOT, TOKEN, Service, environment, eventually
from tests.support.toolfiles import write
from virtual_nuc.machine import free_port

ANSWER = ["run", "-c", "print(6 * 7)"]


def call(command, folder, isolation="local", **settings):
    env = environment(isolation, **settings)
    return subprocess.run(
        command, cwd=folder, env=env, capture_output=True, text=True, timeout=PATIENCE, check=False
    )


@pytest.mark.parametrize("source", [str(ROOT), f"git+{ROOT.as_uri()}"], ids=["wheel", "git"])
def test_installed_copy_runs_code_and_has_the_inputs_of_build(tmp_path, source):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    offline = ["--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run([*pip, "wheel", *offline, "-w", tmp_path, source], check=True)
    site = tmp_path / "site"
    subprocess.run(
        [*pip, "install", *offline, "--target", site, *tmp_path.glob("*.whl")], check=True
    )
    done = call([site / "bin/homeiq-executor", *ANSWER], tmp_path, PYTHONPATH=site)
    assert (done.returncode, done.stdout) == (0, "42\n"), done.stderr
    inputs = (
        "from homeiq_executor.build.programs import shipped\n"
        "from homeiq_executor.sandbox import agent\n"
        "names = 'kernel/guest.config', 'requirements/data.txt'\n"
        "print(*(shipped(name).resolve(strict=True) for name in names), agent.packages()[0])"
    )
    paths = call([sys.executable, "-c", inputs], tmp_path, PYTHONPATH=site).stdout.split()
    assert paths == [
        f"{site}/homeiq_executor/kernel/guest.config",
        f"{site}/homeiq_executor/requirements/data.txt",
        f"{site}/executor_guest",
    ]


def test_local_backend_works_for_an_ordinary_user(tmp_path):
    """Root first gives itself up as the controller does, which also opens a closed home folder."""
    script = f"""
import os, sys
from homeiq_executor.sandbox.privileges import become
if os.geteuid() == 0:
    become(12345)
    os.chdir("/")
sys.argv[1:] = {ANSWER}
from homeiq_executor.cli import main
main()
"""
    done = call([sys.executable, "-P", "-c", script], tmp_path)
    assert (done.returncode, done.stdout) == (0, "42\n"), done.stderr


def test_serve_never_falls_back_and_gives_the_cause_and_the_remedy(tmp_path):
    settings = {"EXECUTOR_API_TOKEN": TOKEN, "IMAGES_DIR": tmp_path, "SERVICE_PORT": 0}
    done = call([*COMMAND, "serve"], tmp_path, "firecracker", **settings)
    lacking = "no guest images" if os.geteuid() == 0 else "needs root"
    assert done.returncode == 3
    assert (host.problem() or lacking) in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.microvm
def test_unsupported_firecracker_is_refused_unless_allowed(tmp_path):
    done = call([*COMMAND, *ANSWER], tmp_path, "firecracker", ALLOW_UNSUPPORTED_FIRECRACKER="false")
    assert (done.returncode, done.stdout) == (3, "")
    assert re.search(r"Firecracker [\d.]+, which is out of support", done.stderr)


def test_scripts_run_prints_a_curl_line_that_works_and_stops_on_sigterm(tmp_path):
    env = environment("local", SERVICE_PORT=free_port(), IMAGES_DIR=tmp_path, no_proxy="*")
    if os.geteuid() == 0 or host.problem():  # Then the fallback needs no password for sudo.
        del env["ISOLATION"]
    log = tmp_path / "log"
    with log.open("w") as file:
        service = subprocess.Popen(
            ROOT / "scripts/run", cwd=tmp_path, env=env, stdout=file, stderr=file
        )
    try:
        eventually(lambda: "\ncurl " in log.read_text() or service.poll() is not None)
        (curl,) = re.findall(r"^curl .*", log.read_text(), re.MULTILINE)
        reply = json.loads(subprocess.check_output(curl, shell=True, env=env))
    finally:
        service.terminate()
    assert (reply["return_value"], reply["isolation"]) == ([0, 1, 4, 9, 16], "process")
    assert ("Not using Firecracker" in log.read_text()) == ("ISOLATION" not in env)
    assert service.wait(PATIENCE) == 0


def test_local_gives_up_root_and_still_reloads_its_tools_and_reopens_its_log(tmp_path):
    """pytest's folder is closed to all but its owner."""
    tools, log = write(tmp_path / "tools.yaml", {"tools": {}}), tmp_path / "audit.jsonl"
    with Service("local", TOOLS_FILE=tools, AUDIT_LOG=log, POOL_SIZE=1) as service:
        status = proctree.status(service.process.pid)
        assert "0" not in status["Uid"].split() + status["Gid"].split()
        assert int(status["CapPrm"], 16) == 0
        log.rename(tmp_path / "audit.jsonl.1")
        write(tmp_path / "new.yaml", {"callers": {"new": {"token": "t0ken", "tools": []}}})
        (tmp_path / "new.yaml").replace(tools)
        service.process.send_signal(signal.SIGHUP)
        with service.client("t0ken") as new:
            eventually(lambda: new.post("/execute", json={"code": "1"}).status_code == 200)
        eventually(lambda: log.exists() and '"caller":"new"' in log.read_text())


def test_the_keeper_opens_no_link_that_is_planted_later(tmp_path):
    log, secret = tmp_path / "log", tmp_path / "secret"
    secret.write_text("")
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    command = [*homeiq_launcher.command(), "--keep", f"append:{log}"]
    with subprocess.Popen(command, stdin=theirs), theirs, ours:
        ours.recv(1)
        opened = []
        for plant in (log.symlink_to, log.hardlink_to, lambda _: None):
            plant(secret)
            ours.send(b"\0")
            opened.append(len(socket.recv_fds(ours, 16, 1)[1]))
            log.unlink()
    assert opened == [0, 0, 1]


@pytest.mark.parametrize("name", ["ADMIN_TOKEN", "HA_TOKEN"])
def test_scripts_run_gives_sudo_no_token_to_log(monkeypatch, name):
    monkeypatch.setenv("TOOLS_FILE", str(ROOT / "examples/home.yaml"))
    monkeypatch.setenv(name, TOKEN)
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    (sudo, *command), settings = quickstart.as_root(["/bin/sh", "-c", f"echo ${name}"])
    assert (sudo, TOKEN in " ".join(command)) == ("sudo", False)
    assert subprocess.check_output(command, input=settings, env={}, text=True) == f"{TOKEN}\n"
