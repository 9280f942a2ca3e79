"""The upgraded appliance in use. Each test leaves it serving."""

import json
import re

import pytest

from tests.appliance.home import AUDIT_LOG, TOOLS, audited, fetch, patiently, run_snippet, wait_for
from tests.support.toolfiles import example

pytestmark = pytest.mark.appliance

SOON = "[Timer]\nOnActiveSec=1\nAccuracySec=1\n"


def test_verify_passes_over_ssh(home, upgrade):
    done = home.verify()
    assert done.returncode == 0, done.stdout + done.stderr
    findings = [json.loads(line) for line in done.stdout.splitlines()]
    passed = {finding["name"] for finding in findings if finding["status"] == "ok"}
    assert {"ssh", "kvm", "guest", "privileges", "ceiling", "auth", "run", "packages run"} <= passed
    assert {
        "time limit",
        "memory limit",
        "output limit",
        "code limit",
        "favordynmods",
        "store",
    } <= passed


def test_a_second_run_changes_only_the_tools_and_reloads_them(home, upgrade):
    identities = "systemctl show -p InvocationID homeiq-executor homeiq-executor-launcher"
    before, files = home.nuc.run(identities), home.files()
    home.command("programs", "run", "count_up")  # The NUC's state is now newer than the clone's.
    runs = home.counted()
    (home.clone / "tools.yaml").write_text(TOOLS.replace("self.health", "self.pulse"))
    output = home.deployed()
    assert (" changed=1 " in output, "Runs are now kept" in output) == (True, False), output
    assert (home.nuc.run(identities), home.counted()) == (before, runs)
    changed = [path for path, _ in home.files().items() - files.items()]
    assert changed == ["/etc/homeiq-executor/tools.yaml"]
    with home.http() as http:
        reply = http.post("/execute", json={"code": "tools['self.pulse'].run()['isolation']"})
    assert reply.json().get("return_value") == "microvm", reply.text


def test_the_audit_log_goes_on_after_rotation(home, upgrade):
    with home.http() as http:
        earlier = run_snippet(http)
        patiently(lambda: audited(home, earlier))
        home.nuc.run("logrotate --force /etc/logrotate.d/homeiq-executor")
        later = run_snippet(http)
    patiently(lambda: audited(home, later))
    assert earlier in home.nuc.run(f"cat {AUDIT_LOG}.1")


def test_systemd_brings_both_units_back_after_sigkill(home, upgrade):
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


def test_the_service_and_a_kept_file_come_back_after_a_reboot(home, kept):
    home.reboot()
    with home.http() as http:
        wait_for(http, "/ready", lambda reply: reply["ready"])
        run_snippet(http)
        assert fetch(http, kept) == "kept"


def test_the_example_timer_runs_a_program_which_has_kept_its_state(home, upgrade):
    runs = home.counted()
    assert runs > 1
    for kind in ("service", "timer"):
        name = f"homeiq-program@.{kind}"
        home.nuc.run(f"cat > /run/systemd/system/{name}", stdin=example(name))
    unit = "homeiq-program@count_up"
    # The example's own time is hours away, so the timer is given one more.
    soon = f"/run/systemd/system/{unit}.timer.d"
    home.nuc.run(f"mkdir {soon}; cat > {soon}/soon.conf", stdin=SOON)
    home.nuc.run(f"systemctl daemon-reload && systemctl start {unit}.timer")
    log = f"journalctl --output=cat --unit={unit}"
    patiently(lambda: re.search("Finished|Failed", home.nuc.run(log)))
    assert f"run number {runs + 1}\n" in home.nuc.run(log)
    home.nuc.run(
        f"systemctl stop {unit}.timer 'system-homeiq*.slice'"
        " && rm -r /run/systemd/system/homeiq-program* /var/lib/systemd/timers/stamp-homeiq*"
        " && systemctl daemon-reload"
    )
