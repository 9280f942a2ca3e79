"""Settings and tools files with which approvals could not work, or could be got round."""

import pytest

from tests.support.service import ADMIN_TOKEN, TOKEN, refused_start
from tests.support.toolfiles import write

TOOL = """
tools:
  a.b:
    kind: http
    description: d
    effect: write
    url: https://api.test/a
    input: {additionalProperties: false, properties: {domain: {enum: [light, lock]}}}
"""
PHONE = {
    "ADMIN_TOKEN": ADMIN_TOKEN,
    "APPROVAL_HA_URL": "http://127.0.0.1:9",
    "APPROVAL_HA_TOKEN": "t",
    "APPROVAL_HA_NOTIFY": "mobile_app_a",
    "APPROVAL_HA_USERS": "a" * 32,
}


def test_approvals_with_nobody_to_decide_stop_the_start(tmp_path):
    file = write(tmp_path / "tools.yaml", TOOL + "    approval: true\n")
    said = refused_start(tmp_path, TOOLS_FILE=file, ENABLE_MCP_NETWORK_TOOLS=True)
    assert "line 9: tools/a.b/approval: nobody could decide: set ADMIN_TOKEN" in said


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"ADMIN_TOKEN": TOKEN}, "ADMIN_TOKEN must differ"),
        (PHONE | {"ADMIN_TOKEN": "", "APPROVAL_HA_USERS": ""}, "APPROVAL_HA_USERS, ADMIN_TOKEN"),
        (PHONE | {"APPROVAL_HA_USERS": "owner"}, "ids of 32 characters, not names"),
        (PHONE | {"APPROVAL_HA_URL": "homeassistant.local"}, "APPROVAL_HA_URL must be like"),
    ],
)
def test_unusable_settings_stop_the_start(tmp_path, settings, cause):
    assert cause in refused_start(tmp_path, **settings)


@pytest.mark.parametrize(
    ("more", "status", "said"),
    [
        ("    approval: yes", 0, "always asks"),
        (
            "    approval: {unless: {required: [domain], properties: {domain: {const: light}}}}",
            0,
            "sometimes asks",
        ),
        (
            "    approval: {unless: {properties: {domain: {const: light}}}}",
            0,
            "a call without `domain` needs no approval",
        ),
        ("    approval:", 3, "write `true`, or `unless:`"),
        ("    approval: {unless: {}}", 3, "write `true`, or `unless:`"),
        ("    approval: {unles: {required: [domain]}}", 3, "is it `unless`?"),
        ("    approval: {unless: {properties: {domian: {const: light}}}}", 3, "names 'domian'"),
        (
            "    headers: {X-Executor-Token: '${ADMIN_TOKEN}'}",
            3,
            "code could approve its own calls",
        ),
        (
            "callers: {c: {token: '${ADMIN_TOKEN}', tools: []}}",
            3,
            "the same as that of ADMIN_TOKEN",
        ),
    ],
)
def test_a_tools_file_is_checked(tmp_path, command, more, status, said):
    file = write(tmp_path / "tools.yaml", f"{TOOL}{more}\n")
    done = command("tools", "check", file, ADMIN_TOKEN=ADMIN_TOKEN)
    assert (done[0], said in done[1] + done[2]) == (status, True), done
    assert ADMIN_TOKEN not in done[1] + done[2]
