"""Changes to a running appliance, bad and good. Each test leaves it serving."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.appliance.home import AUDIT_LOG, VMS, audited, patiently, run_snippet, wait_for, words

pytestmark = pytest.mark.appliance

RELEASES = "/opt/homeiq-executor/releases"
# Every character that systemd or a shell might take for its own
DASHBOARD_TOKEN = "d4sh'b\"o$a\\r`d#%i;Qz7-Lk2w"
TOOLS = """
tools:
  self.health:
    kind: http
    description: The service's own health, as a stand-in for an API on the host
    effect: read
    method: GET
    url: http://127.0.0.1:8030/health
    private: true
callers:
  dashboard: {token: "${DASHBOARD_TOKEN}", tools: ["self.*"]}
"""


def test_a_taken_port_stops_the_playbook_before_any_change(home):
    done = home.deploy(homeiq_executor_port=22)
    assert done.returncode != 0
    assert "Port 22 is taken by sshd" in words(done)
    assert " changed=0 " in words(done)


def test_a_bad_tools_file_is_never_installed(home):
    (home.folder / "bad.yaml").write_text(TOOLS)
    identity = "systemctl show -p InvocationID homeiq-executor; ls /etc/homeiq-executor"
    before = home.nuc.run(identity)
    done = home.deploy(homeiq_executor_tools_file=str(home.folder / "bad.yaml"))
    assert done.returncode != 0
    assert re.search("tools.yaml was refused.*DASHBOARD_TOKEN", words(done)), done.stdout
    assert home.nuc.run(identity) == before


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


@pytest.fixture(scope="module")
def upgrade(home):
    """One upgrade that also adds tools and rotates the token, with a run in flight."""
    (home.folder / "tools.yaml").write_text(TOOLS)
    home.bundle = home.newer_bundle.result()
    home.variables |= {
        "homeiq_executor_tools_file": str(home.folder / "tools.yaml"),
        "homeiq_executor_tools_secrets": {"DASHBOARD_TOKEN": DASHBOARD_TOKEN},
        "homeiq_executor_keep_releases": 2,
    }
    seen = {"release": home.running_release(), "token": home.token()}
    with ThreadPoolExecutor() as threads, home.http() as http:
        # The run goes to a frozen VM, so it lasts exactly until the service has begun to stop.
        wait_for(http, "/pool", lambda pool: pool["ready"] == len(pool["vms"]) == 1)
        freeze = home.nuc.run(f"ls {VMS}/*/cgroup.freeze").strip()
        home.nuc.run(f"echo 1 > {freeze}")
        seen["run"] = threads.submit(run_snippet, http)
        wait_for(http, "/pool", lambda pool: pool["busy"] == 1)
        deploy = threads.submit(home.deploy, "--rotate-token", "-vvv")
        try:
            wait_for(http, "/health", lambda now: deploy.done() or now["status"] == "unhealthy")
        finally:
            home.nuc.run(f"echo 0 > {freeze}")
        seen["run"].exception()  # The tunnel stays open until the reply is in.
    assert deploy.result().returncode == 0, deploy.result().stdout
    return {**seen, "output": deploy.result().stdout}


def test_an_upgrade_lets_runs_in_flight_finish(home, upgrade):
    assert audited(home, upgrade["run"].result())


def test_releases_sit_side_by_side(home, upgrade):
    new = home.running_release()
    assert new != upgrade["release"]
    assert home.bundle.name == f"homeiq-executor-{new}.tar.gz"
    assert set(home.nuc.run(f"ls {RELEASES}").split()) == {new, upgrade["release"]}


def test_a_rotated_token_replaces_the_old_one(home, upgrade):
    with home.http() as http:
        run_snippet(http)
        assert http.get("/pool", headers={"X-Executor-Token": upgrade["token"]}).status_code == 401


def test_tools_and_secrets_are_roots_and_work(home, upgrade):
    owners = home.nuc.run("cd /etc/homeiq-executor && stat -c '%n %U:%G %a' . *").splitlines()
    assert owners == [
        ". root:root 755",
        "secrets.env root:root 600",
        "settings.env root:root 644",
        "token.env root:root 600",
        "tools.yaml root:homeiq-executor 640",
    ]
    with home.http() as http:
        code = {"code": "tools['self.health'].run()['isolation']"}
        reply = http.post("/execute", json=code, headers={"X-Executor-Token": DASHBOARD_TOKEN})
    assert reply.json().get("return_value") == "microvm", reply.text


def test_no_secret_reaches_the_playbooks_output_or_the_journal(home, upgrade):
    written = upgrade["output"] + home.nuc.run("journalctl --output=cat")
    assert "homeiq_executor_switch" in written
    for secret in (home.token(), upgrade["token"], DASHBOARD_TOKEN[-8:]):
        assert secret not in written


def test_the_audit_log_goes_on_after_rotation(home):
    with home.http() as http:
        earlier = run_snippet(http)
        patiently(lambda: audited(home, earlier))
        home.nuc.run("logrotate --force /etc/logrotate.d/homeiq-executor")
        later = run_snippet(http)
    patiently(lambda: audited(home, later))
    assert earlier in home.nuc.run(f"cat {AUDIT_LOG}.1")
