"""An LLM API for conversation agents. Its tools, prompt and rule for writes are those of /mcp."""

from typing import Any

import probatio
from homeassistant.core import HomeAssistant
from homeassistant.helpers import area_registry as ar
from homeassistant.helpers import device_registry as dr
from homeassistant.helpers import floor_registry as fr
from homeassistant.helpers import llm

from .api import ANSWER_SECONDS, RUN_SECONDS, ExecutorError, loads
from .const import DOMAIN
from .coordinator import Coordinator
from .results import ASSIST, Chart

_PICTURES_PROMPT = (
    "You cannot see pictures. To show one to the person, put its `address` in a Markdown image."
)
_HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": DOMAIN, "version": "1"},
}


class ExecutorApi(llm.API):
    def __init__(self, coordinator: Coordinator) -> None:
        super().__init__(hass=coordinator.hass, id=DOMAIN, name=coordinator.config_entry.title)
        self._coordinator = coordinator

    async def async_get_api_instance(self, llm_context: llm.LLMContext) -> llm.APIInstance:
        try:
            listed = (await _mcp(self._coordinator, "tools/list", {}, ANSWER_SECONDS))["tools"]
            server = await _mcp(self._coordinator, "initialize", _HELLO, ANSWER_SECONDS)
        except ExecutorError as error:  # Raising would stop the agent's other APIs as well.
            return llm.APIInstance(self, f"Python cannot be run now. {error}", llm_context, [])
        # Some agents cut a long description, so all but its first paragraph goes in the prompt.
        prompt: list[str] = []
        tools: list[llm.Tool] = []
        for tool in listed:
            summary, _, rest = tool["description"].partition("\n\n")
            tools.append(_Tool(self._coordinator, tool, summary))
            if rest:
                prompt.append(f"About {tool['name']}:\n{rest}")
        # The room comes last, so that a model's cache of the rest serves every speaker.
        room = _room_prompt(self.hass, llm_context.device_id)
        prompt += filter(None, [server.get("instructions"), _PICTURES_PROMPT, room])
        return llm.APIInstance(self, "\n\n".join(prompt), llm_context, tools)


class _Tool(llm.Tool):
    integration = DOMAIN

    def __init__(self, coordinator: Coordinator, listed: dict[str, Any], summary: str) -> None:
        self._coordinator = coordinator
        self.name, self.description = listed["name"], summary
        self.parameters = probatio.from_openapi(listed["inputSchema"])
        if listed.get("annotations", {}).get("readOnlyHint"):
            self.annotations = llm.ToolAnnotations(read_only=True, destructive=False)

    async def async_call(
        self, hass: HomeAssistant, tool_input: llm.ToolInput, llm_context: llm.LLMContext
    ) -> llm.ToolResult:
        arguments = {name: _unwrapped(value) for name, value in tool_input.tool_args.items()}
        program = arguments.get("name") if self.name == "run_program" else ""
        with self._coordinator.awaiting_reply(str(program)):
            return await self._call(hass, arguments)

    async def _call(self, hass: HomeAssistant, arguments: dict[str, Any]) -> llm.ToolResult:
        call = {"name": self.name, "arguments": arguments}
        result = await _mcp(self._coordinator, "tools/call", call, RUN_SECONDS)
        first, *blocks = result["content"]
        failed = bool(result.get("isError"))
        # Without a run's id, the text is a search result or the reason why nothing ran.
        if "run_id" not in result.get("_meta", {}):
            return llm.ToolResult({"error" if failed else "text": first["text"]}, failed)
        reply = loads(first["text"])
        chart = _add_files(reply, blocks)
        if reply.get("program") and not reply.get("dry_run"):
            await self._coordinator.keep_reply(reply["program"], reply | result["_meta"], chart)
        if chart:
            self._coordinator.results.add_chart(ASSIST, chart)
            await self._coordinator.publish()
            if state := hass.states.get(self._coordinator.image_entity(ASSIST) or ""):
                # The timestamp keeps a browser from showing the previous chart from its cache.
                time = f"&time={state.last_updated_timestamp}"
                reply["picture"] = {"address": state.attributes["entity_picture"] + time}
        return llm.ToolResult(reply, failed)


def _room_prompt(hass: HomeAssistant, device_id: str | None) -> str | None:
    """Name the area of the device that the person speaks to, if it has one."""
    device = dr.async_get(hass).async_get(device_id) if device_id else None
    area_id = dr.async_get_effective_area_id(hass, device) if device else None
    if not (area := ar.async_get(hass).async_get_area(area_id or "")):
        return None
    floor = fr.async_get(hass).async_get_floor(area.floor_id or "")
    place = f'"{area.name}"' + (f', on the floor "{floor.name}"' if floor else "")
    return (
        f'The person is speaking in the area {place}. "Here", "this room" and a request that names '
        "no place mean that area."
    )


async def _mcp(coordinator: Coordinator, method: str, params: object, seconds: float) -> Any:
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    answer = await coordinator.run("/mcp", message, seconds)
    if "error" in answer:
        raise ExecutorError("refused", answer["error"]["message"])
    return answer["result"]


def _unwrapped(value: Any) -> Any:
    """Gemini's agent passes a free-form object as {"json": text}. The service reads such text."""
    match value:
        case {"json": str(text), **others} if not others:
            return text
    return value


def _add_files(reply: dict[str, Any], blocks: list[dict[str, Any]]) -> Chart | None:
    """Put the text files' contents in the reply, and give the first picture."""
    chart = None
    shown = [file for file in reply.get("files", []) if "not_shown" not in file]
    for file, block in zip(shown, blocks, strict=True):
        if block["type"] == "resource":
            file["text"] = block["resource"]["text"]
        elif chart is None:
            chart = Chart(media_type=block["mimeType"], content=block["data"])
    return chart
