"""What goes along of the folder's tools file and settings, as the role's variables."""

import math
import os
import re
import socket
from pathlib import Path
from typing import Any

from pydantic import ByteSize, SecretStr

from homeiq_executor.commands.deployed import Deployed
from homeiq_executor.errors import SetupError
from homeiq_executor.settings import Settings
from homeiq_executor.system import textfiles
from homeiq_executor.toolfile import reading

# These describe a machine rather than a house, as do all paths.
_OF_THE_MACHINE = """
    service_host service_port public_url isolation drain_seconds log_level state_max_bytes
    max_concurrent_executions pool_size packages_pool_size boot_timeout start_timeout
    allow_unsupported_firecracker
""".split()
# The role has a variable for each of these.
_OWN_VARIABLE = ("max_memory_mb", "execution_timeout", "extra_debian_packages", "extra_imports")
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----", re.DOTALL)


def variables(settings: Settings, deployed: Deployed | None) -> dict[str, Any]:
    """The role's variables, without their prefix. Raises `SetupError`."""
    if not settings.tools_file:
        raise SetupError(
            "This folder has no house: TOOLS_FILE is not set. Run scripts/connect here first, or "
            "pass --without-house."
        )
    if settings.callers_file:
        raise SetupError(
            f"The host has a CALLERS_FILE of its own. Put the callers of {settings.callers_file} "
            f"in {settings.tools_file}, and unset CALLERS_FILE."
        )
    # The host always has an ADMIN_TOKEN.
    admin = settings.admin_token or SecretStr(os.urandom(24).hex())
    tools = reading.read(settings.tools_file, settings.model_copy(update={"admin_token": admin}))
    if tools.tools and not settings.enable_mcp_network_tools:
        raise SetupError(
            "Tools are switched off here, and would be on there. Set "
            "ENABLE_MCP_NETWORK_TOOLS=true, or pass --without-house."
        )
    secrets = tools.variables | settings.secrets
    house: dict[str, Any] = {
        "origin": f"{Path.cwd()} on {socket.gethostname()}\n",
        "tools_file": str(settings.tools_file.resolve()),
        "token": secrets.pop("EXECUTOR_API_TOKEN", ""),
        "admin_token": secrets.pop("ADMIN_TOKEN", ""),
        "secrets": secrets,
        "settings": {},
    }
    if path := authorities(deployed):  # Without any private key that the file holds
        found = _CERTIFICATE.findall(textfiles.read_text(Path(path)))
        house["authorities"] = "".join(f"{certificate}\n" for certificate in found)
    given: dict[str, Any] = {"house": house, "tools_file": house["tools_file"]}
    if settings.extra_requirements:
        given["extra_requirements"] = str(settings.extra_requirements.resolve())
    for name in settings.model_fields_set - {*_OF_THE_MACHINE, "enable_mcp_network_tools"}:
        value = getattr(settings, name)
        if isinstance(value, Path | SecretStr | None):
            continue
        if name == "execution_timeout":
            value = math.ceil(value)  # The role takes whole seconds.
        value = list(value) if isinstance(value, tuple) else value
        if name in _OWN_VARIABLE:
            given[name] = value
        else:
            house["settings"][name.upper()] = int(value) if isinstance(value, ByteSize) else value
    return given


def authorities(deployed: Deployed | None) -> str | None:
    """The certificates that the tools trust: SSL_CERT_FILE, now or at an earlier deployment."""
    if path := os.environ.get("SSL_CERT_FILE"):
        return os.path.abspath(path)
    return deployed.authorities if deployed else None


def left_behind(settings: Settings) -> list[str]:
    return sorted(name.upper() for name in settings.model_fields_set & {*_OF_THE_MACHINE})
