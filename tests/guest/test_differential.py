"""The sandbox against plain CPython, on the same programs."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.guest import programs

SEEDS = range(120)
EVERYDAY = Path(__file__).with_name("everyday.txt").read_text().split("----\n")
_PLAIN = """
import contextlib, io, json, sys, types, warnings
warnings.simplefilter("ignore")
outputs = []
for source in json.load(sys.stdin):
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    try:
        code = compile(source, "<code>", "exec", dont_inherit=True)
    except SyntaxError:
        outputs.append(None)
        continue
    with contextlib.redirect_stdout(io.StringIO()) as output:
        exec(code, vars(main))
    outputs.append(output.getvalue())
print(json.dumps(outputs))
"""


def cpython(sources):
    """What each program prints, or None if it does not compile."""
    command = [sys.executable, "-I", "-X", "utf8", "-c", _PLAIN]
    return json.loads(subprocess.check_output(command, input=json.dumps(sources).encode()))


def test_generated_programs_behave_as_in_cpython(service):
    sources = [programs.program(seed) for seed in SEEDS]
    expected = cpython(sources)
    assert sum(output is not None for output in expected) > 0.8 * len(SEEDS)
    for source, output in zip(sources, expected, strict=True):
        if output is None:
            assert service.post(source).json()["detail"].startswith("Code failed to parse"), source
        else:
            reply = service.run(source)
            assert (reply["error"], reply["stdout"]) == (None, output), source


@pytest.mark.language
@pytest.mark.parametrize("number", range(len(EVERYDAY)))
def test_library_use_behaves_as_in_cpython(service, number):
    reply = service.run(EVERYDAY[number])
    assert reply["success"], reply["traceback"]
    assert [reply["stdout"]] == cpython([EVERYDAY[number]])
