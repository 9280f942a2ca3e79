"""The sync and the async client. Each test runs with both."""

import contextlib
import inspect
import json

import pytest
from aiohttp import web

from homeiq_executor import client as library
from homeiq_executor.client import AsyncClient, Client, NotRun, OutcomeUnknown
from tests.support.service import PATIENCE, TOKEN
from tests.support.stub import HANG_UP, answering, nobody_listening


def ours(status, wait="0"):
    return status, {"X-Request-ID": "id", "Retry-After": wait}, b'{"detail": "the reason"}'


async def settled(result):
    return await result if inspect.isawaitable(result) else result


@pytest.fixture(params=[Client, AsyncClient])
def call(request):
    async def once(url, method, *arguments, token=TOKEN, **options):
        async with contextlib.AsyncExitStack() as stack:
            client = request.param(url, token, timeout=PATIENCE)
            enter = stack.enter_context if request.param is Client else stack.enter_async_context
            await settled(enter(client))
            return await settled(getattr(client, method)(*arguments, **options))

    return once


@pytest.fixture
def pauses(monkeypatch):
    """The waits between tries, noted and not waited."""
    noted, real = [], library._Base._pause

    def pause(*arguments):
        if (seconds := real(*arguments)) is None:
            return None
        noted.append(seconds)
        return 0

    monkeypatch.setattr(library._Base, "_pause", pause)
    return noted


async def test_replies_are_typed_and_failed_code_raises_nothing(service, call):
    reply = await call(service.url, "execute", "print(n + 1)\n1 / 0", {"n": 10**30}, tools=[])
    assert (reply.success, reply.error_kind) == (False, "exception")
    assert reply.stdout == f"{10**30 + 1}\n"
    assert (await call(service.url, "health")).status == "healthy"
    assert (await call(service.url, "pool")).target == 4


@pytest.mark.parametrize(
    ("options", "status", "text"),
    [
        ({}, 400, "Import of 'os'"),
        ({"token": "wrong"}, 401, "Invalid or missing executor token"),
        ({"timeout": -1}, 422, "greater_than"),
        ({"tools": "data.*"}, 422, "list_type"),  # As a list of its letters, it would hold "*".
    ],
)
async def test_a_refusal_raises_not_run_at_once(service, call, pauses, options, status, text):
    with pytest.raises(NotRun, match=text) as refusal:
        await call(service.url, "execute", "import os", **options)
    assert (refusal.value.status, pauses) == (status, [])


async def test_429_and_503_are_tried_again_after_the_time_they_name(service, call, pauses):
    success = (200, {}, service.post("6 * 7").content)
    with answering(ours(429, "2"), ours(503, "9999"), success) as (url, received):
        assert (await call(url, "execute", "6 * 7")).return_value == 42
    assert pauses == [2, 60]
    assert [json.loads(body)["code"] for body in received] == ["6 * 7"] * 3


async def test_retries_come_to_an_end(call):
    with answering(ours(429)) as (url, received), pytest.raises(NotRun, match="the reason"):
        await call(url, "execute", "1")
    assert len(received) == 4


async def test_a_refused_connection_is_tried_again_ever_more_slowly(call, pauses):
    with nobody_listening() as url, pytest.raises(NotRun, match=f"Cannot reach {url}") as error:
        await call(url, "execute", "1")
    assert (error.value.status, pauses) == (None, [0.2, 0.4, 0.8])


@pytest.mark.parametrize(
    "answer",
    [
        HANG_UP,
        ours(500),
        (503, {"Retry-After": "0"}, b"<h1>A proxy's own page</h1>"),
        (504, {}, b""),
        (200, {"Content-Length": "500"}, b'{"success": tr'),
        (200, {}, b"[]"),
        (307, {"Location": "/execute"}, b""),
    ],
)
async def test_code_that_may_have_run_is_never_sent_again(call, answer):
    with answering(answer) as (url, received), pytest.raises(OutcomeUnknown):
        await call(url, "execute", "1")
    assert len(received) == 1


async def test_an_unhealthy_service_is_a_reply_and_not_an_error(service, call):
    body = json.dumps({**service.http.get("/health").json(), "status": "unhealthy"}).encode()
    with answering((503, {}, body)) as (url, _):
        assert (await call(url, "health")).status == "unhealthy"


async def test_an_unknown_authority_is_named_with_its_remedy(secure_house, call, pauses):
    with pytest.raises(NotRun, match="name its certificate in SSL_CERT_FILE"):
        await call(f"https://127.0.0.1:{secure_house.port}", "health")


async def test_a_proxy_in_the_environment_never_sees_the_token(service, call, monkeypatch):
    with answering(HANG_UP) as (proxy, received):
        monkeypatch.setenv("http_proxy", proxy)
        monkeypatch.setenv("no_proxy", "")
        assert (await call(service.url, "pool")).target == 4
    assert received == []


@pytest.mark.parametrize(
    "url", ["127.0.0.1:8030", "http://127.0.0.1:port", "http://127.0.0.1:99999", ""]
)
async def test_a_bad_url_is_named(call, url):
    with pytest.raises(ValueError, match="is not a URL such as"):
        await call(url, "health")


@pytest.mark.parametrize("token", ["hidden\n", "hidden-é"])
async def test_a_token_that_no_header_can_carry_is_refused_and_not_quoted(service, call, token):
    with pytest.raises(ValueError, match="printable ASCII") as error:
        await call(service.url, "pool", token=token)
    assert "hidden" not in str(error.value)


async def test_files_may_be_paths_by_name(service, call, tmp_path):
    (path := tmp_path / "saved.csv").write_bytes(b"\xe4;1")
    code = "[open(name, 'rb').read().hex() for name in 'abc']"
    reply = await call(service.url, "execute", code, files={"a": path, "b": "é", "c": b"\0"})
    assert reply.return_value == ["e43b31", "c3a9", "00"]
    with pytest.raises(TypeError, match="The file 'a' must be text, bytes or a Path, not int"):
        await call(service.url, "execute", code, files={"a": 1})
    with pytest.raises(TypeError, match="takes a list of paths"):
        await call(service.url, "execute", code, files=path)


async def test_the_tools_and_the_prompt_are_the_services_own(service, call):
    assert await call(service.url, "prompt") == service.http.get("/prompt").text
    with pytest.raises(NotRun, match="Invalid or missing"):
        await call(service.url, "prompt", token="wrong")
    tool = dict.fromkeys(["name", "description", "signature"], "a") | {
        "effect": "read",
        "input": {},
    }
    listed = {"tools": [{**tool, "output": None, "approval": None}]}
    with answering((200, {}, json.dumps(listed).encode())) as (url, _):
        assert [tool.name for tool in await call(url, "tools")] == ["a"]


async def test_a_dry_run_never_reaches_the_route_that_an_older_service_would_run(
    aiohttp_server,
):
    reached, app = [], web.Application()

    async def execute(request):
        reached.append(request)

    app.router.add_post("/execute", execute)
    async with AsyncClient(str((await aiohttp_server(app)).make_url("/"))) as client:
        with pytest.raises(NotRun) as refusal:
            await client.execute("1", dry_run=True)
        with pytest.raises(NotRun):
            await anext(client.stream("1", dry_run=True))
    assert (refusal.value.status, reached) == (404, [])


def test_both_clients_have_every_request():
    requests = {name for name in vars(library.Requests) if name[0] != "_"}
    assert requests <= vars(Client).keys() & vars(AsyncClient).keys()
