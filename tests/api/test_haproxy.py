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
from soaking import jobs
from tests.support.calling import mcp_client
from tests.support.service import ADMIN_TOKEN, PATIENCE, TOKEN, Service, eventually
from tests.support.toolfiles import example, write
from virtual_nuc.machine import free_port

pytestmark = pytest.mark.services

CALLERS = 4


class Fleet:
    def __init__(self, stack, folder):
        tools, self.marks = stack.enter_context(jobs.upstream())
        settings = {"TOOLS_FILE": write(folder / "tools.yaml", tools), "DRAIN_SECONDS": 3}
        settings |= {"ENABLE_MCP_NETWORK_TOOLS": True, "ADMIN_TOKEN": ADMIN_TOKEN}
        self.hosts = [
            stack.enter_context(Service("local", STATE_DIR=folder / name, **settings))
            for name in ("nuc1", "nuc2")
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


def test_behind_haproxy_a_link_reaches_the_host_that_has_its_file(fleet):
    urls = {}
    for host in fleet.hosts:
        [file] = host.run(f"open('port.txt', 'w').write('{host.port}')")["files"]
        urls[file["url"].replace(host.url, fleet.url)] = str(host.port)
    [file] = fleet.http.post("/execute", json={"code": "open('a', 'w').write('a')"}).json()["files"]
    assert file["url"].startswith(f"{fleet.url}/files/")
    with httpx.Client(trust_env=False, timeout=PATIENCE) as phone:
        for url, text in [*urls.items(), *reversed(urls.items()), (file["url"], "a")] * 3:
            assert phone.get(url).text == text
        assert phone.get(f"{file['url']}-of-no-host").status_code == 404


async def test_behind_haproxy_programs_live_on_one_host(fleet):
    counter = {"code": "state['n'] = state.get('n', 0) + 1\nstate['n']", "description": "Counts"}
    admin = {"X-Executor-Token": ADMIN_TOKEN}
    fleet.http.put("/programs/counter", json=counter, headers=admin).raise_for_status()
    counts = [fleet.http.post("/programs/counter/run", json={}).json() for _ in range(2)]
    async with mcp_client(f"{fleet.url}/mcp") as client:
        for number in range(2):
            result = await client.call_tool("run_program", {"name": "counter"})
            counts.append(result.structured_content)
            found = await client.call_tool("search_tools", {"query": "counter"})
            assert "counter" in found.content[0].text
            proposed = await client.call_tool("propose_program", counter | {"name": f"p{number}"})
            assert not proposed.is_error
    assert [reply["return_value"] for reply in counts] == [1, 2, 3, 4]

    # Without that host, code still runs, and no program is started afresh on the other.
    fleet.hosts[0].stop()
    assert fleet.http.put("/programs/counter", json=counter).status_code == 503
    for name, arguments, status in [
        ("propose_program", counter | {"name": "lost"}, 503),
        ("execute_python", {"code": "1"}, 200),
    ]:
        call = {"method": "tools/call", "params": {"name": name, "arguments": arguments}}
        accept = {"Accept": "application/json, text/event-stream"}
        reply = fleet.http.post("/mcp", json={"jsonrpc": "2.0", "id": 1, **call}, headers=accept)
        assert reply.status_code == status
    assert fleet.hosts[1].http.get("/programs").json() == []
