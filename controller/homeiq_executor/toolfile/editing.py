"""Edits the tools file and `.env` in place, and keeps every line that an edit does not concern.

Edits are made in memory, and `save` then writes all the files or none.
"""

import contextlib
import io
import os
import re
import stat
import tempfile
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from dotenv import dotenv_values
from dotenv.parser import parse_stream

from homeiq_executor.errors import SetupError
from homeiq_executor.settings import ENV_FILE
from homeiq_executor.system import textfiles
from homeiq_executor.tools.yamlfile import Document, YamlError, dump

_PRIVATE = 0o600
_ABSENT = object()
_ENV_COMMENT = re.compile(r"""=(?: *'(?:\\.|[^'])*'| *"(?:\\.|[^"])*"|[^'"]*?)([ \t]+#.*)\n\Z""")


class _Editor:
    """A text file, which keeps its encoding and its kind of line end. It need not exist yet."""

    holds_secrets = False

    def __init__(self, path: Path) -> None:
        self.path = path
        self._saved = self._on_disk()
        text = textfiles.decode(self._saved or b"", str(path))
        self._line_end = "\r\n" if "\r\n" in text else "\n"
        self._original = re.sub(r"\r\n?", "\n", text)
        if self._original and not self._original.endswith("\n"):
            self._original += "\n"
        self.text = self._original

    @property
    def changed(self) -> bool:
        return self.text != self._original

    def restore(self) -> None:
        """Put back the file as it was when it was read."""
        if self.changed:
            self._write(self._saved)

    def _on_disk(self) -> bytes | None:
        return textfiles.read_bytes(self.path) if self.path.exists() else None

    def _encoded(self) -> bytes | None:
        text = self.text.replace("\n", self._line_end)
        return text.encode(textfiles.encoding_of(self._saved or b"")) if text else None

    def _write(self, data: bytes | None) -> None:
        real = self.path.resolve()
        if data is None:
            real.unlink(missing_ok=True)
            return
        descriptor, temporary = tempfile.mkstemp(dir=real.parent, prefix=f"{real.name}.")
        try:
            with open(descriptor, "wb") as file:
                with contextlib.suppress(FileNotFoundError, PermissionError):
                    old = real.stat()
                    mode = _PRIVATE if self.holds_secrets else stat.S_IMODE(old.st_mode)
                    os.fchmod(descriptor, mode)
                    os.fchown(descriptor, old.st_uid, old.st_gid)
                file.write(data)
                file.flush()
                os.fsync(descriptor)
            os.replace(temporary, real)
        finally:
            Path(temporary).unlink(missing_ok=True)


def save(*editors: _Editor) -> None:
    """Write the files that changed, all or none, and delete one that is now empty.

    Raises `SetupError`. Pass `.env` first, so that the tools file never names an unsaved secret.
    """
    with contextlib.ExitStack() as undo:
        for editor in (editor for editor in editors if editor.changed):
            if editor._on_disk() != editor._saved:
                raise SetupError(f"{editor.path} was changed meanwhile. Run the command again.")
            try:
                editor._write(editor._encoded())
            except OSError as error:
                raise SetupError(f"Cannot write {editor.path}: {error.strerror}") from None
            undo.callback(editor.restore)
        undo.pop_all()


class EnvEditor(_Editor):
    holds_secrets = True

    def __init__(self, path: Path = ENV_FILE) -> None:
        super().__init__(path)

    def names(self) -> list[str]:
        return list(dotenv_values(stream=io.StringIO(self.text)))

    def get(self, name: str) -> str | None:
        return (dotenv_values(stream=io.StringIO(self.text)).get(name) or "").strip() or None

    def set(self, name: str, value: str) -> None:
        if self.get(name) == value:
            return
        if not re.fullmatch(r"[\w.,:/@+=-]*", value):
            value = "'{}'".format(re.sub(r"['\\]", r"\\\g<0>", value))
        if not self._replace(name, f"{name}={value}"):
            self.text += f"{name}={value}\n"

    def remove(self, name: str) -> None:
        self._replace(name, "")

    def _replace(self, name: str, line: str) -> bool:
        """Put `line` in place of each setting of `name`. Returns whether there was one."""
        bindings = list(parse_stream(io.StringIO(self.text)))
        self.text = ""
        for binding in bindings:
            written = binding.original.string
            if binding.key == name:
                blank_lines = "".join(re.findall(r"\A\s*\n", written))
                export = "".join(re.findall(r"\A\s*(export\s+)", written))
                comment = "".join(_ENV_COMMENT.findall(written))
                written = blank_lines + (line and f"{export}{line}{comment}\n")
            self.text += written
        return any(binding.key == name for binding in bindings)


