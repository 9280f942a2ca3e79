"""From the latest release to this checkout: first an upgrade that fails, then a good one."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.appliance.home import (
    ADDITIONS,
    DASHBOARD_TOKEN,
    NEWS,
    RELEASES,
    SLICE,
    STATE_DIR,
    VMS,
    audited,
    fetch,
    patiently,
    run_snippet,
    wait_for,
    words,
)

pytestmark = pytest.mark.appliance


def test_a_broken_upgrade_rolls_back_and_keeps_the_token_and_audit_log(home):
    """The good upgrade has the same bundle, and so need not upload it again."""
    # `tools check` passes, and then the service refuses to start.
    settings = home.variables["homeiq_executor_settings"] | {"APPROVAL_HA_USERS": "owner"}
    clone = home.clones_files()
    with home.http() as http:
        earlier = run_snippet(http)
        done = home.deploy(
            "--with-house",
            "--rotate-token",
            homeiq_executor_settings=settings,
            homeiq_executor_try_tools=False,
            **ADDITIONS,
        )
        assert done.returncode != 0
        assert "The previous release and settings are back" in words(done), done.stdout
        assert "Approvals on a phone also need" in words(done), done.stdout
        run_snippet(http)
    assert (home.running_release(), home.files()) == (home.released.name, home.released.files)
    assert audited(home, earlier)
    assert NEWS not in words(done)
    assert home.clones_files() == clone


def test_an_upgrade_lets_runs_in_flight_finish(home, upgrade):
    assert audited(home, upgrade.run.result())


def test_releases_sit_side_by_side_and_the_token_stays(home, upgrade):
    releases = sorted([home.running_release(), home.released.name])
    assert sorted(home.nuc.run(f"ls {RELEASES}").split()) == releases
    assert home.token() == upgrade.before.token


def test_runs_from_before_and_after_are_kept_where_only_the_service_reads(home, upgrade, kept):
    assert home.nuc.run(f"stat -c '%U %a' {STATE_DIR}") == "homeiq-executor 700\n"
    with home.http() as http:
        assert fetch(http, upgrade.before.kept) == "from the release"
        assert fetch(http, kept) == "kept"
        assert http.get("/health").json()["problems"] == []


def test_the_house_has_moved_and_the_clones_commands_follow_it(home, upgrade):
    for told in ("Programs that moved: count_up.", "ssh -N -L 8030:", "--uninstall --with-house"):
        assert told in upgrade.output
    assert "\nAPPROVAL_TIMEOUT=1500.0\n" in home.nuc.run("cat /etc/homeiq-executor/settings.env")
    reply = json.loads(home.command("programs", "run", "count_up", "--json"))
    assert (reply["stdout"], reply["isolation"]) == ("run number 2\n", "microvm")


def test_the_operators_additions_are_in_the_release_with_their_hashes(home, upgrade):
    recorded = home.nuc.run(
        f"cd {RELEASES}/{home.running_release()}/images && cat *.lock programs.txt"
    )
    for line in (r"astral==3\.2 --hash=sha256:\w{64}", r"jq=\S+ sha256:\w{64}", "/usr/bin/jq"):
        assert re.search(f"^{line}$", recorded, re.MULTILINE), recorded


def test_the_process_that_serves_http_is_not_root(home, upgrade):
    pid = re.search(r"pid=(\d+)", home.nuc.run("ss -Hltnp sport = :8030"))[1]
    status = dict(re.findall(r"(\w+):\s+(.*)", home.nuc.run(f"cat /proc/{pid}/status")))
    assert set(status["Uid"].split()) == {home.nuc.run("id -u homeiq-executor").strip()} != {"0"}
    assert int(status["CapBnd"], 16) == 0
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")


def test_vms_run_inside_the_unit_under_one_ceiling(home, upgrade):
    with home.http() as http:
        wait_for(http, "/pool", lambda pool: pool["ready"] == len(pool["vms"]) == 1)
    uid, group = home.nuc.run("ps -C firecracker -o uid:12=,cgroup:200=").split()
    assert int(uid) > 2**30
    assert group.replace("0::", "/sys/fs/cgroup").startswith(f"{VMS}/")
    ceiling, swap = home.nuc.run(f"cat {SLICE}/memory.max {SLICE}/memory.swap.max").split()
    left_mb = int(home.nuc.run("free --mebi").split()[7]) - int(ceiling) // 2**20
    assert 1024 <= left_mb < 1024 + 64  # On 4 GB, the ceiling takes all but the reserve.
    assert swap == "0"


def test_tools_and_secrets_are_roots_and_work(home, upgrade):
    owners = home.nuc.run("cd /etc/homeiq-executor && stat -c '%n %U:%G %a' . *").splitlines()
    assert owners == [
        ". root:root 755",
        "admin.env root:root 600",
        "callers.yaml root:homeiq-executor 640",
        "house root:root 644",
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
    admin = home.token("admin")
    with ThreadPoolExecutor() as threads, home.http() as http:

        def waiting(token):
            return http.get("/approvals", headers={"X-Executor-Token": token})

        assert waiting(upgrade.before.admin).status_code == 401
        reply = threads.submit(http.post, "/execute", json={"code": "tools['self.asked'].run()"})
        patiently(lambda: reply.done() or waiting(admin).json())
        [question] = waiting(admin).json()
        assert "1" in home.nuc.run(f"cat {VMS}/*/cgroup.freeze").split()
        home.nuc.run(f"homeiq-executor approvals approve {question['id']}")
        assert reply.result().json()["return_value"] == {"ready": True}, reply.result().text
