"""The actions `run_program` and `execute`. Their data reaches the code as JSON, never as source."""

from typing import Any

import probatio
from homeassistant.core import HomeAssistant, ServiceCall, ServiceResponse, SupportsResponse
from homeassistant.helpers import config_validation as cv
from homeassistant.helpers import service

from .api import DOMAIN, ExecutorError
from .coordinator import Chart, Coordinator, text_of

# Not SVG: it can hold a script, and the image proxy would serve it from Home Assistant's origin.
_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_SHARED: dict[Any, Any] = {
    probatio.Optional("purpose"): cv.string,
    probatio.Optional("dry_run", default=False): cv.boolean,
}
_RUN_PROGRAM = {
    probatio.Required("name"): probatio.All(
        cv.string, probatio.Strip, cv.matches_regex(r"[a-z][a-z0-9_]*\Z")
    ),
    probatio.Optional("arguments", default=dict): dict,
}
_EXECUTE = {
    probatio.Required("code"): cv.string,
    probatio.Optional("context"): dict,
    probatio.Optional("tools"): probatio.All(cv.ensure_list, [cv.string]),
}


def register_actions(hass: HomeAssistant) -> None:
    responds = SupportsResponse.OPTIONAL
    hass.services.async_register(
        DOMAIN, "run_program", _run_program, probatio.Schema(_RUN_PROGRAM | _SHARED), responds
    )
    service.async_register_admin_service(
        hass, DOMAIN, "execute", _execute, probatio.Schema(_EXECUTE | _SHARED), responds
    )


def _coordinator(call: ServiceCall) -> Coordinator:
    coordinator: Coordinator = service.async_get_config_entry(call.hass, DOMAIN, None).runtime_data
    return coordinator


async def _run_program(call: ServiceCall) -> ServiceResponse:
    coordinator, body = _coordinator(call), dict(call.data)
    name = body.pop("name")
    reply = await coordinator.run(f"/programs/{name}/run", body)
    if body["dry_run"]:
        return _response(reply)
    charts = [
        Chart(media_type=file["media_type"], content=file["content"])
        for file in reply["files"]
        if file["media_type"] in _PICTURES
    ]
    await coordinator.keep(name, reply, charts[0] if charts else None)
    return _response(reply, coordinator.image_entity(name) if charts else None)


async def _execute(call: ServiceCall) -> ServiceResponse:
    # Choose the route by `dry_run`. An older service would ignore the field and write for real,
    # whereas it answers the unknown route with 404.
    path = "/dry-run" if call.data["dry_run"] else "/execute"
    return _response(await _coordinator(call).run(path, dict(call.data)))


def _response(reply: dict[str, Any], image_entity: str | None = None) -> dict[str, Any]:
    """Return the reply without the files' contents, which an automation's trace would store.

    Raises `ExecutorError` if the run failed.
    """
    if not reply["success"]:
        traceback = reply["traceback"] or ""
        cause = traceback if reply["error"] in traceback else f"{traceback}{reply['error']}"
        raise ExecutorError("run_failed", cause.strip())
    for file in reply["files"]:
        del file["content"]
    image = image_entity and f"/api/image_proxy/{image_entity}"
    return {**reply, "text": text_of(reply), "image": image}
