"""Which calls reuse a connection, and that none is repeated unasked. All of it is on loopback."""

import asyncio
import socket

import pytest
from aiohttp import web

from homeiq_executor.tools import addresses
from homeiq_executor.tools.call_context import CallContext
from homeiq_executor.tools.failures import CallRefused, ToolFailure, Transient
from homeiq_executor.tools.kinds.http import HttpTool
from homeiq_executor.tools.kinds.mcp import McpTool
from homeiq_executor.tools.variables import Variables


@pytest.fixture
async def upstream(aiohttp_server):
    """Keeps connections open. `seen` has each request's client port and cookie."""

    async def answer(request):
        server.seen.append((request.transport.get_extra_info("peername")[1], request.cookies))
        if request.path == "/drop":
            request.transport.abort()
        status = int(request.query.get("status", 200))
        headers = {"Set-Cookie": "visit=1", "Location": "/elsewhere"}
        return web.json_response(request.raw_path, status=status, headers=headers)

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", answer)
    server = await aiohttp_server(app)
    server.seen = []
    return server


def tool(upstream, path="/", **fields):
    url = f"http://localhost:{upstream.port}{path}"
    usual = {"kind": "http", "description": "d", "effect": "read", "private": True, "url": url}
    return HttpTool.model_validate(usual | fields, context=Variables())


async def call(called, **arguments):
    return (await called.call(arguments, CallContext(2**20, None, None))).parse()


async def test_reads_share_a_connection_and_no_cookie(upstream):
    for path in ("/a", "/b", "/a"):
        await call(tool(upstream, path))
    assert len({port for port, _ in upstream.seen}) == 1
    assert not any(cookies for _, cookies in upstream.seen)


@pytest.mark.parametrize("fields", [{"effect": "write"}, {"approval": True}])
async def test_a_call_that_is_made_only_once_has_a_new_connection(upstream, fields):
    for called in (tool(upstream), tool(upstream, **fields), tool(upstream, **fields)):
        await call(called)
    assert len({port for port, _ in upstream.seen}) == 3


@pytest.mark.parametrize("method", ["GET", "PUT", "DELETE", "POST"])
@pytest.mark.parametrize("effect", ["read", "write"])
async def test_a_dropped_request_is_not_sent_again_by_the_library(upstream, method, effect):
    await call(tool(upstream))
    with pytest.raises(Transient, match="broke off"):
        await call(tool(upstream, "/drop", method=method, effect=effect))
    assert len(upstream.seen) == 2


async def test_a_tool_that_is_not_private_cannot_borrow_a_private_connection(upstream):
    await call(tool(upstream))
    with pytest.raises(CallRefused, match="private: true"):
        await call(tool(upstream, private=False))
    async with tool(upstream, private=False).session() as session:
        with pytest.raises(CallRefused, match="private: true"):
            await session.get(f"http://127.0.0.1:{upstream.port}/")
    assert len(upstream.seen) == 1


async def test_an_mcp_call_has_the_same_guard(upstream, secure_house):
    def mcp(url, private=True):
        fields = {"kind": "mcp", "description": "d", "effect": "read", "tool": "t", "url": url}
        return McpTool.model_validate(fields | {"private": private}, context=Variables())

    with pytest.raises(CallRefused, match="private: true"):
        await call(mcp(f"http://localhost:{upstream.port}/", private=False))
    assert upstream.seen == []
    with pytest.raises(ToolFailure, match="certificate is not trusted"):
        await call(mcp(f"https://127.0.0.1:{secure_house.port}/"))
    with pytest.raises(Transient, match="broke off") as dropped:
        await call(mcp(f"http://localhost:{upstream.port}/drop"))
    assert dropped.value.unanswered


@pytest.mark.parametrize("status", [302, 404, 503])
async def test_a_failure_has_the_upstreams_status(upstream, status):
    with pytest.raises(ToolFailure) as caught:
        await call(tool(upstream), status=status)
    assert (caught.value.status, len(upstream.seen)) == (status, 1)


async def test_a_websocket_follows_no_redirect(upstream):
    async with tool(upstream).session() as session:
        with pytest.raises(ToolFailure, match="a redirect"):
            await session.ws_connect(upstream.make_url("/?status=307"))
    assert len(upstream.seen) == 1


async def test_the_url_is_sent_as_it_was_written(upstream):
    ids = {"required": ["ids"], "properties": {"ids": {"type": "array"}}}
    listing = tool(upstream, "/küche/a%2Fb/{ids}?at=12%3A30", input=ids)
    assert await call(listing, ids=[1, "a,b"]) == "/k%C3%BCche/a%2Fb/1,a%2Cb?at=12%3A30"
    for bad in ([], [".."], ["a", "b/c"], [["a"]]):
        with pytest.raises(CallRefused, match="bad argument ids"):
            await call(listing, ids=bad)


async def test_an_ipv6_link_local_address_is_skipped_only_beside_others(monkeypatch):
    async def getaddrinfo(host, port, **options):
        return [(0, socket.SOCK_STREAM, 6, "", (one, 0)) for one in host.split()]

    monkeypatch.setattr(asyncio.get_running_loop(), "getaddrinfo", getaddrinfo)
    assert await addresses.resolve("fe80::7%eth0 10.7.7.7", private=True) == ["10.7.7.7"]
    for found, private in [
        ("fe80::7", True),
        ("169.254.7.7 10.7.7.7", True),
        ("fe80::7 10.7.7.7", False),
    ]:
        with pytest.raises(CallRefused):
            await addresses.resolve(found, private=private)
