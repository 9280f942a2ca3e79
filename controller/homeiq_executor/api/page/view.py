"""Renders the pages. Autoescaping and a Content Security Policy keep callers' text inert."""

import base64
import hashlib
import time
from collections.abc import Sequence
from importlib import resources

import jinja2
from aiohttp import web

from homeiq_executor.api.page.chart import latency_chart
from homeiq_executor.api.page.examples import EXAMPLES
from homeiq_executor.display import boundary, duration
from homeiq_executor.record import Record
from homeiq_executor.schemas import Health, PoolReport
from homeiq_executor.settings import Settings
from homeiq_executor.toolfile.loading import SWITCHED_OFF

_JINJA = jinja2.Environment(
    autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
)


def _assets(*names: str) -> str:
    folder = resources.files("homeiq_executor.api.page")
    return "".join(folder.joinpath(name).read_text("utf-8") for name in names)


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


class _Page:
    """A page with its style and script inline. Its Content Security Policy allows them by hash."""

    def __init__(self, html: str, style: str, script: str, *more_policy: str) -> None:
        shared = {"style": style, "script": script, "duration": duration, "boundary": boundary}
        self._template = _JINJA.from_string(html, globals=shared)
        self._policy = "; ".join(
            [
                f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}",
                "connect-src 'self'",
                "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
                *more_policy,
            ]
        )

    def response(self, **values: object) -> web.Response:
        return web.Response(
            # A failure's cause may quote a path that is not UTF-8.
            body=self._template.render(values).encode(errors="replace"),
            content_type="text/html",
            charset="utf-8",
            headers={"Content-Security-Policy": self._policy, "Cache-Control": "no-store"},
        )


_STATUS = _Page(
    _assets("status.html"), _assets("base.css", "status.css"), _assets("status.js"), "img-src data:"
)
_CONSOLE_SCRIPTS = """shared values code schema result editor
    try tools approvals runs programs save start""".split()
_CONSOLE = _Page(
    _assets("console/page.html"),
    _assets("base.css", "console/page.css"),
    _assets(*(f"console/{part}.js" for part in _CONSOLE_SCRIPTS)),
    "img-src data: 'self'",  # A kept run's pictures come from its links.
    "require-trusted-types-for 'script'",  # The browser refuses to turn any text into markup.
)


def status_page(health: Health, pool: PoolReport, recent: Sequence[Record]) -> web.Response:
    chart = latency_chart([run for run in recent if run.reached_sandbox])
    return _STATUS.response(now=time.time(), health=health, pool=pool, recent=recent, chart=chart)


def console_page(settings: Settings, imports: Sequence[str]) -> web.Response:
    """Render the console. It holds no data: its script fetches data with the user's tokens."""
    examples = [example for example in EXAMPLES if set(example.imports) <= set(imports)]
    tools_are_on = settings.enable_mcp_network_tools and settings.tools_file
    return _CONSOLE.response(
        service=settings.service_name,
        examples=examples,
        tools_off="" if tools_are_on else SWITCHED_OFF,
    )
