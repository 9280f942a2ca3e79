"""Downloads a run's file. The signed link is the only credential, and the file may be hostile."""

import re
from urllib.parse import quote

from aiohttp import web

from homeiq_executor.api import bodies
from homeiq_executor.api.auth import Who
from homeiq_executor.api.route import Incoming, Route
from homeiq_executor.errors import Reason, Refused
from homeiq_executor.store import links
from homeiq_executor.store.database import StoreError
from homeiq_executor.store.kept import PastFile

_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_ACTIVE = re.compile(r"html$|[/+]xml$|script|css")  # Types that a browser could run or apply
# Sent with 404, which tells a load balancer to try another host.
_UNKNOWN = "This link is not valid, or its file is no longer kept"


@Route(
    "GET",
    "/files/{run_id}/{token}/{name}",
    "A run's file, at the `url` that its reply gave",
    who=Who.ANYONE,
    reply="application/octet-stream",
    refusals=[404, 410, 503],
)
async def download(incoming: Incoming) -> web.StreamResponse:
    request, store, parts = incoming.http, incoming.service.runs, incoming.http.match_info
    found = await store.find(parts["run_id"])
    place = links.place_of(found.link_key, parts["token"], parts["name"]) if found else None
    if found is None or place is None or place not in found.kept_files:
        raise Refused(Reason.NOT_FOUND, _UNKNOWN)
    file = found.run.files[place]
    response = web.StreamResponse(headers=_headers(file, parts["name"]))
    response.content_length = file.size
    async with bodies.streaming(request, response):
        try:
            if request.method == "GET":
                async for piece in store.read(found, place):
                    await bodies.write(response, [piece])
        except (FileNotFoundError, StoreError):
            # The headers are already sent, so only an aborted connection can tell the client that
            # the file is incomplete.
            raise ConnectionAbortedError from None
    return response


def _headers(file: PastFile, plain_name: str) -> dict[str, str]:
    manner = "inline" if file.media_type in _PICTURES else "attachment"
    name = quote(file.name.rpartition("/")[2], safe="")
    active = _ACTIVE.search(file.media_type)
    return {
        "Content-Type": "application/octet-stream" if active else file.media_type,
        "Content-Disposition": f"{manner}; filename=\"{plain_name}\"; filename*=UTF-8''{name}",
        "Content-Security-Policy": "sandbox; default-src 'none'; style-src 'unsafe-inline'",
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "no-referrer",
        "Cache-Control": "no-store",
    }
