"""The files that the role would write, for today's bundle and for the released one."""

import base64
import json
import re

import pytest
import yaml

from homeiq_executor.settings import Settings
from tests.ansible.playing import ROLE, load, play
from tests.released.owner import LATEST

TODAY = LATEST.json("bundle.json") | {
    "supported": True,
    "settings": [name.upper() for name in Settings.model_fields],
}
UNITS = "/etc/systemd/system"
FOUR_GB = {"memory_mb": 3800}
# The host's facts and the role's variables; then the ceiling, --slots and --files-mb.
SIZES = {
    "roomy": ({}, {}, (3712, 8, 32)),
    "four_gb": (FOUR_GB, {}, (2752, 8, 32)),
    "four_gb_new_kernel": ({"memory_mb": 3790}, {}, (2752, 8, 32)),
    "four_gb_three_runs": (FOUR_GB, {"max_concurrent_executions": 3}, (2752, 10, 32)),
    "just_enough": ({"memory_mb": 3200}, {}, (2176, 8, 32)),
    "own_ceiling": (FOUR_GB, {"memory_ceiling_mb": 2176}, (2176, 8, 32)),
    "tools": ({}, {"tools_file": __file__}, (4608, 12, 32)),
    "tools_four_gb": (
        FOUR_GB,
        {"tools_file": __file__, "settings": {"MAX_WAITING_RUNS": 1}},
        (2752, 9, 32),
    ),
    "no_pool": ({}, {"pool_size": 0}, (3520, 4, 32)),
    "on_demand": ({}, {"pool_size": 1, "settings": {"PACKAGES_POOL_SIZE": 0}}, (3552, 5, 32)),
    "many_packages": ({}, {"settings": {"PACKAGES_POOL_SIZE": "6"}}, (3840, 10, 32)),
    "big_files": ({}, {"settings": {"MAX_FILES_BYTES": "96 mib"}}, (4608, 8, 96)),
    "decimal_files": ({}, {"settings": {"MAX_FILES_BYTES": "100MB"}}, (4664, 8, 100)),
    "bytes_of_files": ({}, {"settings": {"MAX_FILES_BYTES": "3_000_000"}}, (3306, 8, 3)),
    "fraction_of_files": ({}, {"settings": {"MAX_FILES_BYTES": ".5 kB"}}, (3278, 8, 1)),
    "strict": ({}, {"settings": {"ALLOWED_IMPORTS": "strict"}}, (2176, 8, 0)),
    "blank": ({}, {"settings": {"MAX_FILES_BYTES": "", "PACKAGES_POOL_SIZE": ""}}, (3712, 8, 32)),
}
switch = load("library/homeiq_executor_switch.py")


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """For each host, each file's text and mode."""
    folder = tmp_path_factory.mktemp("files")
    (folder / "templates").symlink_to(ROLE / "templates")
    hosts = {name: (*case[:2], TODAY) for name, case in SIZES.items()}
    released = LATEST.yaml("host.yml")
    given = released["variables"]
    variables = {key.removeprefix("homeiq_executor_"): value for key, value in given.items()}
    for key, name in (("token", "token"), ("admin_token", "admin")):
        text = released["files"][f"/etc/homeiq-executor/{name}.env"]["text"]
        variables[key] = text.strip().partition("=")[2]
    variables["allow_unsupported_firecracker"] = True
    hosts["released"] = ({}, variables, LATEST.json("bundle.json"))

    task = yaml.safe_load((ROLE / "tasks/activate.yml").read_text())[0]
    arguments = task["homeiq_executor_switch"]
    del arguments["files"][-3:]  # The house's files, which none of these hosts has
    show = {
        "vars": {**task["vars"], "arguments": arguments},
        "debug": {"msg": "<{{ inventory_hostname }} {{ arguments | to_json | b64encode }}>"},
    }
    output = play(folder, hosts, show)
    shown = dict(re.findall(r"<(\w+) ([\w+/=]+)>", output))
    assert shown.keys() == hosts.keys(), output
    return {name: files(json.loads(base64.b64decode(text))) for name, text in shown.items()}


def files(arguments):
    blank = dict.fromkeys(("content", "variables", "secret_set", "group")) | {"mode": "0644"}
    wanted = {
        entry["path"]: switch.wanted(blank | entry | {"path": "/nonexistent"}, arguments["secrets"])
        for entry in arguments["files"]
    }
    return {
        path: {"mode": f"{file.mode:o}", "text": file.content.decode()}
        for path, file in wanted.items()
        if file
    }


def test_the_released_bundle_gets_the_files_that_the_released_role_wrote(written):
    assert written["released"] == LATEST.yaml("host.yml")["files"]


def test_only_the_services_user_can_read_what_is_kept(written):
    unit = written["roomy"][f"{UNITS}/homeiq-executor.service"]["text"]
    assert "\nStateDirectory=homeiq-executor\nStateDirectoryMode=0700\n" in unit
    settings = written["roomy"]["/etc/homeiq-executor/settings.env"]["text"]
    assert "\nSTATE_DIR=/var/lib/homeiq-executor\n" in settings


def test_todays_bundle_gets_todays_launcher_and_a_reload(written):
    launcher = written["roomy"][f"{UNITS}/homeiq-executor-launcher.service"]["text"]
    assert re.search(
        r"^ExecStart=\S+/python -I -S /opt/\S+/lib/\S+/homeiq_launcher ", launcher, re.M
    )
    assert "\nExecReload=" in written["roomy"][f"{UNITS}/homeiq-executor.service"]["text"]


def test_the_service_and_the_command_share_the_hosts_callers(written):
    for path in (f"{UNITS}/homeiq-executor.service", "/usr/local/bin/homeiq-executor"):
        assert "CALLERS_FILE=/etc/homeiq-executor/callers.yaml\n" in written["roomy"][path]["text"]
    assert "/etc/homeiq-executor/callers.yaml" not in written["roomy"]


def test_the_admin_gets_a_token_of_its_own_that_only_root_can_read(written):
    admin, caller = (
        written["roomy"][f"/etc/homeiq-executor/{name}.env"] for name in ("admin", "token")
    )
    token = re.fullmatch(r"ADMIN_TOKEN=(\w{48})\n", admin["text"])[1]
    assert (admin["mode"], token in caller["text"]) == ("600", False)
    assert "/admin.env\n" in written["roomy"][f"{UNITS}/homeiq-executor.service"]["text"]


@pytest.mark.parametrize("name", SIZES)
def test_the_ceiling_and_the_launcher_fit_the_host_and_its_settings(written, name):
    text = "".join(file["text"] for file in written[name].values())
    found = [re.search(rf"{key}(\d+)", text)[1] for key in ("MemoryMax=", "-slots ", "-files-mb ")]
    assert tuple(map(int, found)) == SIZES[name][2]
    _, variables, (_, slots, files_mb) = SIZES[name]
    given = {key.lower(): value for key, value in variables.get("settings", {}).items()}
    from_role = {"admin_token": "made", "enable_mcp_network_tools": "tools_file" in variables}
    settings = Settings(**variables | given | from_role)
    assert (slots, files_mb >= settings.files_mib) == (settings.max_sandboxes, True)
