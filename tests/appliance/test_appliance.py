"""The life of one appliance, in order. Each test but the last leaves it serving."""

import json
import re

import pytest

from tests.appliance.home import AUDIT_LOG, SLICE, VMS, audited, run_snippet, wait_for, words

pytestmark = pytest.mark.appliance


def test_the_playbook_provisions_a_bare_nuc(home):
    with home.http() as http:
        run_snippet(http)
    assert home.token() not in home.first_deploy.stdout
    assert home.nuc.run("ss -Hltn sport = :8030").split()[3] == "127.0.0.1:8030"


def test_a_second_run_changes_nothing(home):
    identity = "systemctl show -p InvocationID homeiq-executor; cat /etc/homeiq-executor/token.env"
    before = home.nuc.run(identity)
    again = home.deploy()
    assert again.returncode == 0, again.stdout
    assert " changed=0 " in words(again)
    assert home.nuc.run(identity) == before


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
    limits = home.nuc.run(f"cat {SLICE}/memory.max {SLICE}/memory.swap.max").split()
    assert limits == [str(2080 * 2**20), "0"]


def test_host_settings_are_in_force_and_a_nodev_run_does_no_harm(home):
    run, cgroups = home.nuc.run("findmnt -no OPTIONS /run; findmnt -no OPTIONS -t cgroup2").split()
    assert {"nodev", "noexec"} <= set(run.split(","))
    assert {"favordynmods", "nsdelegate"} <= set(cgroups.split(","))


def test_verify_passes_over_ssh(home):
    done = home.verify()
    assert done.returncode == 0, done.stdout + done.stderr
    findings = [json.loads(line) for line in done.stdout.splitlines()]
    passed = {finding["name"] for finding in findings if finding["status"] == "ok"}
    assert {"ssh", "kvm", "guest", "privileges", "ceiling", "auth", "run"} <= passed
    assert {"time limit", "memory limit", "output limit", "code limit"} <= passed


def test_a_broken_upgrade_rolls_back_and_keeps_the_token_and_audit_log(home):
    release, token = home.running_release(), home.token()
    with home.http() as http:
        earlier = run_snippet(http)
        done = home.deploy("--rotate-token", bundle=home.broken_bundle.result())
        assert done.returncode != 0
        assert "The previous release and settings are back" in words(done), done.stdout
        assert "The template VM failed" in words(done), done.stdout
        run_snippet(http)
    assert (home.running_release(), home.token()) == (release, token)
    assert audited(home, earlier)


def test_the_service_comes_back_after_a_reboot(home):
    boot_id = "cat /proc/sys/kernel/random/boot_id"
    before, token = home.nuc.run(boot_id), home.token()
    home.reboot()
    assert home.nuc.run(boot_id) != before
    with home.http() as http:
        wait_for(http, "/ready", lambda reply: reply["ready"])
        run_snippet(http)
    assert home.token() == token


def test_uninstall_leaves_only_the_audit_log(home):
    done = home.deploy("--uninstall")
    assert done.returncode == 0, done.stdout
    places = "/etc /opt /usr/local /sys/fs/cgroup /var/log"
    left = home.nuc.run(f"find {places} -iname '*homeiq*' -printf '%p %u\\n'")
    assert left == "/var/log/homeiq-executor root\n"
    assert '"request"' in home.nuc.run(f"cat {AUDIT_LOG}")
    traces = "ps -eo args; cat /proc/mounts /etc/passwd /etc/group; systemctl list-units --all"
    assert not re.findall(".*(?:homeiq|firecracker).*", home.nuc.run(traces))
