"""A new appliance. This folder's files share one NUC, and run in the order of their numbers."""

import json
import re

import pytest

from tests.appliance.home import ADDITIONS, SLICE, VMS, run_snippet, wait_for, words

pytestmark = pytest.mark.appliance


def test_the_playbook_provisions_a_bare_nuc(home):
    with home.http() as http:
        run_snippet(http)
    assert home.token() not in home.first_deploy.stdout
    assert home.nuc.run("ss -Hltn sport = :8030").split()[3] == "127.0.0.1:8030"


def test_a_second_run_changes_nothing(home):
    identity = "systemctl show -p InvocationID homeiq-executor; cat /etc/homeiq-executor/token.env"
    before = home.nuc.run(identity)
    again = home.deploy(**ADDITIONS)
    assert again.returncode == 0, again.stdout
    assert " changed=0 " in words(again)
    assert home.nuc.run(identity) == before


def test_the_operators_additions_are_in_the_release_with_their_hashes(home):
    recorded = home.nuc.run("cd /opt/homeiq-executor/releases/*/images && cat *.lock programs.txt")
    for line in (r"astral==3\.2 --hash=sha256:\w{64}", r"jq=\S+ sha256:\w{64}", "/usr/bin/jq"):
        assert re.search(f"^{line}$", recorded, re.MULTILINE), recorded


def test_the_process_that_serves_http_is_not_root(home):
    pid = re.search(r"pid=(\d+)", home.nuc.run("ss -Hltnp sport = :8030"))[1]
    status = dict(re.findall(r"(\w+):\s+(.*)", home.nuc.run(f"cat /proc/{pid}/status")))
    assert set(status["Uid"].split()) == {home.nuc.run("id -u homeiq-executor").strip()} != {"0"}
    assert int(status["CapBnd"], 16) == 0
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")


def test_vms_run_inside_the_unit_under_one_ceiling(home):
    with home.http() as http:
        wait_for(http, "/pool", lambda pool: pool["ready"] == len(pool["vms"]) == 1)
    uid, group = home.nuc.run("ps -C firecracker -o uid:12=,cgroup:200=").split()
    assert int(uid) > 2**30
    assert group.replace("0::", "/sys/fs/cgroup").startswith(f"{VMS}/")
    ceiling, swap = home.nuc.run(f"cat {SLICE}/memory.max {SLICE}/memory.swap.max").split()
    left_mb = int(home.nuc.run("free --mebi").split()[7]) - int(ceiling) // 2**20
    assert 1024 <= left_mb < 1024 + 64  # On 4 GB, the ceiling takes all but the reserve.
    assert swap == "0"


def test_host_settings_are_in_force_and_a_nodev_run_does_no_harm(home):
    run, cgroups = home.nuc.run("findmnt -no OPTIONS /run; findmnt -no OPTIONS -t cgroup2").split()
    assert {"nodev", "noexec"} <= set(run.split(","))
    assert {"favordynmods", "nsdelegate"} <= set(cgroups.split(","))


def test_verify_passes_over_ssh(home):
    done = home.verify()
    assert done.returncode == 0, done.stdout + done.stderr
    findings = [json.loads(line) for line in done.stdout.splitlines()]
    passed = {finding["name"] for finding in findings if finding["status"] == "ok"}
    assert {"ssh", "kvm", "guest", "privileges", "ceiling", "auth", "run", "packages run"} <= passed
    assert {"time limit", "memory limit", "output limit", "code limit"} <= passed


def test_systemd_brings_both_units_back_after_sigkill(home):
    units = "homeiq-executor homeiq-executor-launcher"
    identities = f"systemctl show --value -p InvocationID {units}"
    before = set(home.nuc.run(identities).split())
    home.nuc.run(f"systemctl kill --signal=KILL {units}")
    with home.http() as http:
        wait_for(http, "/ready", lambda reply: reply["ready"])
        run_snippet(http)
        wait_for(http, "/pool", lambda pool: pool["ready"] == len(pool["vms"]) == 1)
    assert before.isdisjoint(home.nuc.run(identities).split())
    assert len(home.nuc.run("ps -C firecracker -o pid=").split()) == 1
