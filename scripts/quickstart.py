"""The Python half of scripts/run: picks the isolation, makes the tokens, and starts the service."""

import argparse
import contextlib
import json
import os
import secrets
import shlex
import signal
import subprocess
import sys
import time
import urllib.request
from pathlib import Path
from typing import NoReturn

from pydantic import ByteSize

from homeiq_executor.build.cache import Cache
from homeiq_executor.build.images import build_images, make_current
from homeiq_executor.commands.build import cache_with_progress
from homeiq_executor.commands.deployed import Deployed
from homeiq_executor.errors import SetupError
from homeiq_executor.settings import CLONE_STATE_DIR, ENV_FILE, Settings, load_settings
from homeiq_executor.system import textfiles
from homeiq_executor.tools import variables
from homeiq_launcher import host
from virtual_nuc import workbench

_COMMAND = (sys.executable, "-P", "-m", "homeiq_executor")
_TAKE_SETTINGS = (
    "import json, os, sys; os.execve(sys.argv[1], sys.argv[1:], os.environ | json.load(sys.stdin))"
)
_EXAMPLE = json.dumps({"code": "result = [n*n for n in range(5)]\n_ = result"})


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/run", description="Set up, then serve.")
    parser.add_argument(
        "--virtual-nuc", action="store_true", help="real Firecracker, emulated host"
    )
    virtual = parser.parse_args().virtual_nuc
    made = _make_tokens()
    # A token that we were given stays out of the output.
    shown = made.get("EXECUTOR_API_TOKEN", "$EXECUTOR_API_TOKEN")
    if "ADMIN_TOKEN" in made:
        _say(f"ADMIN_TOKEN, for the console's approvals, runs and programs: {made['ADMIN_TOKEN']}")
    settings = load_settings()
    settings.operator_token()
    if virtual:
        _serve_in_virtual_nuc(settings, shown)
    else:
        _serve_here(settings, shown)


def _make_tokens() -> dict[str, str]:
    """Make the tokens that are not set. Returns those that this script made, now or earlier.

    They go into a new `.env`, so that they outlast a restart and `homeiq-executor` finds them.
    An existing `.env` is never changed: the tokens that it lacks hold for this start alone.
    """
    given = load_settings().secrets
    names = ("EXECUTOR_API_TOKEN", "ADMIN_TOKEN")
    made = {name: secrets.token_urlsafe(32) for name in names if name not in given}
    os.environ.update(made)
    if ENV_FILE.is_file():
        written = ENV_FILE.read_text(errors="replace")
        made |= {name: text for name, text in given.items() if _lines(name, text) in written}
    elif made:
        with contextlib.suppress(OSError):  # In a read-only folder, they hold for this start.
            ENV_FILE.touch(0o600, exist_ok=False)
            ENV_FILE.write_text("".join(_lines(*token) for token in made.items()))
            _say(f"The new tokens are kept in {ENV_FILE.absolute()}")
    return made


def _lines(name: str, token: str) -> str:
    """The comment has a line of its own, so that it is not copied with the token."""
    return f"# Made by scripts/run\n{name}={token}\n"


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _need_packages(*groups: str) -> None:
    names = " ".join(f'"${{{group}_PACKAGES[@]}}"' for group in groups)
    _set_up(f"need_packages {names}")


def _set_up(command: str) -> None:
    script = f'source "$0"; {command}'
    if subprocess.call(["bash", "-c", script, Path(__file__).with_name("setup.bash")]):
        sys.exit(1)


def _serve_here(settings: Settings, token: str) -> NoReturn:
    needs_root = False
    if settings.isolation == "firecracker" and not settings.launcher_socket:
        try:
            _prepare_firecracker(settings)
            needs_root = True
        except SetupError as reason:
            if "isolation" in settings.model_fields_set:
                raise
            _fall_back(settings, reason)
    if load_settings().isolation == "local" and "packages" in settings.pool_sizes:
        _set_up("need_python data")  # Only `local` needs the data packages on the host.
    if settings.state_dir is None:
        os.environ["STATE_DIR"] = kept = str(CLONE_STATE_DIR.absolute())
        _say(f"Runs and programs are kept in {kept}. KEEP_RUNS_DAYS=0 keeps no run.")
    if deployed := Deployed.read():
        _say(f"The house is on {deployed.host}, which runs its programs. To bring them back:")
        _say(f"  scripts/deploy {deployed.target} -K --uninstall --with-house")
    _announce_when_up(settings.own_url, token)
    command = [*_COMMAND, "serve"]
    if needs_root:
        command, settings_in = as_root(command)
        reading, writing = os.pipe()
        with open(writing, "w") as pipe:
            pipe.write(settings_in)
        os.dup2(reading, 0)
    os.execvp(command[0], command)


def _prepare_firecracker(settings: Settings) -> None:
    """Build the images and run one snippet in a guest. Raises `SetupError` if that fails."""
    if problem := host.problem():
        raise SetupError(problem)
    if not settings.images_dir:
        _need_packages("IMAGE")
        with cache_with_progress() as cache:
            os.environ["IMAGES_DIR"] = str(make_current(cache, build_images(cache, settings)))
    try:
        command, settings_in = as_root([*_COMMAND, "run", "-c", "1"])
        done = subprocess.run(
            command, input=settings_in, capture_output=True, text=True, check=False
        )
    except FileNotFoundError:
        raise SetupError("Firecracker's jailer needs root, and there is no sudo.") from None
    if done.returncode:
        raise SetupError(done.stderr.strip())


