"""What keeps a `local` sandbox apart from the host, and from the others."""

import os

import pytest

import proctree
from tests.support import guests, sandboxes
from tests.support.service import Service

# Clones of a snapshot wake with one state in `random`. New interpreters and forks never do, so this
# gives every worker the same state just before it waits for the host.
SAME_RANDOM_STATE = """
_filter_system_calls = filter_system_calls
def filter_system_calls(instructions):
    import random
    random.seed(0)
    random.state_of_the_snapshot = random.getstate()
    _filter_system_calls(instructions)
"""


@pytest.mark.parametrize("kind", ["net", "pid", "mnt", "ipc", "uts", "cgroup"])
def test_local_sandbox_shares_no_namespace_with_the_host_its_template_or_another(service, kind):
    service.wait_for_young_pool()
    hosts = os.readlink(f"/proc/{service.process.pid}/ns/{kind}")
    tops = sandboxes.pids(service)
    templates = [proctree.status(top)["PPid"] for top in tops]
    workers = [worker for top in tops for worker in proctree.descendants(top)]
    others = {hosts, *(os.readlink(f"/proc/{pid}/ns/{kind}") for pid in templates)}
    own = {os.readlink(f"/proc/{pid}/ns/{kind}") for pid in workers}
    assert len(own - others) == len(workers) >= 4


def test_workers_that_start_with_one_random_state_each_get_their_own(tmp_path):
    guest = guests.agent_packages("no-policy", tmp_path)[0]
    with (guest / "boot/confinement.py").open("a") as file:
        file.write(SAME_RANDOM_STATE)
    code = "import random\n_ = random.getstate() == random.state_of_the_snapshot, random.random()"
    with Service("local", PYTHONPATH=guest.parent, POOL_SIZE=1) as service:
        unchanged, draws = zip(
            *(service.value("0", context={"raw": code}) for _ in range(3)), strict=True
        )
    assert (any(unchanged), len(set(draws))) == (False, 3)
