"""The entry in the tools file. It stands for one tool for each of `OPERATIONS`."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Iterator
from functools import cached_property
from types import MappingProxyType
from typing import Annotated, Any, ClassVar, Literal, NoReturn

from pydantic import AfterValidator, Field, field_validator, model_validator

from homeiq_executor.home import actions, energy, history, present, sending, statistics
from homeiq_executor.home.house import listed
from homeiq_executor.home.operations import OPERATIONS, TABLE
from homeiq_executor.home.rules import Rules
from homeiq_executor.home.visit import Logins, Visit, visiting
from homeiq_executor.tools import connections
from homeiq_executor.tools.budget import Budget
from homeiq_executor.tools.call_context import Arguments, CallContext, Unparsed
from homeiq_executor.tools.callers import covers
from homeiq_executor.tools.endpoint import Endpoint
from homeiq_executor.tools.failures import CallRefused, ToolFailure, bad_status
from homeiq_executor.tools.redaction import without_codes
from homeiq_executor.tools.tool import Plan
from homeiq_executor.tools.variables import Filled

_FIELDS = ("kind", "url", "token", "hide", "allow", "ask", "timeout", "headers", "private")
_READS = MappingProxyType(
    {
        "overview": present.overview,
        "entities": present.entities,
        "state": present.state,
        "history": history.history,
        "statistics": statistics.statistics,
        "energy": energy.energy,
        "logbook": history.logbook,
        "calendar": present.calendar,
        "forecast": present.forecast,
        "todo": present.todo,
    }
)
_NEEDS = MappingProxyType({"statistics": "recorder", "forecast": "weather"})
_ZONE_SECONDS = 2


async def _no_sandbox(*_arguments: object) -> NoReturn:
    raise AssertionError("these tools run no code")


_WITHOUT_A_RUN = CallContext(0, _no_sandbox, _no_sandbox)


def _name_or_glob(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9_*]+[.:][a-z0-9_*]+|[a-z0-9_]*\*[a-z0-9_*]*", text.lower()):
        raise ValueError("write an id such as camera.bedroom, or a glob such as camera.*")
    return text.lower()


_Names = list[Annotated[str, AfterValidator(_name_or_glob)]]


class HomeAssistantTool(Endpoint):
    max_audited_chars: ClassVar[int] = 20_000  # Room for the data, or for some 600 entities

    kind: Literal["home_assistant"]
    token: Filled = Field(repr=False, min_length=1)
    hide: _Names = Field(default_factory=list)
    allow: _Names = Field(default_factory=list)
    ask: _Names = Field(default_factory=list)
    private: bool = True
    # The file cannot set the rest; `tools` does.
    description: str = "Home Assistant"
    effect: Literal["read", "write"] = "read"
    operation: str = ""
    owner_can_decide: bool = False

    @model_validator(mode="before")
    @classmethod
    def _only_its_own_fields(cls, entry: Any) -> Any:
        for name in entry.keys() & cls.model_fields.keys() - set(_FIELDS):
            raise ValueError(f"home_assistant takes no `{name}`, only {', '.join(_FIELDS[1:])}")
        return entry

    @field_validator("url")
    @classmethod
    def _origin(cls, url: str) -> str:
        """People copy the address of a dashboard, or of the API."""
        return "/".join(url.partition("?")[0].split("/")[:3])

    @cached_property
    def logins(self) -> Logins:
        return Logins()

    def tools(self, namespace: str, *, owner_can_decide: bool) -> dict[str, "HomeAssistantTool"]:
        _ = self.logins  # Made now, so that the copies share it
        audited = ["domain", "service", "entity_id", "area", "floor", "label", "data"]
        return {
            f"{namespace}.{name}": self.model_copy(
                update={
                    "operation": name,
                    "owner_can_decide": owner_can_decide,
                    "description": operation.description,
                    "effect": operation.effect,
                    "input": operation.input,
                    "output": operation.output,
                    "audit": audited if operation.effect == "write" or name == "camera" else [],
                }
            )
            for name, operation in OPERATIONS.items()
        }

    @property
    def asks(self) -> Literal["sometimes"] | None:
        by_the_owners_rule = self.ask and self.operation == "camera"
        return "sometimes" if by_the_owners_rule or self.effect == "write" else None

    def offer(self) -> dict[str, object]:
        """Optional arguments may come by position too, as models often give them."""
        more = {"asks": self.effect == "write" or bool(self.asks), "table": self.output == TABLE}
        return super().offer() | more | {"required": list(self.parameters)}

    def masked(self, arguments: Arguments, secrets: set[str]) -> Arguments:
        masked: Arguments = without_codes(arguments, secrets)
        return masked

    def credentials(self) -> Iterator[str]:
        yield self.token
        yield from super().credentials()

    @contextlib.asynccontextmanager
    async def _visit(self, context: CallContext) -> AsyncIterator[Visit]:
        async with self.session() as session:
            session.headers.update(self.headers)
            async with visiting(
                session, self.url, self.token.strip(), self.logins, hide=self.hide, context=context
            ) as visit:
                yield visit

    @property
    def known_zone(self) -> str | None:
        return self.logins.zone

    async def time_zone(self) -> str | None:
        """As last seen. If it never was, Home Assistant gets a moment to say."""
        if not self.logins.zone:
            with contextlib.suppress(ToolFailure, TimeoutError):
                async with asyncio.timeout(_ZONE_SECONDS), self._visit(_WITHOUT_A_RUN):
                    pass
        return self.logins.zone

    async def _planner(self, visit: Visit) -> actions.Planner:
        rules = Rules(self.allow, self.ask, await visit.house())
        return actions.Planner(rules, await visit.get("get_services"))

    async def plan(self, arguments: Arguments, budget: Budget, context: CallContext) -> Plan:
        plan = await super().plan(arguments, budget, context)
        if self.operation == "camera":
            name = plan.arguments["entity_id"].strip().lower()
            asks = covers(self.ask, name) and not covers(self.hide, name)
            plan = Plan(
                {"entity_id": name}, f"The tools file lists {name} under `ask`." if asks else None
            )
        elif self.effect == "write":
            async with self._visit(context) as visit:
                planner = await self._planner(visit)
            make = planner.notify if self.operation == "notify" else planner.call_service
            plan = await asyncio.to_thread(make, plan.arguments)
        if plan.why and not self.owner_can_decide:
            raise CallRefused(
                "this needs the owner's approval, and the service has no ADMIN_TOKEN: {}", plan.why
            )
        return plan

    async def call(self, arguments: Arguments, context: CallContext) -> Unparsed:
        async with self._visit(context) as visit:
            if self.effect == "write":
                return await sending.send(visit, arguments)
            if self.operation == "actions":
                planner = await self._planner(visit)
                return visit.table(lambda: planner.table(listed(arguments.get("domain"))))
            if self.operation != "camera":
                return await _READS[self.operation](visit, arguments)
            house = await visit.house()
        camera = present.available(house.entity(arguments["entity_id"], "camera", "image"))
        return await self._picture(f"/api/{camera.domain}_proxy/{camera.id}", context)

    async def _picture(self, path: str, context: CallContext) -> Unparsed:
        headers = self.headers | {"Authorization": f"Bearer {self.token.strip()}"}
        async with self.session() as session, session.get(self.url + path, headers=headers) as got:
            if not got.ok:
                raise bad_status(got.status, "the camera gave no picture")
            picture = await connections.read_body(got, context)
        return Unparsed(len(picture), lambda: bytes(picture))

    async def probe(self, context: CallContext) -> str:
        if self.operation == "overview":
            await self.connect_test()
        async with self._visit(context) as visit:
            if self.operation == "overview":
                return await self._report(visit)
            needed = _NEEDS.get(self.operation, self.operation)
            optional = ("history", "recorder", "energy", "logbook", "calendar", "weather", "todo")
            if needed in (*optional, "camera") and needed not in visit.config["components"]:
                return f"logged in, but calls will fail: Home Assistant has not loaded `{needed}`"
        return "logged in" if self.effect == "read" else "logged in; nothing was sent"

    async def unasked(self, context: CallContext) -> list[str]:
        """The switches and covers that code may turn on or open without approval."""
        async with self._visit(context) as visit:
            rules = Rules(self.allow, self.ask, await visit.house())
        return [
            entity.id
            for action in ("switch.turn_on", "cover.open_cover")
            for entity in rules.house.of(action.partition(".")[0])
            if not entity.is_group and not rules.why(action, entity)
        ]

    async def _report(self, visit: Visit) -> str:
        names = [state["entity_id"] for state in await visit.get("get_states")]
        found = (
            f"Home Assistant {visit.config['version']}, {len(names)} entities, {visit.clock.zone}"
        )
        services = await visit.get("get_services")
        names += [f"{domain}.{name}" for domain in services for name in services[domain]]
        for field in ("hide", "allow", "ask"):
            for pattern in getattr(self, field):
                if ":" not in pattern and not any(covers([pattern], name) for name in names):
                    found += f"; `{field}` has {pattern}, which matches nothing"
        return found
