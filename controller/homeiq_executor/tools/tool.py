"""What every kind of tool has."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from homeiq_executor.tools import arguments as schemas
from homeiq_executor.tools.budget import Budget
from homeiq_executor.tools.call_context import Arguments, CallContext, Unparsed

# The name of a header or a parameter that usually holds a credential.
CREDENTIAL = re.compile(r"auth|token|key|secret|passw|cookie", re.I)


class Entry(BaseModel):
    """A part of the tools file. A misspelt field is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class Tool(Entry, ABC):
    kind: str
    description: str = Field(min_length=1)
    effect: Literal["read", "write"]
    input: Annotated[schemas.Schema, AfterValidator(schemas.vet_schema)] = Field(
        default_factory=lambda: {"type": "object", "additionalProperties": False}
    )
    timeout: float = Field(20, gt=0, le=86_400)
    output: Annotated[schemas.Schema, AfterValidator(schemas.vet_any_schema)] | None = None
    audit: list[str] = Field(default_factory=list)

    @model_validator(mode="after")
    def _audited_arguments_exist(self) -> Self:
        self.refuse_unknown_arguments("audit", self.audit)
        return self

    def refuse_unknown_arguments(self, field: str, names: list[str]) -> None:
        for name in names:
            if name not in self.parameters and self.input.get("additionalProperties") is False:
                raise ValueError(f"`{field}` names '{name}', which input.properties lacks")

    @property
    def parameters(self) -> dict[str, schemas.Schema]:
        declared = self.input.get("properties", {})
        return {name: rule if isinstance(rule, dict) else {} for name, rule in declared.items()}

    @property
    def defaults(self) -> Arguments:
        rules = self.parameters.items()
        return {name: rule["default"] for name, rule in rules if "default" in rule}

    def checked(self, arguments: Arguments, budget: Budget) -> Arguments:
        """The arguments with the schema's defaults. Raises `CallRefused`."""
        schemas.check(arguments, self.input, budget)
        return self.defaults | arguments

    def credentials(self) -> Iterator[str]:
        """Values that must be kept secret, even if the file spells them out."""
        yield from ()

    def risks(self) -> Iterator[str]:
        """What a reviewer should know about this kind's own fields."""
        yield from ()

    async def load(self) -> None:
        """Slow work that comes before a call, and does not count towards `timeout`."""

    async def probe(self, context: CallContext) -> str:
        """Try the upstream, and change nothing. Says what was found, or raises `ToolFailure`.

        The operator alone reads either, so they may name addresses.
        """
        return "it has no upstream"

    @abstractmethod
    async def call(self, arguments: Arguments, context: CallContext) -> Unparsed:
        """One attempt, with checked arguments. Returns JSON's values or bytes.

        Raises `ToolFailure`.
        """
