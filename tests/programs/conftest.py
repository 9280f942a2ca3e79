import pytest

from tests.approvals.owner import Owner
from tests.programs.keeping import keeping


@pytest.fixture(scope="session")
def kept(house, tmp_path_factory):
    with keeping(house, tmp_path_factory.mktemp("programs")) as service:
        yield service


@pytest.fixture
def owner(kept):
    return Owner(kept)
