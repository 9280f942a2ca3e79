"""One token cannot take what another needs."""

import contextlib
import select

import pytest

from tests.support import sandboxes
from tests.support.raw import begun
from tests.support.sandboxes import read_reply, send_request
from tests.support.service import Service, eventually
from tests.support.toolfiles import write

OTHER = "other-caller-Vb7Qn3Xk9Lm2"
QUEUE = 4
CLOCK = "import time\ntime.time()"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    content = {"callers": {"other": {"token": OTHER, "tools": []}}}
    file = write(tmp_path_factory.mktemp("tools") / "tools.yaml", content)
    settings = {"POOL_SIZE": 1, "MAX_CONCURRENT_EXECUTIONS": 1, "MAX_QUEUED_EXECUTIONS": QUEUE}
    with Service("local", TOOLS_FILE=file, **settings) as service:
        yield service


def test_callers_take_turns_and_the_greedy_one_loses_its_newest(shared):
    with sandboxes.frozen(shared):
        greedy = []
        for n in range(QUEUE + 1):
            greedy.append(send_request(shared, CLOCK))
            shared.wait_for_pool(busy=1, queued=n)
        assert [shared.post("1").status_code for _ in range(40)] == [429] * 40
        others = []
        for _ in range(2):
            others.append(send_request(shared, CLOCK, token=OTHER))
            assert read_reply(greedy.pop())[0] == 429
    started = {
        read_reply(connection)[1]["return_value"]: f"{name}{n}"
        for name, connections in (("greedy", greedy), ("other", others))
        for n, connection in enumerate(connections)
    }
    order = [started[time] for time in sorted(started)]
    assert order == ["greedy0", "other0", "greedy1", "other1", "greedy2"]


def test_stalled_uploads_hold_nothing_of_another_callers(shared):
    with contextlib.ExitStack() as stack, shared.client(OTHER) as other:
        stalled = [
            stack.enter_context(begun(shared, f"Content-Length: {50 * 2**20}", b" " * 2**16))
            for _ in range(40)
        ]
        # Those beyond the caller's own slots are refused at once.
        eventually(lambda: len(select.select(stalled, [], [], 0)[0]) >= 40 - (QUEUE + 1))
        assert shared.http.get("/ready").status_code == 200
        body = {"code": "len(text)", "context": {"text": "x" * 2**21}}
        assert other.post("/execute", json=body).json()["return_value"] == 2**21
