"""The draft as a whole: its tools' names, their origin, and what had to be left out."""

import re
from dataclasses import dataclass, field
from typing import Any

import httpx
from pydantic import ValidationError

from homeiq_executor.tools import addresses
from homeiq_executor.tools.config import toolfile, yamlfile
from homeiq_executor.tools.config.variables import Variables
from homeiq_executor.tools.kinds.http import HttpTool
from homeiq_executor.tools.openapi.document import Document, Operation, PathItem, Server, Unusable
from homeiq_executor.tools.openapi.entries import Entry, literal, variable

_METHODS = "get post put patch delete head options trace".split()
_HOME_NETWORK = re.compile(r"[^.]+|.*\.(local|localhost|lan|home|internal|home\.arpa)")


class _Unset(Variables):
    """Stands in for the environment, so that a draft can be checked before any secret is set."""

    def __init__(self) -> None:
        self.used = {}

    def lookup(self, name: str) -> str:
        return "https://upstream.invalid"


@dataclass
class Draft:
    tools: dict[str, dict[str, Any]] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)

    def text(self) -> str:
        notes = [
            "A draft. Delete the tools that code should not have, narrow what the writes take,",
            "and say in each description what comes back. Then: homeiq-executor tools check",
            *([f"Set these variables: {', '.join(self.variables)}"] if self.variables else []),
            *(f"Left out: {note}" for note in self.left_out),
        ]
        entries = (yamlfile.dump({name: entry}, indent=2) for name, entry in self.tools.items())
        comments = "".join(f"# {note}\n" for note in notes)
        return f"{comments}version: {toolfile.VERSION}\n\ntools:\n" + "\n".join(entries)


def draft(text: str, namespace: str, url: str | None) -> Draft:
    """Raises `Unusable`."""
    document, made = Document(text), Draft()
    for path, item in document.root.paths.items():
        if not path.startswith("/"):  # An extension
            continue
        item = document.follow(item)
        shared = document.read(PathItem, item or {})
        for method in (method for method in _METHODS if method in (item or {})):
            try:
                operation = document.read(Operation, item[method] or {})
                operation.parameters = [*shared.parameters, *operation.parameters]
                servers = operation.servers or shared.servers or document.root.servers
                origin = _origin(url, servers, namespace)
                entry = Entry(document, namespace, method.upper()).of(operation, origin, path)
                made.variables |= _variables_of(entry)
            except (Unusable, RecursionError) as cause:
                note = f"{method.upper()} {path}: {cause}"
                made.left_out.append("".join(c if c.isprintable() else " " for c in note))
            else:
                made.tools[_free_name(namespace, _name(operation, method, path), made)] = entry
    if not made.tools:
        raise Unusable("; ".join(["it has no operation that can be a tool", *made.left_out[:3]]))
    return made


def _origin(given: str | None, servers: list[Server], namespace: str) -> dict[str, Any]:
    own = servers[0].url if servers else ""
    for name, value in servers[0].variables.items() if servers else ():
        own = own.replace(f"{{{name}}}", value.default)
    own = literal(own).rstrip("/")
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
        return False  # The entry's check names the cause.
    try:
        return addresses.objection(host, private=False) is not None
    except ValueError:
        return bool(_HOME_NETWORK.fullmatch(host))


def _variables_of(entry: dict[str, Any]) -> dict[str, str]:
    """Also checks the entry, as the service will."""
    variables = _Unset()
    try:
        HttpTool.model_validate(yamlfile.Document(yamlfile.dump(entry)).value, context=variables)
    except yamlfile.YamlError as error:
        raise Unusable(f"its entry cannot be written: {error}") from None
    except ValidationError as error:
        problem = error.errors()[0]
        cause = problem["msg"].removeprefix("Value error, ")
        raise Unusable(": ".join([*map(str, problem["loc"][:1]), cause])) from None
    return variables.used


def _name(operation: Operation, method: str, path: str) -> str:
    # FastAPI appends the path and the method to a function's name.
    own = operation.id.removesuffix(re.sub(r"\W", "_", path) + f"_{method}")
    for text in (own, f"{method} {path}"):
        apart = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", text)
        if words := re.findall(r"[a-z0-9]+", apart.lower()):
            break
    return "_".join(words if words[0][0].isalpha() else [method, *words])[:60]


def _free_name(namespace: str, name: str, made: Draft) -> str:
    try:
        chosen = first = toolfile.tool_name(f"{namespace}.{name}")
    except ValueError:  # Such as `import`
        chosen = first = f"{namespace}.{name}_"
    number = 1
    while chosen in made.tools:
        chosen = f"{first}_{(number := number + 1)}"
    return chosen
