"""The end of the appliance."""

import re

import pytest

from tests.appliance.home import AUDIT_LOG

pytestmark = pytest.mark.appliance


def test_uninstall_leaves_only_the_audit_log(home):
    done = home.deploy("--uninstall")
    assert done.returncode == 0, done.stdout
    places = "/etc /opt /usr/local /sys/fs/cgroup /var/log"
    left = home.nuc.run(f"find {places} -iname '*homeiq*' -printf '%p %u\\n'")
    assert left == "/var/log/homeiq-executor root\n"
    assert '"request"' in home.nuc.run(f"cat {AUDIT_LOG}")
    traces = "ps -eo args; cat /proc/mounts /etc/passwd /etc/group; systemctl list-units --all"
    assert not re.findall(".*(?:homeiq|firecracker).*", home.nuc.run(traces))
