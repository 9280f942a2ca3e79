"""The house's entry in the tools file, and the tools that it makes from `OPERATIONS`."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Iterator, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Annotated, Any, ClassVar, Literal

import aiohttp
from pydantic import AfterValidator, Field, field_validator, model_validator

from homeiq_executor.home import (
    actions,
    automations,
    energy,
    history,
    present,
    problems,
    sending,
    statistics,
    traces,
)
from homeiq_executor.home.house import listed
from homeiq_executor.home.link import HomeLink, Snapshot
from homeiq_executor.home.operations import INSPECTING, OPERATIONS, TABLE
from homeiq_executor.home.pictures import Pictures, checked_picture
from homeiq_executor.home.rules import Rules
from homeiq_executor.home.session import HomeSession, home_session, require_admin
from homeiq_executor.tools import connections, signatures
from homeiq_executor.tools.budget import Budget
from homeiq_executor.tools.call_context import Arguments, CallContext, Unparsed
from homeiq_executor.tools.callers import covers
from homeiq_executor.tools.endpoint import Origin
from homeiq_executor.tools.failures import CallRefused, bad_status
from homeiq_executor.tools.redaction import without_codes
from homeiq_executor.tools.tool import Plan, Tool
from homeiq_executor.tools.variables import Filled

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
        "traces": traces.traces,
        "problems": problems.problems,
    }
)
_NEEDS = MappingProxyType({"statistics": "recorder", "forecast": "weather"})
_AUDITED = ("domain", "service", "entity_id", "area", "floor", "label", "data", "image")


def _name_or_glob(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9_*]+[.:][a-z0-9_*]+|[a-z0-9_]*\*[a-z0-9_*]*", text.lower()):
        raise ValueError("write an id such as camera.bedroom, or a glob such as camera.*")
    return text.lower()


_Names = list[Annotated[str, AfterValidator(_name_or_glob)]]


class HomeAssistantEntry(Origin):
    kind: Literal["home_assistant"]
    token: Filled = Field(repr=False, min_length=1)
    admin_token: Filled | None = Field(None, repr=False, min_length=1)
    hide: _Names = Field(default_factory=list)
    allow: _Names = Field(default_factory=list)
    ask: _Names = Field(default_factory=list)
    inspect: bool = False  # Whether to offer the reads of automations, traces and problems
    private: bool = True
    timeout: float = Field(20, gt=0, le=86_400)

    @model_validator(mode="before")
    @classmethod
    def _no_fields_of_a_tool(cls, entry: Any) -> Any:
        for name in entry.keys() & Tool.model_fields.keys() - cls.model_fields.keys():
            raise ValueError(
                f"home_assistant takes no `{name}`, "
                "only url, token, hide, allow, ask, admin_token, inspect, timeout, headers, private"
            )
        return entry

    @field_validator("url")
    @classmethod
    def _origin(cls, url: str) -> str:
        """People copy the address of a dashboard, or of the API."""
        return "/".join(url.partition("?")[0].split("/")[:3])

    @cached_property
    def link(self) -> HomeLink:
        return HomeLink(self.url, self.token.strip(), self.hide, self.session)

    @cached_property
    def admin_link(self) -> HomeLink:
        """For our own fixed commands that need an administrator. Code never acts through it."""
        if not self.admin_token:
            return self.link
        return HomeLink(self.url, self.admin_token.strip(), self.hide, self.session)

    @cached_property
    def pictures(self) -> Pictures:
        return Pictures(self.admin_link, self.url, self.admin_session)

    def admin_session(self) -> aiohttp.ClientSession:
        """Like `admin_link`, for what only the REST API offers."""
        session = self.session()
        session.headers["Authorization"] = f"Bearer {(self.admin_token or self.token).strip()}"
        return session

    async def snapshot(self) -> Snapshot:
        async with self.link.in_use():
            return await self.link.snapshot()

    def session(self) -> aiohttp.ClientSession:
        session = super().session()
        session.headers.update(self.headers)
        return session

    def credentials(self) -> Iterator[str]:
        yield from filter(None, [self.token, self.admin_token])
        yield from super().credentials()

    def tools(self, namespace: str, *, owner_can_decide: bool) -> dict[str, "HomeAssistantTool"]:
        return {
            f"{namespace}.{name}": HomeAssistantTool.model_construct(
                kind=self.kind,
                entry=self,
                operation=name,
                owner_can_decide=owner_can_decide,
                description=operation.description,
                effect=operation.effect,
                input=operation.input,
                output=operation.output,
                timeout=self.timeout,
                audit=list(_AUDITED) if operation.effect == "write" or name == "camera" else [],
            )
            for name, operation in OPERATIONS.items()
            if self.inspect or name not in INSPECTING
        }


class HomeAssistantTool(Tool):
    max_audited_chars: ClassVar[int] = 20_000  # Room for the data, or for some 600 entities

    entry: HomeAssistantEntry
    operation: str
    owner_can_decide: bool

    @property
    def call_timeout(self) -> float:
        return self.timeout + (sending.AFTER_ANSWER_SECONDS if self.effect == "write" else 0)

    @property
    def asks(self) -> Literal["sometimes"] | None:
        by_the_owners_rule = self.entry.ask and self.operation == "camera"
        return "sometimes" if by_the_owners_rule or self.effect == "write" else None

    def offer(self) -> dict[str, object]:
        """Optional arguments may come by position too, as models often give them."""
        more: dict[str, object] = {
            "asks": self.effect == "write" or bool(self.asks),
            "table": self.output == TABLE,
        }
        more |= {"picture": "image"} if self.operation == "notify" else {}
        return super().offer() | more | {"required": list(self.parameters)}

    def checked(self, arguments: Arguments, budget: Budget) -> Arguments:
        """Models write calls from memory of Home Assistant's own API, so say what this takes."""
        try:
            return super().checked(arguments, budget)
        except CallRefused as refusal:
            template, *quoted = refusal.args
            takes = signatures.signature(self.operation, self)
            raise CallRefused(f"{template}. It takes {takes}", *quoted) from None

    def masked(self, arguments: Arguments, secrets: set[str]) -> Arguments:
        masked: Arguments = without_codes(arguments, secrets)
        return masked

    def credentials(self) -> Iterator[str]:
        return self.entry.credentials()

    def risks(self) -> Iterator[str]:
        return self.entry.risks()

    def start(self) -> None:
        self.entry.pictures.start()

    async def close(self) -> None:
        await self.entry.pictures.close()
        await self.entry.link.close()
        await self.entry.admin_link.close()

    @property
    def known_zone(self) -> str | None:
        return self.entry.link.zone

    async def time_zone(self) -> str | None:
        return await self.entry.link.time_zone()

    async def _rules(self) -> Rules:
        return Rules(self.entry.allow, self.entry.ask, (await self.entry.snapshot()).house)

    async def plan(self, arguments: Arguments, budget: Budget, context: CallContext) -> Plan:
        picture = b""
        if self.operation == "notify" and (image := arguments.pop("image", None)) is not None:
            picture = checked_picture(image)
        plan = await super().plan(arguments, budget, context)
        if self.operation == "camera":
            name = plan.arguments["entity_id"].strip().lower()
            asks = covers(self.entry.ask, name) and not covers(self.entry.hide, name)
            plan = Plan(
                {"entity_id": name}, f"The tools file lists {name} under `ask`." if asks else None
            )
        elif self.effect == "write":
            async with asyncio.timeout(self.timeout):
                planner = actions.Planner((await self._rules()).for_program(context.allow))
            if self.operation == "notify":
                plan = await asyncio.to_thread(planner.notify, plan.arguments, picture)
            else:
                plan = await asyncio.to_thread(planner.call_service, plan.arguments)
        if picture:
            await self.entry.pictures.require_upload()
        if plan.why and not self.owner_can_decide:
            raise CallRefused(
                "this needs the owner's approval, and the service has no ADMIN_TOKEN: {}", plan.why
            )
        return plan

    async def call(self, arguments: Arguments, context: CallContext) -> Unparsed:
        link = self.entry.link
        if self.effect == "write":
            async with link.in_use():
                return await sending.write(
                    link,
                    self.entry.admin_link,
                    self.entry.pictures,
                    arguments,
                    context,
                    self.timeout,
                )
        async with self._session(context) as session:
            house = session.house
            if self.operation == "automations":
                rest = self.entry.url, self.entry.admin_session
                return await automations.automations(session, arguments, *rest)
            if self.operation == "actions":
                planner = actions.Planner(Rules(self.entry.allow, self.entry.ask, house))
                domains = [name.strip().lower() for name in listed(arguments.get("domain"))]
                return session.table(lambda: planner.table(domains), 10 * len(house.entities))
            if self.operation != "camera":
                return await _READS[self.operation](session, arguments)
        camera = present.available(house.entity(arguments["entity_id"], "camera", "image"))
        return await self._picture(f"/api/{camera.domain}_proxy/{camera.id}", context)

    @contextlib.asynccontextmanager
    async def _session(self, context: CallContext) -> AsyncIterator[HomeSession]:
        admin = self.entry.admin_link if self.operation in INSPECTING else None
        async with home_session(self.entry.link, context, admin) as session:
            if admin:
                await require_admin(await session.connect(), "`inspect`")
            yield session

    async def _picture(self, path: str, context: CallContext) -> Unparsed:
        url, headers = (
            self.entry.url + path,
            {"Authorization": f"Bearer {self.entry.token.strip()}"},
        )
        async with self.entry.session() as session, session.get(url, headers=headers) as got:
            if got.status == 401:  # It counts as a failed login.
                raise self.entry.link.token_was_refused()
            if not got.ok:
                raise bad_status(got.status, "the camera gave no picture")
            picture = await connections.read_body(got, context)
        return Unparsed(len(picture), lambda: bytes(picture))

    async def probe(self, context: CallContext) -> str:
        if self.operation == "overview":
            await self.entry.connect_test()
        async with self._session(context) as session:
            if self.operation == "overview":
                return await self._report(session)
            needed = _NEEDS.get(self.operation, self.operation)
            optional = ("history", "recorder", "energy", "logbook", "calendar", "weather", "todo")
            if needed in (*optional, "camera") and needed not in session.config["components"]:
                return f"logged in, but calls will fail: Home Assistant has not loaded `{needed}`"
        return "logged in" if self.effect == "read" else "logged in; nothing was sent"

    async def unasked(self) -> list[str]:
        """The switches and covers that code may turn on or open without approval."""
        rules = await self._rules()
        return [
            entity.id
            for action in ("switch.turn_on", "cover.open_cover")
            for entity in rules.house.of(action.partition(".")[0])
            if not entity.is_group and not rules.why(action, entity)
        ]

    async def _report(self, session: HomeSession) -> str:
        names = [state["entity_id"] for state in await session.get("get_states")]
        version, zone = session.config["version"], session.clock.zone
        found = f"Home Assistant {version}, {len(names)} entities, {zone}"
        services = session.house.services
        names += [f"{domain}.{name}" for domain in services for name in services[domain]]
        for field in ("hide", "allow", "ask"):
            for pattern in getattr(self.entry, field):
                if ":" not in pattern and not any(covers([pattern], name) for name in names):
                    found += f"; `{field}` has {pattern}, which matches nothing"
        return found


def houses(tools: Mapping[str, Tool]) -> dict[str, HomeAssistantEntry]:
    """The entries behind these tools, by their names in the tools file."""
    ours = ((name, tool) for name, tool in tools.items() if isinstance(tool, HomeAssistantTool))
    return {name.partition(".")[0]: tool.entry for name, tool in ours}
