"""`homeiq-executor callers`, in a clone and with the files of a NUC."""

import functools
import json
import re
import shlex
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest
import yaml

from homeiq_executor.settings import DEPLOYED_FILE
from tests.support import catalogue, owner
from tests.support.calling import mcp_client
from tests.support.service import ADMIN_TOKEN, COMMAND, PATIENCE, TOKEN, Service, environment
from tests.support.toolfiles import documented, write

UNGUARDED = "house.change"


def run_in(folder, *arguments, **settings):
    done = subprocess.run(
        [*COMMAND, "callers", *arguments],
        cwd=folder,
        env=environment("local", **settings),
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        check=False,
    )
    return done.returncode, done.stdout + done.stderr


def tools_text(house):
    more = {UNGUARDED: catalogue.doing(house, effect="write", method="POST")}
    return f"# The owner's comment\n{yaml.safe_dump(owner.tools_file(house, more))}"


@pytest.fixture(scope="module")
def clone(house, tmp_path_factory):
    """A folder with tools.yaml and .env, and the service that was started in it."""
    folder = tmp_path_factory.mktemp("clone")
    write(folder / "tools.yaml", tools_text(house))
    saved = {"ADMIN_TOKEN": ADMIN_TOKEN, "TOOLS_FILE": "tools.yaml", **catalogue.SECRETS}
    write(folder / ".env", "".join(f"{name}='{value}'\n" for name, value in saved.items()))
    start = ("env", "-C", folder, *COMMAND, "serve")
    with Service("local", start, ENABLE_MCP_NETWORK_TOOLS=True, POOL_SIZE=1) as service:
        service.clone = folder
        service.callers = functools.partial(run_in, folder, SERVICE_PORT=service.port)
        yield service


def added(callers, *arguments):
    status, output = callers("add", *arguments)
    assert status == 0, output
    return output, re.search(r"\b[0-9a-f]{48}\b", output)[0]


def block(output, start):
    return next(part for part in output.split("\n\n") if part.startswith(start))


def claude_code(output):
    *start, url, option, header = shlex.split(block(output, "claude "))
    assert " ".join(start) == "claude mcp add --transport http --scope user homeiq-executor"
    assert option == "--header"
    return url, dict([header.split(": ")])


def claude_desktop(output):
    [server] = json.loads(block(output, "{"))["mcpServers"].values()
    arguments = server["args"]
    assert [server["command"], *arguments[:2]] == ["npx", "-y", "mcp-remote"]
    assert "--allow-http" in arguments
    assert " " not in "".join(arguments)
    name, value = arguments[arguments.index("--header") + 1].split(":")
    return arguments[2], {name: server["env"][value.strip("${}")]}


def vs_code(output):
    [server] = json.loads(block(output, "{"))["servers"].values()
    assert server["type"] == "http"
    return server["url"], server["headers"]


def librechat(output):
    file = yaml.safe_load(block(output, "mcp"))
    [server] = file["mcpServers"].values()
    assert file["mcpSettings"]["allowedAddresses"] == [server["url"].split("/")[2]]
    assert (server["type"], server["requiresOAuth"]) == ("streamable-http", False)
    assert server["serverInstructions"] is True
    assert server["timeout"] > 1000 * (120 + 30)  # An approval and a run
    return server["url"], server["headers"]


def assist(output):
    address, token = re.findall(r"^(?:Address|Token): (.*)", output, re.M)
    assert httpx.get(
        f"{address}/tools", headers={"X-Executor-Token": token}, trust_env=False
    ).is_success
    return block(output, "http://"), {"User-Agent": "HomeAssistant/2026.12"}


def other(output):
    url, header = re.findall(r"^(?:URL|Authorization): (.*)", output, re.M)
    return url, {"Authorization": header}


