"""Whether the house goes along: by an option, by an earlier deployment, or by a question."""

import sys
from typing import Literal

from homeiq_executor.commands.deployed import Deployed
from homeiq_executor.errors import SetupError
from homeiq_executor.settings import DEPLOYED_FILE, Settings, load_settings
from moving import luggage, programs

Plan = Literal["none", "take", "leave", "return"]


def decide(target: str, options: set[str]) -> Plan:
    wanted, unwanted = "--with-house" in options, "--without-house" in options
    if wanted and unwanted:
        raise SetupError("give --with-house or --without-house, not both")
    host, deployed = target.rpartition("@")[2], Deployed.read()
    if deployed and deployed.host != host:
        if wanted:
            raise SetupError(
                f"This folder's house is on {deployed.host}. First bring it back, with: "
                f"{deployed.command} --uninstall --with-house\n"
                f"If {host} is the same machine, put that name in {DEPLOYED_FILE}."
            )
        return "leave" if unwanted and "--uninstall" not in options else "none"
    if "--uninstall" in options:
        return _on_uninstalling(host, deployed, wanted=wanted)
    if unwanted:
        return "leave"
    settings = load_settings()
    if not (deployed or wanted or _owner_agrees(settings, host)):
        return "none"
    luggage.variables(settings, deployed)  # Raises now for what cannot go along.
    if not (deployed and deployed.programs_arrived):
        programs.require_idle(settings)
    return "take"


def _on_uninstalling(host: str, deployed: Deployed | None, *, wanted: bool) -> Plan:
    if not wanted:
        if deployed:
            _say(f"The programs stay on {host}, where none runs. --with-house brings them back.")
        return "none"
    if not deployed:
        raise SetupError(f"This folder's house is not on {host}, so there is none to bring back.")
    if not deployed.programs_arrived:
        raise SetupError(f"The move to {host} was cut short. Deploy again to finish it first.")
    programs.require_idle(load_settings())
    return "return"


def _owner_agrees(settings: Settings, host: str) -> bool:
    if not settings.tools_file:
        return False
    if not sys.stdin.isatty():
        _say(f"The house of {settings.tools_file} stays here. --with-house takes it along.")
        return False
    _say(
        f"This folder has a house. {host} can take {settings.tools_file}, its tokens and the saved "
        "programs,\nwhich then run there and no longer here."
    )
    while True:  # On standard error, since standard output carries the plan.
        print("Take the house along? [Y/n] ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            raise KeyboardInterrupt
        if (answer := line.strip().lower()) in ("", "y", "yes", "n", "no"):
            return not answer.startswith("n")


def _say(text: str) -> None:
    print(text, file=sys.stderr)
