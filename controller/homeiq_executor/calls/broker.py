"""Holds the current tools file, and says what it grants to whom."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from homeiq_executor.tools.callers import Caller, covers
from homeiq_executor.tools.redaction import Redactor
from homeiq_executor.tools.tool import Tool


@dataclass(frozen=True, repr=False)
class Catalogue:
    """The contents of the tools file, as loaded at start-up or by a reload."""

    tools: Mapping[str, Tool]
    callers: Mapping[str, Caller]  # By token
    redactor: Redactor
    instructions: str = ""  # The owner's own text for the model


@dataclass(repr=False)
class Broker:
    catalogue: Catalogue  # A reload replaces it.

    @property
    def tools(self) -> Mapping[str, Tool]:
        return self.catalogue.tools

    def current(self, caller: Caller) -> Caller | None:
        """The caller as the tools file has it now, or None if a reload has removed its token."""
        return self.catalogue.callers.get(caller.token) if caller.token else caller

    def granted(self, caller: Caller) -> dict[str, Tool]:
        return {name: tool for name, tool in self.tools.items() if covers(caller.grants, name)}

    def for_a_model(self, caller: Caller) -> dict[str, Tool]:
        """Return the tools for a request that a model writes, where the grants replace `tools`."""
        return {
            name: tool for name, tool in self.tools.items() if reaches(caller.grants, name, tool)
        }


def reaches(requested: Sequence[str], name: str, tool: Tool) -> bool:
    """A glob reaches only tools that read. A tool that writes must be named exactly."""
    return name in requested if tool.effect == "write" else covers(requested, name)