@pytest.mark.parametrize("read", [claude_code, claude_desktop, vs_code, librechat, assist, other])
async def test_the_printed_settings_work_over_mcp_at_once(clone, read):
    output, _ = added(clone.callers, f"my.{read.__name__}", "--client", read.__name__)
    assert "The running service accepts the token" in output
    async with mcp_client(*read(output)) as client:
        code = "tools['house.do'].run(action='echo', tag='x'); 6 * 7"
        result = await client.call_tool("execute_python", {"code": code})
    assert result.structured_content["return_value"] == 42


def outcome(service, token, tool):
    code = f"tools[{tool!r}].run(action='echo', tag='x')"
    with service.client(token) as http:
        reply = http.post("/dry-run", json={"code": code, "tools": [tool]}).json()
    return reply["tool_calls"][0]["ended"]


def said(output, kind):
    return set(re.search(rf"^  {kind}: (.*)", output, re.M)[1].split(", ")) - {"none"}


def test_the_grant_is_what_was_said_and_a_removed_token_stops_working(clone):
    before = {name: (clone.clone / name).read_text() for name in ("tools.yaml", ".env")}
    adding = documented("Models and their tokens", "sh", "connect-a-model.md").splitlines()[0]
    _, _, _, *arguments = shlex.split(adding)
    output, full = added(clone.callers, *arguments)
    read_only_output, reader = added(clone.callers, "reader", "--read-only")

    for text, token in ((output, full), (read_only_output, reader)):
        with clone.client(token) as http:
            tools = http.get("/tools").json()["tools"]
        for effect in ("read", "write"):
            assert said(text, f"{effect}s") == {t["name"] for t in tools if t["effect"] == effect}
    assert said(output, "writes") == {"door.unlock", "door.switch", "door.slow"}
    assert f"Left out, since they would never ask: {UNGUARDED}" in output
    assert (said(output, "programs"), said(read_only_output, "programs")) == ({"all"}, set())
    assert [outcome(clone, full, tool) for tool in ("door.slow", UNGUARDED)] == [
        "planned",
        "refused",
    ]
    assert [outcome(clone, reader, tool) for tool in ("door.slow", "house.do")] == [
        "refused",
        "answered",
    ]

    status, listed = clone.callers("list")
    assert (status, "\nlaptop\n" in listed, "\nreader\n" in listed) == (0, True, True)
    assert full not in listed + (clone.clone / "tools.yaml").read_text()
    assert (clone.clone / ".env").stat().st_mode & 0o777 == 0o600

    for name, token in (("laptop", full), ("reader", reader)):
        assert clone.callers("remove", name)[0] == 0
        with clone.client(token) as http:
            assert http.post("/mcp", json={}).status_code == 401
    assert {name: (clone.clone / name).read_text() for name in before} == before


def test_a_service_that_cannot_be_told_is_not_passed_over(clone):
    output, _ = added(functools.partial(clone.callers, ADMIN_TOKEN="not-the-token"), "untold")
    assert "Restart the service" in output
    with clone.client(ADMIN_TOKEN) as admin:
        assert admin.post("/reload").json()["tools"] == 6
    assert clone.http.post("/reload").status_code == 401
    status, output = clone.callers("remove", "untold", ADMIN_TOKEN="not-the-token")
    assert (status, "may accept the token until you restart" in output) == (1, True)


def test_an_answer_that_is_no_refusal_does_not_pass_for_a_removed_token(tmp_path):
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as failing:
        threading.Thread(target=failing.serve_forever, daemon=True).start()
        callers = functools.partial(run_in, tmp_path, SERVICE_PORT=failing.server_port)
        adding, _ = added(callers, "laptop")
        status, output = callers("remove", "laptop")
        failing.shutdown()
    assert "the service answered 501" in adding
    assert (status, "may accept the token" in output) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "status", "text"),
    [
        (["add", "guest"], 1, "There is a caller guest already"),
        (["add", "operator"], 3, "stands for EXECUTOR_API_TOKEN"),
        (["add", "my laptop"], 3, "up to 64 letters"),
        (["add", "a", "--client", "chatgpt"], 3, "cannot connect"),
        (["add", "a", "--url", "nuc:8030"], 3, "--url must be such as"),
        (["remove", "nobody"], 1, "There is no caller nobody"),
    ],
)
def test_bad_input_changes_nothing(clone, arguments, status, text):
    before = {path: path.read_bytes() for path in clone.clone.iterdir()}
    got, output = clone.callers(*arguments)
    assert (got, text in output) == (status, True), output
    assert {path: path.read_bytes() for path in clone.clone.iterdir()} == before


