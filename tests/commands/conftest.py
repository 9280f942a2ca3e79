import functools

import pytest

from tests.support.owner import serving
from tests.support.service import ADMIN_TOKEN


@pytest.fixture(scope="package")
def keeping(house, tmp_path_factory):
    """A service with tools that write and ask, which keeps runs and programs."""
    with serving(house, tmp_path_factory.mktemp("tools"), STATE_DIR="state") as service:
        yield service


@pytest.fixture
def as_owner(command, keeping):
    """The command, with both tokens and that service's port in its settings."""
    return functools.partial(command, ADMIN_TOKEN=ADMIN_TOKEN, SERVICE_PORT=keeping.port)
