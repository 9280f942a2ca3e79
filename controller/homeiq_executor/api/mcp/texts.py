"""What a model is told about the MCP tools."""

from collections.abc import Collection, Mapping

from homeiq_executor import prompt
from homeiq_executor.api.guide import guide
from homeiq_executor.settings import Settings
from homeiq_executor.tools.tool import Tool

SEARCH_DESCRIPTION = (
    "Find the tools that code in execute_python can call, as Python signatures. Give a few words, "
    "such as 'device history', or none to list them all."
)


async def describe_execute(
    settings: Settings,
    imports: Collection[str],
    tools: Mapping[str, Tool],
    instructions: str,
    zone: str,
) -> str:
    return (
        f"Run Python in a sandbox.\n\n{prompt.paragraph(imports)}\n\n"
        f"Imports: {prompt.modules(imports)}.\n"
        f"Limits: {settings.max_code_bytes:d} bytes of code, {settings.execution_timeout:g} "
        f"seconds, {settings.max_memory_mb} MB, {settings.max_tool_calls} tool calls.\n\n"
        f"{await guide(zone, tools, instructions, finder='search_tools')}"
    )
