import pytest

from tests.store.helpers import keeping


@pytest.fixture(scope="package")
def keeper(house, tmp_path_factory):
    with keeping(house, tmp_path_factory.mktemp("keeper"), MAX_CONCURRENT_EXECUTIONS=1) as service:
        yield service


@pytest.fixture
def state(keeper):
    return keeper.settings["STATE_DIR"]
