"""Runs parts of the role on described hosts. No task connects to any machine."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

from homeiq_executor.build.bundle import pack
from tests.support.service import ROOT

ROLE = ROOT / "ansible/roles/homeiq_executor"
FIT = {
    "system": "debian 13",
    "machine": "x86_64",
    "python": "3.13",
    "systemd": True,
    "virtualisation": True,
    "kvm": True,
    "cgroup_v2": True,
    "memory_mb": 8000,
    "free_mb": 10_000,
    "mount_flags": [],
    "lan_address": "192.168.1.20",
    "address_error": "",
    "port_holders": [],
    "releases": [],
    "had_store": False,
    "house_from": "",
    "data": [],
}


def tool(*command, **environment):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    return subprocess.run(
        command,
        cwd=ROOT,
        env={**os.environ, "PATH": path, "LC_ALL": "C.UTF-8", **environment},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )


def load(name):
    """One of the role's Python files, as a new module."""
    spec = importlib.util.spec_from_file_location(Path(name).stem, ROLE / name)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def play(folder, hosts, *then):
    """The output of the role's checks, and of the tasks in `then`.

    Each host is what differs in its facts, the role's variables, and its bundle.json.
    """
    (folder / "empty").mkdir()
    described = {}
    for name, (facts, variables, about) in hosts.items():
        pack(folder / "empty", about, folder / f"{name} bundle.tar.gz")
        given = {"host": FIT | facts, "bundle": f"{folder}/{name} bundle.tar.gz", **variables}
        described[name] = {f"homeiq_executor_{key}": value for key, value in given.items()}
    inventory = {"all": {"hosts": described, "vars": {"ansible_ssh_executable": "/bin/false"}}}
    checks = [
        {"import_role": {"name": str(ROLE), "tasks_from": name}} for name in ("preflight", "bundle")
    ]
    playbook = [{"hosts": "all", "gather_facts": False, "tasks": [*checks, *then]}]
    (folder / "hosts.json").write_text(json.dumps(inventory))
    (folder / "play.json").write_text(json.dumps(playbook))
    return tool("ansible-playbook", "-i", folder / "hosts.json", folder / "play.json").stdout
