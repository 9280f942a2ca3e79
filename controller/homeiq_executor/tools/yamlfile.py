"""YAML read as JSON's values, with nothing lost or guessed.

PyYAML's own loaders keep only the last of two equal keys, and read `on` and `off` as booleans and
`12:30` as 750. Here an unquoted word is text unless JSON would read it otherwise.
"""

import json
import math
import re
import textwrap
from collections.abc import Sequence
from typing import Any

import yaml

_UNQUOTED = "unquoted"
_TAGS = (_UNQUOTED, *(f"tag:yaml.org,2002:{name}" for name in ("str", "seq", "map")))
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_MAX_VALUES = 50_000  # Nested aliases expand exponentially (the billion laughs attack).


class YamlError(ValueError):
    """The message gives the line, and never quotes a value, which may be a secret."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line + 1}: {problem}")


class _Composer(yaml.BaseLoader):
    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        if kind is yaml.ScalarNode and implicit[0]:
            return _UNQUOTED
        return super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]

    def scan_flow_scalar(self, style: Any) -> Any:
        try:
            token = super().scan_flow_scalar(style)
            # JSON escapes an emoji as a surrogate pair, which PyYAML does not join.
            token.value = token.value.encode("utf-16", "surrogatepass").decode("utf-16")
        except (ValueError, OverflowError):
            raise YamlError(self.line, "not YAML: an escape names no character") from None
        return token


class Document:
    def __init__(self, text: str, max_values: int = _MAX_VALUES) -> None:
        self._max_values = max_values
        self._values = 0
        try:
            self._root = _Composer(text).get_single_node()
            self.value = self._convert(self._root) if self._root else None
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line if error.problem_mark else 0
            problem = ", ".join(filter(None, [error.context, error.problem]))
            if "\N{NO-BREAK SPACE}" in text:
                problem += "; the file holds no-break spaces, which YAML does not take for spaces"
            raise YamlError(line, f"not YAML: {problem}") from None
        except yaml.reader.ReaderError as error:
            line = text.count("\n", 0, error.position)
            raise YamlError(line, "not YAML: it holds a control character") from None
        except RecursionError:
            raise YamlError(0, "it is nested too deeply, or an alias holds itself") from None

    def line_of(self, path: Sequence[str | int]) -> int:
        """Return the line number of the deepest key on `path` that exists in the document."""
        node, line = self._root, 0
        for step in path:
            if isinstance(node, yaml.MappingNode):
                for key, child in node.value:
                    if key.value == step:
                        node, line = child, key.start_mark.line
        return line + 1

    def _convert(self, node: yaml.Node) -> Any:
        self._values += 1
        if self._values > self._max_values:
            raise YamlError(node.start_mark.line, f"the file holds over {self._max_values} values")
        if node.tag not in _TAGS:
            raise YamlError(
                node.start_mark.line, f"the tag {node.tag} is not read; a secret is ${{NAME}}"
            )
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node)
        if isinstance(node, yaml.SequenceNode):
            return [self._convert(item) for item in node.value]
        return _unquoted(node.value) if node.tag == _UNQUOTED else node.value

    def _mapping(self, node: yaml.MappingNode) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        lines: dict[str, int] = {}
        for key, child in node.value:
            line = key.start_mark.line
            if not isinstance(key, yaml.ScalarNode):
                raise YamlError(line, "a key must be text; quote a value that starts with {")
            if key.value in lines:
                first = lines[key.value] + 1
                raise YamlError(line, f"the key '{key.value}' is already on line {first}")
            lines[key.value] = line
            value = self._convert(child)
            if (key.tag, key.value) != (_UNQUOTED, "<<"):
                own[key.value] = value
                continue
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise YamlError(line, "<< takes a mapping, or a list of mappings")
                merged = source | merged
        return merged | own


def _unquoted(text: str) -> object:
    if text in ("", "~", "null", "Null", "NULL"):
        return None
    if text in ("true", "True", "TRUE", "false", "False", "FALSE"):
        return text.lower() == "true"
    return json.loads(text) if _NUMBER.fullmatch(text) and math.isfinite(float(text)) else text


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.Node:
        # PyYAML would leave 1e3 unquoted, and spread a line end over several lines.
        escaped = _NUMBER.fullmatch(text) or not text.isprintable()
        return self.represent_scalar("tag:yaml.org,2002:str", text, '"' if escaped else None)


_Dumper.add_representer(str, _Dumper.represent_text)


def dump(value: Any, indent: int = 0) -> str:
    """Text that `Document` reads as this value."""
    text = yaml.dump(
        value,
        Dumper=_Dumper,
        sort_keys=False,
        default_flow_style=None,
        allow_unicode=True,
        width=96,
    )
    return textwrap.indent(text, " " * indent)
