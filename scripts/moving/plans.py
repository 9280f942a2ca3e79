"""Runs the playbook with the house's variables, and records in the folder what came of it."""

import base64
import contextlib
import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from homeiq_executor.commands.deployed import Deployed
from homeiq_executor.settings import CLONE_STATE_DIR, DEPLOYED_FILE, Settings, load_settings
from moving import luggage, programs


def take(target: str, playbook: Sequence[str]) -> int:
    """The tools and settings go along each time, and the programs only once."""
    settings, deployed = load_settings(), Deployed.read()
    given, authorities = luggage.variables(settings, deployed), luggage.authorities(deployed)
    first = not (deployed and deployed.programs_arrived)
    with contextlib.ExitStack() as stack:
        reports = stack.enter_context(_private_folder())
        given["house"]["reports"] = str(reports)
        if first:
            content = programs.copy_of(stack.enter_context(programs.held(settings)))
            given["house"]["programs"] = base64.b64encode(content).decode()
            given["try_tools"] = True
        try:
            status = _play(playbook, given)
        finally:
            moved = _report(reports / "moved.json")
            now = _record(target, reports, authorities, programs_arrived=bool(moved) or not first)
    if now and moved:
        _tell(settings, now, **moved)
    elif now and first:
        _say(f"The move was cut short. No program runs here now: deploy to {now.host} again.")
    elif status and first and not deployed:
        _say(
            "The house stays in this folder, as it was. If the host could not reach a tool, mind "
            "that 127.0.0.1, localhost and a file's path mean the host's own there: give the "
            "address in your network, in the tools file and in APPROVAL_HA_URL."
        )
    return status


def leave(target: str, playbook: Sequence[str]) -> int:
    """Deploy without the house, even to a host that has it. Its programs stay there."""
    deployed = Deployed.read()
    if not deployed or deployed.host != target.rpartition("@")[2]:
        return _play(playbook, {"house": {"unwanted": True}})
    with _private_folder() as reports:  # The tokens may change, and the commands need them.
        status = _play(playbook, {"house": {"reports": str(reports)}})
        _record(target, reports, deployed.authorities, programs_arrived=deployed.programs_arrived)
    return status


def bring_back(target: str, playbook: Sequence[str]) -> int:
    settings = load_settings()
    (settings.state_dir or CLONE_STATE_DIR).expanduser().mkdir(0o700, parents=True, exist_ok=True)
    with programs.held(settings) as store, _private_folder() as reports:
        assert store
        status = _play(playbook, {"house": {"reports": str(reports)}})
        if (returned := reports / "programs.base64").exists():
            earlier = programs.replace(store, base64.b64decode(returned.read_text()))
            DEPLOYED_FILE.unlink()
            _say(f"The programs are back from {target} with their state. scripts/run runs them.")
            if earlier:
                _say(f"What this folder had before the move is in {earlier}.")
    return status


@contextlib.contextmanager
def _private_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


def _play(playbook: Sequence[str], given: dict[str, Any]) -> int:
    """The variables go in an inventory, so that the host's own file of variables wins.

    It looks each one up in a second file, since Ansible would take `{{` in a token for a template.
    """
    with _private_folder() as scratch:
        values, inventory = scratch / "values.json", scratch / "inventory.json"
        values.write_text(json.dumps(given))
        lookup = f"lookup('ansible.builtin.file', {json.dumps(str(values))}) | from_json"
        variables = {f"homeiq_executor_{name}": f"{{{{ ({lookup}).{name} }}}}" for name in given}
        inventory.write_text(json.dumps({"all": {"vars": variables}}))
        return subprocess.call([*playbook, "--inventory", inventory])


def _report(path: Path) -> dict[str, Any]:
    return json.loads(path.read_text()) if path.exists() else {}


def _record(
    target: str, reports: Path, authorities: str | None, *, programs_arrived: bool
) -> Deployed | None:
    if not (host := _report(reports / "host.json")):
        return None
    host["tokens"] = dict(line.split("=", 1) for line in shlex.split(host["tokens"]))
    now = Deployed(
        **host, target=target, authorities=authorities, programs_arrived=programs_arrived
    )
    with tempfile.NamedTemporaryFile("w", dir=".", prefix=".deployed-", delete=False) as draft:
        draft.write(now.model_dump_json(indent=2) + "\n")
        draft.flush()
        os.fsync(draft.fileno())
    os.replace(draft.name, DEPLOYED_FILE)
    return now


def _tell(settings: Settings, now: Deployed, added: list[str], kept: list[str]) -> None:
    host, deploy = now.host, now.command
    _say(f"The house is on {host}. Programs that moved: {', '.join(added) or 'none'}.")
    if kept:
        _say(f"{host} had programs with these names, and keeps its own: {', '.join(kept)}.")
    _say(f"Only {host} runs programs now; scripts/run here serves none.")
    _say(f"In this folder, `homeiq-executor programs`, `approvals` and `status` talk to {host}.")
    for name, token in now.tokens.items():
        if settings.secrets.get(name) != token:
            _say(f"{host} has its own {name}, which is in {DEPLOYED_FILE}.")
    if names := luggage.left_behind(settings):
        _say(f"These settings describe this machine, and stay here: {', '.join(names)}.")
    if now.public_url:
        _say(f"The console is at {now.public_url}/console")
    elif host != "localhost" and now.address in ("127.0.0.1", "::1"):
        _say(f"For the console, run: ssh -N -L {now.port}:{now.endpoint} {now.target}")
        _say(f"  and open http://127.0.0.1:{now.port}/console")
        _say(f"To open it to phones and other computers instead: {deploy} --lan")
    else:
        where = f"{host}:{now.port}" if now.address in ("0.0.0.0", "::") else now.endpoint
        _say(f"The console is at http://{where}/console")
    _say(f"After a change to the tools file or .env: {deploy}")
    _say(f"To bring the programs back: {deploy} --uninstall --with-house")


def _say(text: str) -> None:
    print(text, file=sys.stderr)
