"""What the kinds that speak HTTP share: a fixed origin, its headers, and how it is reached."""

import asyncio
import contextlib
import os
import re
import ssl
from collections.abc import Iterator
from functools import cache, cached_property
from typing import Annotated, Self
from urllib.parse import parse_qsl

import aiohttp
import httpx
from pydantic import AfterValidator, Field, field_validator, model_validator

from homeiq_executor.tools import addresses, connections
from homeiq_executor.tools.failures import ToolFailure
from homeiq_executor.tools.tool import CREDENTIAL, Entry, Tool
from homeiq_executor.tools.variables import Filled

_OUR_HEADERS = ("accept-encoding", "connection", "content-length", "transfer-encoding")


@cache
def _tls_context(secure: bool) -> ssl.SSLContext:
    """Return a TLS context. Loading the system's CA certificates is slow, so HTTP skips it."""
    return ssl.create_default_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]+", name) or name.lower() in _OUR_HEADERS:
        raise ValueError("this header cannot be set")
    return name


def _header_value(value: str) -> str:
    if not re.fullmatch(r"[ -~]+", value := value.strip()):
        raise ValueError("a header's value must be one line of ASCII")
    return value


class Origin(Entry):
    """The fields of an entry that say where its upstream is."""

    url: Filled = Field(repr=False)
    private: bool = False
    headers: dict[
        Annotated[str, AfterValidator(_header_name)],
        Annotated[Filled, AfterValidator(_header_value)],
    ] = Field(default_factory=dict, repr=False)

    @field_validator("url")
    @classmethod
    def _fixed_origin(cls, text: str) -> str:
        if re.match(r"[^/]*//[^/?]*[{}]|.*\?.*[{}]", text):
            raise ValueError("the origin and the query are fixed: {NAME} can only be in the path")
        try:
            url = httpx.URL(text)
        except httpx.InvalidURL:
            url = httpx.URL()
        plain = url.host and (url.port or 0) < 2**16 and not re.search(r"[\s#]", text)
        if url.scheme not in ("http", "https") or not plain:
            raise ValueError("it must be of the form http://host:port/path, or https")
        if url.userinfo:
            raise ValueError("put the user and password in an Authorization header")
        return text

    @model_validator(mode="after")
    def _allowed_address(self) -> Self:
        reason = None
        # A host name is not an address. It is resolved and checked at each connection.
        with contextlib.suppress(ValueError):
            reason = addresses.objection(self.host, private=self.private)
        if reason:
            raise ValueError(f"the url has {reason}")
        return self

    @model_validator(mode="after")
    def _read_authorities(self) -> Self:
        """Read `SSL_CERT_FILE` now: it may be out of reach once the service gives up root."""
        _ = self.tls
        return self

    @cached_property
    def host(self) -> str:
        return httpx.URL(self.url).raw_host.decode()

    @cached_property
    def fixed_query(self) -> list[tuple[str, str]]:
        return parse_qsl(self.url.partition("?")[2], keep_blank_values=True)

    @cached_property
    def tls(self) -> ssl.SSLContext:
        return _tls_context(httpx.URL(self.url).scheme == "https")

    def session(self) -> aiohttp.ClientSession:
        """A new guarded session that reuses no connection. The caller closes it."""
        return connections.guarded_session(private=self.private, tls=self.tls)

    def credentials(self) -> Iterator[str]:
        for name, value in [*self.headers.items(), *self.fixed_query]:
            if CREDENTIAL.search(name) and value.strip():
                yield value.split()[-1]  # Without a scheme such as Bearer

    def risks(self) -> Iterator[str]:
        if httpx.URL(self.url).scheme == "http" and not self.private:
            yield "it crosses the internet in plain text; use https"

    async def connect_test(self) -> None:
        """Open a connection to the origin, and send no request. Raises `ToolFailure`."""
        url = httpx.URL(self.url)
        tls = self.tls if url.scheme == "https" else None
        port = url.port or (443 if tls else 80)
        cause = ""
        for address in await addresses.resolve(self.host, private=self.private):
            try:
                _, writer = await asyncio.open_connection(
                    address, port, ssl=tls, server_hostname=self.host if tls else None
                )
            except ssl.SSLCertVerificationError as error:
                cause = f"its certificate is not trusted: {error.verify_message}"
            except ssl.SSLError:
                cause = "it does not speak TLS; should the url start with http://?"
            except OSError as error:
                cause = os.strerror(error.errno) if error.errno else "it hung up"
            else:
                writer.transport.abort()
                return
        raise ToolFailure(f"cannot connect to {self.host} port {port}: {cause}")


class Endpoint(Origin, Tool):
    """A tool with an origin of its own."""
