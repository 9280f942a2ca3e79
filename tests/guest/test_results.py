"""Which value is the result, and what it becomes in JSON."""

import pytest

pytestmark = pytest.mark.language


@pytest.mark.parametrize(
    ("code", "context", "expected"),
    [
        ("try:\n    1/0\nexcept Exception:\n    if True:\n        _ = 5\n7", None, 5),
        ("_ = 5\nfor _ in range(3):\n    pass\na, _ = 1, 2", None, 5),
        ("_: list = [1]\n_ += [2]\n_.append(3)", None, [1, 2, 3]),
        ("if False:\n    _ = 1\nfor _ in 'ab':\n    pass\n9", None, 9),
        ("_ = None\nresult = 1\n2", None, None),
        ("def f():\n    _ = 1\nf()\nresult = 4\nNone", None, 4),
        ("def f():\n    global _\n    _ = 3\nf()", None, 3),
        ("print(result)", {"result": 1, "_": 2}, None),
        ("def result(): pass", None, None),
        ("result += 1", {"result": 1}, 2),
        ("result = 8\nexit()", None, 8),
        ("import asyncio\nawait asyncio.sleep(0, 6)", None, 6),
    ],
)
def test_choice_of_result(service, code, context, expected):
    assert service.value(code, context=context) == expected


CONVERSIONS = {
    "(1, {2}, frozenset('ba'), deque([1]), range(2))": [1, [2], ["a", "b"], [1], [0, 1]],
    "[{1: 2}.keys(), {1: 2}.values(), {1: 2}.items()]": [[1], [2], [[1, 2]]],
    "len({1, 'a'})": 2,
    "Point(1, Mode.ON)": {"x": 1, "mode": "on"},
    "[date(2026, 1, 2), time(3, 4), timedelta(minutes=1.5)]": ["2026-01-02", "03:04:00", 90.0],
    "[Decimal('1.10'), Fraction(1, 3), 'é'.encode()]": ["1.10", "1/3", "é"],
    "UUID(int=1)": "00000000-0000-0000-0000-000000000001",
    "[float('inf'), -float('inf'), True, 10**400]": [None, None, True, 10**400],
    "{None: 0, True: 0, 1.5: 0, date(2026, 1, 2): 0, (1, 2): 0, chr(0xDC00): 0}": dict.fromkeys(
        ["null", "true", "1.5", "2026-01-02", "(1, 2)", "\ufffd"], 0
    ),
    "[1j, b'\\xff', Point, int]": ["1j", "b'\\xff'", "<class '__main__.Point'>", "<class 'int'>"],
    "[Counter('aa'), namedtuple('P', 'a')(1)]": [{"a": 2}, [1]],
    "[map(str, [1]), (n for n in [2]), iter({3: 0}), reversed([4])]": [["1"], [2], [3], [4]],
    "[ChainMap({1: 2})]": [{"1": 2}],
    "[(shared := [1]), shared]": [[1], [1]],
}


def test_conversion_to_json(service):
    code = f"""
from collections import *
from dataclasses import dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from uuid import UUID
class Mode(Enum):
    ON = "on"
@dataclass
class Point:
    x: int
    mode: Mode
[{", ".join(CONVERSIONS)}]
"""
    assert dict(zip(CONVERSIONS, service.value(code), strict=True)) == CONVERSIONS


def test_a_last_line_that_gives_finished_tasks_is_no_failure(service):
    code = "import asyncio\nawait asyncio.wait([asyncio.create_task(asyncio.sleep(0))])"
    (finished,), pending = service.value(code)
    assert (finished[:14], pending) == ("<Task finished", [])


def test_values_at_the_limits_pass(service):
    nested = "x = 0\nfor n in range(63):\n    x = [x]\n"
    deep, digits = service.value(nested + "[x, 10**4300 - 1]")
    assert (str(deep).count("["), len(str(digits))) == (63, 4300)
    assert len(service.value("'x' * (2**20 - 2)")) == 2**20 - 2


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("x = 0\nfor n in range(65):\n    x = [x]\nx", "64 levels"),
        ("import itertools\nmap(str, itertools.count(10**999))", "1048576 bytes"),
        ("[{None: 1, 'null': 2}]", 'two keys both become "null"'),
        ("async def f(): pass\n{'a': [f()]}", "`await`"),
        ("10**4300", "4300 digits"),
        ("'é' * 2**19", "1048576 bytes"),
        ("x = ['y' * 999]\nfor n in range(50):\n    x = [x, x]\nx", "1048576 bytes"),
        ("class A:\n    def __repr__(self):\n        raise OSError('no')\nA()", "OSError: no"),
    ],
)
def test_result_that_cannot_be_returned_keeps_the_output(service, code, words):
    reply = service.run("print('kept')\n" + code)
    assert (reply["error_kind"], reply["stdout"], reply["return_value"]) == (
        "result",
        "kept\n",
        None,
    )
    assert words in reply["error"]
