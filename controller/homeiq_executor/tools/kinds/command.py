"""`kind: command`: one program in a sandbox of its own. No shell interprets its arguments."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from homeiq_executor.tools.budget import Budget
from homeiq_executor.tools.call_context import Arguments, Binary, CallContext, NestedBytes, Unparsed
from homeiq_executor.tools.failures import CallRefused
from homeiq_executor.tools.tool import Tool

_PLACEHOLDER = re.compile(r"\{([A-Za-z_][\w-]*)\}")
_TEXT = {"type": "string"}
_ANSWER = {"exit_code": {"type": "integer"}, "stdout": _TEXT, "stderr": _TEXT}


class CommandTool(Tool):
    kind: Literal["command"]
    effect: Literal["read", "write"] = "read"
    argv: list[str] = Field(min_length=1)
    stdin: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _as_written(cls, fields: dict[str, Any]) -> dict[str, Any]:
        if isinstance(argv := fields.get("argv"), str):
            raise ValueError("`argv` is a list such as [/usr/bin/sort, -r], as no shell splits it")
        if isinstance(argv, list) and any(isinstance(word, dict) for word in argv):
            raise ValueError('put quotes round a placeholder in `argv`, as in "{name}"')
        return {"output": {"type": "object", "properties": _ANSWER}} | fields

    @model_validator(mode="after")
    def _placeholders_are_whole_arguments(self) -> Self:
        if not self.argv[0].startswith("/") or _PLACEHOLDER.search(self.argv[0]):
            raise ValueError("`argv` starts with the program's full path, such as /usr/bin/sort")
        for word in self.argv:
            if "\0" in word:
                raise ValueError("`argv` cannot hold a NUL character")
            named = self.parameters.keys() & _PLACEHOLDER.findall(word)
            if named and not _PLACEHOLDER.fullmatch(word):
                raise ValueError(f"a placeholder must be one whole argument, and '{word}' is more")
        self.refuse_unknown_arguments("argv", self._placeholders)
        self.refuse_unknown_arguments("stdin", [self.stdin] if self.stdin else [])
        if self.stdin in self._placeholders:
            raise ValueError(f"'{self.stdin}' cannot be both `stdin` and a placeholder")
        return self

    @property
    def _placeholders(self) -> list[str]:
        return [found[1] for word in self.argv if (found := _PLACEHOLDER.fullmatch(word))]

    @property
    def call_timeout(self) -> None:
        """The broker sets no timeout: `timeout` covers the program, not the wait for a sandbox."""

    def offer(self) -> dict[str, object]:
        return super().offer() | {"stdin": self.stdin}

    def risks(self) -> Iterator[str]:
        for option, word in itertools.pairwise(self.argv):
            if option == "-c" and self.argv[0].endswith("sh") and _PLACEHOLDER.fullmatch(word):
                yield f"the shell runs {word} as code"

    def checked(self, arguments: Arguments, budget: Budget) -> Arguments:
        arguments = super().checked(arguments, budget)
        self._filled(arguments)  # Refuse bad arguments before the owner is asked.
        return arguments

    async def probe(self, context: CallContext) -> str:
        return "it has no upstream, and was not run"

    async def call(self, arguments: Arguments, context: CallContext) -> Unparsed:
        argv, stdin = self._filled(arguments)
        code, stdout, stderr = await context.run_command(
            argv, stdin, self.timeout, context.make_room
        )
        return Unparsed(
            len(stdout) + len(stderr),
            lambda: {"exit_code": code, "stdout": _value(stdout), "stderr": _value(stderr)},
        )

    def _filled(self, arguments: Arguments) -> tuple[list[str], bytes]:
        argv = [
            _argument(found[1], arguments) if (found := _PLACEHOLDER.fullmatch(word)) else word
            for word in self.argv
        ]
        stdin = arguments.get(self.stdin, "") if self.stdin else ""
        if isinstance(stdin, Binary):
            return argv, stdin.encode("latin-1")
        return argv, (stdin if isinstance(stdin, str) else json.dumps(stdin)).encode()


def _argument(name: str, arguments: Arguments) -> str:
    if not isinstance(value := arguments.get(name), str | int | float):
        raise CallRefused(f"bad argument {name}: the command needs it, as text or a number")
    text = value if isinstance(value, str) else json.dumps(value)
    if text.startswith("-"):
        raise CallRefused(f"bad argument {name}: it starts with '-', as an option would")
    if "\0" in text:
        raise CallRefused(f"bad argument {name}: it holds a NUL character")
    return text


def _value(output: bytes) -> object:
    try:
        return output.decode()
    except UnicodeDecodeError:
        return NestedBytes(output)
