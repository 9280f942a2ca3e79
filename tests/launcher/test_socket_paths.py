"""Linux allows 107 bytes in the path of a socket."""

import json
import socket
import subprocess
from pathlib import Path

import pytest

import homeiq_launcher
from homeiq_launcher import host
from tests.support.service import PATIENCE, refused_start

LONG = f"/run/{'é' * 45}/launcher.sock"  # 64 characters
COMPLAINT = f"{LONG} is 109 bytes long, and Linux allows 107. Choose a shorter folder."


def test_the_limit_is_the_systems(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX) as listener:
        with pytest.raises(OSError, match="too long"):
            listener.bind("x" * 108)
        listener.bind("x" * 107)
    assert host.socket_path_problem(Path("x" * 107)) is None
    assert "108 bytes" in host.socket_path_problem(Path("x" * 108))


def test_launcher_says_that_its_socket_path_is_too_long(tmp_path):
    options = ["--images", tmp_path, "--memory-mb", "16", "--slots", "1", "--socket", LONG]
    command = [*homeiq_launcher.command(), *options]
    done = subprocess.run(command, capture_output=True, timeout=PATIENCE, check=False)
    assert done.returncode == 1
    assert COMPLAINT in json.loads(done.stdout)["error"]


def test_controller_says_that_the_launchers_socket_path_is_too_long(tmp_path):
    said = refused_start(tmp_path, "firecracker", LAUNCHER_SOCKET=LONG)
    assert f"LAUNCHER_SOCKET cannot be used. The socket path {COMPLAINT}" in said
