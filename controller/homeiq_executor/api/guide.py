"""What a model is told about the tools that it may call, in `/prompt` and over MCP."""

from collections.abc import Iterator, Mapping

from homeiq_executor.home.entry import HomeAssistantTool
from homeiq_executor.tools import signatures
from homeiq_executor.tools.spelling import python_names
from homeiq_executor.tools.tool import Tool

# The limit on the signatures of tools other than Home Assistant's. Above it, the model is told to
# search for them instead.
_MAX_SIGNATURES_CHARS = 3_000
_MAX_NAMESPACES = 30


async def guide(run_zone: str, tools: Mapping[str, Tool], instructions: str, *, finder: str) -> str:
    """Describe the tools. `finder` names where a model can look up those that are not shown."""
    houses: dict[str, dict[str, HomeAssistantTool]] = {}
    others: dict[str, Tool] = {}
    for name, tool in tools.items():
        if isinstance(tool, HomeAssistantTool):
            houses.setdefault(name.rpartition(".")[0], {})[name] = tool
        else:
            others[name] = tool
    parts = [_calling(tools) if tools else "There are no tools to call."]
    for namespace, own in houses.items():
        zone = await next(iter(own.values())).time_zone()
        parts += [_about_a_house(namespace, zone, run_zone), "\n".join(_brief(own))]
    if others:
        parts.append(_signatures(others, finder))
    if not houses:
        parts[0] += f" The time zone is {run_zone}."
    if instructions:
        parts.append(f"The owner's instructions:\n{instructions}")
    return "\n\n".join(parts)


def _calling(tools: Mapping[str, Tool]) -> str:
    """Explain how to call a tool. The example is a read with the fewest required arguments."""
    name = min(
        tools, key=lambda one: (tools[one].effect, len(tools[one].input.get("required", ())))
    )
    spelt = python_names(tools[name].input)
    given = ", ".join(f"{spelt.get(key, key)}=..." for key in tools[name].input.get("required", ()))
    return (
        f"Call a tool as `import {name.partition('.')[0]}` and then `await {name}({given})`, or as "
        f"`tools['{name}'].run({given})`. Await every call; `asyncio.gather` runs calls together. "
        "One that fails raises `ToolError`. Fetch, filter and summarise in one program, and return "
        "only the summary."
    )


def _about_a_house(namespace: str, zone: str | None, run_zone: str) -> str:
    where = f"The house's time zone is {zone}" if zone else "overview() gives the house's time zone"
    if zone and zone != run_zone:
        where += f", but a bare datetime.now() is in {run_zone}: give it the zone"
    return (
        f"`{namespace}` is Home Assistant. {where}. start and end take a datetime, a date or ISO "
        "text, in the house's time unless they have an offset. end defaults to now and is left out "
        "of the range: all of March is '2026-03-01' to '2026-04-01'. Rows come as a list of dicts, "
        "ready for pd.DataFrame. Their times are ISO text with the house's offset: parse them with "
        "pd.to_datetime(column, utc=True).dt.tz_convert(zone). Find ids with entities(); do not "
        "guess them. A note names what an answer lacks, such as an id with no rows in "
        "the range: pass it on if it matters."
    )


def _brief(tools: Mapping[str, Tool]) -> Iterator[str]:
    """Yield one line for each tool. Type hints are left out: they would double the length."""
    for name, tool in tools.items():
        parameters = [
            key if key in tool.input["required"] else f"{key}={tool.defaults.get(key)!r}"
            for key in tool.parameters
        ]
        parameters += ["**data"] if tool.input["additionalProperties"] is not False else []
        asks = " Risky calls wait for the owner; if denied, do not ask again." if tool.asks else ""
        yield f"{name}({', '.join(parameters).replace('=None', '=')}): {tool.description}{asks}"


def _signatures(tools: Mapping[str, Tool], finder: str) -> str:
    if len(text := signatures.search(tools, "")) <= _MAX_SIGNATURES_CHARS:
        return text
    namespaces = list(dict.fromkeys(name.partition(".")[0] for name in tools))
    shown = ", ".join(f"`{name}`" for name in namespaces[:_MAX_NAMESPACES])
    more = " and others" if len(namespaces) > _MAX_NAMESPACES else ""
    return f"There are {len(tools)} tools in {shown}{more}. {finder} gives their signatures."
