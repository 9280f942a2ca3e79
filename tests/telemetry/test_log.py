"""The log, when the reader of standard error stops reading."""

import contextlib
import re
import subprocess
import sys

import httpx

from tests.support.service import COMMAND, PATIENCE, TOKEN, environment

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


def test_service_answers_counts_and_stops_while_nobody_reads_standard_error(tmp_path):
    # A failed request logs its traceback, and this service makes each one 100 kB long.
    script = """
from homeiq_executor import cli
from homeiq_executor.api import monitoring
monitoring.Readiness = lambda ready: {}["x" * 100_000]
cli.main()
"""
    env = environment("local", EXECUTOR_API_TOKEN=TOKEN, SERVICE_PORT=0, POOL_SIZE=1)
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    command = [COMMAND[0], "-c", script, "serve"]
    with subprocess.Popen(command, env=env, cwd=tmp_path, **pipes) as process:
        try:
            url = next(m[1] for line in process.stderr if (m := re.search(r"on (http\S+)", line)))
            with httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False) as http:
                assert {http.get("/ready").status_code for _ in range(60)} == {500}
                reply = http.post(
                    "/execute", json={"code": "7"}, headers={"X-Executor-Token": TOKEN}
                )
                metrics = http.get("/metrics").text
            process.terminate()
            assert process.wait(PATIENCE) == 0
        finally:
            process.kill()
    assert reply.json()["return_value"] == 7
    assert re.search(r"^executor_log_lost_lines_total [1-9]", metrics, re.MULTILINE)
