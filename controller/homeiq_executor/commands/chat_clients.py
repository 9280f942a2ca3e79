"""The settings that each chat client needs to reach the service, in that client's own format."""

import ipaddress
import json
import re
import shlex
import socket
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import urlsplit

from homeiq_executor.errors import SetupError
from homeiq_executor.settings import Settings

EVERY_ADDRESS = ("0.0.0.0", "::")
_SERVER = "homeiq-executor"
_USUAL_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class Connection:
    url: str
    token: str
    settings: Settings

    @property
    def mcp_url(self) -> str:
        return f"{self.url}/mcp"

    @property
    def bearer(self) -> str:
        return f"Bearer {self.token}"


def _any_client(to: Connection) -> str:
    return f"""For an MCP client, with Streamable HTTP:

URL: {to.mcp_url}
Authorization: {to.bearer}

For the Python client:

export EXECUTOR_URL={shlex.quote(to.url)} EXECUTOR_TOKEN={to.token}"""


def _claude_code(to: Connection) -> str:
    # --header takes any number of values, so it must come last.
    command = f"claude mcp add --transport http --scope user {_SERVER} {shlex.quote(to.mcp_url)}"
    return f'Run this where Claude Code is:\n\n{command} --header "Authorization: {to.bearer}"'


def _claude_desktop(to: Connection) -> str:
    # Its file can only start programs, so mcp-remote bridges to HTTP. On Windows an argument breaks
    # at a space, so the header's value comes from the environment.
    arguments = ["-y", "mcp-remote", to.mcp_url, "--transport", "http-only"]
    arguments += ["--header", "Authorization:${AUTH_HEADER}"]
    if to.url.startswith("http:"):
        arguments.append("--allow-http")
    server = {"command": "npx", "args": arguments, "env": {"AUTH_HEADER": to.bearer}}
    return f"""Install Node.js. In Claude Desktop, open Settings, Developer, Edit Config.
Merge this into claude_desktop_config.json, and restart Claude Desktop:

{json.dumps({"mcpServers": {_SERVER: server}}, indent=2)}"""


def _vs_code(to: Connection) -> str:
    server = {"type": "http", "url": to.mcp_url, "headers": {"Authorization": to.bearer}}
    return f"""In VS Code, run "MCP: Open User Configuration", and merge this into mcp.json:

{json.dumps({"servers": {_SERVER: server}}, indent=2)}"""


def _librechat(to: Connection) -> str:
    parts = urlsplit(to.url)
    address = parts.netloc if parts.port else f"{parts.netloc}:{_USUAL_PORTS[parts.scheme]}"
    # LibreChat blocks a private address that is not in this list, and refuses a public one in it.
    ip = _ip_of(to.url)
    allowed = "" if ip and ip.is_global else f'mcpSettings:\n  allowedAddresses: ["{address}"]\n'
    return f"""Merge this into librechat.yaml, and restart LibreChat:

{allowed}mcpServers:
  {_SERVER}:
    type: streamable-http
    url: "{to.mcp_url}"
    headers:
      Authorization: "{to.bearer}"
    requiresOAuth: false
    serverInstructions: true
    timeout: {round(1000 * to.settings.longest_request_seconds)}"""


def _assist(to: Connection) -> str:
    return f"""In Home Assistant, under Settings, Devices & services, add HomeIQ Executor with:

Address: {to.url}
Token: {to.token}

Without that integration, add Model Context Protocol with this URL:

{to.mcp_url.replace("://", f"://assist:{to.token}@", 1)}

Then, in your conversation agent's options, select it among the APIs that the agent may use."""


CLIENTS: dict[str, Callable[[Connection], str]] = {
    "claude-code": _claude_code,
    "claude-desktop": _claude_desktop,
    "vscode": _vs_code,
    "librechat": _librechat,
    "assist": _assist,
    "other": _any_client,
}


def named(name: str, *, required: bool) -> Callable[[Connection], str]:
    """The function that writes this client's settings. "VS Code" finds `vscode` too."""
    for known, instructions in CLIENTS.items():
        if known.replace("-", "") == re.sub("[^a-z]", "", name.lower()):
            return instructions
    if required:
        raise SetupError(
            f"--client must be one of {', '.join(CLIENTS)}. ChatGPT, claude.ai and their phone "
            "apps cannot connect: they need public HTTPS with OAuth, which is not offered."
        )
    return _any_client


def address_of(given: str | None, settings: Settings) -> str:
    """The service's address for a client that may be on another computer."""
    if given is not None:
        host = r"([\w.-]+|\[[0-9a-f:.]+\])"
        found = re.fullmatch(rf"(https?://{host}(?::(\d+))?(/[\w./~%-]*?)??)(/mcp)?/?", given)
        if not found or int(found[3] or 0) >= 2**16:
            raise SetupError(f"--url must be such as http://192.168.1.20:8030, and not '{given}'")
        return found[1]
    if settings.public_url or settings.service_host not in EVERY_ADDRESS:
        return settings.public_url or settings.own_url
    listed = subprocess.getoutput("hostname -I 2>/dev/null").split()
    own = next((address for address in listed if ":" not in address), socket.gethostname())
    return f"http://{own}:{settings.service_port}"


def note_on(url: str, settings: Settings, *, on_a_nuc: bool) -> str | None:
    if url != settings.own_url or not settings.on_loopback:
        return None
    remedy = (
        "run scripts/deploy with --lan"
        if on_a_nuc
        else "put SERVICE_HOST=0.0.0.0 in .env, and restart the service"
    )
    return (
        "This address works only on the service's computer, and not in a container. Otherwise,\n"
        f"{remedy}.\n"
        "That opens it to your network over plain HTTP. Then use that computer's address."
    )


def _ip_of(url: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(urlsplit(url).hostname or "")
    except ValueError:
        return None
