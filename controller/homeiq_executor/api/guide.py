"""What a model is told about the language and its tools, in `/prompt` and over MCP."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from executor_guest.policy.imports import Imports, Level
from homeiq_executor.execution.executor import Executor
from homeiq_executor.home.operations import OPERATIONS
from homeiq_executor.settings import Settings
from homeiq_executor.tools import signatures
from homeiq_executor.tools.spelling import python_names
from homeiq_executor.tools.tool import Tool

MAX_CHARS = 2048  # Claude Code cuts a tool's description, and a server's instructions, here.
# The limit on the signatures of tools other than Home Assistant's. Above it, the model is told to
# search for them instead.
_MAX_SIGNATURES_CHARS, _MAX_SIGNATURES_CHARS_OVER_MCP = 3_000, 1_200
_MAX_NAMESPACES = 30
_HEADING = "Run Python in a sandbox."
_MORE = "search_tools gives each tool in full, and with no query the rest of this text."
_DETAILS = (
    "All of March is '2026-03-01' to '2026-04-01'. A time without an offset is the house's. Rows "
    "suit pd.DataFrame. Their times are ISO text with the house's offset: parse them with "
    "pd.to_datetime(column, utc=True).dt.tz_convert(zone). A risky call waits for the owner; if it "
    "is denied, do not ask again."
)
_START = (
    "Write ordinary Python 3. Each run starts fresh, with no network, processes or threads, and "
    "nothing is kept for the next. Each key of `context` is a global. The result is the value that "
    "you assign to `_`, or else that of the last expression; it comes back as JSON, with whatever "
    "you print."
)
_FILES = (
    "The files that were sent are in the current folder{}. Each file that you write there comes "
    "back."
)
_FILES_AT = {
    Level.STRICT: "There are no files, and `open` is refused.",
    Level.DEFAULT: _FILES.format(": use `open` and `pathlib`, not `os`"),
    Level.FULL: _FILES.format(""),
}
_FIGURES = "A figure that you show or leave open comes back as a PNG."
_GUARDED = (
    "Classes, dataclasses, generators and top-level `await` work. `eval`, `exec`, `globals`, "
    "`vars`, `dir` and introspection such as `__dict__` are refused."
)
_FULL = (
    "The whole standard library is there, with `os` and `unittest`, and top-level `await` works. "
    "`eval`, `exec` and `compile` are refused."
)


class McpTexts(NamedTuple):
    description: str  # Of execute_python: what matters most
    instructions: str  # Of the server: as much of `rest` as fits
    rest: list[str]  # The paragraphs that the description had no room for
    owners: str  # The owner's instructions, if they are among those


async def whole(executor: Executor, tools: Mapping[str, Tool]) -> str:
    """Everything, for a caller that writes its own prompt."""
    houses, others = _sorted(tools)
    parts = [language(executor.imports), await _calling(executor, tools, houses)]
    for namespace, own in houses.items():
        about = await _about_a_house(executor, namespace, own)
        parts += [f"{about} {_DETAILS}", "\n".join(_lines(own, brief=False))]
    parts += [_signatures(others, "GET /tools", _MAX_SIGNATURES_CHARS), _owners(executor)]
    return "\n\n".join(filter(None, parts))


async def for_mcp(executor: Executor, tools: Mapping[str, Tool], limits: Settings) -> McpTexts:
    """The same in paragraphs, most important first, shared out so that no client cuts any."""
    houses, others = _sorted(tools)
    parts = [await _calling(executor, tools, houses)]
    for namespace, own in houses.items():
        parts += [
            await _about_a_house(executor, namespace, own),
            "\n".join(_lines(own, brief=True)),
        ]
    parts += [
        f"Limits: {limits.max_code_bytes:d} bytes of code, {limits.execution_timeout:g} seconds, "
        f"{limits.max_memory_mb} MB, {limits.max_tool_calls} tool calls.",
        owners := _owners(executor),
        _signatures(others, "search_tools", _MAX_SIGNATURES_CHARS_OVER_MCP),
        language(executor.imports),
        _DETAILS if houses else "",
        f"Imports: {Imports(executor.imports).listing()}.",
    ]
    first, rest = _fitting(parts, MAX_CHARS - len(f"{_HEADING}\n\n{_MORE}"))
    description = "\n\n".join([_HEADING, *first, _MORE] if rest else [_HEADING, *first])
    return McpTexts(
        description,
        "\n\n".join(_fitting(rest, MAX_CHARS)[0]),
        rest,
        owners if owners in rest else "",
    )


def language(modules: Collection[str]) -> str:
    """Describe the language of a service whose code can import `modules`. It names no tool."""
    imports = Imports(modules)
    sentences = [_START, _FILES_AT[imports.level]]
    if packages := sorted(filter(imports.is_package, modules), key=str.lower):
        sentences.append(f"You can import {', '.join(packages)}.")
    if "pandas" in modules:
        sentences.append("Arrays and data frames can be returned as they are.")
    if "matplotlib" in modules:
        sentences.append(_FIGURES)
    return " ".join([*sentences, _FULL if imports.level is Level.FULL else _GUARDED])


def _fitting(paragraphs: list[str], room: int) -> tuple[list[str], list[str]]:
    """Take each paragraph that still fits, in order. Returns those, and the others."""
    taken, left = [], []
    for paragraph in filter(None, paragraphs):
        if len(paragraph) + 2 <= room:
            taken.append(paragraph)
            room -= len(paragraph) + 2
        else:
            left.append(paragraph)
    return taken, left


def _sorted(tools: Mapping[str, Tool]) -> tuple[dict[str, dict[str, Tool]], dict[str, Tool]]:
    """Each house's tools by its namespace, and all other tools."""
    houses: dict[str, dict[str, Tool]] = {}
    others: dict[str, Tool] = {}
    for name, tool in tools.items():
        if tool.kind == "home_assistant":
            houses.setdefault(name.rpartition(".")[0], {})[name] = tool
        else:
            others[name] = tool
    return houses, others


