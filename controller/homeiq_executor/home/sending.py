"""Carries out a planned write, once."""

from homeiq_executor.home.connection import Refused
from homeiq_executor.home.visit import Visit
from homeiq_executor.tools.call_context import Arguments, Noted, Unparsed
from homeiq_executor.tools.failures import ToolFailure


async def send(visit: Visit, planned: Arguments) -> Unparsed:
    domain, service, targets = planned["domain"], planned["service"], planned["entity_id"]
    house, services = await visit.house(), await visit.get("get_services")

    async def call(service: str, **more: object) -> object:
        responds = "response" in services.get(domain, {}).get(service, ())
        more |= {"service_data": planned["data"], "return_response": responds}
        try:
            result = await visit.get("call_service", domain=domain, service=service, **more)
        except Refused as refusal:
            raise Refused(house.scrubbed(str(refusal)), refusal.code) from None
        except OSError:
            raise ToolFailure(
                "Home Assistant broke off after the call was sent, so it may have been carried "
                "out. It was not sent again; read the state to find out",
                unanswered=True,
            ) from None
        return result.get("response")

    response, refusals = None, {}
    if domain == "notify" and service != "send_message":
        # Each of these is an action of its own. A phone that is away must not stop the others.
        targets = targets or [f"notify.{service}"]
        for name in targets:
            try:
                response = await call(name.removeprefix("notify."))
            except Refused as refusal:
                refusals[name] = refusal
        if not (up := set(targets) - refusals.keys()):
            raise refusals[targets[0]]
    else:
        response = await call(service, **({"target": {"entity_id": targets}} if targets else {}))
        up = {entity.id for entity in house.entities.values() if entity.state != "unavailable"}
    answer = {
        "entities": [name for name in targets if name in up],
        "unavailable": [name for name in targets if name not in up],
    }
    notes = [f"{name} did not get it: {refusal}" for name, refusal in refusals.items()]
    return visit.answer(lambda: Noted(answer | {"response": house.scrubbed(response)}, notes))
