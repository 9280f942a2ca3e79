"""`kind: http`: one request to a fixed origin. Arguments fill in values, and nothing else."""

import json
import re
import uuid
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Literal, Self
from urllib.parse import quote, unquote, urlencode

import aiohttp
import httpx
from pydantic import Field, field_validator, model_validator
from yarl import URL

from homeiq_executor.system.offload import SMALL_BYTES
from homeiq_executor.tools import connections
from homeiq_executor.tools.arguments import types
from homeiq_executor.tools.budget import Budget
from homeiq_executor.tools.call_context import Arguments, CallContext, Unparsed
from homeiq_executor.tools.endpoint import Endpoint
from homeiq_executor.tools.failures import CallRefused
from homeiq_executor.tools.kinds.http_answers import failure_of, unparsed

_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_MAX_URL_LENGTH = 8_000


class HttpTool(Endpoint):
    kind: Literal["http"]
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] = "GET"
    send: Literal["json", "query"] | None = None
    in_query: list[str] = Field(default_factory=list)
    body: str | None = None
    optional_body: bool = False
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

    def checked(self, arguments: Arguments, budget: Budget) -> Arguments:
        """Also refuse what the URL cannot carry, before the call is planned or the owner asked."""
        arguments = super().checked(arguments, budget)
        self._request(arguments)
        return arguments

    async def probe(self, context: CallContext) -> str:
        await self.connect_test()
        if self.effect == "write" or self.method not in ("GET", "POST"):
            return "its origin takes a connection; it was not called, since it writes"
        try:
            arguments = self.checked({}, Budget())
        except CallRefused:
            return "its origin takes a connection; it was not called, since it needs arguments"
        (await self.call(arguments, context)).parse()
        return "it answered"

    async def call(self, arguments: Arguments, context: CallContext) -> Unparsed:
        # Only reads without approval are retried, so only they may use a pooled connection, which
        # the upstream may have closed.
        if self.effect == "read" and not self.approval:
            session = connections.pooled_session(private=self.private, tls=self.tls)
            return await self._send(session, arguments, context)
        async with self.session() as session:
            return await self._send(session, arguments, context)

    async def _send(
        self, session: aiohttp.ClientSession, arguments: Arguments, context: CallContext
    ) -> Unparsed:
        url, value = self._request(arguments)
        headers = {"Accept": "application/json, */*;q=0.5"}
        sent = None
        if value is not None:
            headers["Content-Type"] = "application/json"
            sent = json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()
        for name in self.headers:
            headers.pop(name.title(), None)
        request = session.request(self.method, url, headers=headers | self.headers, data=sent)
        async with request as response:
            body = await connections.read_body(response, context)
        if not 200 <= response.status < 300:
            raise failure_of(response, bytes(body) if len(body) <= SMALL_BYTES else b"")
        return unparsed(response, bytes(body), self.output or {})

    @cached_property
    def _fixed_parts(self) -> list[str]:
        """The encoded URL, cut at its placeholders."""
        mark = uuid.uuid4().hex
        return str(httpx.URL(_PLACEHOLDER.sub(mark, self.url))).split(mark)

    def _request(self, arguments: Arguments) -> tuple[URL, Any]:
        """The URL, and the JSON body or None."""
        in_path, url = _PLACEHOLDER.findall(self.url), self._fixed_parts[0]
        for name, following in zip(in_path, self._fixed_parts[1:], strict=True):
            url += self._in_path(name, arguments[name]) + following
        rest = {name: value for name, value in arguments.items() if name not in in_path}
        if any(name in rest for name, _ in self.fixed_query):
            raise CallRefused("an argument has the name of a parameter that the tool fixes")
        in_query, body = self._divided(rest)
        self._refuse_empty_lists(in_query)
        if query := urlencode(list(_pairs(in_query, self.lists)), quote_via=quote):
            url += ("&" if "?" in url else "?") + query
        if len(url) > _MAX_URL_LENGTH:
            raise CallRefused(f"the arguments make a URL of over {_MAX_URL_LENGTH} characters")
        return URL(url, encoded=True), None if self.optional_body and body == {} else body

    def _refuse_empty_lists(self, in_query: Arguments) -> None:
        """A query cannot hold an empty list, and without its filter a DELETE may take everything.

        Only a plain read's optional argument, or a default, may be left out instead.
        """
        risky = self.effect == "write" or self.approval
        for name, value in in_query.items():
            empty = isinstance(value, list) and all(item is None for item in value)
            matters = risky or name in self.input.get("required", ())
            if empty and matters and value != self.defaults.get(name):
                raise CallRefused(
                    "bad argument {}: a URL cannot carry an empty list. "
                    "Skip the call, or leave the argument out",
                    name[:100],
                )

    def _in_path(self, name: str, value: object) -> str:
        """Encode a value as a path segment. A list is comma-joined if `input` declares an array."""
        if value and isinstance(value, list) and "array" in types(self.parameters.get(name, {})):
            return ",".join(_segment(name, item) for item in value)
        return _segment(name, value)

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
        raise CallRefused(
            "bad argument {}: a URL takes only text, numbers and booleans", name[:100]
        )
    return value if isinstance(value, str) else json.dumps(value)
