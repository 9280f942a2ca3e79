"""The launcher shares standard error with the controller, and must not wait for its reader."""

import os
import subprocess
import sys

from tests.support.service import PATIENCE

SCRIPT = """
import logging
from homeiq_launcher.log import DroppingHandler
logging.basicConfig(format="%(message)s", handlers=[DroppingHandler()])
for _ in range(1000):
    logging.warning("x" * 9000)
input("flooded\\n")
logging.warning("heard again")
"""


def test_warnings_that_find_no_room_are_dropped_and_counted():
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    alarm = f"import signal; signal.alarm({PATIENCE})"
    with subprocess.Popen([sys.executable, "-c", alarm + SCRIPT], **pipes) as process:
        assert process.stdout.readline() == b"flooded\n"
        written = os.read(process.stderr.fileno(), 2**24).count(b"\n")
        _, later = process.communicate(b"\n")
    assert 0 < written < 1000
    assert later.decode() == f"launcher: {1000 - written} log lines were dropped\nheard again\n"
