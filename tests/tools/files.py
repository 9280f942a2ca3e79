"""Tools files, and `homeiq-executor tools check` on them."""

import re

import yaml

from tests.support.service import ROOT


def write(path, content):
    """A file that only its owner may write, from bytes, text or a mapping."""
    if isinstance(content, dict):
        content = yaml.safe_dump(content, sort_keys=False)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    path.chmod(0o644)
    return path


def example():
    return (ROOT / "examples" / "tools.yaml").read_text()


def documented(heading, language):
    """The first block in this language under a heading of the manual."""
    section = (ROOT / "docs" / "tools.md").read_text().partition(f"# {heading}\n")[2]
    return re.search(rf"```{language}\n(.*?)```", section, re.S)[1]
