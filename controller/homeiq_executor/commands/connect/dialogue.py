"""The questions that `connect` asks. Each has a suggested answer, which `--yes` takes."""

import functools
import getpass
import re
import sys
from collections.abc import Collection, Mapping, Sequence

import typer

from homeiq_executor.display import visible
from homeiq_executor.errors import SetupError
from homeiq_executor.system import textfiles

# A JWT. Its HS256 signature has 43 characters, so a token that was pasted twice is still found.
_TOKEN = re.compile(r"eyJ[\w-]+\.[\w-]+\.[\w-]{43}", re.ASCII)
_WHERE = (
    "In Home Assistant, open your profile, then Security, and create a long-lived access token."
)
_NO_TOKEN = "That is no whole token: one starts with eyJ, and has about 180 characters."


def say(*lines: str) -> None:
    """Print a paragraph. Names come from the house, so control characters are escaped."""
    print("", *map(visible, lines), sep="\n", flush=True)


def token_in(pasted: str) -> str | None:
    """The token, without the spaces, line ends, quotes or `Bearer` that came along with it."""
    found = _TOKEN.search("".join(pasted.split()))
    return found[0] if found else None


class Dialogue:
    def __init__(self, *, yes: bool, token_stdin: bool) -> None:
        if not (yes or sys.stdin.isatty()):
            raise SetupError("There is no terminal to ask in. Pass --token-stdin, or --yes.")
        self._yes = yes
        self._token_stdin = token_stdin

    def address(self) -> str:
        if self._yes:
            raise SetupError("Give Home Assistant's address, such as http://192.168.1.10:8123")
        return str(typer.prompt("Home Assistant's address, as your browser shows it"))

    @functools.cached_property
    def token(self) -> str | None:
        """The pasted token, or None if there is none. It is asked for once."""
        if self._token_stdin and not sys.stdin.isatty():
            pasted = textfiles.decode(sys.stdin.buffer.read(), "Standard input")
            if pasted.strip() and not token_in(pasted):
                raise SetupError(f"{_NO_TOKEN} {_WHERE}")
            return token_in(pasted)
        if self._yes and not self._token_stdin:
            return None
        say(_WHERE)
        while (pasted := getpass.getpass("Paste an administrator's token (hidden): ")).strip():
            if token := token_in(pasted):
                return token
            print(_NO_TOKEN)
        return None

    def required_token(self) -> str:
        if not self.token:
            raise SetupError(f"A token is needed: paste it, or pass --token-stdin. {_WHERE}")
        return self.token

    def hint(self, text: str) -> None:
        """Say how to answer, if somebody will."""
        if not self._yes:
            say(text)

    def confirm(self, question: str, suggested: bool) -> bool:
        if self._yes:
            print(question, "yes" if suggested else "no")
        return suggested if self._yes else typer.confirm(question, suggested)

    def choose(
        self, heading: str, options: Mapping[str, str], question: str, suggested: Collection[str]
    ) -> list[str]:
        """Show each option's label with a number, and return the keys that were chosen."""
        keys = {str(number): key for number, key in enumerate(options, 1)}
        if not keys:
            return []
        say(heading, *(f"{number:>4}  {options[key]}" for number, key in keys.items()))
        usual = " ".join(number for number, key in keys.items() if key in suggested) or "none"
        if self._yes:
            print(question, usual)
        while True:
            answer = usual if self._yes else typer.prompt(f"{question} Numbers, all or none", usual)
            words = answer.lower().replace(",", " ").split()
            numbers = list(keys) if words == ["all"] else [] if words == ["none"] else words
            if words and keys.keys() >= set(numbers):
                return [key for number, key in keys.items() if number in numbers]
            print(f"Give numbers from 1 to {len(keys)}, with spaces between them.")

    def agree_to(self, changes: Sequence[str]) -> None:
        """Show the changes, and exit unless the owner agrees."""
        say("These changes will be made:", *(f"  - {change}" for change in changes))
        if not self.confirm("Go ahead?", True):
            say("Nothing was changed.")
            raise typer.Exit(1)
