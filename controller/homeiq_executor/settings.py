"""Every setting, read from the environment or a `.env` file. `docs/settings.md` explains each."""

import difflib
import functools
import io
import ipaddress
import math
import os
import re
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from dotenv.parser import parse_stream
from pydantic import (
    AliasChoices,
    BeforeValidator,
    ByteSize,
    Field,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic_core import PydanticUseDefault
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from executor_guest.policy import imports
from executor_guest.policy.imports import Level
from executor_protocol.limits import Limits
from executor_protocol.templates import Template, TemplateName
from homeiq_executor.errors import SetupError
from homeiq_executor.system import textfiles, zones

ENV_FILE = Path(".env")
CLONE_STATE_DIR = Path(".state")  # What a clone's scripts use if STATE_DIR is not set
DEPLOYED_FILE = Path(".deployed.json")  # Exists while this folder's house is on a deployed host
MAKE_A_TOKEN = "Make one with: python3 -c 'import secrets; print(secrets.token_urlsafe(32))'"

_MIN_TOKEN_LENGTH = 16
_WELL_KNOWN = re.compile(r"local.?dev|change.?(me|this)|your.?(\w+.)?token|example|password", re.I)
_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://([\w.-]+|\[[0-9a-f:.]+\])(:\d+)?")
# Browsers omit a default port from the Origin header.
_USUAL_PORT = re.compile(r"^(http://.*):80$|^(https://.*):443$")
_DEBIAN_PACKAGE = re.compile(r"[a-z0-9][a-z0-9+.-]+(=[\w.+:~-]+)?")
_LEVELS = {"strict": imports.STRICT, "default": imports.ALL, "full": imports.FULL}
_COUNT_OR_SIZE = re.compile(r"-?[\d_]+|\d*\.?\d+ *[A-Za-z]+")


def _split(value: object) -> object:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value


_List = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split)]
_Seconds = Annotated[float, Field(gt=0, le=86_400)]
_Size = Annotated[ByteSize, Field(gt=0, le=2**30)]


