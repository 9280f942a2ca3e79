"""`${NAME}` in the tools file: a secret from the environment, or else from `.env`."""

import io
import os
import re
from typing import Annotated

from dotenv import dotenv_values
from pydantic import AfterValidator, ValidationInfo

from homeiq_executor.settings import ENV_FILE
from homeiq_executor.system import textfiles

_REFERENCE = re.compile(r"\$\{(?:([A-Za-z_]\w*)\})?")


def names_in(text: str) -> list[str]:
    return [name for name in _REFERENCE.findall(text) if name]


class Variables:
    def __init__(self) -> None:
        text = textfiles.read_text(ENV_FILE) if textfiles.exists(ENV_FILE) else ""
        self._saved = dotenv_values(stream=io.StringIO(text))
        self.used: dict[str, str] = {}

    def fill(self, template: str) -> str:
        return _REFERENCE.sub(self._value, template)

    def lookup(self, name: str) -> str:
        return (os.environ.get(name) or self._saved.get(name) or "").strip()

    def _value(self, reference: re.Match[str]) -> str:
        if not (name := reference[1]):
            raise ValueError("write a variable as ${NAME}, with letters, digits and _ alone")
        if not (value := self.lookup(name)):
            raise ValueError(f"${{{name}}} is not set, in the environment or in {ENV_FILE}")
        self.used[name] = value
        return value


def _fill(template: str, info: ValidationInfo) -> str:
    assert isinstance(info.context, Variables)
    return info.context.fill(template)


# A string whose ${NAME} variables are filled in. It may then hold secrets, so never use it for a
# field that is listed to callers or sent to a sandbox.
Filled = Annotated[str, AfterValidator(_fill)]
