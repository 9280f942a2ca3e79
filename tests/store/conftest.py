import pytest

from tests.store.helpers import keeping
from tests.support import catalogue


@pytest.fixture(scope="package")
def keeper(house, closed_socket, tmp_path_factory):
    failing = {
        "house.down": catalogue.http(f"http://127.0.0.1:{closed_socket.getsockname()[1]}/"),
        "house.ours": catalogue.python("int('quoted')"),
    }
    folder = tmp_path_factory.mktemp("keeper")
    with keeping(house, folder, more_tools=failing, MAX_CONCURRENT_EXECUTIONS=1) as service:
        yield service


@pytest.fixture
def state(keeper):
    return keeper.settings["STATE_DIR"]