def test_an_empty_folder_gets_both_files_and_the_house_is_granted_by_name(tmp_path, closed_socket):
    port = closed_socket.getsockname()[1]
    callers = functools.partial(run_in, tmp_path, SERVICE_PORT=port, HA_TOKEN=TOKEN)
    output, _ = added(callers, "librechat", "--url", "https://nuc.example/executor/mcp/")
    assert "No service answers" in output
    assert '["nuc.example:443"]' in output
    assert '"https://nuc.example/executor/mcp"' in output
    assert callers("remove", "librechat")[0] == 0
    assert callers("list") == (0, "There are no callers yet.\n")

    home = {"kind": "home_assistant", "url": f"http://127.0.0.1:{port}", "token": "${HA_TOKEN}"}
    write(tmp_path / "tools.yaml", {"tools": {"home": home}})
    assert said(added(callers, "on")[0], "writes") == {"home.call_service", "home.notify"}
    output, _ = added(callers, "1.10", "--read-only")
    assert (said(output, "writes"), "home.history" in said(output, "reads")) == (set(), True)
    assert re.findall(r"^\S+", callers("list")[1], re.M) == ["on", "1.10"]


def test_a_clone_whose_house_has_moved_names_the_nuc_and_the_deployment(tmp_path):
    nuc = {"target": "you@nuc", "address": "0.0.0.0", "port": 8031, "tokens": {}}
    (tmp_path / DEPLOYED_FILE).write_text(json.dumps(nuc | {"programs_arrived": True}))
    output, _ = added(functools.partial(run_in, tmp_path), "laptop")
    assert ("URL: http://nuc:8031/mcp" in output, "deploy you@nuc" in output) == (True, True)
    opened = nuc | {"programs_arrived": True, "public_url": "http://192.168.1.20:8031"}
    (tmp_path / DEPLOYED_FILE).write_text(json.dumps(opened))
    output, _ = added(functools.partial(run_in, tmp_path, PUBLIC_URL="http://here.test"), "tablet")
    assert "URL: http://192.168.1.20:8031/mcp" in output
    status, output = run_in(tmp_path, "remove", "laptop")
    assert (status, "nuc accepts the token until you run" in output) == (1, True)
    for arguments in (["list"], ["remove", "phone"]):
        assert "added on nuc, run this command there" in run_in(tmp_path, *arguments)[1]


def test_on_a_nuc_a_caller_outlasts_a_new_tools_file(house, tmp_path):
    (etc := tmp_path / "etc").mkdir()
    own_file = write(etc / "callers.yaml", "version: 1\n")
    own_file.chmod(0o640)
    with owner.serving(house, etc, CALLERS_FILE=own_file) as service:
        callers = functools.partial(
            run_in, tmp_path, **service.settings | {"SERVICE_PORT": service.port}
        )
        _, token = added(callers, "phone", "--read-only")
        assert (own_file.stat().st_mode & 0o777, list(tmp_path.iterdir())) == (0o640, [etc])
        deployed = owner.tools_file(house)
        owner.reload(service, deployed)
        assert outcome(service, token, "house.do") == "answered"

        status, output = callers("remove", "guest")
        assert (status, "the next one would bring it back" in output) == (1, True)
        clash = deployed | {"callers": {"phone": {"token": owner.GUEST, "tools": []}}}
        write(etc / "tools.yaml", clash)
        with service.client(ADMIN_TOKEN) as admin:
            refused = admin.post("/reload")
        assert (refused.status_code, "Remove one of the two" in refused.text) == (409, True)

        assert callers("remove", "phone")[0] == 0
        with service.client(token) as http:
            assert http.get("/tools").status_code == 401
