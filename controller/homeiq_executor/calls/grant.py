"""The tools that one run may call."""

import difflib
from collections.abc import Sequence
from typing import Any

from homeiq_executor.calls.broker import Broker, reaches
from homeiq_executor.tools.callers import Caller, covers
from homeiq_executor.tools.failures import CallRefused
from homeiq_executor.tools.tool import Tool


class Grant:
    def __init__(
        self, broker: Broker, caller: Caller, requested: Sequence[str] | None, program: str | None
    ) -> None:
        """For a saved `program`, `requested` is what its owner approved, whoever the caller is."""
        self._broker = broker
        self._declared = broker.tools  # As the run began. A reload replaces the broker's.
        self._caller = caller
        self._program = program
        self.redactor = broker.catalogue.redactor
        requested = ["*"] if requested is None else requested
        # What the token may call
        self.tools = broker.granted(Caller("", tuple(requested)) if program else caller)
        # The names of those that this run asked for
        self._requested = {
            name for name, tool in self.tools.items() if reaches(requested, name, tool)
        }
        # What it may import. A tool that was not requested is refused at the call, with the remedy.
        modules = {name.partition(".")[0] for name in self.tools}
        self.modules = sorted(modules) if requested else []

    @property
    def offer(self) -> dict[str, Any]:
        """What the guest is told. It needs a granted tool's parameters even to be refused."""
        return {
            name: tool.offer() | {"allowed": name in self._requested}
            for name, tool in self.tools.items()
        }

    def is_declared(self, name: str) -> bool:
        return name in self._declared

    def takes_bytes_as(self, name: str) -> str | None:
        """The argument that is a command's standard input or a picture, if this tool has one."""
        tool = self.tools.get(name)
        offer = tool.offer() if tool else {}
        argument = offer.get("stdin") or offer.get("picture")
        return argument if isinstance(argument, str) else None

    def require(self, name: str) -> Tool:
        """Return the tool, or raise `CallRefused` with what would grant it."""
        if not self._declared:
            raise CallRefused("Tools are switched off on this service")
        if name in self._requested:
            if reason := self.why_revoked(name):
                raise CallRefused(reason)
            return self.tools[name]
        if name not in self.tools:  # Do not tell this caller whether the tool exists.
            holder = (
                "was approved with this program" if self._program else "is granted to this token"
            )
            near = difflib.get_close_matches(name, self._requested, 1, cutoff=0.6)
            raise CallRefused(f"no such tool {holder}{{}}", f"; is it {near[0]}?" if near else "")
        if self.tools[name].effect == "write":
            raise CallRefused(
                "it is a write tool, so the request's `tools` must list its exact name "
                "(in a terminal, --tool; over MCP, the token's grant)"
            )
        raise CallRefused("the request's `tools` leaves it out")

    def why_revoked(self, name: str) -> str | None:
        """The reason, if a reload has taken away the right to call this tool.

        A run keeps the reads that it began with. For other calls the current file counts.
        """
        caller = self._broker.current(self._caller)
        if caller is None or caller.name != self._caller.name:
            return "a reload of the tools file has removed this run's token"
        then, now = self.tools.get(name), self._broker.tools.get(name)
        if not any(tool and (tool.effect == "write" or tool.asks) for tool in (then, now)):
            return None
        if now is not then and now != then:
            return f"a reload of the tools file has {'changed' if now else 'removed'} this tool"
        if self._program:
            granted = covers(caller.programs, self._program)
        elif name in self._caller.grants:  # Over MCP, only an exact name grants a write.
            granted = name in caller.grants
        else:
            granted = covers(caller.grants, name)
        return None if granted else "a reload of the tools file has taken away the grant"
