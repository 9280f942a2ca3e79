"""What a model reads when its code fails, and what becomes of output."""

import pytest

pytestmark = pytest.mark.language


def test_traceback_has_the_codes_frames_and_none_of_ours(service):
    code = "```python\nimport json\ndef load(text):\n    return json.loads(text)\nload('{')\n```"
    # Long enough to have a line of the same number as each frame that is not the code's
    reply = service.run(code + "\n" * 1000)
    assert reply["error"].startswith("JSONDecodeError: Expecting property name")
    assert reply["traceback"].splitlines() == [
        "Traceback (most recent call last):",
        '  File "<code>", line 5, in <module>',
        "    load('{')",
        '  File "<code>", line 4, in load',
        "    return json.loads(text)",
        reply["error"],
    ]


def test_error_is_one_bounded_line_and_the_cause_is_shown(service):
    code = "try:\n    {}['k']\nexcept KeyError as e:\n    raise ValueError('a\\nb' * 10**5) from e"
    reply = service.run(code)
    assert reply["error"].startswith("ValueError: a ba b")
    assert len(reply["error"]) <= 1000
    assert "KeyError: 'k'" in reply["traceback"]


@pytest.mark.parametrize(
    ("code", "hint"),
    [
        ("power = 1\npowre", "Did you mean 'power'?"),
        ("'a'.uper()", "Did you mean 'upper'?"),
        ("math.pi", "Add `import math`."),
    ],
)
def test_traceback_suggests_the_fix(service, code, hint):
    assert hint in service.run(code)["traceback"]


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("raise SystemExit(2)", "SystemExit: 2"),
        ("raise KeyboardInterrupt", "KeyboardInterrupt"),
        ("from json import nothing", "ImportError: cannot import name 'nothing' from 'json'"),
        ("import re\nre.compiel", "AttributeError: module 're' has no attribute 'compiel'"),
        ("class E(Exception):\n    def __str__(self): 1/0\nraise E", "E: <its __str__ failed>"),
    ],
)
def test_unusual_endings_are_exceptions(service, code, error):
    reply = service.run(code)
    assert (reply["error_kind"], reply["error"]) == ("exception", error)


def test_warnings_reach_stderr_without_our_paths(service):
    reply = service.run("async def f(): pass\nf()\nx = 1\nx is 1")
    assert "<code>:4: SyntaxWarning" in reply["stderr"]
    assert "<code>:2: RuntimeWarning: coroutine 'f' was never awaited" in reply["stderr"]
    assert ".py" not in reply["stderr"]


def test_output_is_cut_between_characters_and_surrogates_are_replaced(service):
    reply = service.run("print(chr(0xD800) + 'a', end='')\nprint('€' * 10**6)")
    assert (reply["success"], reply["truncated"]) == (True, ["stdout"])
    assert reply["stdout"] == "\ufffda" + "€" * ((65536 - 4) // 3)


def test_output_that_just_fits_is_not_cut(service):
    reply = service.run("print('\\0' * 65535)")
    assert (len(reply["stdout"]), reply["truncated"]) == (65536, [])


@pytest.mark.both
def test_memory_is_measured_above_the_idle_worker(service):
    assert service.run("1")["memory_used_mb"] < 5
    assert 35 < service.run("x = b'x' * 40 * 2**20")["memory_used_mb"] < 50


@pytest.mark.both
def test_many_small_objects_hit_the_memory_limit_and_it_is_still_reported(service):
    # The loop is one line, since the timer that watches memory may stop it anywhere.
    reply = service.run(
        "print('before')\nrows = []\nwhile True: rows.append('x' * 400 + str(len(rows)))"
    )
    assert (reply["error_kind"], reply["stdout"]) == ("memory", "before\n")
    assert "128 MB" in reply["error"]
    assert "line 3" in reply["traceback"]


@pytest.mark.both
def test_memory_is_reported_after_a_timeout(service):
    code = "import time\nx = b'x' * 5 * 2**20\nprint('filled')\ntime.sleep(999)"
    replies = (service.run(code, timeout=2**n) for n in range(9))  # Until one gets that far
    reply = next(reply for reply in replies if reply["stdout"])
    assert reply["error_kind"] == "timeout"
    assert 4 < reply["memory_used_mb"] < 10
