"""Tools files, and `homeiq-executor tools check` on them."""

import re
import subprocess
import textwrap

import yaml

from tests.support.service import ON_STUB_NETWORK, PATIENCE, ROOT, environment


def write(path, content):
    """A file that only its owner may write, from bytes, text or a mapping."""
    if isinstance(content, dict):
        content = yaml.safe_dump(content, sort_keys=False)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    path.chmod(0o644)
    return path


def check_connect(folder, tools, **variables):
    """On the stub network. Gives the exit status, and (ok or fail, finding) for each tool."""
    path = write(folder / "tools.yaml", {"tools": tools})
    done = subprocess.run(
        [*ON_STUB_NETWORK, "tools", "check", "--connect", path],
        env=environment("local", **variables),
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        check=False,
    )
    found = re.findall(r"^(ok|fail) +([\w.]+): (.*)", done.stdout, re.M)
    assert len(found) == len(tools), done.stderr
    return done.returncode, {name: (status, finding) for status, name, finding in found}


def example(name="tools.yaml"):
    return (ROOT / "examples" / name).read_text()


def documented(heading, language, page="tools-file.md"):
    """The first block in this language under a heading of the manual."""
    section = (ROOT / "docs" / page).read_text().partition(f"# {heading}\n")[2]
    return textwrap.dedent(re.search(rf"```{language}\n(.*?) *```", section, re.S)[1])