class ToolsEditor(_Editor):
    """`keys` leads from the top of the file to a value, such as `("callers", "laptop")`."""

    def get(self, *keys: str) -> Any:
        """The value as it is written, with its `${NAME}` unfilled, or None."""
        try:
            value = Document(self.text).value
        except YamlError as error:
            raise SetupError(f"{self.path} {error}") from None
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def section(self, *keys: str) -> dict[str, Any]:
        """The mapping there, which may be missing or empty. Any other value is an error."""
        value = self.section(*keys[:-1]).get(keys[-1]) if keys else self.get()
        if not isinstance(value, dict | None):
            where = "/".join(keys) or "the file"
            raise SetupError(f"{self.path}: {where} must be a mapping of `name: value` lines")
        return value or {}

    def set(self, keys: Sequence[str], value: Any) -> None:
        """Add or replace a value, and add the mappings that lead to it."""
        if self.section(*keys[:-1]).get(keys[-1], _ABSENT) != value:
            self._edit(keys, value)

    def remove(self, keys: Sequence[str]) -> None:
        if keys[-1] in self.section(*keys[:-1]):
            self._edit(keys, _ABSENT)

    def _edit(self, keys: Sequence[str], value: Any) -> None:
        wanted = _with(self.get(), keys, value)
        text = _spliced(self.text, keys, wanted)
        with contextlib.suppress(YamlError):
            if Document(text).value == wanted:
                self.text = text
                return
        raise SetupError(
            f"Cannot change {'/'.join(keys)} in {self.path} and leave the rest as it is. "
            "Write that part as plain `name: value` lines, with no anchor or alias."
        )


def _with(tree: Any, keys: Sequence[str], value: Any) -> Any:
    """A copy of `tree` with the edit made. A mapping that is left empty reads as None."""
    if not keys:
        return value
    mapping = dict(tree) if isinstance(tree, dict) else {}
    mapping[keys[0]] = _with(mapping.get(keys[0]), keys[1:], value)
    return {key: child for key, child in mapping.items() if child is not _ABSENT} or None


def _spliced(text: str, keys: Sequence[str], wanted: Any) -> str:
    """Rewrite the innermost entry on the way to `keys` that has lines of its own."""
    node = yaml.compose(text, yaml.BaseLoader)
    if isinstance(node, yaml.MappingNode) and node.flow_style:  # A file in JSON
        start, end = node.start_mark.index, node.end_mark.index
        return text[:start] + (dump(wanted).rstrip() if wanted else "") + text[end:]
    start, end, indent = len(text), len(text), 0
    for depth, key in enumerate(keys, 1):
        entries = node.value if isinstance(node, yaml.MappingNode) else []
        indent = entries[0][0].start_mark.column if entries else indent
        found = [entry for entry in entries if entry[0].value == key]
        if not found:
            start = end
            break
        name, node = found[0]
        start = name.start_mark.index - indent
        end = _end_of_entry(text, start, indent)
        is_empty = node.start_mark.index == node.end_mark.index
        is_block = isinstance(node, yaml.MappingNode) and not node.flow_style
        is_alias = node.start_mark.index < start
        if depth == len(keys) or is_alias or not (is_block or is_empty):
            break
        wanted, indent = (wanted or {}).get(key), indent + 2
    lines = _lines(key, wanted[key]) if key in (wanted or ()) else ""
    is_one_line = start < end and not (is_alias or is_empty) and lines.count("\n") == 1
    if is_one_line and isinstance(node, yaml.ScalarNode) and node.style not in ("|", ">"):
        lines = lines.rstrip("\n") + text[node.end_mark.index : end]  # With its comment
    return text[:start] + textwrap.indent(lines, " " * indent) + text[end:]


def _end_of_entry(text: str, start: int, indent: int) -> int:
    """An entry has its key's line, the deeper lines, and the items of a list at its own depth."""
    blank_or_comment = r" *(#.*)?\n"
    deeper = rf"( {{{indent + 1},}}\S| *(- |[]}}])).*\n"
    entry = re.compile(rf".*\n(({blank_or_comment})*?{deeper})*").match(text, start)
    assert entry
    return entry.end()


def _lines(key: str, value: Any) -> str:
    name = dump(key).removesuffix("...\n").strip()
    if isinstance(value, dict) and value:
        inner = "".join(_lines(*item) for item in value.items())
        return f"{name}:\n{textwrap.indent(inner, '  ')}"
    written = dump(value, indent=2).removesuffix("  ...\n")
    return f"{name}:\n{written}" if written.startswith("  - ") else f"{name}: {written.lstrip()}"
