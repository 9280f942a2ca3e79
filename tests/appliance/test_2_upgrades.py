"""Changes to a running appliance, bad and good. Each test leaves it serving.

The upgrades start from the files that the role of release 0.1.0 wrote. The code under those files
is today's, since the released code is only in git's history.
"""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.appliance.home import AUDIT_LOG, VMS, audited, patiently, run_snippet, wait_for, words

pytestmark = pytest.mark.appliance

RELEASES = "/opt/homeiq-executor/releases"
LAUNCHER_LINE = "ps -o args= $(systemctl show --value -p MainPID homeiq-executor-launcher)"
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
  self.asked:
    kind: http
    description: The same, behind an approval
    effect: read
    url: http://127.0.0.1:8030/ready
    private: true
    approval: true
callers:
  dashboard: {token: "${DASHBOARD_TOKEN}", tools: ["self.*"]}
"""


def admin_token(home):
    return home.nuc.run("cat /etc/homeiq-executor/admin.env").strip().partition("=")[2]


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


@pytest.fixture(scope="module")
def released(home):
    """The released role's units, settings and token, in force after a reboot."""
    files = home.released_files(home.running_release())
    home.write(files)
    home.reboot()
    with home.http() as http:
        wait_for(http, "/ready", lambda reply: reply["ready"])
    return files


def test_the_service_comes_back_after_a_reboot_under_the_released_units(home, released):
    assert home.read(released) == released
    assert home.nuc.run("systemctl show --value -p CanReload homeiq-executor") == "no\n"
    with home.http() as http:
        run_snippet(http)


def test_a_broken_upgrade_rolls_back_and_keeps_the_token_and_audit_log(home, released):
    release = home.running_release()
    with home.http() as http:
        earlier = run_snippet(http)
        done = home.deploy("--rotate-token", bundle=home.broken_bundle.result())
        assert done.returncode != 0
        assert "The previous release and settings are back" in words(done), done.stdout
        assert "The template VM failed" in words(done), done.stdout
        run_snippet(http)
    assert (home.running_release(), home.read(released)) == (release, released)
    assert audited(home, earlier)


@pytest.fixture(scope="module")
def upgrade(home, released):
    """One upgrade that also adds tools, with a run in flight."""
    (home.folder / "tools.yaml").write_text(TOOLS)
    home.bundle = home.newer_bundle.result()
    home.variables |= {
        "homeiq_executor_tools_file": str(home.folder / "tools.yaml"),
        "homeiq_executor_tools_secrets": {"DASHBOARD_TOKEN": DASHBOARD_TOKEN},
        "homeiq_executor_keep_releases": 2,
    }
    seen = {"release": home.running_release(), "token": home.token(), "admin": admin_token(home)}
    with ThreadPoolExecutor() as threads, home.http() as http:
        # The run goes to a frozen VM, so it lasts exactly until the service has begun to stop.
        wait_for(http, "/pool", lambda pool: pool["ready"] == len(pool["vms"]) == 1)
        freeze = home.nuc.run(f"ls {VMS}/*/cgroup.freeze").strip()
        home.nuc.run(f"echo 1 > {freeze}")
        seen["run"] = threads.submit(run_snippet, http)
        wait_for(http, "/pool", lambda pool: pool["busy"] == 1)
        deploy = threads.submit(home.deploy, "--rotate-admin-token", "-vvv")
        try:
            wait_for(http, "/health", lambda now: deploy.done() or now["status"] == "unhealthy")
        finally:
            home.nuc.run(f"echo 0 > {freeze}")
        seen["run"].exception()  # The tunnel stays open until the reply is in.
    assert deploy.result().returncode == 0, deploy.result().stdout
    return {**seen, "new_admin": admin_token(home), "output": deploy.result().stdout}


def test_an_upgrade_lets_runs_in_flight_finish(home, upgrade):
    assert audited(home, upgrade["run"].result())


def test_releases_sit_side_by_side(home, upgrade):
    new = home.running_release()
    assert new != upgrade["release"]
    assert home.bundle.name == f"homeiq-executor-{new}.tar.gz"
    assert set(home.nuc.run(f"ls {RELEASES}").split()) == {new, upgrade["release"]}


