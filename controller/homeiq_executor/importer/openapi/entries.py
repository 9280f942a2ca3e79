"""One operation as an entry of the tools file."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from homeiq_executor.importer.drafts import Unusable
from homeiq_executor.importer.openapi import rules
from homeiq_executor.importer.openapi.document import (
    Document,
    Message,
    Operation,
    Parameter,
    Scheme,
)
from homeiq_executor.tools.arguments import Schema, types

_SECRET_HEADER = re.compile(r"authorization|.*(api.?key|token|secret|password)", re.I)
_SECRET_PARAMETER = re.compile(r"(api|access|auth).?(key|token)|token|(client.?)?secret", re.I)
_RESERVED_VARIABLES = ("token", "basic", "url")  # For signing in, and for the origin
MAX_DESCRIPTION_CHARS = 500


def variable(*words: str) -> str:
    return "${" + re.sub(r"[^A-Z0-9]+", "_", "_".join(words).upper()).strip("_") + "}"


def literal(url: str) -> str:
    """Percent-encode a URL from the document, so that it cannot hold a ${NAME} of this host."""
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
        self._together: dict[str, list[str]] = {}
        self.notes: list[str] = []  # What the entry cannot carry

    def of(self, operation: Operation, origin: dict[str, Any], path: str) -> dict[str, Any]:
        """Build the entry. `origin` holds its `url` and `private` fields. Raises `Unusable`."""
        root = self._document.root
        self._add_security(root.security if operation.security is None else operation.security)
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

    def _add_security(self, ways: list[dict[str, Any]]) -> None:
        root, names = self._document.root, next(filter(None, ways), {})
        if names and {} in ways:
            self.notes.append(f"signing in is optional, and left out: {', '.join(names)}")
            return
        for name in names:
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

    def _variable_for(self, place: str, name: str) -> str:
        name = re.sub(r"^[Xx]-", "", name)
        own = variable(self._namespace, name)
        reserved = (variable(self._namespace, word) for word in _RESERVED_VARIABLES)
        return variable(self._namespace, place, name) if own in reserved else own

    def _add_credential(self, parameter: Parameter) -> None:
        """Send a credential or header parameter from a variable, or note that it is left out.

        An optional parameter is sent only if the API's global security needs the same variable.
        """
        place, name = parameter.place, parameter.name
        everywhere = Entry(self._document, self._namespace, self._method)
        with contextlib.suppress(Unusable):
            everywhere._add_security(self._document.root.security)
        needed = [*everywhere._headers.values(), *everywhere._fixed_query.values()]
        if (value := self._variable_for(place, name)) in needed or parameter.required:
            self._add_variable(place, name)
        else:
            where = (
                f"{name}={value} to `url`" if place == "query" else f"it to `headers` as {value}"
            )
            self.notes.append(f"the optional {name} is not sent; if the API needs it, add {where}")

    def _add_variable(self, place: str, name: str) -> None:
        value = self._variable_for(place, name)
        if place == "query":
            self._fixed_query[name] = value
        elif place == "cookie":
            cookies = [self._headers.get("Cookie"), f"{quote(name)}={value}"]
            self._headers["Cookie"] = "; ".join(filter(None, cookies))
        elif name.lower() not in map(str.lower, self._headers):
            self._headers[name] = value

    def _add_parameters(self, operation: Operation, path: str) -> str:
        read = (self._document.read(Parameter, one) for one in operation.parameters)
        # The operation's parameters come last, so they override those of the path.
        parameters = {(one.place, one.name): one for one in read}
        for name in dict.fromkeys(re.findall(r"\{([^{}]*)\}", path)):
            undeclared = Parameter.model_validate({"name": name, "in": "path"})
            argument = re.sub(r"\W", "_", name, flags=re.ASCII)  # Only the value is sent.
            self._add_path_parameter(argument, parameters.get(("path", name), undeclared))
            path = path.replace(f"{{{name}}}", f"{{{argument}}}")
        for (place, name), parameter in parameters.items():
            if place == "query":
                self._add_query_parameter(parameter)
            elif place != "path" and not self._sends_already(name):
                # Code cannot set a header or a cookie, so it comes from a variable or is left out.
                if parameter.required or _SECRET_HEADER.fullmatch(name):
                    self._add_credential(parameter)
                else:
                    self.notes.append(f"the optional {place} {name} is not sent")
        return path

    def _sends_already(self, name: str) -> bool:
        in_cookie = f"{quote(name)}=" in self._headers.get("Cookie", "")
        return in_cookie or name.lower() in (
            "accept",
            "content-type",
            *map(str.lower, self._headers),
        )

    def _add_path_parameter(self, argument: str, parameter: Parameter) -> None:
        self._add_argument(argument, parameter, required=True)
        if parameter.style not in ("", "simple") or not _fits_a_url(self._properties[argument]):
            raise Unusable(
                f"a tool cannot put {parameter.name} in a path in the style that it needs"
            )

    def _add_query_parameter(self, parameter: Parameter) -> None:
        name = parameter.name
        if name in self._fixed_query:
            return
        # An optional `token` usually says which page is wanted.
        if _SECRET_PARAMETER.fullmatch(name) and (parameter.required or name.lower() != "token"):
            self._add_credential(parameter)
            return
        if name in self._properties:
            raise Unusable(f"{name} is both in its path and in its query")
        self._add_argument(name, parameter, required=parameter.required)
        is_list = "array" in types(rule := self._properties[name])
        lists = _list_style(parameter)
        is_plain = _fits_a_url(rule) and parameter.style != "deepObject"
        if is_plain and (not is_list or (lists and self._lists in (None, lists))):
            self._in_query.append(name)
            self._lists = lists if is_list else self._lists
            return
        cause = f"a tool cannot put {name} in a query in the style that it needs"
        if parameter.required:
            raise Unusable(cause)
        if self._method != "GET":
            raise Unusable(f"{cause}, and without {name} it might change more than is meant")
        del self._properties[name]
        self.notes.append(f"{cause}, so that argument is missing")

    def _add_argument(self, name: str, parameter: Parameter, *, required: bool) -> None:
        rule = rules.for_input(self._document, parameter.rule, self.notes)
        rule = {"type": "string"} if parameter.content else rule
        rule |= {"description": parameter.description} if parameter.description else {}
        for media_type in parameter.content:
            rule = _noted(rule, f"as {media_type} text")
        self._properties[name] = rule
        self._required += [name] if required else []

    def _add_body(self, body: Message) -> None:
        if not body.content:
            return
        if not (media_type := body.json_type):
            raise Unusable(f"its body is {', '.join(body.content)}, and a tool sends only JSON")
        if "*" not in media_type and media_type != "application/json":
            # Remove `$`, so that the document cannot name one of this host's variables.
            self._headers["Content-Type"] = media_type.replace("$", "")
        rule = rules.for_input(self._document, body.content[media_type].rule, self.notes)
        fields, required = fields_of(rule), rule.get("required", [])
        taken = fields.keys() & {*self._properties, *self._fixed_query}
        if not fields or taken or "anyOf" in rule:
            name = "request_body" if "body" in self._properties else "body"
            self._properties[name] = without_default(rule)
            self._required += [name] if body.required else []
            self._placing["body"] = name
            return
        self._properties |= {name: without_default(field) for name, field in fields.items()}
        if body.required:
            self._required += required
        elif required:  # Either no body, or one with these fields
            self._placing["optional_body"] = True
            self._together = {name: [n for n in required if n != name] for name in fields}
            for name in required:
                self._properties[name] = _noted(self._properties[name], "needed if a body is sent")
        self._others = rule.get("additionalProperties", False)
        self._placing |= {"send": "json", "in_query": self._in_query}

    def _input(self) -> Schema | None:
        if not self._properties:
            return None
        schema = {
            "required": self._required,
            "dependentRequired": {
                name: others for name, others in self._together.items() if others
            },
            "properties": self._properties,
        }
        return {"additionalProperties": self._others} | {k: v for k, v in schema.items() if v}

    def _output(self, operation: Operation) -> Schema | None:
        successes = sorted(status for status in operation.responses if status.startswith("2"))
        if not successes:
            return None
        try:
            answer = self._document.read(Message, operation.responses[successes[0]])
            if media_type := answer.json_type:
                return rules.for_output(self._document, answer.content[media_type].rule)
        except Unusable as cause:  # Answers are never checked, so the tool works without it.
            self.notes.append(f"`output` is missing, since {cause}")
            return None
        return next(_plain_outputs(answer), None)


def fields_of(rule: Schema) -> dict[str, Schema]:
    """An object's fields as a tool's arguments."""
    fields = rule.get("properties", {})
    unlisted: dict[str, Schema] = {
        name: {} for name in rule.get("required", ()) if name not in fields
    }
    return {name: field for name, field in fields.items() if not field.get("readOnly")} | unlisted


def _fits_a_url(rule: Schema) -> bool:
    """Whether the schema, or one of its `anyOf` choices, is a scalar or a list of scalars."""
    if choices := [one for one in rule.get("anyOf", ()) if one != {"type": "null"}]:
        return any(map(_fits_a_url, choices))
    return "object" not in types(rule) and not types(rule.get("items")) & {"object", "array"}


def _list_style(parameter: Parameter) -> str | None:
    """Return the value of `lists` that matches the parameter's style, or None if none does."""
    if parameter.style in ("", "form"):
        return "comma" if parameter.explode is False else "repeat"
    return "repeat" if parameter.explode else None


def _plain_outputs(answer: Message) -> Iterator[Schema]:
    for media_type in answer.content:
        if media_type.startswith(("image/", "audio/", "video/", "application/octet-stream")):
            yield {"type": "string", "format": "binary"}
        elif media_type.startswith("text/"):
            yield {"type": "string"}


def without_default(rule: Schema) -> Schema:
    """Move a schema's `default` into its description.

    The broker fills in defaults, so a PATCH would overwrite fields that the code did not set.
    """
    if "default" not in rule:
        return rule
    without = {key: rule[key] for key in rule if key != "default"}
    return _noted(without, f"default {json.dumps(rule['default'])}")


def _noted(rule: Schema, note: str) -> Schema:
    return rule | {"description": f"{rule.get('description', '')} ({note})".strip()}


def _description(operation: Operation) -> str:
    first_paragraph = re.split(r"\n\s*\n", operation.description.strip())[0]
    sentences = ["Deprecated" * operation.deprecated, operation.summary, first_paragraph]
    words = dict.fromkeys(" ".join(text.split()).rstrip(".") for text in sentences)
    return ". ".join(filter(None, words))[:MAX_DESCRIPTION_CHARS]
