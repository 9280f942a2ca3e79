import pytest

from tests.programs.keeping import keeping
from tests.support.owner import Owner


@pytest.fixture(scope="session")
def kept(house, tmp_path_factory):
    with keeping(house, tmp_path_factory.mktemp("programs")) as service:
        yield service


@pytest.fixture
def owner(kept):
    return Owner(kept)
