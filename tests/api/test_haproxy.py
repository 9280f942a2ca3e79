"""examples/haproxy.cfg, in front of two services on loopback."""

import contextlib
import itertools
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from homeiq_executor.client import Client
from tests.soak import jobs
from tests.support.service import PATIENCE, TOKEN, Service, eventually
from tests.tools.files import example, write
from tests.tools.helpers import mcp_client
from virtual_nuc.machine import free_port

pytestmark = pytest.mark.services

CALLERS = 4


class Fleet:
    def __init__(self, stack, folder):
        tools, self.marks = stack.enter_context(jobs.upstream())
        settings = {"TOOLS_FILE": write(folder / "tools.yaml", tools), "DRAIN_SECONDS": 3}
        self.hosts = [
            stack.enter_context(Service("local", ENABLE_MCP_NETWORK_TOOLS=True, **settings))
            for _ in range(2)
        ]
        self.url = f"http://127.0.0.1:{free_port()}"
        config = example("haproxy.cfg").replace("127.0.0.1:8030", self.url.removeprefix("http://"))
        for number, host in zip((20, 21), self.hosts, strict=True):
            config = config.replace(f"192.168.1.{number}:8030", f"127.0.0.1:{host.port}")
        assert "192.168." not in config
        command = ["/usr/sbin/haproxy", "-db", "-f", write(folder / "haproxy.cfg", config)]
        stack.callback(stack.enter_context(subprocess.Popen(command)).kill)
        headers = {"X-Executor-Token": TOKEN}
        self.http = httpx.Client(
            base_url=self.url, headers=headers, timeout=PATIENCE, trust_env=False
        )
        stack.enter_context(self.http)
        eventually(self._answers, "HAProxy")

    def _answers(self):
        with contextlib.suppress(httpx.TransportError):
            return self.http.get("/ready").is_success
        return False

    def lost_around(self, event):
        """Keep up a load from before the event until after it. Gives the requests that failed."""
        numbers, done, lost = itertools.count(), threading.Event(), []

        def call():
            while not done.is_set():
                request, expected = jobs.marking(number := next(numbers))
                try:
                    reply = self.http.post("/execute", json=request).raise_for_status().json()
                    assert reply["return_value"] == expected["return_value"]
                except httpx.HTTPError:
                    lost.append(number)

        with ThreadPoolExecutor(CALLERS) as threads:
            callers = [threads.submit(call) for _ in range(CALLERS)]
            try:
                eventually(
                    lambda: all(host.pool()["run_seconds"]["count"] > 10 for host in self.hosts)
                )
                event()
                before = len(self.marks)
                eventually(lambda: len(self.marks) > before + 30)
            finally:
                done.set()
        assert [caller.result() for caller in callers] == [None] * CALLERS
        assert set(self.marks.values()) == {1}, "a run was executed twice"
        return lost


@pytest.fixture
def fleet(tmp_path):
    with contextlib.ExitStack() as stack:
        yield Fleet(stack, tmp_path)


def test_behind_haproxy_a_stop_loses_no_request(fleet):
    assert fleet.lost_around(fleet.hosts[0].stop) == []


def test_behind_haproxy_a_kill_loses_only_what_was_in_flight(fleet):
    assert len(fleet.lost_around(lambda: fleet.hosts[0].stop(signal.SIGKILL))) <= CALLERS


async def test_haproxy_passes_streaming_a_hang_up_and_mcp_through(fleet):
    with Client(fleet.url, TOKEN) as client:
        events = client.stream("import time\nprint('begun')\ntime.sleep(999)")
        assert next(events).text == "begun\n"
        events.close()
    eventually(lambda: any('"outcome":"abandoned"' in host.stdout for host in fleet.hosts))
    async with mcp_client(f"{fleet.url}/mcp") as client:
        result = await client.call_tool("execute_python", {"code": "6 * 7"})
    assert result.structured_content["return_value"] == 42
