"""GET /runs, and GET and DELETE /runs/{run_id}. Only ADMIN_TOKEN opens them."""

import contextlib
import re
from collections.abc import Iterator
from datetime import datetime
from urllib.parse import urlencode

from aiohttp import web
from pydantic import BaseModel

from homeiq_executor.api.auth import authenticate
from homeiq_executor.api.errors import HttpError
from homeiq_executor.api.keys import EXECUTOR, RECORD, RUNS
from homeiq_executor.api.middleware import reply
from homeiq_executor.api.openapi import Route
from homeiq_executor.execution import timezones
from homeiq_executor.store.database import StoreError
from homeiq_executor.store.kept import PastRun, PastRuns
from homeiq_executor.store.runs import RunStore
from homeiq_executor.system import zones
from homeiq_executor.tools.callers import ADMIN

_TAGS = ("caller", "tool", "effect", "program")
_MAX_LIMIT = 1000
_UNKNOWN = "No such run is kept: it may have expired or been deleted"


class Forgotten(BaseModel):
    run_id: str


@contextlib.contextmanager
def _store_for_admin(request: web.Request) -> Iterator[RunStore]:
    authenticate(request, only=ADMIN)
    if not request.app[EXECUTOR].settings.run_history:
        raise HttpError(404, "Runs are not kept, since RUN_HISTORY is 0")
    try:
        yield request.app[RUNS]
    except StoreError as error:
        raise HttpError(503, str(error), retry_after=5) from None


async def runs(request: web.Request) -> web.Response:
    with _store_for_admin(request) as store:
        if repeated := [name for name in _TAGS if len(request.query.getall(name, ())) > 1]:
            raise HttpError(422, f"`{repeated[0]}` can be given only once")
        query = {name: value.strip() for name, value in request.query.items() if value.strip()}
        if query.get("effect", "read") not in ("read", "write"):
            raise HttpError(422, "`effect` must be read or write")
        limit = query.get("limit", str(request.app[EXECUTOR].settings.run_history))
        if not (re.fullmatch("[0-9]{1,4}", limit) and 1 <= int(limit) <= _MAX_LIMIT):
            raise HttpError(422, f"`limit` must be a number from 1 to {_MAX_LIMIT}")
        before = await _moment(request, query["before"]) if "before" in query else None
        tags = {name: query[name] for name in _TAGS if name in query}
        live = request.app[EXECUTOR].live_records()
        found, after = await store.page(query.get("q", ""), tags, before, int(limit), live)
    page = [store.with_links(one, request[RECORD].origin) for one in found]
    response = reply(PastRuns(page), private=True)
    if after:
        query["before"] = after.isoformat()
        response.headers["Link"] = f'<?{urlencode(query)}>; rel="next"'
    return response


async def _moment(request: web.Request, before: str) -> datetime:
    if re.fullmatch("[0-9a-f]{32}", before):
        live = request.app[EXECUTOR].live_records()
        if not (found := await request.app[RUNS].find(before, live)):
            raise HttpError(422, "`before` names a run that is not kept. Give its `time` instead")
        return found.moment
    try:
        # An offset's + arrives as a space if the sender did not escape it.
        moment = datetime.fromisoformat(re.sub(r"(?<=:\d\d)([.\d]*) (?=\d)", r"\1+", before))
    except ValueError:
        raise HttpError(422, "`before` must be a run_id, or a date or time in ISO 8601") from None
    executor = request.app[EXECUTOR]
    zone = moment.tzinfo or zones.zone(
        await timezones.current(executor.settings, executor.broker.tools)
    )
    return moment.replace(tzinfo=zone)


async def run(request: web.Request) -> web.Response:
    with _store_for_admin(request) as store:
        live = request.app[EXECUTOR].live_records()
        if not (found := await store.find(request.match_info["run_id"], live)):
            raise HttpError(404, _UNKNOWN)
    return reply(store.with_links(found, request[RECORD].origin), private=True)


async def forget(request: web.Request) -> web.Response:
    run_id = request.match_info["run_id"]
    with _store_for_admin(request) as store:
        live = request.app[EXECUTOR].live_records()
        if any(record.run_id == run_id and not record.outcome for record in live):
            raise HttpError(409, "That run has not ended yet")
        if not await store.forget(run_id):
            raise HttpError(404, _UNKNOWN)
    return reply(Forgotten(run_id=run_id))


ROUTES: tuple[Route, ...] = (
    Route(
        "GET",
        "/runs",
        runs,
        "Runs, newest first, for the admin. Takes q, caller, tool, effect, program, before, limit",
        PastRuns,
        refusals=(401, 404, 422, 503),
    ),
    Route(
        "GET",
        "/runs/{run_id}",
        run,
        "One run with fresh links, for the admin",
        PastRun,
        refusals=(401, 404, 503),
    ),
    Route(
        "DELETE",
        "/runs/{run_id}",
        forget,
        "Forget a run and its files, as the admin",
        Forgotten,
        refusals=(401, 404, 409, 503),
    ),
)
