"""Strips what editors and chat models wrap around code, and preserves the line numbers."""

import re

_OPENING_FENCE = re.compile(r"(`{3,}|~{3,})[\w+ -]*")


def normalise(code: str) -> str:
    """Drop a BOM, carriage returns, one enclosing Markdown fence and uniform indentation."""
    text = code.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return "\n".join(_dedented(_unfenced(text.split("\n"))))


def _unfenced(lines: list[str]) -> list[str]:
    filled = [number for number, line in enumerate(lines) if line.strip()]
    if len(filled) < 2:
        return lines
    first, last = filled[0], filled[-1]
    opening = _OPENING_FENCE.fullmatch(lines[first].strip())
    closing = lines[last].strip()
    if not opening or not closing.startswith(opening[1]) or closing.strip(closing[0]):
        return lines
    return ["" if number in (first, last) else line for number, line in enumerate(lines)]


def _dedented(lines: list[str]) -> list[str]:
    """Remove the first statement's indentation from each line that has it.

    A comment or a line of a multi-line string may be indented less.
    """
    first = next((line for line in lines if line.strip()[:1] not in ("", "#")), "")
    margin = first[: len(first) - len(first.lstrip(" \t"))]
    return [line.removeprefix(margin) for line in lines] if margin else lines
