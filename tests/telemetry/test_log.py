"""The log, when the reader of standard error stops reading."""

import contextlib
import subprocess
import sys

from tests.support.service import PATIENCE

LINES = 6000
FLOOD = f"""
import logging, signal, threading, warnings
from homeiq_executor.telemetry import log
signal.alarm({PATIENCE})
logging.basicConfig(format="%(levelname)s %(message)s")
log.write_in_background()
assert threading.active_count() == 1
for number in range({LINES}):
    logging.error("%01000d", number)
warnings.warn("Python's own warnings take the same way")
print(log.lost_lines(), flush=True)
input()
logging.error("heard again: \\ud800")
"""


@contextlib.contextmanager
def flooding():
    """A process that has logged more than there is room for, and how many lines it lost."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", FLOOD], text=True, **pipes) as process:
        yield process, int(process.stdout.readline())


def test_lines_that_find_no_room_are_dropped_and_a_notice_counts_them():
    with flooding() as (process, lost):
        assert 0 < lost < LINES
        for number in range(LINES + 1 - lost):
            assert process.stderr.readline() == f"ERROR {number:01000d}\n"
        assert process.stderr.readline().startswith(f"WARNING {lost} log lines were dropped")
        assert process.communicate("\n")[1] == "ERROR heard again: \\ud800\n"


def test_stopping_does_not_wait_for_a_reader_that_never_comes_back():
    with flooding() as (process, _):
        print(file=process.stdin, flush=True)
        assert process.wait() == 0


def test_a_reader_that_has_gone_ends_nothing():
    with flooding() as (process, _):
        process.stderr.close()
        print(file=process.stdin, flush=True)
        assert process.wait() == 0