async def _calling(
    executor: Executor, tools: Mapping[str, Tool], houses: Mapping[str, object]
) -> str:
    """Explain how to call a tool. The example is a read with the fewest required arguments."""
    zone = "" if houses else f" The time zone is {await executor.time_zone()}."
    if not tools:
        return f"There are no tools to call.{zone}"
    name = min(
        tools, key=lambda one: (tools[one].effect, len(tools[one].input.get("required", ())))
    )
    spelt = python_names(tools[name].input)
    given = ", ".join(f"{spelt.get(key, key)}=..." for key in tools[name].input.get("required", ()))
    return (
        f"Call a tool as `import {name.partition('.')[0]}` and then `await {name}({given})`. One "
        "that fails raises `ToolError`. Fetch and summarise in one program: its last expression is "
        f"the result.{zone}"
    )


async def _about_a_house(executor: Executor, namespace: str, tools: Mapping[str, Tool]) -> str:
    zone, run_zone = await next(iter(tools.values())).time_zone(), await executor.time_zone()
    where = f"Its time zone is {zone}" if zone else "overview() gives the house's time zone"
    if zone and zone != run_zone:
        where += f", but a bare datetime.now() is in {run_zone}"
    return (
        f"`{namespace}` is Home Assistant. {where}. start and end take a datetime, a date or ISO "
        "text; end is excluded, and defaults to now. Find ids with entities(); never guess. None "
        "means unknown, not 0. Tell the person of `notes`, and of what is not `complete` or "
        "`confirmed`."
    )


def _lines(tools: Mapping[str, Tool], *, brief: bool) -> Iterator[str]:
    """Yield one line for each tool. Type hints are left out: they would double the length."""
    for name, tool in tools.items():
        parameters = [
            key if key in tool.input["required"] else f"{key}={tool.defaults.get(key)!r}"
            for key in tool.parameters
        ]
        parameters += ["**data"] if tool.input["additionalProperties"] is not False else []
        about = OPERATIONS[name.rpartition(".")[2]].brief if brief else tool.description
        yield f"{name}({', '.join(parameters).replace('=None', '=')}){about and ': '}{about}"


def _signatures(tools: Mapping[str, Tool], finder: str, most: int) -> str:
    if not tools:
        return ""
    if len(text := signatures.search(tools, "")) <= most:
        return text
    namespaces = list(dict.fromkeys(name.partition(".")[0] for name in tools))
    shown = ", ".join(f"`{name}`" for name in namespaces[:_MAX_NAMESPACES])
    more = " and others" if len(namespaces) > _MAX_NAMESPACES else ""
    return f"There are {len(tools)} tools in {shown}{more}. {finder} gives their signatures."


def _owners(executor: Executor) -> str:
    instructions = executor.broker.catalogue.instructions
    return instructions and f"The owner's instructions:\n{instructions}"
