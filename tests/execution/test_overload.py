"""More callers than there is room for, and connections that never show a token."""

import asyncio
import contextlib
import itertools
import json
import resource
import socket

import httpx
import pytest

import proctree
from tests.support import sandboxes
from tests.support.sandboxes import read_reply, send_request
from tests.support.service import PATIENCE, Service

QUEUE = 5
CAPACITY = QUEUE + 1


@pytest.fixture(scope="module")
def small():
    with Service(
        "local", POOL_SIZE=1, MAX_CONCURRENT_EXECUTIONS=1, MAX_QUEUED_EXECUTIONS=QUEUE
    ) as service:
        yield service


async def test_at_ten_times_capacity_each_gets_its_own_answer_or_429_in_bounded_memory(small):
    rows = json.dumps([[n] for n in range(150_000)])  # 1.4 MB as bytes, and 16 MB once parsed

    def ask(client, n):
        return client.post(
            "/execute", content=f'{{"code": "{n} + len(rows)", "context": {{"rows": {rows}}}}}'
        )

    before = proctree.kib(small.process.pid, "VmHWM")
    async with small.client(kind=httpx.AsyncClient) as client:
        with sandboxes.frozen(small):
            requests = [asyncio.ensure_future(ask(client, n)) for n in range(10 * CAPACITY)]
            for turned_away in itertools.islice(asyncio.as_completed(requests), 9 * CAPACITY):
                response = await turned_away
                assert (response.status_code, response.headers["Retry-After"]) == (429, "1")
        responses = await asyncio.gather(*requests)
    answers = {n: r.json()["return_value"] for n, r in enumerate(responses) if r.status_code == 200}
    assert len(answers) == CAPACITY
    assert answers == {n: n + 150_000 for n in answers}
    assert proctree.kib(small.process.pid, "VmHWM") - before < 70 * 1024


def test_queue_is_served_in_arrival_order(small):
    connections = []
    with sandboxes.frozen(small):
        for n in range(CAPACITY):
            connections.append(send_request(small, "import time\ntime.time()"))
            small.wait_for_pool(busy=1, queued=n)
        assert small.http.get("/ready").status_code == 503
    started = [read_reply(connection)[1]["return_value"] for connection in connections]
    assert started == sorted(started)


def test_idle_and_slow_connections_without_a_token_cannot_starve_callers(small):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 4096), most))
    beginnings = [
        b"",
        b"POST /exec",
        b"POST /execute HTTP/1.1\r\nHost: x\r\nContent-Length: 99\r\n\r\n{",
    ]
    assert small.value("1") == 1
    with contextlib.ExitStack() as stack:
        strangers = []
        for n in range(900):
            strangers.append(
                stack.enter_context(socket.create_connection(("127.0.0.1", small.port), PATIENCE))
            )
            strangers[-1].sendall(beginnings[n % 3])
        assert small.value("2") == 2
        assert read_reply(send_request(small, "3"))[1]["return_value"] == 3
        assert strangers[0].recv(1) == b"", "the oldest stranger makes room"
