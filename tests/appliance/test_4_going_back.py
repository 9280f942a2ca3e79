"""Back to the latest release by hand, and then the end of the appliance."""

import re

import pytest

from tests.appliance.home import AUDIT_LOG, DASHBOARD_TOKEN, STATE_DIR, run_snippet
from tests.released.owner import LATEST

pytestmark = pytest.mark.appliance


@pytest.fixture(scope="module")
def last_count(home, upgrade):
    return home.counted()


@pytest.fixture(scope="module")
def way_back(home, kept, last_count):
    """The output of deploying the released bundle again, with a new token."""
    home.variables = LATEST.yaml("host.yml")["variables"]
    return home.deployed("--without-house", "--rotate-token", "-vvv", bundle=home.released.bundle)


def test_going_back_brings_the_released_units_back_and_keeps_the_store(home, kept, way_back):
    changed = [path for path, _ in home.files().items() ^ home.released.files.items()]
    assert {path.rpartition("/")[2] for path in changed} == {"admin.env", "token.env"}
    assert home.running_release() == home.released.name
    assert home.stored(kept["run_id"])


def test_a_rotated_token_replaces_the_old_one(home, upgrade, way_back):
    with home.http() as http:
        run_snippet(http)
        assert (
            http.get("/pool", headers={"X-Executor-Token": upgrade.before.token}).status_code == 401
        )


def test_no_secret_reaches_the_playbooks_output_or_the_journal(home, upgrade, kept, way_back):
    written = upgrade.output + way_back + home.nuc.run("journalctl --output=cat")
    assert "homeiq_executor_switch" in written
    link = kept["files"][0]["url"].split("/")[-2]
    tokens = (home.token(), home.token("admin"), upgrade.before.token, DASHBOARD_TOKEN[-8:])
    assert [secret for secret in (*tokens, link) if secret in written] == []


@pytest.fixture(scope="module")
def uninstalled(home, kept, last_count):
    return home.deployed("--uninstall", "--with-house")


def test_the_programs_come_back_to_the_clone_with_their_latest_state(home, last_count, uninstalled):
    assert "The programs are back" in uninstalled
    assert home.command("programs", "run", "count_up") == f"run number {last_count + 1}\n"


def test_uninstall_leaves_only_the_audit_log_and_the_store(home, kept, uninstalled):
    places = "/etc /opt /usr/local /sys/fs/cgroup /var/log /var/lib"
    left = home.nuc.run(f"find {places} -iname '*homeiq*' -printf '%p %u\\n'")
    assert left == f"/var/log/homeiq-executor root\n{STATE_DIR} root\n"
    assert home.nuc.run(f"find {STATE_DIR} ! -user root -o -perm /077") == ""
    assert home.stored(kept["run_id"])
    assert '"request"' in home.nuc.run(f"cat {AUDIT_LOG}")
    traces = "ps -eo args; cat /proc/mounts /etc/passwd /etc/group; systemctl list-units --all"
    assert not re.findall(".*(?:homeiq|firecracker).*", home.nuc.run(traces))
