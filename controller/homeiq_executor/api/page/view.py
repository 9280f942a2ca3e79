"""Renders the status page. Autoescaping keeps a caller's text as text, and a policy backs it up."""

import base64
import hashlib
import time
from collections.abc import Sequence
from importlib import resources

import jinja2
from aiohttp import web

from homeiq_executor.api.page.chart import latency_chart
from homeiq_executor.execution.record import Record
from homeiq_executor.schemas import Health, PoolReport
from homeiq_executor.telemetry.display import boundary, duration


def _asset(name: str) -> str:
    return resources.files("homeiq_executor.api.page").joinpath(name).read_text("utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


_STYLE, _SCRIPT = _asset("status.css"), _asset("status.js")
_PAGE = jinja2.Environment(
    autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
).from_string(
    _asset("status.html"),
    globals={"style": _STYLE, "script": _SCRIPT, "duration": duration, "boundary": boundary},
)
_POLICY = (
    f"default-src 'none'; style-src {_digest(_STYLE)}; script-src {_digest(_SCRIPT)}; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


def status_page(health: Health, pool: PoolReport, recent: Sequence[Record]) -> web.Response:
    html = _PAGE.render(
        now=time.time(),
        health=health,
        pool=pool,
        recent=recent,
        chart=latency_chart([run for run in recent if run.reached_sandbox]),
    )
    return web.Response(
        body=html.encode(errors="replace"),  # A failure's cause may quote a path that is not UTF-8.
        content_type="text/html",
        charset="utf-8",
        headers={"Content-Security-Policy": _POLICY, "Cache-Control": "no-store"},
    )
