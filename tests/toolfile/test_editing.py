"""Editing the tools file and .env in place."""

import stat
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from homeiq_executor.errors import SetupError
from homeiq_executor.toolfile.editing import EnvEditor, ToolsEditor, save

EXAMPLES = Path(__file__).parents[2] / "examples"
OWNERS = """\
# My tools
instructions: |
    Be brief.
    # This line is text.
tools:
    home:   # The house
        kind: home_assistant
        hide:
        - camera.*
# Not yet:
        allow: [
          switch.kettle,
        ]

# Who may call
callers:   # None so far
"""


def edited(tmp_path, text):
    (path := tmp_path / "tools.yaml").write_text(text)
    return ToolsEditor(path)


def test_an_edit_adds_its_own_lines_and_touches_no_other(tmp_path):
    tools = edited(tmp_path, OWNERS)
    tools.set(("tools", "home", "inspect"), True)
    tools.set(("callers", "laptop"), {"token": "${LAPTOP}", "tools": ["home.*"]})
    assert tools.text == OWNERS.replace("  ]\n", "  ]\n        inspect: true\n") + (
        "  laptop:\n    token: ${LAPTOP}\n    tools: [home.*]\n"
    )
    tools.remove(("callers", "laptop"))
    tools.remove(("callers", "laptop"))
    tools.remove(("tools", "home", "inspect"))
    assert tools.text == OWNERS


def test_a_new_value_keeps_the_comment_on_its_line(tmp_path):
    tools = edited(tmp_path, "tools:\n  url: 'a # b'   # It's old\n")
    tools.set(("tools", "url"), "c")
    assert tools.text == "tools:\n  url: c   # It's old\n"
    (tmp_path / ".env").write_text("A='a # b'  # It's old\nB= # Empty\nC='a # b'\nD=a#b\n")
    env = EnvEditor(tmp_path / ".env")
    for name in "ABCD":
        env.set(name, "c")
    assert env.text == "A=c  # It's old\nB=c # Empty\nC=c\nD=c\n"


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# Only a comment",
        "---\nversion: 1\n",
        "callers: {}\nversion: 1\n",
        "callers: ~\n",
        "callers: {old: {token: x, tools: []}}\n",
        '{"version": 1,\n "callers": {"old": {"token": "x"}}}\n',
        "x-all: &all\n  old: {token: x}\ncallers: *all\n",
        "  version: 1\n  callers:\n     old:\n        token: x",
    ],
)
def test_each_layout_takes_a_new_entry(tmp_path, text):
    tools = edited(tmp_path, text)
    before = tools.get() or {}
    tools.set(("callers", "007"), {"token": "on"})
    callers = (before.get("callers") or {}) | {"007": {"token": "on"}}
    assert tools.get() == before | {"callers": callers}


@pytest.mark.parametrize(
    "text", ["callers:\n  a: &a\n    token: x\n  b: *a\n", "- a list\n", "callers: [b]\n", "a: [\n"]
)
def test_an_edit_that_would_change_something_else_is_refused(tmp_path, text):
    tools = edited(tmp_path, text)
    with pytest.raises(SetupError, match=r"tools\.yaml"):
        tools.set(("callers", "a", "token"), "y")
    assert not tools.changed


VALUES = st.recursive(
    st.text() | st.booleans() | st.integers(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text("ab1.-", min_size=1), inner),
    max_leaves=5,
)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.sampled_from(["tools.yaml", "home.yaml"]), st.sampled_from(["tools", "callers"]), VALUES)
def test_any_value_is_read_back_and_can_be_taken_out_again(name, section, value):
    tools = ToolsEditor(EXAMPLES / name)
    tools.set((section, "kept"), 1)
    before = tools.text
    tools.set((section, "added"), value)
    assert tools.get(section, "added") == value
    tools.remove((section, "added"))
    assert tools.text == before


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_env_keeps_its_encoding_and_comments_and_becomes_private(tmp_path, encoding, line_end):
    def saved(text):
        return text.replace("\n", line_end).encode(encoding)

    (real := tmp_path / "real").write_bytes(saved("# Küche\n\nexport A=1\nB='x\nA=y'\nC=3\nD=4"))
    (link := tmp_path / ".env").symlink_to(real)
    env = EnvEditor(link)
    env.set("A", "2")
    env.remove("C")
    env.set("E", "it's #1 \\")
    save(env)
    assert real.read_bytes() == saved(
        "# Küche\n\nexport A=2\nB='x\nA=y'\nD=4\nE='it\\'s #1 \\\\'\n"
    )
    assert EnvEditor(link).get("E") == "it's #1 \\"
    assert stat.S_IMODE(real.stat().st_mode) == 0o600


def test_files_are_saved_all_or_none(tmp_path):
    env, tools = EnvEditor(tmp_path / ".env"), ToolsEditor(tmp_path / "missing" / "tools.yaml")
    env.set("A", "1")
    tools.set(("version",), 1)
    with pytest.raises(SetupError, match="Cannot write"):
        save(env, tools)
    assert not list(tmp_path.iterdir())


def test_a_file_that_was_edited_meanwhile_is_not_overwritten(tmp_path):
    tools = edited(tmp_path, "version: 1\n")
    tools.set(("instructions",), "Ours")
    tools.path.write_text("instructions: Theirs\n")
    with pytest.raises(SetupError, match="changed meanwhile"):
        save(tools)
    assert tools.path.read_text() == "instructions: Theirs\n"
