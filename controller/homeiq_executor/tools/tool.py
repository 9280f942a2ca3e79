"""The base class of every kind of tool, and the fields that all kinds share."""

import asyncio
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Annotated, ClassVar, Literal, NamedTuple, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator, model_validator

from homeiq_executor.tools import arguments as schemas
from homeiq_executor.tools import spelling, unless
from homeiq_executor.tools.budget import Budget
from homeiq_executor.tools.call_context import Arguments, CallContext, Unparsed

# The name of a header or a parameter that usually holds a credential.
CREDENTIAL = re.compile(r"auth|token|key|secret|passw|cookie", re.I)
_FEW_ARGUMENTS, _SHORT_TEXT = 16, 1000


def _is_small(value: object) -> bool:
    return (
        len(value) <= _SHORT_TEXT if isinstance(value, str) else not isinstance(value, list | dict)
    )


class Entry(BaseModel):
    """A part of the tools file. A misspelt field is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class Ask(Entry):
    """A tool's `approval`. The owner is asked, unless the arguments match a schema."""

    unless: Annotated[schemas.Schema, AfterValidator(schemas.vet_schema)] | None = None


class Plan(NamedTuple):
    """A call that has passed its checks."""

    arguments: Arguments  # Exactly what the owner is shown, the audit log records and `call` gets
    why: str | None = None  # If the owner must approve it: the rule that says so, in a sentence
    notes: Sequence[str] = ()  # What the code's author should know, such as what it will not reach
    attachment: bytes = (
        b""  # Sent with the call, and never shown or kept. `arguments` describes it.
    )


class Tool(Entry, ABC):
    max_audited_chars: ClassVar[int] = 1000  # Of one argument in the audit log, as JSON

    kind: str
    description: str = Field(min_length=1)
    effect: Literal["read", "write"]
    input: Annotated[schemas.Schema, AfterValidator(schemas.vet_schema)] = Field(
        default_factory=lambda: {"type": "object", "additionalProperties": False}
    )
    timeout: float = Field(20, gt=0, le=86_400)
    output: Annotated[schemas.Schema, AfterValidator(schemas.vet_any_schema)] | None = None
    audit: list[str] = Field(default_factory=list)
    approval: Ask | None = None

    @field_validator("approval", mode="before")
    @classmethod
    def _true_or_a_rule(cls, given: object) -> object:
        """Reject an empty `approval:`; it must not switch approval off."""
        if isinstance(given, dict) and given.get("unless", True):
            return given
        if (word := str(given).lower()) not in ("true", "yes", "false", "no"):
            raise ValueError("write `true`, or `unless:` with a JSON Schema under it")
        return {} if word in ("true", "yes") else None

    @model_validator(mode="after")
    def _named_arguments_exist(self) -> Self:
        self.refuse_unknown_arguments("audit", self.audit)
        if self.approval and self.approval.unless:  # A misspelt name would match every call.
            named = list(self.approval.unless.get("properties", ()))
            self.refuse_unknown_arguments("approval", named)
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
    def asks(self) -> Literal["always", "sometimes"] | None:
        """When a call needs approval."""
        if self.approval is None:
            return None
        return "sometimes" if self.approval.unless else "always"

    @property
    def defaults(self) -> Arguments:
        rules = self.parameters.items()
        return {name: rule["default"] for name, rule in rules if "default" in rule}

    @property
    def call_timeout(self) -> float | None:
        """The seconds that the broker gives `call`."""
        return self.timeout

    def offer(self) -> dict[str, object]:
        """Return what the guest is told about this tool when a run may call it."""
        return {
            "required": self.input.get("required", []),
            "writes": self.effect == "write",
            "asks": self.approval is not None,
        }

    async def plan(self, arguments: Arguments, budget: Budget, context: CallContext) -> Plan:
        """Check a call, or raise `ToolFailure`. It may read from the upstream, and never writes."""

        def check() -> Plan:
            checked = self.checked(arguments, budget)
            return Plan(checked, self._why_it_asks(checked, budget))

        if len(arguments) <= _FEW_ARGUMENTS and all(
            map(_is_small, [*arguments, *arguments.values()])
        ):
            return check()  # The way to a thread and back would cost more than the check.
        return await asyncio.to_thread(check)  # Hostile arguments can take a second to check.

    def masked(self, arguments: Arguments, secrets: set[str]) -> Arguments:
        """The arguments as they may be shown and kept. Adds each value that it hid to `secrets`."""
        return arguments

    def as_declared(self, arguments: Arguments) -> Arguments:
        """The arguments under the schema's names and with its defaults, valid or not."""
        return self.defaults | spelling.as_declared(arguments, self.input)

    def checked(self, arguments: Arguments, budget: Budget) -> Arguments:
        """Like `as_declared`, but raises `CallRefused` if the arguments break the schema."""
        spelling.refuse_repeats(arguments, self.input)
        arguments = spelling.as_declared(arguments, self.input)
        schemas.check(arguments, self.input, budget)
        return self.defaults | arguments

    def _why_it_asks(self, arguments: Arguments, budget: Budget) -> str | None:
        if self.approval is None:
            return None
        if not self.approval.unless:
            return "The tools file says that each call of this tool needs approval."
        if unless.exempts(self.approval.unless, arguments, budget):
            return None
        return "The tools file's `approval.unless` does not cover these arguments."

    def credentials(self) -> Iterator[str]:
        """Yield the values to redact, including those written literally in the tools file."""
        yield from ()

    def risks(self) -> Iterator[str]:
        """Yield the warnings that `tools check` gives about this kind's own fields."""
        yield from ()

    async def time_zone(self) -> str | None:
        """The zone in which the upstream lives, if it has one and has said."""
        return None

    async def load(self) -> None:
        """Do slow set-up, such as an import, before a call. It does not count towards `timeout`."""

    def start(self) -> None:
        """Begin any work in the background, at the service's start or a reload."""

    async def close(self) -> None:
        """Release what is kept between calls, at a reload or a shutdown. Calls under way go on."""

    async def probe(self, context: CallContext) -> str:
        """Try the upstream, and change nothing. Says what was found, or raises `ToolFailure`.

        Only the operator sees the result or the error, so both may name addresses.
        """
        return "it has no upstream"

    @abstractmethod
    async def call(self, arguments: Arguments, context: CallContext) -> Unparsed:
        """Make one attempt, with checked arguments. The result parses to a JSON value or bytes.

        Raises `ToolFailure`.
        """
