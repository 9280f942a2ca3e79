"""The changes that `connect` makes to the files, and its record of them for `--undo`."""

import contextlib
import itertools
import json
import os
import signal
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

from homeiq_executor.commands.connect.dialogue import say
from homeiq_executor.settings import Settings
from homeiq_executor.toolfile import reading
from homeiq_executor.toolfile.editing import EnvEditor, ToolsEditor, save
from homeiq_executor.tools.variables import Variables, names_in

RECORD = Path(".connected.yaml")
FIRST_HOUSE = "home"
_OF_THE_SERVICE = "ENABLE_MCP_NETWORK_TOOLS TOOLS_FILE STATE_DIR EXECUTOR_API_TOKEN ADMIN_TOKEN"
_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


def unused(name: str, taken: Container[str], separator: str) -> str:
    numbered = (f"{name}{separator}{number}" for number in itertools.count(2))
    return next(one for one in itertools.chain([name], numbered) if one not in taken)


def filled(written: object) -> str | None:
    """A field with its ${NAME} filled in, or None if that is not set."""
    with contextlib.suppress(ValueError):
        return Variables().fill(written) if isinstance(written, str) else None
    return None


@contextlib.contextmanager
def all_or_nothing(*, signals_cancel: bool = True) -> Iterator[contextlib.ExitStack]:
    """Yields a stack of steps back, which are taken after a failure or a signal that cancels.

    Signals wait until the block ends, so that Ctrl+C cuts off neither a step nor a step back.
    """
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    try:
        with contextlib.ExitStack() as back:
            yield back
            if signals_cancel and signal.sigpending() & _SIGNALS:
                say("Interrupted. The changes are being taken back.")
            else:
                back.pop_all()
    finally:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)


class Changes:
    """Edits in memory, for the house that `name` says.

    The record has a part for each house, with these keys:

        variables  each variable of .env that was set, and what it was before
        fields     likewise, each field of the entry
        entry      true if the whole entry is ours
        others     the sections, tools and callers that the tools file had before
        users      the ids of the users that were made
        programs   the sha256 of each program that was saved
    """

    def __init__(self, settings: Settings) -> None:
        self.env = EnvEditor()
        self.tools = ToolsEditor(settings.tools_file or Path("tools.yaml"))
        self.record = ToolsEditor(RECORD)
        self.name = FIRST_HOUSE
        self.variables: dict[str, None] = {}  # Those that this run sets
        self.fields: list[str] = []  # Likewise, as they are shown
        if self.tools.path.exists():
            reading.refuse_if_others_may_write(self.tools.path)

    @property
    def entry(self) -> dict[str, Any]:
        return self.tools.section("tools", self.name)

    def recorded(self, key: str) -> Any:
        return self.record.get(self.name, key) or {}

    def note(self, value: object, *keys: str) -> None:
        if not self.record.get(self.name):
            before = [*self.tools.section(), *self._entries()]
            self.record.set((self.name,), {"entry": not self.entry, "others": before})
        self.record.set((self.name, *keys), value)

    def _entries(self) -> list[str]:
        """The tools file's tools and callers."""
        return [f"{key}/{name}" for key in ("tools", "callers") for name in self.tools.section(key)]

    def set_field(self, field: str, value: object) -> None:
        if self.entry.get(field) == value:
            return
        if field not in self.recorded("fields"):
            self.note(self.entry.get(field, ""), "fields", field)
        self.tools.set(("tools", self.name, field), value)
        self.fields.append(f"{field}: {value if isinstance(value, str) else json.dumps(value)}")

    def set_variable(self, name: str, value: str) -> None:
        if self.env.get(name) == value:
            return
        if name not in self.recorded("variables"):
            self.note(self.env.get(name) or "", "variables", name)
        self.env.set(name, value)
        self.variables[name] = None

    def restore_variable(self, name: str) -> None:
        if before := self.recorded("variables").get(name):
            self.env.set(name, before)
        else:
            self.env.remove(name)
        self.record.remove((self.name, "variables", name))
        self.variables[name] = None

    def set_token(self, field: str, token: str) -> None:
        """Put the token in a variable of ours. One of the owner's may have other uses."""
        house = "" if self.name == FIRST_HOUSE else f"{self.name.upper().replace('.', '_')}_"
        ours = self.recorded("variables")
        taken = {name for name in [*os.environ, *self.env.names()] if name not in ours}
        variable = unused(f"HA_{house}{field.upper()}", taken, "_")
        self.set_field(field, f"${{{variable}}}")
        self.set_variable(variable, token)

    def described(self) -> Iterator[str]:
        for field in self.fields:
            yield f"In {self.tools.path}, for `{self.name}`, set {field}"
        if names := [name for name in self.variables if self.env.get(name)]:
            yield f"In {self.env.path}, set {', '.join(names)}"
        if names := [name for name in self.variables if not self.env.get(name)]:
            yield f"In {self.env.path}, remove {', '.join(names)}"

    def take_back(self) -> Iterator[str]:
        """Reverse the recorded edits, and describe that. What later additions need stays."""
        if self.recorded("entry"):
            self.tools.remove(("tools", self.name))
            yield f"In {self.tools.path}, remove `{self.name}`, with any rules of yours in it"
        elif self.entry:
            for field, before in self.recorded("fields").items():
                if before == "":
                    self.tools.remove(("tools", self.name, field))
                else:
                    self.tools.set(("tools", self.name, field), before)
                yield f"In {self.tools.path}, put `{field}` of `{self.name}` back as it was"
        is_bare = self.tools.text.splitlines()[-1:] == ["tools:"]  # Without even a comment
        if is_bare and "tools" not in self.recorded("others"):
            self.tools.remove(("tools",))
        is_in_use = set(self._entries()) - set(self.recorded("others"))
        needed = [*names_in(self.tools.text), *(_OF_THE_SERVICE.split() if is_in_use else ())]
        for name in self.recorded("variables"):
            if name not in needed:
                self.restore_variable(name)
        self.record.remove((self.name,))
        yield from self.described()

    def save(self, back: contextlib.ExitStack) -> None:
        editors = self.record, self.env, self.tools
        save(*editors)
        for editor in editors:
            back.callback(editor.restore)
