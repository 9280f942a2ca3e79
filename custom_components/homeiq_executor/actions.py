"""The actions `run_program` and `execute`. Their data reaches the code as JSON, never as source."""

from pathlib import Path
from typing import Any

import probatio
from homeassistant.core import HomeAssistant, ServiceCall, ServiceResponse, SupportsResponse
from homeassistant.helpers import config_validation as cv
from homeassistant.helpers import service
from homeassistant.util.yaml import load_yaml_dict

from .api import BadRequest, ExecutorError
from .const import DOMAIN
from .coordinator import Coordinator
from .results import Chart, first_picture, text_of

_DESCRIPTIONS = Path(__file__).with_name("services.yaml")
_SHARED: dict[Any, Any] = {
    probatio.Optional("purpose"): cv.string,
    probatio.Optional("dry_run", default=False): cv.boolean,
}
_RUN_PROGRAM = {
    probatio.Required("name"): probatio.All(
        cv.string, probatio.Strip, cv.matches_regex(r"(button\.\w+|[a-z][a-z0-9_]*)\Z")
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


async def offer_programs(coordinator: Coordinator) -> None:
    """Keep the list in the form of `run_program` the same as the service's."""
    hass = coordinator.hass
    form = (await hass.async_add_executor_job(load_yaml_dict, _DESCRIPTIONS))["run_program"]
    choice = form["fields"]["name"]["selector"]["select"]

    def update() -> None:
        if (names := sorted(coordinator.data.programs)) != choice["options"]:
            choice["options"] = names
            service.async_set_service_schema(hass, DOMAIN, "run_program", form)
            register_actions(hass)  # An open page reads the form again only after a registration.

    service.async_set_service_schema(hass, DOMAIN, "run_program", form)
    coordinator.follow(update)


async def run_program(coordinator: Coordinator, name: str, body: dict[str, Any]) -> dict[str, Any]:
    """Run a program, and show the run in its entities. Raises `ExecutorError` if it fails."""
    path = f"/programs/{name}/run"
    if body.get("dry_run"):
        return _response(await coordinator.run(path, body))
    with coordinator.awaiting_reply(name):
        try:
            reply = await coordinator.run(path, body)
        except ExecutorError as error:
            if error.translation_key == "refused":
                await coordinator.keep_refusal(name, error.cause)
            raise
        file = first_picture(reply["files"])
        chart = Chart(media_type=file["media_type"], content=file["content"]) if file else None
        await coordinator.keep_reply(name, reply, chart)
    return _response(reply, coordinator.image_entity(name) if chart else None)


def _coordinator(call: ServiceCall) -> Coordinator:
    coordinator: Coordinator = service.async_get_config_entry(call.hass, DOMAIN, None).runtime_data
    return coordinator


async def _run_program(call: ServiceCall) -> ServiceResponse:
    coordinator, body = _coordinator(call), dict(call.data)
    name = body.pop("name")
    # A blueprint can offer a list of entities, but none of programs.
    if name.startswith("button."):
        if name not in (programs := coordinator.entities()):
            raise BadRequest("not_a_program", name)
        name = programs[name]
    return await run_program(coordinator, name, body)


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
    return {**reply, "text": text_of(reply["return_value"], reply["stdout"]), "image": image}
