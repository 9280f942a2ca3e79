"""What a new user does in a clone: scripts/run in one terminal, and the command in another."""

import json
import re
import shlex

from tests.support import docs
from tests.support.service import COMMAND, ROOT, TOKEN, environment, eventually
from tests.support.terminal import in_a_shell, running
from virtual_nuc.machine import free_port

WAKING_COUNTER = """\
# /// program
# description: Counts its runs, and wakes after the first
# when: [{trigger: wake}]
# ///
from datetime import timedelta
state["n"] = state.get("n", 0) + 1
if state["n"] == 1:
    wake(timedelta())
state["n"]
"""


def test_the_tokens_outlast_a_restart_and_the_command_finds_them(tmp_path):
    port = free_port()
    env = environment("local", SERVICE_PORT=port, POOL_SIZE=1) | {"PATH": "/usr/bin:/bin"}
    with running(tmp_path, env) as first:
        assert f"The console is at http://127.0.0.1:{port}/console\n" in first
        assert f"are kept in {tmp_path / '.state'}" in first
        line = f"source {ROOT}/scripts/activate && homeiq-executor approvals list --json"
        assert json.loads(in_a_shell(line, tmp_path, env) or "[]") == []
    assert (tmp_path / ".env").stat().st_mode & 0o777 == 0o600
    assert re.search(r"^ADMIN_TOKEN=\S+$", (tmp_path / ".env").read_text(), re.MULTILINE)

    with running(tmp_path, env) as second:
        printed = r"^(?:curl|ADMIN_TOKEN).*"
        admin, curl = re.findall(printed, first, re.MULTILINE)
        assert re.findall(printed, second, re.MULTILINE) == [admin, curl]
        assert json.loads(in_a_shell(curl, tmp_path, env))["return_value"] == [0, 1, 4, 9, 16]


def test_the_readmes_request_works_and_a_program_says_that_tools_are_not_set_up(tmp_path):
    port = free_port()
    env = environment("local", SERVICE_PORT=port, POOL_SIZE=1) | {"PATH": "/usr/bin:/bin"}
    (request,) = [one.text for one in docs.examples("README.md", "sh") if "curl -s" in one.text]
    save = f"homeiq-executor programs save {ROOT}/examples/programs/low_batteries.py"
    with running(tmp_path, env):
        reply = in_a_shell(request.replace(":8030", f":{port}"), tmp_path, env)
        refusal = in_a_shell(f"source {ROOT}/scripts/activate && ! {save} 2>&1", tmp_path, env)
    assert json.loads(reply)["return_value"] == 50
    assert b"check TOOLS_FILE" in refusal


def test_an_owners_env_file_is_left_alone_and_its_token_is_not_printed(tmp_path):
    written = "EXECUTOR_API_TOKEN=owners-Vb3Nq8Zr5Kt2\r\n".encode("utf-16")
    (tmp_path / ".env").write_bytes(written)
    with running(tmp_path, environment("local", SERVICE_PORT=free_port(), POOL_SIZE=0)) as printed:
        assert ("Vb3Nq8Zr5Kt2" in printed, "\nADMIN_TOKEN" in f"\n{printed}") == (False, True)
    assert (tmp_path / ".env").read_bytes() == written


def test_programs_are_saved_and_run_with_no_service_and_no_setting(tmp_path):
    env = environment("local", SERVICE_PORT=free_port()) | {"PATH": "/usr/bin:/bin"}
    del env["ISOLATION"]
    (tmp_path / ".env").write_text("HA_TOKEN=only-the-houses\n")
    (tmp_path / "count.py").write_text(WAKING_COUNTER)
    programs = f"{shlex.join(COMMAND)} programs"
    line = f"{programs} save count.py 2>&1 && {programs} run count"
    note, saved, *when, result = in_a_shell(line, tmp_path, env).decode().splitlines()
    assert "wake()" in " ".join(when)
    assert ("ISOLATION=local" in note, saved[:15], result) == (True, "count is active", "1")
    assert (tmp_path / ".env").read_text() == "HA_TOKEN=only-the-houses\n"
    shown = json.loads(in_a_shell(f"{programs} show count --json", tmp_path, env))
    assert (shown["state"], shown["armed"], shown["last_run"]["result"]) == ({"n": 1}, False, 1)

    # The commands' services have left the port, the store and the wake to scripts/run.
    env |= {"ISOLATION": "local", "POOL_SIZE": "0", "EXECUTOR_API_TOKEN": TOKEN}
    with running(tmp_path, env):
        eventually(lambda: '"caller":"trigger"' in (tmp_path / "log").read_text())
        assert in_a_shell(f"{programs} run count 2>&1", tmp_path, env) == b"3\n"


def test_a_command_whose_service_cannot_start_gives_the_cause(command, tmp_path):
    (tmp_path / ".env").write_text("TOOLS_FILE=missing.yaml\n")
    status, _, errors = command("programs", "list", SERVICE_PORT=free_port())
    assert (status, errors.count("homeiq-executor:"), "missing.yaml" in errors) == (3, 1, True)


def test_a_command_outside_a_clone_starts_no_service(command, tmp_path, closed_socket):
    status, _, _ = command("programs", "list", SERVICE_PORT=closed_socket.getsockname()[1])
    assert (status, list(tmp_path.iterdir())) == (3, [])
