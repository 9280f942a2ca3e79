import pytest

from tests.support.owner import Owner, serving


@pytest.fixture(scope="session")
def asking(house, tmp_path_factory):
    """One run slot and a short queue, so that a waiting run which kept its place would show."""
    settings = {"MAX_CONCURRENT_EXECUTIONS": 1, "MAX_QUEUED_EXECUTIONS": 1, "MAX_WAITING_RUNS": 3}
    with serving(house, tmp_path_factory.mktemp("tools"), **settings) as service:
        yield service


@pytest.fixture
def owner(asking):
    return Owner(asking)