def test_an_upgrade_keeps_the_token_and_starts_todays_launcher(home, upgrade):
    assert home.token() == upgrade["token"]
    with home.http() as http:
        run_snippet(http)
    assert re.search(r" -I -S \S+/homeiq_launcher .* --files-mb 32 ", home.nuc.run(LAUNCHER_LINE))


def test_tools_and_secrets_are_roots_and_work(home, upgrade):
    owners = home.nuc.run("cd /etc/homeiq-executor && stat -c '%n %U:%G %a' . *").splitlines()
    assert owners == [
        ". root:root 755",
        "admin.env root:root 600",
        "secrets.env root:root 600",
        "settings.env root:root 644",
        "token.env root:root 600",
        "tools.yaml root:homeiq-executor 640",
    ]
    with home.http() as http:
        code = {"code": "tools['self.health'].run()['isolation']"}
        reply = http.post("/execute", json=code, headers={"X-Executor-Token": DASHBOARD_TOKEN})
    assert reply.json().get("return_value") == "microvm", reply.text


def test_root_approves_a_call_with_the_rotated_admin_token(home, upgrade):
    with ThreadPoolExecutor() as threads, home.http() as http:

        def waiting(token):
            return http.get("/approvals", headers={"X-Executor-Token": token})

        assert waiting(upgrade["admin"]).status_code == 401
        reply = threads.submit(http.post, "/execute", json={"code": "tools['self.asked'].run()"})
        patiently(lambda: reply.done() or waiting(upgrade["new_admin"]).json())
        [question] = waiting(upgrade["new_admin"]).json()
        assert "1" in home.nuc.run(f"cat {VMS}/*/cgroup.freeze").split()
        home.nuc.run(f"homeiq-executor approvals approve {question['id']}")
        assert reply.result().json()["return_value"] == {"ready": True}, reply.result().text


def test_a_change_to_the_tools_alone_is_reloaded(home, upgrade):
    identities = "systemctl show -p InvocationID homeiq-executor homeiq-executor-launcher"
    before = home.nuc.run(identities)
    (home.folder / "tools.yaml").write_text(TOOLS.replace("self.health", "self.pulse"))
    done = home.deploy()
    assert done.returncode == 0, done.stdout
    assert home.nuc.run(identities) == before
    with home.http() as http:
        reply = http.post("/execute", json={"code": "tools['self.pulse'].run()['isolation']"})
    assert reply.json().get("return_value") == "microvm", reply.text


@pytest.fixture(scope="module")
def way_back(home, upgrade):
    """The output of going back by hand to the first release, which also rotates the token."""
    # That release knows no `approval`, and has no admin.
    (home.folder / "tools.yaml").write_text(TOOLS.replace("    approval: true\n", ""))
    done = home.deploy("--rotate-token", "-vvv", bundle=home.released_bundle(upgrade["release"]))
    assert done.returncode == 0, done.stdout
    return done.stdout


def test_going_back_to_a_released_bundle_brings_its_units_back(home, released, upgrade, way_back):
    units = {path: file for path, file in released.items() if "/systemd/" in path}
    assert (home.running_release(), home.read(units)) == (upgrade["release"], units)


def test_a_rotated_token_replaces_the_old_one(home, upgrade, way_back):
    with home.http() as http:
        run_snippet(http)
        assert http.get("/pool", headers={"X-Executor-Token": upgrade["token"]}).status_code == 401


def test_no_secret_reaches_the_playbooks_output_or_the_journal(home, upgrade, way_back):
    written = upgrade["output"] + way_back + home.nuc.run("journalctl --output=cat")
    assert "homeiq_executor_switch" in written
    for secret in (home.token(), upgrade["token"], upgrade["new_admin"], DASHBOARD_TOKEN[-8:]):
        assert secret not in written


def test_the_audit_log_goes_on_after_rotation(home):
    with home.http() as http:
        earlier = run_snippet(http)
        patiently(lambda: audited(home, earlier))
        home.nuc.run("logrotate --force /etc/logrotate.d/homeiq-executor")
        later = run_snippet(http)
    patiently(lambda: audited(home, later))
    assert earlier in home.nuc.run(f"cat {AUDIT_LOG}.1")
