"""Memory that runs out through many small objects, when CPython has no byte left to report it."""

import pytest

from tests.support.service import Service

pytestmark = pytest.mark.both


@pytest.fixture(scope="module")
def small(isolation):
    with Service(isolation, MAX_MEMORY_MB=16, POOL_SIZE=1, EXECUTION_TIMEOUT=240) as service:
        yield service


@pytest.mark.parametrize(
    "code",
    [
        "x = None\nwhile True: x = (x, 1.5)",
        "rows = []\nfor i in range(10**8): rows.append((i, i + 1))",
        "def fill(table):\n    for i in range(10**8): table[str(i)] = [i]\nfill({})",
    ],
)
def test_filling_memory_to_the_last_byte_still_gives_the_line(small, code):
    reply = small.run(f"print('before')\n{code}")
    assert (reply["error_kind"], reply["stdout"]) == ("memory", "before\n")
    assert "line 3" in reply["traceback"]


def test_code_that_frees_its_memory_may_go_on(small):
    code = """
x = None
try:
    for n in range(10**9): x = [x]
except MemoryError:
    x = None
len(bytearray(2**23))
"""
    assert small.value(code) == 2**23