def as_root(command: list[str]) -> tuple[list[str], str]:
    """The command under sudo, and the standard input that carries our settings to it.

    The settings hold tokens, and sudo logs both its arguments and the variables that it preserves.
    """
    names = (*Settings.model_fields, "cors_origins")
    settings = {name: value for name, value in os.environ.items() if name.lower() in names}
    if (tools_file := load_settings().tools_file) and tools_file.is_file():
        used = variables.names_in(textfiles.read_text(tools_file))
        settings |= {name: os.environ[name] for name in used if name in os.environ}
    through = [] if os.geteuid() == 0 else ["sudo", sys.executable, "-I", "-c", _TAKE_SETTINGS]
    return [*through, *command], json.dumps(settings)


def _fall_back(settings: Settings, reason: SetupError) -> None:
    if not settings.on_loopback:
        raise SetupError(
            f"{reason}\nThe fallback to ISOLATION=local serves loopback only, and SERVICE_HOST is "
            f"{settings.service_host}. Unset it, or ask for ISOLATION=local by name."
        )
    _say(f"Not using Firecracker. {reason}")
    _say("Using ISOLATION=local, on loopback only: processes that share this machine's kernel.")
    _say("For real Firecracker on an emulated host: scripts/run --virtual-nuc")
    os.environ["ISOLATION"] = "local"


def _announce_when_up(url: str, token: str) -> None:
    """Print the addresses once the service is up, from a child that exits if the service does."""
    service, began = os.getpid(), time.time()
    if child := os.fork():
        os.waitpid(child, 0)
        return
    with contextlib.suppress(ProcessLookupError, KeyboardInterrupt):
        if os.fork() == 0:  # A double fork leaves the service no child to reap.
            while not _is_up(url, began):
                with contextlib.suppress(PermissionError):
                    os.kill(service, 0)
                time.sleep(0.2)
            header = f'"X-Executor-Token: {token}"'
            is_in_the_file = token.startswith("$") and token[1:] not in os.environ
            first = "source .env\n" if is_in_the_file else ""
            print(
                f"Ready. The console is at {url}/console\n"
                "For the command `homeiq-executor` in another terminal: source scripts/activate\n"
                f"Try:\n{first}curl -s {url}/execute -H {header} -d '{_EXAMPLE}'",
                flush=True,
            )
    os._exit(0)


def _is_up(url: str, began: float) -> bool:
    """Whether our service answers, rather than an older one that holds the port."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"{url}/health", timeout=5) as response:
            return bool(json.load(response)["uptime_seconds"] <= time.time() - began)
    except (OSError, ValueError, KeyError):
        return False


def _serve_in_virtual_nuc(settings: Settings, token: str) -> None:
    if settings.tools_file:
        _say("The virtual NUC has no network, so it runs without TOOLS_FILE.")
    _need_packages("IMAGE", "NUC")
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))
    with cache_with_progress() as shown:
        images = build_images(shown, settings, test_firecracker=True)
    cache, port = Cache(shown.root, _say), settings.service_port
    with workbench.workbench(cache, {"product": images}) as nuc:
        _say("Virtual NUC: starting the service, about ten times slower than a real host would")
        # On standard input, since a command line would show the token to every user.
        exports = [
            f"export {name}={shlex.quote(value)}" for name, value in _carried(settings).items()
        ]
        script = "\n".join(
            [*exports, "echo $$ >/run/serve.pid", "exec python3 -m homeiq_executor serve"]
        )
        nuc.run("umask 077; cat >/run/serve.sh", stdin=script)
        tunnel = ["-o", "ExitOnForwardFailure=yes", "-L", f"127.0.0.1:{port}:127.0.0.1:{port}"]
        _announce_when_up(f"http://127.0.0.1:{port}", token)
        command = nuc.ssh("exec sh /run/serve.sh", options=["-o", "LogLevel=QUIET", *tunnel])
        service = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
        try:
            if service.wait() == 255:
                raise SetupError(f"The tunnel to the virtual NUC failed. Is port {port} in use?")
            sys.exit(service.returncode)
        finally:
            if service.poll() is None:
                nuc.run("kill $(cat /run/serve.pid)")
                service.wait()


def _carried(settings: Settings) -> dict[str, str]:
    """Return the settings for the virtual NUC: those that were given, except this host's paths."""
    carried = dict(workbench.ENVIRONMENT, TZ=settings.timezone_without_house)
    for name in settings.model_fields_set:
        value = getattr(settings, name)
        if not isinstance(value, Path | None):
            text = int(value) if isinstance(value, ByteSize) else value
            carried[name.upper()] = ",".join(value) if isinstance(value, tuple) else str(text)
    return carried | {
        **settings.secrets,
        "SERVICE_HOST": "127.0.0.1",
        "ISOLATION": "firecracker",
        "STATE_DIR": "/var/lib/homeiq-executor",  # It lasts as long as the virtual NUC does.
        "ALLOW_UNSUPPORTED_FIRECRACKER": "true",
    }


if __name__ == "__main__":
    try:
        main()
    except SetupError as error:
        sys.exit(f"scripts/run: {error}")
