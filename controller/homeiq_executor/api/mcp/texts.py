"""What a model is told about the two MCP tools."""

from collections.abc import Collection

from homeiq_executor import prompt
from homeiq_executor.settings import Settings

SEARCH_DESCRIPTION = (
    "Find the tools that code in execute_python can call, as Python signatures. Give a few words, "
    "such as 'device history', or none to list them all."
)


def execute_description(settings: Settings, imports: Collection[str]) -> str:
    return (
        f"Run Python in a sandbox. Find the tools that it can call with search_tools.\n\n"
        f"{prompt.paragraph(imports)}\n\n"
        f"Imports: {', '.join(imports)}.\n"
        f"Limits: {settings.max_code_bytes:d} bytes of code, {settings.execution_timeout:g} "
        f"seconds, {settings.max_memory_mb} MB, {settings.max_tool_calls} tool calls."
    )
