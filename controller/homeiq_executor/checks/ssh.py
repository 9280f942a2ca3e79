"""An SSH connection made as `ssh HOST` would make it, to a host whose key is already known."""

import contextlib
import getpass
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import paramiko
from paramiko.hostkeys import HostKeyEntry, InvalidHostKey

from homeiq_executor.errors import SetupError

_TIMEOUT_SECONDS = 60
_MAX_HOPS = 8
_KNOWN_HOSTS = (
    ("userknownhostsfile", "~/.ssh/known_hosts"),
    ("globalknownhostsfile", "/etc/ssh/ssh_known_hosts"),
)


class _RefuseUnknown(paramiko.MissingHostKeyPolicy):
    def missing_host_key(self, client: object, hostname: str, key: paramiko.PKey) -> None:
        raise SetupError(
            f"The host key of {hostname} ({key.fingerprint}) is not a known one. Connect once "
            "with ssh, and compare the fingerprint."
        )


def read_config(file: Path | None) -> paramiko.SSHConfig:
    default = Path("~/.ssh/config").expanduser()
    if file is None and not default.exists():
        return paramiko.SSHConfig()
    try:
        return paramiko.SSHConfig.from_path(str(file or default))
    except (OSError, ValueError, paramiko.SSHException) as error:
        raise SetupError(f"Cannot read {file or default}: {error}") from None


@contextlib.contextmanager
def connected(target: str, config: paramiko.SSHConfig) -> Iterator[paramiko.SSHClient]:
    """`target` is [USER@]HOST[:PORT]. Raises `SetupError` with the cause and the remedy."""
    # paramiko logs the errors that it also raises.
    logging.getLogger("paramiko").setLevel(logging.CRITICAL)
    with contextlib.ExitStack() as stack:
        yield _connect(stack, target, config, None, _MAX_HOPS)


def _connect(
    stack: contextlib.ExitStack, target: str, config: paramiko.SSHConfig, via: str | None, hops: int
) -> paramiko.SSHClient:
    if not hops:
        raise SetupError(f"The ProxyJump settings for {target} go round in a circle.")
    user, alias, port = _split(target)
    options = config.lookup(alias)
    host = options["hostname"]
    client = paramiko.SSHClient()
    client.set_missing_host_key_policy(_RefuseUnknown())
    try:
        port = port or int(options.get("port", 22))
        _load_host_keys(client, options)
        tunnel: Any = None
        if (jumps := via or options.get("proxyjump", "none")) != "none":
            earlier, _, last = jumps.rpartition(",")
            jump = _connect(stack, last, config, earlier, hops - 1).get_transport()
            assert jump is not None
            tunnel = jump.open_channel(
                "direct-tcpip", (host, port), ("", 0), timeout=_TIMEOUT_SECONDS
            )
        elif options.get("proxycommand"):
            tunnel = paramiko.ProxyCommand(options["proxycommand"])
        keys = [file for file in options.get("identityfile", ()) if Path(file).is_file()]
        stack.enter_context(client).connect(
            host,
            port,
            username=user or options.get("user") or getpass.getuser(),
            key_filename=keys,  # type: ignore[arg-type]
            look_for_keys=not keys,
            sock=tunnel,
            timeout=_TIMEOUT_SECONDS,
            banner_timeout=_TIMEOUT_SECONDS,
            auth_timeout=_TIMEOUT_SECONDS,
        )
    except paramiko.BadHostKeyException as error:
        raise SetupError(
            f"The host key of {host} has changed, to {error.key.fingerprint}. If the host was "
            "reinstalled, remove the old key with `ssh-keygen -R`. If not, do not connect."
        ) from None
    except (paramiko.SSHException, OSError, EOFError, ValueError) as error:
        raise SetupError(
            f"Cannot log in to {host}, port {port}: {str(error) or 'it hung up'}. Check that "
            f"`ssh {alias}` works with a key; load one that has a passphrase with `ssh-add`."
        ) from None
    return client


def _split(target: str) -> tuple[str, str, int | None]:
    user, _, place = target.rpartition("@")
    if place.count(":") != 1 and not place.startswith("["):
        return user, place, None
    try:
        parts = urlsplit(f"//{place}")
        return user, parts.hostname or "", parts.port
    except ValueError:
        raise SetupError(f"'{target}' is not of the form [USER@]HOST[:PORT]") from None


def _load_host_keys(client: paramiko.SSHClient, options: paramiko.SSHConfigDict) -> None:
    """Load known_hosts here: paramiko's loader fails on a marker such as @cert-authority."""
    lines = []
    for option, default in _KNOWN_HOSTS:
        names = options.get(option, default)
        for name in (names, *names.split()):  # One quoted name, or several
            if (file := Path(name).expanduser()).is_file():
                lines += [line.split() for line in file.read_text(errors="replace").splitlines()]
    revoked = {word for words in lines if words[:1] == ["@revoked"] for word in words[3:4]}
    for words in lines:
        if len(words) >= 3 and words[0][0] not in "#@" and words[2] not in revoked:
            with contextlib.suppress(InvalidHostKey, paramiko.SSHException, ValueError):
                entry = HostKeyEntry.from_line(" ".join(words))
                for name in entry.hostnames if entry else ():
                    client.get_host_keys().add(name, words[1], entry.key)  # type: ignore[union-attr]
