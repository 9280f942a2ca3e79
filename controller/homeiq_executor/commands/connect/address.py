"""From the address that a person types to the origin at which Home Assistant answers."""

import asyncio
import contextlib
import re
from collections.abc import Mapping
from typing import Any

from yarl import URL

from homeiq_executor.commands.connect.dialogue import token_in
from homeiq_executor.commands.connect.upstream import Upstream
from homeiq_executor.errors import SetupError
from homeiq_executor.home.link import as_tool_failures
from homeiq_executor.tools import addresses
from homeiq_executor.tools.failures import ToolFailure

_PATIENCE_SECONDS = 10


def origins(typed: str) -> list[str]:
    """The origins that the address may mean, in the order to try them. Raises `SetupError`."""
    text = typed.strip().strip("<>\"'")
    if token_in(text):
        raise SetupError("That is a token. Give the address here, and paste the token when asked.")
    has_scheme = re.match(r"\w+:/", text)
    with contextlib.suppress(ValueError):
        url = URL(text if has_scheme else f"http://{text}")
        is_plain = re.fullmatch(r"[\w.:-]+", url.raw_host or "") and "@" not in url.raw_authority
        if is_plain and url.scheme in ("http", "https"):
            url = url.origin()
            secure = url.with_scheme("https")
            guesses = [url, secure] if url.explicit_port else [secure, url.with_port(8123), url]
            return [str(one) for one in ([url] if has_scheme else guesses)]
    raise SetupError("Write the address like http://192.168.1.10:8123, with no user or password.")


async def find(candidates: list[str], fields: Mapping[str, Any]) -> str:
    """The first origin that greets as Home Assistant does. No token is sent."""
    failures = []
    for origin in candidates:
        try:
            with as_tool_failures():
                await asyncio.wait_for(
                    _expect_greeting(Upstream(origin, fields)), _PATIENCE_SECONDS
                )
            return origin
        except ToolFailure as failure:
            failures.append(f"  {origin}: {failure}")
    advice = (
        "Copy the address from your browser, with http or https and the port as they are there."
    )
    raise SetupError("\n".join(["Home Assistant was not found.", *failures, advice]))


async def _expect_greeting(upstream: Upstream) -> None:
    entry = upstream.entry()
    await entry.connect_test()
    async with entry.session() as http, http.ws_connect(upstream.websocket_url) as websocket:
        if "auth_required" not in str((await websocket.receive()).data):
            raise ToolFailure("what answers there is not Home Assistant")


async def safe_to_try(candidates: list[str]) -> list[str]:
    """Plain HTTP is never guessed for a host on the internet: the tokens would cross it bare."""
    if len(candidates) > 1:
        with contextlib.suppress(ToolFailure):  # The host is private, or unknown.
            await addresses.resolve(str(URL(candidates[0]).host), private=False)
            return [origin for origin in candidates if origin.startswith("https:")]
    return candidates


async def without_mdns(origin: str) -> str:
    """A minimal Debian cannot look up a `.local` name, so the tools file gets its IP address."""
    url = URL(origin)
    if url.scheme == "http" and str(url.host).endswith(".local"):
        with contextlib.suppress(ToolFailure):
            found = await addresses.resolve(str(url.host), private=True)
            return str(url.with_host(min(found, key=lambda address: ":" in address)))
    return origin
