"""A program that was written against the released client, run with that client and with today's."""

import inspect
import types

import pytest

from homeiq_executor import client as todays
from tests.released import owner
from tests.released.at_3a5db4e import client as released
from tests.released.owner import LATEST
from tests.support.service import ADMIN_TOKEN, PATIENCE, TOKEN


@pytest.fixture(params=[released, todays], ids=["released", "today"])
def module(request):
    return request.param


@pytest.fixture
def client(module, service):
    with module.Client(service.url, TOKEN, retries=0, timeout=PATIENCE) as connected:
        yield connected


def test_a_run_and_the_reports_are_read(client, service):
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
    assert reply.isolation == "process"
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


@pytest.fixture(scope="module")
def with_tools(tmp_path_factory):
    with owner.upgraded_service(LATEST, tmp_path_factory.mktemp("tools")) as service:
        yield service


@pytest.mark.parametrize(
    ("approve", "outcome"), [(True, ("ok", "approved")), (False, ("refused", "denied"))]
)
def test_a_stream_with_files_and_an_approval_is_read(with_tools, module, approve, outcome):
    code = """
print(open("in.txt").read())
open("out.txt", "w").write("off")
tools["home.door"].run(service="unlock", entity_id="lock.front")
"""
    events = []
    with (
        module.Client(with_tools.url, TOKEN, timeout=PATIENCE) as caller,
        module.Client(with_tools.url, ADMIN_TOKEN) as admin,
    ):
        for event in caller.stream(code, tools=["home.door"], files={"in.txt": "on"}):
            events.append(event)
            if isinstance(event, module.Approval):
                assert admin.approvals() == [event]
                admin.decide(event.id, approve=approve)
                with pytest.raises(module.NotRun) as too_late:
                    admin.decide(event.id, approve=True)
                assert too_late.value.status == 404
    [call] = [event for event in events if isinstance(event, module.ToolCall)]
    assert (call.outcome, call.approval) == outcome
    assert "".join(event.text for event in events if isinstance(event, module.Output)) == "on\n"
    assert (events[-1].success, events[-1].tool_calls) == (approve, [call])
    assert [(file.name, file.data) for file in events[-1].files] == [("out.txt", b"off")]


@pytest.mark.parametrize("name", sorted({*released.__all__} - {"Files"}))
def test_todays_client_keeps_each_name_field_and_parameter(name):
    old, new = getattr(released, name), getattr(todays, name)
    if isinstance(old, types.UnionType):
        assert {kind.__name__ for kind in old.__args__} <= {kind.__name__ for kind in new.__args__}
        return
    assert set(getattr(old, "model_fields", ())) <= set(getattr(new, "model_fields", ()))
    assert {base.__name__ for base in old.__mro__} <= {base.__name__ for base in new.__mro__}
    for method, function in vars(old).items():
        if inspect.isfunction(function) and (method == "__init__" or method[0] != "_"):
            was, now = parameters(function), parameters(getattr(new, method))
            assert [parameter for parameter in now if parameter in was] == was


def parameters(function):
    """Each one's name and default, and its position unless it is a keyword."""
    from_environment = {"url": None, "token": None}  # Where that is unset, they are as they were.
    return [
        (
            each.name,
            from_environment.get(each.name, each.default),
            None if each.kind is each.KEYWORD_ONLY else position,
        )
        for position, each in enumerate(inspect.signature(function).parameters.values())
    ]
