"""A host that refuses namespaces, as Ubuntu's AppArmor does. A script stands in for the refusal."""

import shutil
import sys

import pytest

from tests.support.service import Service, refused_start

REFUSALS = {
    "bubblewrap": "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1",
    # Ubuntu's own profile for bubblewrap takes every capability from what it starts.
    "its children": 'for word; do shift; set -- "$@" "${word/CAP_SYS_ADMIN/CAP_CHOWN}"; done; '
    f'exec {shutil.which("bwrap")} "$@"',
}


@pytest.fixture
def host(tmp_path):
    """Gives the command of a service on such a host."""

    def restricted(refusal, setting="1"):
        tmp_path.chmod(0o755)
        (tmp_path / "bwrap").write_text(f"#!/bin/bash\n{REFUSALS[refusal]}\n")
        (tmp_path / "bwrap").chmod(0o755)
        (tmp_path / "restriction").write_text(f"{setting}\n")
        script = f"""
import pathlib
from homeiq_executor import cli
from homeiq_executor.system import namespaces
namespaces.RESTRICTION = pathlib.Path("{tmp_path}/restriction")
namespaces.COPIES = "{tmp_path}/copies"
cli.main()
"""
        return sys.executable, "-c", script

    return restricted


@pytest.mark.parametrize("refusal", REFUSALS)
def test_the_remedy_is_exact_and_the_copy_that_it_makes_is_used(host, tmp_path, refusal):
    command = host(refusal)
    said = refused_start(tmp_path, command=command, PATH=tmp_path)
    assert f"/usr/bin/bwrap {tmp_path}/copies/bwrap\n" in said
    assert "sudo apparmor_parser -r /etc/apparmor.d/homeiq-executor-bwrap" in said
    assert "sysctl" not in said
    (tmp_path / "copies").mkdir()
    shutil.copy(shutil.which("bwrap"), tmp_path / "copies")
    with Service("local", (*command, "serve"), PATH=tmp_path, POOL_SIZE=0) as service:
        assert service.value("6 * 7") == 42


def test_without_the_restriction_apparmor_is_not_blamed(host, tmp_path):
    said = refused_start(tmp_path, command=host("bubblewrap", "0"), PATH=tmp_path)
    assert ("AppArmor" in said, "allow unprivileged user namespaces" in said) == (False, True)
