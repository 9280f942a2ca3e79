"""The routes by which the owner finds, opens and deletes runs."""

import re
from datetime import datetime
from urllib.parse import urlencode

from aiohttp import web
from pydantic import BaseModel

from homeiq_executor.api.auth import Who
from homeiq_executor.api.route import Incoming, Route, reply
from homeiq_executor.errors import Reason, Refused
from homeiq_executor.store.kept import EPOCH, PastRun, PastRuns
from homeiq_executor.store.runs import RunStore
from homeiq_executor.system import zones

_TAGS = ("caller", "tool", "effect", "program", "request_id")
_MAX_LIMIT = 1000
_UNKNOWN = "No such run is kept: it may have expired or been deleted"


class Forgotten(BaseModel):
    run_id: str


def _store(incoming: Incoming) -> RunStore:
    if not incoming.executor.settings.run_history:
        raise Refused(Reason.NOT_FOUND, "Runs are not kept, since RUN_HISTORY is 0")
    return incoming.service.runs


def _bad_query(problem: str) -> Refused:
    return Refused(Reason.MALFORMED, problem)


@Route(
    "GET",
    "/runs",
    f"Runs, newest first. Takes q, {', '.join(_TAGS)}, since, before and limit",
    who=Who.ADMIN,
    reply=PastRuns,
    refusals=[404, 422, 503],
)
async def runs(incoming: Incoming) -> web.Response:
    store, given = _store(incoming), incoming.http.query
    if repeated := [name for name in _TAGS if len(given.getall(name, ())) > 1]:
        raise _bad_query(f"`{repeated[0]}` can be given only once")
    query = {name: value.strip() for name, value in given.items() if value.strip()}
    if query.get("effect", "read") not in ("read", "write", "sent"):
        raise _bad_query("`effect` must be read, write or sent")
    limit = query.get("limit", str(incoming.executor.settings.run_history))
    if not (re.fullmatch("[0-9]{1,4}", limit) and 1 <= int(limit) <= _MAX_LIMIT):
        raise _bad_query(f"`limit` must be a number from 1 to {_MAX_LIMIT}")
    before = await _moment(incoming, "before") if "before" in query else None
    since = await _moment(incoming, "since") if "since" in query else EPOCH
    tags = {name: query[name] for name in _TAGS if name in query}
    live = incoming.executor.live_records()
    found, after = await store.page(query.get("q", ""), tags, before, int(limit), live, since)
    page = [store.with_links(one, incoming.origin.url) for one in found]
    response = reply(PastRuns(page))
    if after:
        response.headers["Link"] = (
            f'<?{urlencode(query | {"before": after.isoformat()})}>; rel="next"'
        )
    return response


async def _moment(incoming: Incoming, name: str) -> datetime:
    given = incoming.http.query[name].strip()
    if re.fullmatch("[0-9a-f]{32}", given):
        if not (found := await _store(incoming).find(given, incoming.executor.live_records())):
            raise _bad_query(f"`{name}` names a run that is not kept. Give its `time` instead")
        return found.moment
    try:
        # An offset's + arrives as a space if the sender did not escape it.
        moment = datetime.fromisoformat(re.sub(r"(?<=:\d\d)([.\d]*) (?=\d)", r"\1+", given))
    except ValueError:
        raise _bad_query(f"`{name}` must be a run_id, or a date or time in ISO 8601") from None
    zone = moment.tzinfo or zones.zone(await incoming.executor.time_zone())
    return moment.replace(tzinfo=zone)


@Route(
    "GET",
    "/runs/{run_id}",
    "One run with fresh links",
    who=Who.ADMIN,
    reply=PastRun,
    refusals=[404, 503],
)
async def run(incoming: Incoming) -> PastRun:
    store, run_id = _store(incoming), incoming.http.match_info["run_id"]
    if not (found := await store.find(run_id, incoming.executor.live_records())):
        raise Refused(Reason.NOT_FOUND, _UNKNOWN)
    return store.with_links(found, incoming.origin.url)


@Route(
    "DELETE",
    "/runs/{run_id}",
    "Forget a run and its files",
    who=Who.ADMIN,
    reply=Forgotten,
    refusals=[404, 409, 503],
)
async def forget(incoming: Incoming) -> Forgotten:
    store, run_id = _store(incoming), incoming.http.match_info["run_id"]
    was_live = incoming.executor.forget(run_id)
    if not (await store.forget(run_id) or was_live):
        raise Refused(Reason.NOT_FOUND, _UNKNOWN)
    return Forgotten(run_id=run_id)
