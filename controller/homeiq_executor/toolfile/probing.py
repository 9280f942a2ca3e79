"""`tools check --connect`: tries each tool's upstream, and changes nothing there."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

from homeiq_executor.home.entry import HomeAssistantTool
from homeiq_executor.settings import Settings
from homeiq_executor.toolfile.reading import ToolsFile
from homeiq_executor.tools.call_context import CallContext
from homeiq_executor.tools.failures import ToolFailure
from homeiq_executor.tools.redaction import Redactor
from homeiq_executor.tools.tool import Tool

_AT_ONCE = 8
_MOST_SECONDS = 20
_MAX_CHARS = 300


class Probe(NamedTuple):
    tool: str
    works: bool
    finding: str  # One line, without secrets
    zone: str | None  # The time zone of the house that answered
    unasked: Sequence[str] = ()  # The house's switches and covers that need no approval


async def _no_sandbox(*_arguments: object) -> NoReturn:
    raise AssertionError("a probe runs no code")


async def probe_all(file: ToolsFile, settings: Settings) -> list[Probe]:
    context = CallContext(settings.max_tool_result_bytes, _no_sandbox, _no_sandbox)
    redactor = Redactor(file.secrets)
    slots = asyncio.Semaphore(_AT_ONCE)

    async def probe(name: str, tool: Tool) -> Probe:
        seconds = min(tool.timeout, _MOST_SECONDS)
        await tool.load()
        unasked = []
        try:
            async with slots, asyncio.timeout(seconds):
                works, finding = True, await tool.probe(context)
                if isinstance(tool, HomeAssistantTool) and tool.operation == "call_service":
                    unasked = await tool.unasked()
        except TimeoutError:
            works, finding = False, f"no answer came within {seconds:g} seconds"
        except ToolFailure as failure:
            works, finding = False, str(failure)
        # The text comes from the upstream and goes to a terminal, so remove control characters.
        shown = (c if c.isprintable() else " " for c in redactor.text(finding)[:_MAX_CHARS])
        zone = tool.known_zone if works and isinstance(tool, HomeAssistantTool) else None
        return Probe(name, works, " ".join("".join(shown).split()), zone, unasked)

    probes = await asyncio.gather(*(probe(name, tool) for name, tool in file.tools.items()))
    await asyncio.gather(*(tool.close() for tool in file.tools.values()))
    return probes


def warnings(probes: list[Probe], settings: Settings) -> list[str]:
    ours = settings.execution_timezone
    return [
        f"the house is in {zone}, and datetime.now() in {ours}; set EXECUTION_TIMEZONE={zone}"
        for zone in sorted({probe.zone for probe in probes if ours and probe.zone} - {ours})
    ]
