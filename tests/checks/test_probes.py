"""verify's checks of a live service, against one with process isolation."""

import json

import pytest

from homeiq_executor.checks.probes import Probes
from homeiq_executor.settings import Settings
from tests.support.service import TOKEN, Service
from tests.support.stub import answering


def failures(port, token=TOKEN):
    findings = Probes(Settings(service_port=port, executor_api_token=token)).all()
    return {finding.name: finding.detail for finding in findings if finding.status != "ok"}


def test_a_working_service_fails_only_for_having_no_microvm(service):
    assert failures(service.port) == {
        "run": "A snippet ran with process isolation, not in a microVM"
    }


def test_limits_that_are_not_in_force_are_found():
    looser = {"MAX_CODE_BYTES": 20_000, "MAX_OUTPUT_BYTES": 2**20, "MAX_MEMORY_MB": 512}
    with Service("local", **looser) as service:
        assert set(failures(service.port)) == {"run", "code limit", "output limit", "memory limit"}


def test_a_token_that_the_service_does_not_take_is_named(service):
    assert failures(service.port, "another-token")["run"] == "Invalid or missing executor token"


@pytest.mark.parametrize(
    ("packages", "status"),
    [
        ({"starting": 1}, "ok"),
        ({"starting": 0, "last_failure": {"time": "2030-01-01T00:00:00Z", "cause": "No"}}, "fail"),
    ],
)
def test_an_import_waits_for_packages_that_load_and_not_for_broken_ones(service, packages, status):
    ran, pool = (200, {}, service.post("1").content), service.pool()
    pool["packages"] |= {"loaded": False, **packages}
    busy = (503, {"X-Request-ID": "id", "Retry-After": "0"}, b'{"detail": "Any words"}')
    with answering(ran, *[busy] * 4, (200, {}, json.dumps(pool).encode()), ran) as (url, _):
        port = url.rpartition(":")[2]
        settings = Settings(service_port=port, executor_api_token=TOKEN, extra_imports="astral")
        _, imported = Probes(settings).self_test()
    assert (imported.name, imported.status) == ("import astral", status)


def test_a_service_that_is_down_is_one_failure(closed_socket):
    found = failures(closed_socket.getsockname()[1])
    assert list(found) == ["health"]
    assert "Cannot reach" in found["health"]
