"""A new appliance, with the latest release."""

import re

import pytest

from tests.appliance.home import NEWS, run_snippet

pytestmark = pytest.mark.appliance


def test_the_playbook_provisions_a_bare_nuc(home):
    with home.http() as http:
        run_snippet(http)
    assert home.token() not in home.released.output
    assert home.nuc.run("ss -Hltn sport = :8030").split()[3] == "127.0.0.1:8030"


def test_the_first_deployment_says_that_runs_are_kept(home):
    assert re.search(f"{NEWS}.*KEEP_RUNS_DAYS: 0", home.released.output)


def test_host_settings_are_in_force_and_a_nodev_run_does_no_harm(home):
    run, cgroups = home.nuc.run("findmnt -no OPTIONS /run; findmnt -no OPTIONS -t cgroup2").split()
    assert {"nodev", "noexec"} <= set(run.split(","))
    assert {"favordynmods", "nsdelegate"} <= set(cgroups.split(","))
