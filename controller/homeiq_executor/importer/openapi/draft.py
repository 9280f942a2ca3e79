"""A draft from a whole OpenAPI document: each operation, its name and its origin."""

import re
from typing import Any

import httpx

from homeiq_executor.importer.drafts import Draft, Unusable
from homeiq_executor.importer.openapi.document import Document, Operation, PathItem, Server
from homeiq_executor.importer.openapi.entries import Entry, literal, variable
from homeiq_executor.tools import addresses
from homeiq_executor.tools.kinds.http import HttpTool

_METHODS = "get post put patch delete head options trace".split()
_HOME_NETWORK = re.compile(r"[^.]+|.*\.(local|localhost|lan|home|internal|home\.arpa)")
_ADVICE = ["Each GET is `effect: read`, and all else `write`. Correct those that do otherwise."]


def draft(text: str, namespace: str, url: str | None) -> Draft:
    """Raises `Unusable`."""
    document, made = Document(text), Draft(namespace, HttpTool, _ADVICE)
    for path, item in document.root.paths.items():
        if not path.startswith("/"):  # An `x-` extension, not a path
            continue
        try:
            item = document.follow(item) or {}
            shared = document.read(PathItem, item)
        except Unusable as cause:
            made.leave_out(path, cause)
            continue
        for method in (method for method in _METHODS if method in item):
            try:
                operation = document.read(Operation, item[method] or {})
                operation.parameters = [*shared.parameters, *operation.parameters]
                servers = operation.servers or shared.servers or document.root.servers
                entry = Entry(document, namespace, method.upper())
                fields = entry.of(operation, _origin(url, servers, namespace, entry.notes), path)
                # FastAPI appends the path and the method to a function's name.
                own = operation.id.removesuffix(re.sub(r"\W", "_", path) + f"_{method}")
                made.add([own, f"{method} {path}"], fields, entry.notes)
            except (Unusable, RecursionError) as cause:
                made.leave_out(f"{method.upper()} {path}", cause)
    made.require_a_tool("it has no operation that can be a tool")
    return made


def _origin(
    given: str | None, servers: list[Server], namespace: str, notes: list[str]
) -> dict[str, Any]:
    own = servers[0].url if servers else ""
    for name, value in servers[0].variables.items() if servers else ():
        own = own.replace(f"{{{name}}}", value.default)
    own = literal(own).rstrip("/")
    if own.startswith("//") and not given:
        own = f"https:{own}"
        notes.append("the document's server has no scheme, so https is assumed; else give --url")
    if "//" in own:
        url = (given or own).rstrip("/")
    else:  # Relative to wherever the document is served
        prefix = own and "/" + own.lstrip("./")
        url = (given or variable(namespace, "url")).rstrip("/").removesuffix(prefix) + prefix
    return {"url": url, "private": url.startswith("${") or _is_private(url)}


def _is_private(url: str) -> bool:
    try:
        host = httpx.URL(url).host
    except httpx.InvalidURL:
        return False  # Validating the entry will report the bad URL.
    try:
        return addresses.objection(host, private=False) is not None
    except ValueError:
        return bool(_HOME_NETWORK.fullmatch(host))
