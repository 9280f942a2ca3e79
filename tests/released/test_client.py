"""A program that was written against the released client, run with that client and with today's."""

import inspect

import pytest

from homeiq_executor import client as todays
from tests.released.fixtures import client as released
from tests.support.service import PATIENCE, TOKEN


@pytest.fixture(params=[released, todays], ids=["released", "today"])
def module(request):
    return request.param


@pytest.fixture
def client(module, service):
    with module.Client(service.url, TOKEN, retries=0, timeout=PATIENCE) as connected:
        yield connected


@pytest.mark.both
def test_a_run_and_the_reports_are_read(client, service, isolation):
    reply = client.execute(
        "print('on')\nsum(watts)", {"watts": [40, 2]}, timeout=PATIENCE, tools=[]
    )
    assert (reply.success, reply.return_value, reply.stdout) == (True, 42, "on\n")
    assert (reply.error, reply.error_kind, reply.truncated, reply.tool_calls) == (
        None,
        None,
        [],
        [],
    )
    assert reply.isolation == {"local": "process", "firecracker": "microvm"}[isolation]
    health, pool = client.health(), client.pool()
    assert (health.service, health.mcp_initialized) == ("ai-code-executor", True)
    assert (pool.isolation, pool.target) == (reply.isolation, 4)
    packages = service.pool()["packages"] or {"hits": 0, "misses": 0}  # Their runs are timed too.
    taken = pool.hits + pool.misses + packages["hits"] + packages["misses"]
    assert taken >= pool.run_seconds.count > 0


@pytest.mark.parametrize(
    ("code", "timeout", "kind"),
    [
        ("1 / 0", None, "exception"),
        ("while True: pass", 0.2, "timeout"),
        ("bytearray(2**32)", None, "memory"),
        ("'x' * 2**21", None, "result"),
    ],
)
def test_a_failure_keeps_its_kind(client, code, timeout, kind):
    reply = client.execute(code, timeout=timeout)
    assert (reply.success, reply.error_kind) == (False, kind)
    assert reply.error


def test_cut_output_is_read(client):
    assert client.execute("print('x' * 70_000)").truncated == ["stdout"]


def test_a_refusal_keeps_its_status(module, client, service):
    with module.Client(service.url, "not-the-token") as stranger:
        for status, attempt in [
            (400, lambda: client.execute("import os")),
            (401, lambda: stranger.execute("1")),
            (422, lambda: client.execute("1", timeout=-1)),
        ]:
            with pytest.raises(module.NotRun) as refusal:
                attempt()
            assert refusal.value.status == status


async def test_the_async_client_runs_code(module, service):
    async with module.AsyncClient(service.url, TOKEN, timeout=PATIENCE) as client:
        assert (await client.execute("6 * 7")).return_value == 42
        assert (await client.health()).isolation == (await client.pool()).isolation


@pytest.mark.parametrize("name", released.__all__)
def test_todays_client_keeps_each_name_field_and_parameter(name):
    old, new = getattr(released, name), getattr(todays, name)
    assert set(getattr(old, "model_fields", ())) <= set(getattr(new, "model_fields", ()))
    assert {base.__name__ for base in old.__mro__} <= {base.__name__ for base in new.__mro__}
    for method, function in vars(old).items():
        if inspect.isfunction(function) and (method == "__init__" or method[0] != "_"):
            was, now = parameters(function), parameters(getattr(new, method))
            assert [parameter for parameter in now if parameter in was] == was


def parameters(function):
    """Each one's name and default, and its position unless it is a keyword."""
    return [
        (each.name, each.default, None if each.kind is each.KEYWORD_ONLY else position)
        for position, each in enumerate(inspect.signature(function).parameters.values())
    ]
