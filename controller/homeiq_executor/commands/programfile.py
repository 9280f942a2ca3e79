"""A program as a plain Python file: a header of comments that holds YAML, and then the code.

    # /// program
    # description: Batteries that need changing
    # tools: [home.entities]
    # ///

The header and one blank line after it are no part of the code, so `parse(write(x)) == x`.
"""

import json
import re
from collections.abc import Mapping
from typing import Any

from homeiq_executor.tools import yamlfile

_FIELDS = ("description", "tools", "input", "when", "allow", "sensor")
_START = re.compile(r"^#[ \t]*///[ \t]*program[ \t]*\n", re.M | re.I)
_BLOCK = re.compile(r"((?:#.*\n|[ \t]*\n)*?)# ?///[ \t]*(?:\n|\Z)(?:[ \t]*\n)?")
# A description or a title, with the more deeply indented lines that continue it
_PROSE = re.compile(r"^(( *)(?:description|title): +)(\S.*(?:\n\2 +\S.*)*)", re.M)
# What YAML must read itself: a block of text, or text that is all in quotes
_YAMLS_OWN = re.compile(r"""[|>][-+\d]* *\n.*|"(\\.|[^"\\])*"( +#.*)?|'(''|[^'])*'( +#.*)?""", re.S)
_VALUE_AS_COMMENT = re.compile(r"^ *[\w-]+: +#\S", re.M)


def parse(text: str) -> dict[str, Any]:
    """Return the fields of PUT /programs/{name} that the file gives. Raises ValueError."""
    text = re.sub(r"\r\n?", "\n", text)
    if not (start := _START.search(text)):
        return {"code": text}
    skipped = text.count("\n", 0, start.end())
    if not (block := _BLOCK.match(text, start.end())):
        raise ValueError(f"line {skipped}: the header must be comments, down to a line '# ///'")
    # Pad the header with blank lines, so that YAML errors give the file's line numbers.
    source = "\n" * skipped + _prose_quoted(re.sub(r"(?m)^# ?", "", block[1]))
    if lost := _VALUE_AS_COMMENT.search(source):
        line = source.count("\n", 0, lost.start()) + 1
        raise ValueError(
            f"line {line}: YAML takes a value that starts with # for a comment; quote it"
        )
    header = yamlfile.Document(source)
    fields = header.value or {}
    if not isinstance(fields, dict):
        raise ValueError(f"line {skipped + 1}: the header takes lines such as '# description: ...'")
    for key in fields:
        if key not in _FIELDS:
            line = header.line_of([key])
            raise ValueError(f"line {line}: the header takes {', '.join(_FIELDS)}, and not '{key}'")
    return {**fields, "code": text[: start.start()] + text[block.end() :]}


def _prose_quoted(header: str) -> str:
    """Quote each description, in which YAML would take " #" for a comment and ": " for a key."""

    def quoted(found: re.Match[str]) -> str:
        start, indent, text = found.groups()
        is_a_schema = indent and text.startswith("{")  # Of an argument that is named `title`
        if is_a_schema or _YAMLS_OWN.fullmatch(text.rstrip()):
            return found[0]
        joined = " ".join(line.strip() for line in text.split("\n"))
        return start + json.dumps(joined) + "\n" * text.count("\n")

    return _PROSE.sub(quoted, header)


def write(version: Mapping[str, Any]) -> str:
    # `tools` is a list, which makes YAML use block style: one line for each field.
    header = yamlfile.dump({key: version[key] for key in _FIELDS if version.get(key) is not None})
    comments = "".join(f"# {line}\n" for line in header.removesuffix("\n").split("\n"))
    return f"# /// program\n{comments}# ///\n\n{version['code']}"