def _default_cache() -> Path:
    try:
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "homeiq-executor"
    except RuntimeError:  # A user with no home, such as systemd's DynamicUser
        return Path("/var/cache/homeiq-executor")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        extra="ignore", env_ignore_empty=True, frozen=True, validate_by_name=True
    )

    executor_api_token: SecretStr | None = None
    service_host: str = "127.0.0.1"
    service_port: int = Field(8030, ge=0, le=65535)
    service_name: str = "ai-code-executor"
    allowed_origins: _List = Field(
        ("http://localhost:8030",),
        validation_alias=AliasChoices("allowed_origins", "cors_origins"),
    )
    drain_seconds: float = Field(0, ge=0, le=20)
    isolation: Literal["firecracker", "local"] = "firecracker"

    execution_timeout: _Seconds = 30
    max_cpu_percent: float = Field(50, gt=0, le=100)
    max_memory_mb: int = Field(128, ge=16, le=16_384)
    max_code_bytes: _Size = ByteSize(10_000)
    max_ast_nodes: int = Field(5_000, gt=0)
    max_context_bytes: _Size = ByteSize(4 * 2**20)
    max_output_bytes: _Size = ByteSize(64 * 2**10)
    max_result_bytes: _Size = ByteSize(2**20)
    max_files: int = Field(32, ge=0, le=256)
    max_files_bytes: _Size = ByteSize(32 * 2**20)
    allowed_imports: _List = tuple(sorted(imports.ALL))
    execution_timezone: str | None = None

    extra_requirements: Path | None = None
    extra_debian_packages: _List = ()
    extra_imports: _List = ()

    max_concurrent_executions: int = Field(2, ge=1, le=128)
    pool_size: int = Field(4, ge=0, le=128)
    packages_pool_size: int | None = Field(None, ge=0, le=128)
    max_queued_executions: int = Field(32, ge=0)
    queue_timeout: _Seconds = 30
    rate_limit_per_minute: int = Field(600, ge=0)
    max_triggers_per_minute: int = Field(30, ge=1)

    enable_mcp_network_tools: bool = False
    tools_file: Path | None = None
    callers_file: Path | None = None
    max_tool_calls: int = Field(100, ge=0)
    max_tool_result_bytes: _Size = ByteSize(8 * 2**20)

    admin_token: SecretStr | None = None
    approval_timeout: _Seconds = 120
    max_waiting_runs: int = Field(4, ge=1, le=128)
    approval_ha_url: str | None = None
    approval_ha_token: SecretStr | None = None
    approval_ha_notify: _List = ()
    approval_ha_users: _List = ()
    run_history: int = Field(50, ge=0, le=1000)

    state_dir: Path | None = None
    keep_runs_days: int = Field(14, ge=0, le=36_500)
    state_max_bytes: Annotated[ByteSize, Field(ge=2**20, le=2**42)] = ByteSize(2**30)
    public_url: str | None = None

    audit_log: Path | None = None
    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"] = "INFO"

    cache_dir: Path = Field(default_factory=_default_cache)
    images_dir: Path | None = None
    firecracker_dir: Path | None = None
    launcher_socket: Path | None = None
    allow_unsupported_firecracker: bool = False
    boot_timeout: _Seconds = 30
    start_timeout: _Seconds = 10

    @field_validator("*", mode="before")
    @classmethod
    def _as_meant(cls, value: object, info: ValidationInfo) -> object:
        """Strip the CR of a sourced CRLF file, and refuse 10.000, which pydantic reads as 10."""
        if not isinstance(value, str):
            return value
        if not (text := value.strip()):
            raise PydanticUseDefault
        whole = cls.model_fields[str(info.field_name)].annotation in (int, int | None, ByteSize)
        if whole and not _COUNT_OR_SIZE.fullmatch(text):
            raise ValueError(f"'{text}' is not a whole number in plain digits, such as 10000")
        return text

    @field_validator("log_level", "isolation", mode="before")
    @classmethod
    def _any_case(cls, word: object, info: ValidationInfo) -> object:
        if not isinstance(word, str):
            return word
        return word.upper() if info.field_name == "log_level" else word.lower()

    @field_validator("allowed_origins")
    @classmethod
    def _named_origins(cls, origins: tuple[str, ...]) -> tuple[str, ...]:
        origins = tuple(_USUAL_PORT.sub(r"\1\2", o.rstrip("/").lower()) for o in origins)
        for origin in origins:
            if not _ORIGIN.fullmatch(origin):
                raise ValueError(
                    f"'{origin}' is refused; here and in CORS_ORIGINS, name each origin "
                    "as http://host:port, with commas between"
                )
        return origins

    @field_validator("public_url")
    @classmethod
    def _start_of_a_link(cls, url: str | None) -> str | None:
        if url and not re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", url, re.I):
            raise ValueError("write it as https://host, with a port or a path if it has one")
        return url and url.rstrip("/")

    @field_validator("allowed_imports")
    @classmethod
    def _level_or_list(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        levels = {name.lower() for name in names if name.lower() in _LEVELS}
        if len(levels) > 1:
            raise ValueError(f"name one level, not {' and '.join(sorted(levels))}")
        listed = {name for name in names if name.lower() not in levels}
        chosen = listed.union(*(_LEVELS[level] for level in levels))
        if chosen != imports.FULL and (unknown := sorted(listed - imports.ALL)):
            raise ValueError(
                f"it can only narrow the list, which lacks {', '.join(unknown)}; "
                "`full` alone allows the whole standard library, and EXTRA_IMPORTS adds packages"
            )
        return tuple(sorted(chosen)) if levels else names

    @field_validator("extra_imports")
    @classmethod
    def _modules_of_packages(cls, names: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        for name in names:
            if not all(part.isidentifier() for part in name.split(".")):
                raise ValueError(f"'{name}' is not a module's name; put commas between them")
            if name.partition(".")[0] in sys.stdlib_module_names or name.startswith("executor_"):
                raise ValueError(f"'{name}' is not of a package, and cannot be added")
        if names and Level.of(info.data.get("allowed_imports", imports.ALL)) is Level.STRICT:
            raise ValueError("the strict language of ALLOWED_IMPORTS has no packages")
        return names

    @field_validator("extra_debian_packages")
    @classmethod
    def _debian_names(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            if not _DEBIAN_PACKAGE.fullmatch(name):
                raise ValueError(f"'{name}' is not NAME or NAME=VERSION; put commas between them")
        return names

    @field_validator("execution_timezone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        if name and name not in zones.NAMES:
            raise ValueError(f"'{name}' is not a time zone such as Europe/Berlin")
        return name

    @functools.cached_property
    def timezone_without_house(self) -> str:
        return self.execution_timezone or zones.of_host()

    @property
    def cpu_seconds(self) -> float:
        return max(1.0, self.execution_timeout * self.max_cpu_percent / 100)

    @property
    def longest_request_seconds(self) -> float:
        """What a client should wait for a run that queues, and asks for one approval."""
        return 2 * self.queue_timeout + self.execution_timeout + self.approval_timeout + 30

    @property
    def images(self) -> Path:
        return self.images_dir or self.cache_dir / "images"

    @property
    def level(self) -> Level:
        return Level.of(self.allowed_imports)

    @functools.cached_property
    def importable(self) -> tuple[str, ...]:
        """Every module that code may import."""
        return tuple(dict.fromkeys(self.allowed_imports + self.extra_imports))

    @functools.cached_property
    def importable_set(self) -> frozenset[str]:
        return frozenset(self.importable)

    @functools.cached_property
    def files_mib(self) -> int:
        """MAX_FILES_BYTES, rounded up. The strict language has no files."""
        return 0 if self.level is Level.STRICT else math.ceil(self.max_files_bytes / 2**20)

    @property
    def folder_mib(self) -> int:
        """The working folder has room for the files that go in, and for those that come out."""
        return 2 * self.files_mib

    @property
    def pool_sizes(self) -> dict[TemplateName, int]:
        """The pool size of each template that code may need."""
        if imports.PACKAGES.isdisjoint(self.allowed_imports) and not self.extra_imports:
            return {"lean": self.pool_size}
        chosen = self.packages_pool_size
        packages = min(2, self.pool_size) if chosen is None else chosen
        return {"lean": self.pool_size, "packages": packages}

    @functools.cached_property
    def max_sandboxes(self) -> int:
        """The most sandboxes of one template that can exist at once.

        That is the pool, two for each run (its own and a `python` tool's), and one for each run
        that waits for approval.
        """
        may_ask = self.admin_token and self.enable_mcp_network_tools
        waiting = self.max_waiting_runs if may_ask else 0
        return max(self.pool_sizes.values()) + 2 * self.max_concurrent_executions + waiting

    def template(self, name: TemplateName) -> Template:
        return Template(name == "packages", self.folder_mib, self.timezone_without_house)

    def template_timeout(self, name: TemplateName) -> float:
        """The seconds that a template may take to start: ten times as long with packages."""
        return self.boot_timeout * (10 if name == "packages" else 1)

    @functools.cached_property
    def guest_limits(self) -> Limits:
        return Limits(
            memory_mb=self.max_memory_mb,
            cpu_seconds=self.cpu_seconds,
            max_output_bytes=self.max_output_bytes,
            max_result_bytes=self.max_result_bytes,
            max_tool_calls=self.max_tool_calls,
            max_files=self.max_files,
            max_files_bytes=self.max_files_bytes,
            folder_mib=self.folder_mib,
            imports=list(self.importable),
        )

    @property
    def on_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.service_host).is_loopback
        except ValueError:
            return self.service_host == "localhost"

    @property
    def own_url(self) -> str:
        """Where a program on this host reaches the service."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.service_host, self.service_host)
        return f"http://{f'[{host}]' if ':' in host else host}:{self.service_port}"

    def check_token(self, token: str, name: str) -> None:
        """Refuse a token that is unfit for the address that we listen on."""
        if not re.fullmatch(r"[!-~]+", token):
            raise SetupError(f"{name} must be printable ASCII without spaces. {MAKE_A_TOKEN}")
        weak = len(token) < _MIN_TOKEN_LENGTH or len(set(token)) < 6 or _WELL_KNOWN.search(token)
        if weak and not self.on_loopback:
            raise SetupError(
                f"{name} is short or well known, which only loopback allows, and SERVICE_HOST "
                f"is {self.service_host}. {MAKE_A_TOKEN}"
            )

    def operator_token(self) -> str:
        if self.executor_api_token is None:
            raise SetupError(f"EXECUTOR_API_TOKEN is not set. {MAKE_A_TOKEN}")
        token = self.executor_api_token.get_secret_value()
        self.check_token(token, "EXECUTOR_API_TOKEN")
        return token

    def admins_token(self) -> str | None:
        if self.admin_token is None:
            return None
        if self.admin_token == self.executor_api_token:
            raise SetupError(f"ADMIN_TOKEN must differ from EXECUTOR_API_TOKEN. {MAKE_A_TOKEN}")
        self.check_token(token := self.admin_token.get_secret_value(), "ADMIN_TOKEN")
        return token

    @property
    def secrets(self) -> dict[str, str]:
        """The tokens that are set, by their names."""
        return {
            name.upper(): value.get_secret_value()
            for name, value in self
            if isinstance(value, SecretStr)
        }


def load_settings(**overrides: Any) -> Settings:
    """Read the environment, then `.env` for what that leaves unset. Raises `SetupError`."""
    if ENV_FILE.is_file():
        data = textfiles.read_bytes(ENV_FILE)
        _check_lines(textfiles.decode(data, str(ENV_FILE)))
        overrides.update(_env_file=ENV_FILE, _env_file_encoding=textfiles.encoding_of(data))
    try:
        return Settings(**overrides)
    except ValidationError as error:
        problems = [
            f"{str(problem['loc'][0]).upper()}: {problem['msg'].removeprefix('Value error, ')}"
            for problem in error.errors()
        ]
        raise SetupError(f"Bad setting. {'. '.join(problems)}.") from None


def _check_lines(text: str) -> None:
    """Refuse a line that dotenv would skip: it may set a limit that the operator relies on."""
    for line in parse_stream(io.StringIO(text)):
        written = line.original.string
        blank_before = written[: len(written) - len(written.lstrip())].count("\n")
        where = f"{ENV_FILE} line {line.original.line + blank_before}"
        if "\0" in written or "\ufeff" in written:  # What PowerShell's >> does to a UTF-8 file
            raise SetupError(f"{where} shows that the file mixes two encodings: save it as UTF-8")
        if line.error or (line.key and line.value is None and not line.key.isidentifier()):
            raise SetupError(f"{where} is not of the form NAME=value")
        if line.key and (meant := _misspelt(line.key)):
            print(
                f"{where}: {line.key} is no setting, and is ignored. Is it {meant}?",
                file=sys.stderr,
            )


def _misspelt(name: str) -> str | None:
    """The setting that a name is close to. Other names may be the tools file's secrets."""
    known = [field.upper() for field in Settings.model_fields]
    near = difflib.get_close_matches(name.upper(), known, 1, cutoff=0.88)
    is_a_secret = name.upper().endswith("_TOKEN") and near and name.upper().endswith(near[0])
    return near[0] if near and near[0] != name.upper() and not is_a_secret else None
