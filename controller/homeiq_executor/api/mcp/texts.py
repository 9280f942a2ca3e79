"""What a model is told about the two MCP tools."""

from homeiq_executor.settings import Settings

LANGUAGE = (
    "Write ordinary Python 3. Each run starts fresh, with no files, network, processes or threads, "
    "and nothing is kept for the next. Each key of `context` is a global. The result is the value "
    "that you assign to `_`, or else that of the last expression; it comes back as JSON, with "
    "whatever you print. Classes, dataclasses, generators and top-level `await` work. `eval`, "
    "`exec`, `open`, `globals`, `vars`, `dir` and introspection such as `__dict__` are refused. "
    "Call a tool with keyword arguments, as `tools['data.get_devices'].run()`, or as `import data` "
    "and then `await data.get_devices()`; `asyncio.gather` runs such calls together. A call that "
    "fails raises `ToolError`. Fetch, filter and summarise in one program, and return only the "
    "summary."
)

SEARCH_DESCRIPTION = (
    "Find the tools that code in execute_python can call, as Python signatures. Give a few words, "
    "such as 'device history', or none to list them all."
)


def execute_description(settings: Settings) -> str:
    return (
        f"Run Python in a sandbox. Find the tools that it can call with search_tools.\n\n"
        f"{LANGUAGE}\n\n"
        f"Imports: {', '.join(settings.allowed_imports)}.\n"
        f"Limits: {settings.max_code_bytes:d} bytes of code, {settings.execution_timeout:g} "
        f"seconds, {settings.max_memory_mb} MB, {settings.max_tool_calls} tool calls."
    )
