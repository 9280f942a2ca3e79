"""Renders the pages. Autoescaping and a Content Security Policy keep callers' text inert."""

import base64
import hashlib
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from types import MappingProxyType
from typing import NamedTuple

import jinja2
from aiohttp import web

from homeiq_executor.display import boundary, duration
from homeiq_executor.record import Record
from homeiq_executor.schemas import Health, PoolReport
from homeiq_executor.settings import Settings
from homeiq_executor.toolfile.loading import SWITCHED_OFF

_JINJA = jinja2.Environment(
    autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
)


def _title(service: str) -> str:
    """The default SERVICE_NAME is there for the clients of the service that this one replaces."""
    is_default = service == Settings.model_fields["service_name"].default
    return "homeiq-executor" if is_default else service


_JINJA.filters["titled"] = _title


def _assets(*names: str) -> str:
    folder = resources.files("homeiq_executor.api.page")
    return "".join(folder.joinpath(name).read_text("utf-8") for name in names)


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


class _Page:
    """The Content Security Policy allows an inline style or script by its hash.

    A page without an inline script may load scripts from the service instead.
    """

    def __init__(self, html: str, style: str, script: str, *more_policy: str) -> None:
        shared = {"style": style, "script": script, "duration": duration, "boundary": boundary}
        self._template = _JINJA.from_string(html, globals=shared)
        scripts = _digest(script) if script else "'self'"
        self._policy = "; ".join(
            [
                f"default-src 'none'; style-src {_digest(style)}; script-src {scripts}",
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
MODULES = MappingProxyType(
    {
        file.name: file.read_text("utf-8")
        for file in resources.files("homeiq_executor.api.page").joinpath("console").iterdir()
        if file.name.endswith(".js")
    }
)
# Part of each module's address, so that a browser may keep modules and never mixes two releases
MODULES_DIGEST = hashlib.sha256(repr(sorted(MODULES.items())).encode()).hexdigest()[:16]
_CONSOLE = _Page(
    _assets("console/page.html"),
    _assets("base.css", "console/page.css"),
    "",
    "img-src data: 'self'",  # A kept run's pictures come from its links.
    "require-trusted-types-for 'script'",  # The browser refuses to turn any text into markup.
)


_SHORTEST = 1e-4
_FEWEST_COLUMNS = 12


@dataclass(frozen=True)
class Chart:
    lines: list[tuple[float, float]]  # The seconds and y of each power of ten
    dots: list[tuple[Record, float, float]]  # Each run, with its x and y


def _latency_chart(runs: Sequence[Record]) -> Chart | None:
    """The chart's geometry, in percent, so that it fits any width and its text stays put.

    Runs take from a millisecond to half a minute, so the scale is logarithmic. Such a scale has no
    zero for a bar to start from, so each run is a dot.
    """
    if not runs:
        return None
    powers = [math.log10(max(run.seconds, _SHORTEST)) for run in runs]
    low, high = math.floor(min(powers)), math.floor(max(powers)) + 1
    columns = max(len(runs), _FEWEST_COLUMNS)

    def y(power: float) -> float:
        return round(100 * (high - power) / (high - low), 2)

    return Chart(
        lines=[(10.0**power, y(power)) for power in range(low, high + 1)],
        dots=[
            (run, round(100 * (column + 0.5) / columns, 2), y(power))
            for column, (run, power) in enumerate(
                zip(runs, powers, strict=True), columns - len(runs)
            )
        ],
    )


def status_page(health: Health, pool: PoolReport, recent: Sequence[Record]) -> web.Response:
    chart = _latency_chart([run for run in recent if run.reached_sandbox])
    return _STATUS.response(now=time.time(), health=health, pool=pool, recent=recent, chart=chart)


class Example(NamedTuple):
    """A program that the console offers to start from."""

    title: str
    imports: tuple[str, ...]
    code: str
    context: str = ""


_USAGE = """{"days": ["Mon", "Tue", "Wed", "Thu", "Fri"],
 "heating": [6.1, 7.4, 5.2, 8.0, 6.6], "kitchen": [2.3, 1.9, 2.8, 2.1, 3.4]}"""

EXAMPLES = (
    Example(
        "A sum",
        (),
        'print(len(watts), "devices are on")\n{"watts": sum(watts), "largest": max(watts)}',
        '{"watts": [40, 60, 1200]}',
    ),
    Example(
        "A table and a chart",
        ("pandas", "matplotlib"),
        "import pandas as pd\n\n"
        'usage = pd.DataFrame(context).set_index("days")\n'
        'usage.plot.bar(stacked=True, rot=0, ylabel="kWh", figsize=(6, 3))\n'
        "usage.assign(total=usage.sum(axis=1)).round(1)",
        _USAGE,
    ),
    Example(
        "Live output",
        ("time",),
        'import time\n\nfor step in range(1, 4):\n    print("step", step)\n    time.sleep(1)',
    ),
    Example("The tools", (), "list(tools)"),
)


def console_page(settings: Settings, imports: Sequence[str]) -> web.Response:
    """Render the console. It holds no data: its script fetches data with the user's tokens."""
    examples = [example for example in EXAMPLES if set(example.imports) <= set(imports)]
    tools_are_on = settings.enable_mcp_network_tools and settings.tools_file
    return _CONSOLE.response(
        service=settings.service_name,
        digest=MODULES_DIGEST,
        examples=examples,
        tools_off="" if tools_are_on else f"{SWITCHED_OFF}.",
    )
