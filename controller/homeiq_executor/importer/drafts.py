"""A drafted tools file: its entries, their names, and what could not be carried into it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from homeiq_executor.toolfile import reading
from homeiq_executor.tools import yamlfile
from homeiq_executor.tools.tool import Tool
from homeiq_executor.tools.variables import Variables

_MAX_NAMED = 5  # The most tools named in one warning. The draft notes every one.


class Unusable(ValueError):
    """Why a document, a server, or one of their operations gives no draft."""


class _Unset(Variables):
    """Stands in for the environment, so that a draft can be checked before any secret is set."""

    def __init__(self) -> None:
        self.used = {}

    def lookup(self, name: str) -> str:
        return "https://upstream.invalid"


@dataclass
class Draft:
    namespace: str
    kind: type[Tool]
    advice: list[str]  # Advice about `effect`, for the draft's opening comment
    tools: dict[str, dict[str, Any]] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    notes: dict[str, list[str]] = field(default_factory=dict)  # By tool

    def add(self, titles: list[str], entry: dict[str, Any], notes: Iterable[str]) -> None:
        """Add a tool, named after the first of `titles` that has any words. Raises `Unusable`."""
        self.variables |= self._variables_of(entry)
        name = self._free_name(titles)
        self.tools[name] = entry
        self.notes[name] = [one_line(note) for note in dict.fromkeys(notes)]

    def leave_out(self, what: str, cause: Exception) -> None:
        self.left_out.append(one_line(f"{what}: {cause}"))

    def require_a_tool(self, otherwise: str) -> None:
        if not self.tools:
            raise Unusable("; ".join([otherwise, *self.left_out[:3]]))

    def warnings(self) -> Iterator[str]:
        yield from (f"left out {note}" for note in self.left_out)
        tools_with = defaultdict(list)
        for name, notes in self.notes.items():
            for note in notes:
                tools_with[note].append(name)
        for note, names in tools_with.items():
            more = f" and {len(names) - _MAX_NAMED} more" if names[_MAX_NAMED:] else ""
            yield f"{', '.join(names[:_MAX_NAMED])}{more}: {note}"

    def text(self) -> str:
        first = [
            "A draft. Delete the tools that code should not have, narrow what the writes take,",
            "and say in each description what comes back. Then: homeiq-executor tools check",
            *self.advice,
            *([f"Set these variables: {', '.join(self.variables)}"] if self.variables else []),
            *(f"Left out: {note}" for note in self.left_out),
        ]
        entries = (
            "".join(f"  # Note: {note}\n" for note in self.notes[name])
            + yamlfile.dump({name: entry}, indent=2)
            for name, entry in self.tools.items()
        )
        comments = "".join(f"# {line}\n" for line in first)
        return f"{comments}version: {reading.VERSION}\n\ntools:\n" + "\n".join(entries)

    def _variables_of(self, entry: dict[str, Any]) -> dict[str, str]:
        """Validate the entry as the service will, and return the variables that it uses."""
        variables = _Unset()
        try:
            written = yamlfile.Document(yamlfile.dump(entry)).value
            self.kind.model_validate(written, context=variables)
        except yamlfile.YamlError as error:
            raise Unusable(f"its entry cannot be written: {error}") from None
        except ValidationError as error:
            raise unusable(error) from None
        return variables.used

    def _free_name(self, titles: list[str]) -> str:
        words = next(filter(None, map(_words, titles)))
        if not words[0][0].isalpha():
            words = [_words(titles[-1])[0], *words]
        chosen = f"{self.namespace}.{'_'.join(words)[:60]}"
        try:
            first = reading.tool_name(chosen)
        except ValueError:  # Such as `import`
            chosen = first = f"{chosen}_"
        number = 1
        while chosen in self.tools:
            chosen = f"{first}_{(number := number + 1)}"
        return chosen


def unusable(error: ValidationError) -> Unusable:
    problem = error.errors()[0]
    cause = problem["msg"].removeprefix("Value error, ")
    return Unusable(": ".join([*map(str, problem["loc"][:1]), cause]))


def one_line(text: str) -> str:
    """Other people's text, made safe for a comment or a terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def _words(title: str) -> list[str]:
    apart = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", title)
    return re.findall(r"[a-z0-9]+", apart.lower())
