"""The MCP tools and their arguments. This imports the SDK.

The schemas are written out, since Home Assistant cannot take the anyOf and $ref that pydantic
writes. Each optional argument is also `nullable`, which is all that smolagents reads.
"""

from typing import Any

from mcp import types

from homeiq_executor.api.mcp import texts
from homeiq_executor.api.mcp.exchange import Exchange
from homeiq_executor.api.mcp.messages import EXECUTE

SEARCH = "search_tools"

_PURPOSE = {"type": "string", "description": "One line on what the person asked, for the owner"}
_DRY_RUN = {
    "type": "boolean",
    "description": "True to try it out: reads are real, and writes are listed but not made",
}
_FILES = {
    "type": "array",
    "description": "Files for the working folder, each with either text or content",
    "items": {
        "type": "object",
        "required": ["name"],
        "properties": {
            "name": {"type": "string"},
            "text": {"type": "string"},
            "content": {"type": "string", "description": "Base64"},
        },
    },
}


def names(_exchange: Exchange) -> list[str]:
    return [EXECUTE, SEARCH]


def tools(exchange: Exchange) -> list[types.Tool]:
    search = types.Tool(
        name=SEARCH,
        description=texts.SEARCH_DESCRIPTION,
        input_schema=_schema({}, {"query": _text("A few words; leave it out to list everything")}),
        annotations=types.ToolAnnotations(read_only_hint=True),
    )
    return [_execute(exchange), search]


def _execute(exchange: Exchange) -> types.Tool:
    settings = exchange.settings
    optional: dict[str, Any] = {
        "context": {"type": "object", "description": "Data; each key is a global"},
        "purpose": _PURPOSE,
        "dry_run": _DRY_RUN,
    }
    description = texts.execute_description(settings, exchange.imports)
    if settings.folder_mib:
        optional["files"] = _FILES
        if settings.state_dir and settings.keep_runs_days and settings.run_history:
            optional["files_from"] = _text("An earlier run_id, to start with that run's files")
            description += (
                "\nEach file and chart comes back with a `url`, which opens without a login for a "
                "day. You can give it to the person."
            )
    schema = _schema({"code": _text("Python source")}, optional)
    return types.Tool(name=EXECUTE, description=description, input_schema=schema)


def _text(description: str) -> dict[str, str]:
    return {"type": "string", "description": description}


def _schema(required: dict[str, Any], optional: dict[str, Any]) -> dict[str, Any]:
    nullable = {name: rule | {"nullable": True} for name, rule in optional.items()}
    schema = {"type": "object", "properties": required | nullable}
    return schema | {"required": list(required)} if required else schema
