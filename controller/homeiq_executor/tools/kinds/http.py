"""`kind: http`: one request to a fixed origin. Arguments fill in values, and nothing else."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any, Literal, Self
from urllib.parse import quote, unquote, urlencode

import httpx
from pydantic import Field, field_validator, model_validator

from homeiq_executor import __version__
from homeiq_executor.offload import SMALL_BYTES
from homeiq_executor.tools import addresses
from homeiq_executor.tools.budget import Budget
from homeiq_executor.tools.call_context import Arguments, CallContext, Unparsed
from homeiq_executor.tools.endpoint import Endpoint, connect, refuse_compression
from homeiq_executor.tools.failures import CallRefused, Transient, too_large
from homeiq_executor.tools.kinds.http_answers import failure_of, value_of

_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_MAX_URL_LENGTH = 8_000


class HttpTool(Endpoint):
    kind: Literal["http"]
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] = "GET"
    send: Literal["json", "query"] | None = None
    in_query: list[str] = Field(default_factory=list)
    body: str | None = None
    lists: Literal["repeat", "comma"] = "repeat"

    @field_validator("method", mode="before")
    @classmethod
    def _any_case(cls, method: object) -> object:
        return method.upper() if isinstance(method, str) else method

    @model_validator(mode="after")
    def _path_values_are_required(self) -> Self:
        for name in _PLACEHOLDER.findall(self.url):
            if name not in self.input.get("required", ()):
                raise ValueError("each {NAME} in the url must be listed in input.required")
        return self

    @model_validator(mode="after")
    def _placed_arguments_exist(self) -> Self:
        self.refuse_unknown_arguments("in_query", self.in_query)
        self.refuse_unknown_arguments("body", [self.body] if self.body else [])
        return self

    def risks(self) -> Iterator[str]:
        yield from super().risks()
        if self.effect == "read" and self.method not in ("GET", "POST"):
            yield f"{self.method} usually changes something, yet the effect is `read`"

    async def probe(self, context: CallContext) -> str:
        await self.knock()
        if self.effect == "write" or self.method not in ("GET", "POST"):
            return "its origin takes a connection; it was not called, since it writes"
        try:
            arguments = self.checked({}, Budget())
        except CallRefused:
            return "its origin takes a connection; it was not called, since it needs arguments"
        (await self.call(arguments, context)).parse()
        return "it answered"

    async def call(self, arguments: Arguments, context: CallContext) -> Unparsed:
        request = self._request(arguments)
        checked = await addresses.resolve(self.host, private=self.private)
        # A bare transport has no redirects, no proxy, and no cookies to carry between callers.
        async with httpx.AsyncHTTPTransport(verify=self.tls, trust_env=False) as transport:

            async def send_to(address: str) -> httpx.Response:
                request.url = request.url.copy_with(host=address)
                return await transport.handle_async_request(request)

            try:
                response = await connect(checked, send_to, httpx.ConnectError)
                async with contextlib.aclosing(response):
                    body = await _read(response, context)
            except httpx.TransportError:
                raise Transient("the upstream broke off, or does not speak HTTP") from None
        if not response.is_success:
            raise failure_of(response, bytes(body) if len(body) <= SMALL_BYTES else b"")
        return Unparsed(len(body), lambda: value_of(response, bytes(body), self.output or {}))

    def _request(self, arguments: Arguments) -> httpx.Request:
        in_path = _PLACEHOLDER.findall(self.url)
        url = _PLACEHOLDER.sub(lambda found: _segment(found[1], arguments[found[1]]), self.url)
        rest = {name: value for name, value in arguments.items() if name not in in_path}
        if any(name in rest for name, _ in self.fixed_query):
            raise CallRefused("an argument has the name of a parameter that the tool fixes")
        in_query, body = self._divided(rest)
        if query := urlencode(list(_pairs(in_query, self.lists)), quote_via=quote):
            url += ("&" if "?" in url else "?") + query
        if len(url) > _MAX_URL_LENGTH:
            raise CallRefused(f"the arguments make a URL of over {_MAX_URL_LENGTH} characters")
        headers = httpx.Headers(
            {
                "Accept": "application/json, */*;q=0.5",
                "Accept-Encoding": "identity",
                "User-Agent": f"homeiq-executor/{__version__}",
            }
        )
        headers.update(self.headers)
        return httpx.Request(
            self.method,
            url,
            headers=headers,
            json=body,
            extensions={"sni_hostname": self.host},
        )

    def _divided(self, arguments: Arguments) -> tuple[Arguments, Any]:
        """What goes in the query, and the JSON body or None."""
        if self.body:
            others = {name: value for name, value in arguments.items() if name != self.body}
            return others, arguments.get(self.body)
        if (self.send or ("query" if self.method in ("GET", "DELETE") else "json")) == "query":
            return arguments, None
        return (
            {name: value for name, value in arguments.items() if name in self.in_query},
            {name: value for name, value in arguments.items() if name not in self.in_query},
        )


def _segment(name: str, value: object) -> str:
    text = _scalar(name, value)
    decoded = unquote(text)  # Encoding is not enough: some servers decode before they route.
    if not decoded.strip(". ") or re.search(r"[/\\\x00-\x1f]", decoded):
        raise CallRefused(f"bad argument {name}: it must be one part of a path, not '..' or 'a/b'")
    return quote(text, safe="")


def _pairs(arguments: Arguments, lists: str) -> Iterator[tuple[str, str]]:
    for name, value in arguments.items():
        items = value if isinstance(value, list) else [value]
        texts = [_scalar(name, item) for item in items if item is not None]
        for text in [",".join(texts)] if texts and lists == "comma" else texts:
            yield name, text


def _scalar(name: str, value: object) -> str:
    if not isinstance(value, str | int | float):
        raise CallRefused(f"bad argument {name[:100]}: a URL takes only text, numbers and booleans")
    return value if isinstance(value, str) else json.dumps(value)


async def _read(response: httpx.Response, context: CallContext) -> bytearray:
    refuse_compression(response.headers.get("Content-Encoding"))
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > context.max_bytes:
            raise too_large(context.max_bytes)
        await context.make_room(len(body))
    return body
