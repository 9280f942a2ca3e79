"""The MCP tools and their arguments. This imports the SDK.

The schemas are written out, since Home Assistant cannot take the anyOf and $ref that pydantic
writes. Each optional argument is also `nullable`, which is all that smolagents reads.
"""

from typing import Any

from mcp import types

from homeiq_executor.api import guide
from homeiq_executor.api.mcp.exchange import Exchange
from homeiq_executor.api.mcp.messages import EXECUTE
from homeiq_executor.settings import Settings

SEARCH, RUN, PROPOSE = "search_tools", "run_program", "propose_program"

_PURPOSE = {"type": "string", "description": "One line on what the person asked, for the owner"}
_DRY_RUN = {
    "type": "boolean",
    "description": "True to try it out: reads are real, and writes are listed but not made",
}
_PROPOSING = """\
Save code as a program. With `when` it runs by itself, as for "tell me when..." or "every Monday". \
Without `when` it runs only by run_program. The owner approves it once. Try the code first with \
execute_python and dry_run, giving `trigger` and `state` in the context.
`when` takes Home Assistant's triggers, without templates. Test conditions in the code.
{"trigger":"time","at":"07:00","weekday":["mon"]}
{"trigger":"time_pattern","minutes":"/15"}
{"trigger":"sun","event":"sunset","offset":"-00:15"}
{"trigger":"state","entity_id":"binary_sensor.x","from":"off","to":"on","for":{"minutes":10}}
{"trigger":"numeric_state","entity_id":"sensor.x","below":5,"for":{"minutes":3}}
{"trigger":"zone","entity_id":"person.x","zone":"zone.home","event":"leave"}
{"trigger":"calendar","entity_id":"calendar.x","event":"start"}
{"trigger":"wake"}: code may call wake(datetime or timedelta) for one more run then. It replaces \
an earlier wake, and wake(None) cancels. Use it to wait; never sleep. execute_python has no wake.
Without `from`, a state trigger also fires when a device comes back from "unavailable".
The global `trigger` is None in a run by hand, or else a dict with kind (such as "wake"), time, \
any `id` that you gave, and for an entity: entity_id, from_state and to_state, as in \
trigger["to_state"]["state"].
The global `state` is a dict of plain JSON, up to 64 KiB, that is kept between runs; give no other \
variable that name. Each argument is a global; give an optional one a `default`.
Nobody sees a triggered run's result: tell the person with the house's notify tool, which takes a \
chart as image=. A write that needs approval asks at each run, unless its entity is in `allow`."""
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


def names(exchange: Exchange) -> list[str]:
    return [EXECUTE, SEARCH, RUN, PROPOSE] if exchange.programs else [EXECUTE, SEARCH]


async def tools(exchange: Exchange) -> list[types.Tool]:
    texts = await exchange.texts()
    searching = (
        "Find the tools that code in execute_python can call, as Python signatures. Give a few "
        "words, such as 'device history', or none to list them all."
    )
    # Some clients never show a server's instructions, and every client shows this description.
    with_owners = f"{searching}\n\n{texts.owners}".strip()
    search = types.Tool(
        name=SEARCH,
        description=with_owners if len(with_owners) <= guide.MAX_CHARS else searching,
        input_schema=_schema({}, {"query": _text("A few words; leave it out to list everything")}),
        annotations=types.ToolAnnotations(read_only_hint=True),
    )
    return [
        _execute(exchange.settings, texts.description),
        search,
        *(_for_programs() if exchange.programs else ()),
    ]


def _for_programs() -> list[types.Tool]:
    arguments = {"type": "object", "description": "As its signature names them"}
    run = types.Tool(
        name=RUN,
        description=(
            "Run a saved program that the owner has approved. search_tools lists them with their "
            "signatures. Prefer a saved program to new code where one answers the question."
        ),
        input_schema=_schema(
            {"name": _text("The program's name")},
            {"arguments": arguments, "purpose": _PURPOSE, "dry_run": _DRY_RUN},
        ),
    )
    propose = types.Tool(
        name=PROPOSE,
        description=_PROPOSING,
        input_schema=_schema(
            {
                "name": _text("Such as weekly_energy: a-z, 0-9 and _"),
                "code": _text("Python source, as for execute_python"),
                "description": _text("What it does, for the owner"),
            },
            {
                "input": {"type": "object", "description": "JSON Schema of its arguments"},
                "tools": {
                    "type": "array",
                    "items": {"type": "string"},
                    "description": "The exact name of every tool that it calls",
                },
                "when": {"type": "array", "items": {"type": "object"}, "description": "Triggers"},
                "allow": {
                    "type": "array",
                    "items": {"type": "string"},
                    "description": "Exact entities, or actions, that it may use without asking",
                },
                "sensor": {
                    "type": "object",
                    "description": "For a number or a time: unit, device_class, state_class",
                },
            },
        ),
    )
    return [run, propose]


def _execute(settings: Settings, description: str) -> types.Tool:
    optional: dict[str, Any] = {
        "context": {"type": "object", "description": "Data; each key is a global"},
        "purpose": _PURPOSE,
        "dry_run": _DRY_RUN,
    }
    code = "Python source."
    if settings.folder_mib:
        optional["files"] = _FILES
        if settings.state_dir and settings.keep_runs_days and settings.run_history:
            optional["files_from"] = _text("An earlier run_id, to start with that run's files")
            code += (
                " Each file and chart comes back with a `url`, which opens without a login for a "
                "day. You can give it to the person."
            )
    schema = _schema({"code": _text(code)}, optional)
    return types.Tool(name=EXECUTE, description=description, input_schema=schema)


def _text(description: str) -> dict[str, str]:
    return {"type": "string", "description": description}


def _schema(required: dict[str, Any], optional: dict[str, Any]) -> dict[str, Any]:
    nullable = {name: rule | {"nullable": True} for name, rule in optional.items()}
    schema = {"type": "object", "properties": required | nullable}
    return schema | {"required": list(required)} if required else schema
