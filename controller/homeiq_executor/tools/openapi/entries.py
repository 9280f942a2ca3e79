"""One operation as an entry of the tools file."""

import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from homeiq_executor.tools.arguments import Schema
from homeiq_executor.tools.openapi import rules
from homeiq_executor.tools.openapi.document import (
    Document,
    Message,
    Operation,
    Parameter,
    Scheme,
    Unusable,
)

_SECRET_HEADER = re.compile(r"authorization|.*(api.?key|token|secret|password)", re.I)
_SECRET_PARAMETER = re.compile(r"(api|access|auth).?(key|token)|token|(client.?)?secret", re.I)
_MAX_DESCRIPTION_CHARS = 500


def variable(*words: str) -> str:
    return "${" + re.sub(r"[^A-Z0-9]+", "_", "_".join(words).upper()).strip("_") + "}"


def literal(url: str) -> str:
    """A document's text must not be able to name one of this host's variables."""
    return quote(url, safe="/:@%{}[]!&'()*+,;=")


class Entry:
    def __init__(self, document: Document, namespace: str, method: str) -> None:
        self._document = document
        self._namespace = namespace
        self._method = method
        self._headers: dict[str, str] = {}
        self._fixed_query: dict[str, str] = {}
        self._properties: dict[str, Schema] = {}
        self._required: list[str] = []
        self._in_query: list[str] = []
        self._placing: dict[str, Any] = {}
        self._lists: str | None = None
        self._others: Any = False

    def of(self, operation: Operation, origin: dict[str, Any], path: str) -> dict[str, Any]:
        """`origin` has `url`, and `private` if it is. Raises `Unusable`."""
        self._add_security(operation)
        path = self._add_parameters(operation, path)
        if operation.body is not None:
            self._add_body(self._document.read(Message, operation.body))
        query = "&".join(f"{quote(name)}={value}" for name, value in self._fixed_query.items())
        entry = {
            "kind": "http",
            "description": _description(operation) or f"{self._method} {path}",
            "effect": "read" if self._method == "GET" else "write",
            "method": self._method,
            **origin,
            "url": origin["url"] + literal(path) + (query and f"?{query}"),
            "headers": self._headers,
            **self._placing,
            "lists": self._lists == "comma" and "comma",
            "input": self._input(),
            "output": self._output(operation),
        }
        return {field: value for field, value in entry.items() if value}

    def _add_security(self, operation: Operation) -> None:
        root = self._document.root
        ways = root.security if operation.security is None else operation.security
        for name in next(filter(None, ways), {}):
            if name not in root.components.schemes:
                raise Unusable(f"the security scheme {name} is not declared")
            scheme = self._document.read(Scheme, root.components.schemes[name])
            if scheme.type == "apiKey":
                self._add_variable(scheme.place, scheme.name)
            elif scheme.type in ("oauth2", "openIdConnect") or scheme.scheme.lower() == "bearer":
                self._headers["Authorization"] = f"Bearer {variable(self._namespace, 'token')}"
            elif scheme.scheme.lower() == "basic":
                self._headers["Authorization"] = f"Basic {variable(self._namespace, 'basic')}"
            else:
                raise Unusable(f"a tool cannot sign in by {scheme.scheme or scheme.type}")

    def _add_variable(self, place: str, name: str) -> None:
        value = variable(self._namespace, re.sub(r"^[Xx]-", "", name))
        if place == "query":
            self._fixed_query[name] = value
        elif place == "cookie":
            cookies = [self._headers.get("Cookie"), f"{quote(name)}={value}"]
            self._headers["Cookie"] = "; ".join(filter(None, cookies))
        elif name.lower() not in map(str.lower, self._headers):
            self._headers[name] = value

    def _add_parameters(self, operation: Operation, path: str) -> str:
        read = (self._document.read(Parameter, one) for one in operation.parameters)
        parameters = {(one.place, one.name): one for one in read}  # The operation's own come last.
        for name in dict.fromkeys(re.findall(r"\{([^{}]*)\}", path)):
            undeclared = Parameter.model_validate({"name": name, "in": "path"})
            argument = re.sub(r"\W", "_", name, flags=re.ASCII)  # Only the value is sent.
            self._add_argument(argument, parameters.get(("path", name), undeclared), required=True)
            path = path.replace(f"{{{name}}}", f"{{{argument}}}")
        for (place, name), parameter in parameters.items():
            if place in ("header", "cookie"):  # Code sets neither.
                ours = name.lower() in ("accept", "content-type")
                if not ours and (parameter.required or _SECRET_HEADER.fullmatch(name)):
                    self._add_variable(place, name)
            elif place == "query":
                self._add_query_parameter(parameter)
        return path

    def _add_query_parameter(self, parameter: Parameter) -> None:
        name = parameter.name
        if name in self._fixed_query or _SECRET_PARAMETER.fullmatch(name):
            self._add_variable("query", name)
            return
        if name in self._properties:
            raise Unusable(f"{name} is both in its path and in its query")
        self._add_argument(name, parameter, required=parameter.required)
        self._in_query.append(name)
        kind = self._properties[name].get("type", "")
        if "object" in kind or ("array" in kind and parameter.style != "form"):
            if parameter.required:
                raise Unusable(f"a tool cannot put {name} in a query in the style that it needs")
            del self._properties[self._in_query.pop()]
        elif "array" in kind:
            lists = "repeat" if parameter.explode else "comma"
            if self._lists not in (None, lists):
                raise Unusable("its query has lists in two styles")
            self._lists = lists

    def _add_argument(self, name: str, parameter: Parameter, *, required: bool) -> None:
        rule = rules.for_input(self._document, parameter.rule)
        described = {"description": parameter.description} if parameter.description else {}
        self._properties[name] = rule | described
        self._required += [name] if required else []

    def _add_body(self, body: Message) -> None:
        if not body.content:
            return
        if not (media := body.as_json):
            raise Unusable(f"its body is {', '.join(body.content)}, and a tool sends only JSON")
        rule = rules.for_input(self._document, media.rule)
        fields = rule.get("properties", {})
        taken = fields.keys() & {*self._properties, *self._fixed_query}
        if not fields or taken or "anyOf" in rule:
            name = "request_body" if "body" in self._properties else "body"
            self._properties[name] = _without_default(rule)
            self._required += [name] if body.required else []
            self._placing["body"] = name
            return
        self._properties |= {name: _without_default(field) for name, field in fields.items()}
        self._required += [name for name in rule.get("required", ()) if name in fields]
        self._others = rule.get("additionalProperties", False)
        self._placing |= {"send": "json", "in_query": self._in_query}

    def _input(self) -> Schema | None:
        if not self._properties:
            return None
        required = {"required": self._required} if self._required else {}
        return {"additionalProperties": self._others, **required, "properties": self._properties}

    def _output(self, operation: Operation) -> Schema | None:
        successes = sorted(status for status in operation.responses if status.startswith("2"))
        if not successes:
            return None
        answer = self._document.read(Message, operation.responses[successes[0]])
        if media := answer.as_json:
            return rules.for_output(self._document, media.rule)
        return next(_plain_outputs(answer), None)


def _plain_outputs(answer: Message) -> Iterator[Schema]:
    for media_type in answer.content:
        if media_type.startswith(("image/", "audio/", "video/", "application/octet-stream")):
            yield {"type": "string", "format": "binary"}
        elif media_type.startswith("text/"):
            yield {"type": "string"}


def _without_default(rule: Schema) -> Schema:
    """We would send the default, and so a PATCH would overwrite what the code left alone."""
    if "default" not in rule:
        return rule
    note = f"{rule.get('description', '')} (default {json.dumps(rule['default'])})".strip()
    return {key: rule[key] for key in rule if key != "default"} | {"description": note}


def _description(operation: Operation) -> str:
    first_paragraph = re.split(r"\n\s*\n", operation.description.strip())[0]
    sentences = ["Deprecated" * operation.deprecated, operation.summary, first_paragraph]
    words = dict.fromkeys(" ".join(text.split()).rstrip(".") for text in sentences)
    return ". ".join(filter(None, words))[:_MAX_DESCRIPTION_CHARS]
