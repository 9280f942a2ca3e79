"""The result of one check, and how a series of them is shown."""

from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel

_STYLES = (("ok", "green"), ("warn", "yellow"), ("fail", "bold red"), ("skip", "dim"))


class Finding(BaseModel, frozen=True):
    name: str
    status: Literal["ok", "warn", "fail", "skip"]
    detail: str = ""
    remedy: str = ""


def ok(name: str, detail: str) -> Finding:
    return Finding(name=name, status="ok", detail=detail)


def warn(name: str, detail: str, remedy: str) -> Finding:
    return Finding(name=name, status="warn", detail=detail, remedy=remedy)


def fail(name: str, detail: str, remedy: str = "") -> Finding:
    """Omit `remedy` if `detail` already says what to do, as a `SetupError`'s message does."""
    return Finding(name=name, status="fail", detail=detail, remedy=remedy)


def skip(name: str, detail: str) -> Finding:
    return Finding(name=name, status="skip", detail=detail)


def report(findings: Iterable[Finding], *, as_json: bool) -> bool:
    """Print each finding as it comes. True if none is a failure."""
    statuses = []
    for finding in findings:
        statuses.append(finding.status)
        if as_json:
            print(finding.model_dump_json(), flush=True)
        else:
            _show(finding)
    if not as_json:
        counts = [f"{statuses.count(name)} {name}" for name, _ in _STYLES if name in statuses]
        print(f"\n{', '.join(counts)}")
    return "fail" not in statuses


def _show(finding: Finding) -> None:
    from rich.console import Console
    from rich.text import Text

    lines = [*finding.detail.splitlines(), *finding.remedy.splitlines()]
    status = (f"{finding.status:<5}", dict(_STYLES)[finding.status])
    text = Text.assemble(status, f"{finding.name:<15} ", f"\n{'':<21}".join(lines))
    Console().print(text, soft_wrap=True)
