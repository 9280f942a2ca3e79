"""The role's checks, on described hosts."""

import json
import os
import re
import socket
import sys

import pytest
import yaml

from homeiq_executor.settings import Settings
from tests.ansible.playing import ROLE, play, tool
from tests.support.service import ROOT

ABOUT = {
    "release": "1",
    "python": "3.13",
    "supported": True,
    "images": {"firecracker": "1.12.1"},
    "settings": [
        "LOG_LEVEL",
        "SERVICE_PORT",
        "EXECUTOR_API_TOKEN",
        "MAX_FILES_BYTES",
        "EXTRA_IMPORTS",
        "STATE_DIR",
        "KEEP_RUNS_DAYS",
        "RUN_HISTORY",
    ],
}
# What differs in the host's facts, the role's variables and the bundle; and the remedy, if any.
HOSTS = {
    "fit": ({}, {"settings": {"LOG_LEVEL": "DEBUG"}}, {}, None),
    "ubuntu": ({"system": "ubuntu 24.04", "python": "3.12"}, {}, {"python": "3.12"}, None),
    "newer_ubuntu": ({"system": "ubuntu 26.04", "python": "3.14"}, {}, {"python": "3.14"}, None),
    "nodev": ({"mount_flags": ["nodev"]}, {}, {}, None),
    "told": ({}, {"allow_unsupported_firecracker": True}, {"supported": False}, None),
    "old_debian": ({"system": "debian 12"}, {}, {}, "Install Debian 13 or Ubuntu 24.04"),
    "arm": ({"machine": "aarch64"}, {}, {}, "on x86-64"),
    "bios": ({"virtualisation": False}, {}, {}, "in the BIOS"),
    "no_module": ({"kvm": False}, {}, {}, "modprobe kvm_intel"),
    "cgroup_v1": ({"cgroup_v2": False}, {}, {}, "update-grub"),
    "small": ({"memory_mb": 2000}, {}, {}, "may use 2176 MB of this host's 2000 MB"),
    "low_ceiling": ({}, {"memory_ceiling_mb": 500}, {}, "These limits need 2176 MB"),
    "noexec": ({"mount_flags": ["nodev", "noexec"]}, {}, {}, "Mount it rw,exec"),
    "no_bridge": ({"address_error": "Cannot assign"}, {}, {}, "ip -brief address"),
    "container": ({"port_holders": ["docker-proxy"]}, {}, {}, "docker-proxy. If that is the old"),
    "own_token": ({}, {"token": "Zq8vN2kXw5", "rotate_token": True}, {}, "To rotate it, change"),
    "other_python": ({"python": "3.12"}, {}, {}, "bundle --python 3.12"),
    "test_firecracker": ({}, {}, {"supported": False}, "1.12.1, which is out of support"),
    "misspelt": ({}, {"settings": {"LOG_LEVLE": "DEBUG"}}, {}, "cannot hold LOG_LEVLE"),
    "managed": ({}, {"settings": {"SERVICE_PORT": 1}}, {}, "cannot hold SERVICE_PORT"),
    "addition": ({}, {"settings": {"EXTRA_IMPORTS": "a"}}, {}, "cannot hold EXTRA_IMPORTS"),
    "no_size": ({}, {"settings": {"MAX_FILES_BYTES": "32 megs"}}, {}, "not a size such as 32MiB"),
    "thousands": ({}, {"settings": {"MAX_FILES_BYTES": "10.000"}}, {}, "not a size such as 32MiB"),
    "no_bytes": ({}, {"settings": {"MAX_FILES_BYTES": 0}}, {}, "not a size such as 32MiB"),
    "own_folder": ({}, {"settings": {"STATE_DIR": "/srv"}}, {}, "cannot hold STATE_DIR"),
    "kept_before": ({"had_store": True}, {}, {}, None),
    "keeps_none": ({}, {"settings": {"KEEP_RUNS_DAYS": 0}}, {}, None),
    "no_history": ({}, {"settings": {"RUN_HISTORY": "0"}}, {}, None),
    "old_bundle": ({}, {}, {"settings": []}, "too old for this playbook"),
    "too_new": ({}, {"settings": {"MAX_FILES": 1}}, {}, "is newer than this bundle"),
    "forgot_house": ({"house_from": "/home/o/x on pc"}, {}, {}, "came from /home/o/x on pc"),
    "drops_house": ({"house_from": "/home/o/x on pc"}, {"house": {"unwanted": True}}, {}, None),
    "two_files": ({}, {"tools_file": "/a", "house": {"tools_file": "/b"}}, {}, "tools are in /b"),
    "wiped": (
        {},
        {"tools_file": "/a", "house": {"tools_file": "/a"}},
        {},
        "homeiq-executor is gone",
    ),
    "new_setting": ({}, {"house": {"settings": {"MAX_FILES": 1}}}, {}, "cannot hold MAX_FILES"),
    "full_disk": ({"free_mb": 1}, {}, {}, "Make room"),
}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "name the host first"),
        (["-K", "nuc"], "name the host first"),
        (["nuc", "--bundle"], "--bundle needs a file"),
        (["nuc", "--bundle", "README.md"], "README.md.sha256 is missing"),
        (["nuc", "--bundle", "README.md", "--refresh"], "--refresh has no use"),
    ],
)
def test_deploy_refuses_bad_arguments(arguments, cause):
    done = tool(ROOT / "scripts/deploy", *arguments)
    assert (done.returncode, cause in done.stdout) == (2, True), done.stdout


def test_the_roles_defaults_are_the_services_and_each_is_documented():
    defaults = yaml.safe_load((ROLE / "defaults/main.yml").read_text())
    specs = yaml.safe_load((ROLE / "meta/argument_specs.yml").read_text())
    assert set(defaults) == set(specs["argument_specs"]["main"]["options"])
    manual = (ROOT / "docs/deploy-reference.md").read_text()
    assert set(re.findall(r"\bhomeiq_executor_\w+", manual)) == set(defaults)
    shared = {name for name in Settings.model_fields if defaults.get(f"homeiq_executor_{name}")}
    assert "max_memory_mb" in shared
    for name in shared:
        assert defaults[f"homeiq_executor_{name}"] == Settings.model_fields[name].default


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    hosts = {name: (*host[:2], ABOUT | host[2]) for name, host in HOSTS.items()}
    news = {"import_role": {"name": str(ROLE), "tasks_from": "news"}}
    return play(tmp_path_factory.mktemp("preflight"), hosts, news)


@pytest.mark.parametrize("name", HOSTS)
def test_preflight_passes_a_host_or_gives_the_remedy(verdicts, name):
    if remedy := HOSTS[name][-1]:
        failure = re.search(rf"^fatal: \[{name}\].*", verdicts, re.MULTILINE)
        assert failure, verdicts
        assert remedy in failure[0]
    else:
        assert re.search(rf"^{name} +: .* unreachable=0 +failed=0 ", verdicts, re.M), verdicts


def test_the_first_deployment_that_keeps_runs_says_so_and_how_to_stop_it(verdicts):
    notice = r"^ok: \[(\w+)\] =>[^\[]*Runs are now kept for 14 days[^\[]*`KEEP_RUNS_DAYS: 0`"
    told = set(re.findall(notice, verdicts, re.MULTILINE))
    passed = {name for name, host in HOSTS.items() if not host[-1]}
    assert passed - told == {"kept_before", "keeps_none", "no_history"}


@pytest.mark.parametrize(("settings", "had_store"), [("A=1\n", False), ("STATE_DIR=/x\n", True)])
def test_the_facts_name_who_holds_the_port_and_what_is_kept(tmp_path, settings, had_store):
    (tmp_path / "settings.env").write_text(settings)
    with socket.create_server(("127.0.0.1", 0)) as holder:
        arguments = {
            "address": "127.0.0.1",
            "port": holder.getsockname()[1],
            "releases": f"{tmp_path}/releases",
            "data": [str(tmp_path), f"{tmp_path}/missing"],
            "settings": f"{tmp_path}/settings.env",
            "house": f"{tmp_path}/house",
            "packages": ["no-such-package"],
            "unit": "ours.service",
        }
        (tmp_path / "given.json").write_text(json.dumps({"ANSIBLE_MODULE_ARGS": arguments}))
        module = ROLE / "library/homeiq_executor_facts.py"
        done = tool(sys.executable, "-W", "ignore", module, tmp_path / "given.json")
    facts = json.loads(done.stdout)
    assert [f"(pid {os.getpid()})" in name for name in facts["port_holders"]] == [True]
    assert (facts["data"], facts["had_store"]) == ([str(tmp_path)], had_store)
    assert facts["missing_packages"] == ["no-such-package"]
    assert facts["lan_address"] in [*tool("hostname", "-I").stdout.split(), socket.gethostname()]
