"""`scripts/house`: the seeded house and the service, for trying by hand."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx

from tests.home_assistant import installation, namespace
from tests.home_assistant.instance import HomeAssistant
from tests.home_assistant.manual import ASSIST_TOKEN, ENTRY
from tests.home_assistant.phone import Phone
from tests.support.service import ADMIN_TOKEN, ROOT, TOKEN, Service
from tests.support.toolfiles import write

RUNNING = ROOT / ".venv/house.pid"
URL = "http://127.0.0.1:8030"
MORE = """
    admin_token: ${HA_ADMIN_TOKEN}
    inspect: true
callers:
  assist:
    token: ${ASSIST_TOKEN}
    tools: ["home.*", home.call_service, home.notify]
    programs: ["*"]
"""


def serve():
    python = installation.python()
    namespace.enter()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "config").mkdir()
        with HomeAssistant(python, folder / "config") as home, Phone(home, home.token, "pixel"):
            settings = {
                "SERVICE_PORT": 8030,
                "TOOLS_FILE": write(folder / "tools.yaml", ENTRY.read_text() + MORE),
                "ENABLE_MCP_NETWORK_TOOLS": True,
                "HA_TOKEN": home.add_user("executor", admin=False)[1],
                "HA_ADMIN_TOKEN": home.token,
                "ASSIST_TOKEN": ASSIST_TOKEN,
                "ADMIN_TOKEN": ADMIN_TOKEN,
                "STATE_DIR": folder / "state",
            }
            RUNNING.write_text(str(os.getpid()))
            try:
                while True:
                    with Service("local", **settings) as service:
                        print(f"Ready, in {folder}. Use scripts/house COMMAND.", flush=True)
                        print(f"Ctrl-C stops; kill {service.process.pid} restarts the service.")
                        sys.stdout.flush()
                        service.process.wait()
            finally:
                RUNNING.unlink()


def beside(command):
    """For the benchmark: run one command beside the house alone, with HA_TOKEN and HA_OWNER set."""
    python = installation.python()
    namespace.enter()
    with tempfile.TemporaryDirectory() as folder, HomeAssistant(python, Path(folder)) as home:
        tokens = {"HA_TOKEN": home.add_user("executor", admin=False)[1], "HA_OWNER": home.token}
        return subprocess.run(command, env=os.environ | tokens, check=False).returncode


def run(command):
    """Run a command in the house's network, with the service's address and tokens."""
    if not RUNNING.exists():
        sys.exit("The house is not running. Start scripts/house in another terminal.")
    user = ["--user", "--preserve-credentials"] if os.geteuid() else []
    enter = ["nsenter", "--target", RUNNING.read_text(), "--net", *user]
    known = {"EXECUTOR_URL": URL, "EXECUTOR_API_TOKEN": TOKEN, "ADMIN_TOKEN": ADMIN_TOKEN}
    known |= {"ASSIST_TOKEN": ASSIST_TOKEN, "NO_PROXY": "*", "no_proxy": "*"}
    if command[0] == "mcp":
        command = [sys.executable, "-m", __spec__.name, "--mcp", *command[1:]]
    return subprocess.run([*enter, *command], env=os.environ | known, check=False).returncode


def mcp(tool=None, *arguments):
    """List the MCP tools as a model sees them, or call one with NAME=VALUE. `-` is stdin."""
    given = dict(argument.partition("=")[::2] for argument in arguments)
    given = {name: sys.stdin.read() if text == "-" else text for name, text in given.items()}
    method, params = (
        ("tools/call", {"name": tool, "arguments": given}) if tool else ("tools/list", {})
    )
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    headers = {"Authorization": f"Bearer {ASSIST_TOKEN}"}
    reply = httpx.post(f"{URL}/mcp", json=message, headers=headers, timeout=None).json()
    if not tool:
        client = {"name": "by-hand", "version": "1"}
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
        message |= {"method": "initialize", "params": hello}
        server = httpx.post(f"{URL}/mcp", json=message, headers=headers, timeout=None).json()
        print(
            "## The server's instructions", server["result"]["instructions"], sep="\n", end="\n\n"
        )
    for one in reply.get("result", {}).get("tools", ()):
        print(f"## {one['name']}({', '.join(one['inputSchema']['properties'])})")
        print(one["description"], end="\n\n")
    for block in reply.get("result", {"content": [{"text": reply}]}).get("content", ()):
        print(block.get("text") or f"({block['type']})")


if __name__ == "__main__":
    match sys.argv[1:]:
        case []:
            with contextlib.suppress(KeyboardInterrupt):
                serve()
        case ["--beside", *command]:
            sys.exit(beside(command))
        case ["--mcp", *rest]:
            mcp(*rest)
        case command:
            sys.exit(run(command))
