"""The headline as a bar chart. Each backend has its own scale, since their hosts can differ."""

from collections.abc import Sequence

from benchmark.report import Run, ms

_BARS = (
    ("trivial.baseline", "Fresh process, _ = 42", "#9aa3ad"),
    ("trivial", "Pool hit, _ = 42", "#1f6feb"),
    ("ordinary.baseline", "Fresh process, ordinary case", "#9aa3ad"),
    ("ordinary", "Pool hit, ordinary case", "#1f6feb"),
    ("floor", "Empty route", "#d0d7de"),
)
_LEFT, _LONGEST, _ROW = 220, 380, 24


def svg(runs: Sequence[Run]) -> str:
    shapes, y = [], 4
    for run in runs:
        title = f"{run.name.replace('`', '')}: median round trip"
        shapes.append(f'<text x="12" y="{(y := y + _ROW)}" font-weight="bold">{title}</text>')
        scale = _LONGEST / max(run.p50(name) for name, _, _ in _BARS)
        for name, label, colour in _BARS:
            y, width = y + _ROW, round(run.p50(name) * scale)
            shapes += [
                f'<text x="{_LEFT - 8}" y="{y}" text-anchor="end">{label}</text>',
                f'<rect x="{_LEFT}" y="{y - 13}" width="{width}" height="17" fill="{colour}"/>',
                f'<text x="{_LEFT + width + 6}" y="{y}">{ms(run.p50(name))}</text>',
            ]
        y += _ROW // 2
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="690" height="{y + 4}" '
            'font-family="sans-serif" font-size="13" fill="#1f2328">',
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )
