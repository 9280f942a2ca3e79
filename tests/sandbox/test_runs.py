"""Each run has a machine of its own, with fresh entropy and the right time."""

import json
import time
from datetime import datetime
from importlib.resources import files
from zoneinfo import ZoneInfo

import pytest

from executor_guest.boot import warmup
from tests.support.service import COMMAND, Service, eventually


@pytest.mark.both
def test_run_comes_from_the_warm_pool_and_names_its_isolation(service):
    before = service.wait_for_young_pool()
    reply = service.run("result = [n*n for n in range(5)]\n_ = result")
    assert reply["return_value"] == [0, 1, 4, 9, 16]
    assert reply["isolation"] == {"local": "process", "firecracker": "microvm"}[service.isolation]
    after = service.wait_for_pool()
    assert (after["hits"], after["misses"]) == (before["hits"] + 1, before["misses"])
    assert len({vm["id"] for vm in before["vms"]} - {vm["id"] for vm in after["vms"]}) >= 1


@pytest.mark.both
def test_no_state_passes_between_runs(service):
    code = """
import decimal, json, csv
seen = [hasattr(json.dumps, "mark"), decimal.getcontext().prec, "mine" in csv.list_dialects()]
json.dumps.mark = decimal.getcontext().prec = 5
csv.register_dialect("mine")
seen
"""
    assert [service.value(code) for _ in range(5)] == [[False, 28, False]] * 5


@pytest.mark.both
def test_warm_up_leaves_nothing_for_the_run(service):
    service.wait_for_pool()
    assert service.run("rows")["error"] == "NameError: name 'rows' is not defined"


@pytest.mark.both
def test_clones_differ_in_random_and_uuid4(service):
    code = "import random, uuid\n[random.random(), uuid.uuid4(), random.SystemRandom().random()]"
    draws = [service.value(code) for _ in range(6)]
    assert [len(set(column)) for column in zip(*draws, strict=True)] == [6, 6, 6]


@pytest.mark.both
def test_clock_is_right_in_a_sandbox_that_waited(service):
    service.wait_for_pool()
    eventually(lambda: min(vm["age_seconds"] for vm in service.pool()["vms"]) > 4)
    before = time.time()
    now, offset = service.value(
        "import datetime, time\n[time.time(), datetime.datetime.now().astimezone().utcoffset()]"
    )
    assert before - 2 < now < time.time() + 2
    assert offset == 9 * 3600


@pytest.mark.both
@pytest.mark.parametrize("name", ["America/Vancouver", "Asia/Calcutta", "Africa/Casablanca"])
def test_zone_rules_are_those_of_the_tzdata_wheel(service, name):
    """Vancouver's rules changed in 2026, and Debian keeps the old name Calcutta apart."""
    with files("tzdata").joinpath("zoneinfo", name).open("rb") as file:
        zone = ZoneInfo.from_file(file)
    expected = [datetime(2027, month, 1, tzinfo=zone).isoformat() for month in range(1, 13)]
    code = """from datetime import datetime
from zoneinfo import ZoneInfo
[datetime(2027, month, 1, tzinfo=ZoneInfo(name)).isoformat() for month in range(1, 13)]"""
    assert service.value(code, context={"name": name}) == expected


def test_a_run_gets_a_zone_that_its_template_did_not_have():
    """As when the house says its zone only after the snapshot was taken."""
    script = """
from homeiq_executor import cli
from homeiq_executor.execution import timezones
async def current(*_): return "Asia/Calcutta"
timezones.current = current
cli.main()
"""
    code = "import datetime\nstr(datetime.datetime.fromtimestamp(1_800_000_000).astimezone())"
    with Service("local", (COMMAND[0], "-c", script, "serve"), POOL_SIZE=1, TZ="UTC") as service:
        assert service.value(code) == "2027-01-15 13:30:00+05:30"


@pytest.mark.both
def test_allocating_a_gigabyte_ends_in_memory_and_keeps_the_output(service):
    reply = service.run("print('before')\nx = bytearray(2**30)")
    assert (reply["error_kind"], reply["stdout"]) == ("memory", "before\n")


@pytest.mark.language
def test_warm_ups_run_to_their_end(service):
    code = warmup.CODE + warmup.BEFORE_SNAPSHOT
    assert service.value(code, context=json.loads(warmup.CONTEXT))[0] == {"name": "a"}


@pytest.mark.language
def test_names_that_the_library_makes_at_their_first_use_are_there(service):
    code = "import string\nfrom typing import ContextManager, Match, Pattern\n"
    assert service.value(f"{code}string.Template('$a').substitute(a=1)") == "1"
