"""The parts of an OpenAPI 3 document that a draft needs, checked as they are read."""

import json
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from referencing import Registry, Resource
from referencing.exceptions import NoSuchAnchor, Unresolvable

from homeiq_executor.importer.drafts import Unusable
from homeiq_executor.tools import yamlfile

_MAX_VALUES = 5_000_000
_MAX_HOPS = 20


class _Part(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _without_empty_fields(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        return {name: value for name, value in fields.items() if value is not None}


class ServerVariable(_Part):
    default: str


class Server(_Part):
    url: str
    variables: dict[str, ServerVariable] = {}


class Parameter(_Part):
    name: str
    place: Literal["path", "query", "header", "cookie"] = Field(alias="in")
    description: str = ""
    required: bool = False
    rule: Any = Field({}, alias="schema")
    content: dict[str, Any] = {}  # In place of a schema, for a value that is sent as JSON
    style: str = ""
    explode: bool | None = None


class Media(_Part):
    rule: Any = Field({}, alias="schema")


class Message(_Part):
    """A request body or a response."""

    description: str = ""
    required: bool = False
    content: dict[str, Media] = {}

    @property
    def json_type(self) -> str | None:
        """The media type under which it is JSON. Plain JSON is preferred."""
        types = {name.partition(";")[0].strip().lower(): name for name in self.content}
        candidates = ["application/json", *(name for name in types if name.endswith("json")), "*/*"]
        return next((types[name] for name in candidates if name in types), None)


class Scheme(_Part):
    type: str
    scheme: str = ""
    name: str = ""
    place: str = Field("", alias="in")


class PathItem(_Part):
    parameters: list[Any] = []
    servers: list[Server] = []


class Operation(PathItem):
    id: str = Field("", alias="operationId")
    summary: str = ""
    description: str = ""
    deprecated: bool = False
    body: Any = Field(None, alias="requestBody")
    responses: dict[str, Any] = {}
    security: list[dict[str, Any]] | None = None


class Components(_Part):
    schemes: dict[str, Any] = Field({}, alias="securitySchemes")


class Root(_Part):
    servers: list[Server] = []
    paths: dict[str, Any] = {}
    security: list[dict[str, Any]] = []
    components: Components = Components.model_validate({})


_Model = TypeVar("_Model", bound=_Part)


class References:
    """Follows the `$ref`s inside one JSON value."""

    def __init__(self, content: Any) -> None:
        self._resolver = Registry[Any]().resolver_with_root(Resource.opaque(content))

    def follow(self, value: Any) -> Any:
        """What a `$ref` leads to, with the fields beside it. Nothing is fetched."""
        for _ in range(_MAX_HOPS):
            if not isinstance(value, dict) or not isinstance(value.get("$ref"), str):
                return value
            if not (reference := value["$ref"]).startswith("#"):
                raise Unusable(
                    f"{reference} is in another file; bundle the document into one first"
                )
            try:
                target = self._resolver.lookup(reference).contents
            except NoSuchAnchor:
                raise Unusable(f"{reference} names an anchor, which is not supported") from None
            except (Unresolvable, TypeError, ValueError):
                raise Unusable(f"{reference} leads nowhere") from None
            beside = {key: value[key] for key in value if key != "$ref"}
            value = target | beside if isinstance(target, dict) else target
        raise Unusable("its references lead in a circle")


class Document(References):
    def __init__(self, text: str) -> None:
        """Raises `Unusable`."""
        super().__init__(content := _parse(text))
        fields = content if isinstance(content, dict) else {}
        if "swagger" in fields:
            raise Unusable("it is Swagger 2.0; convert it to OpenAPI 3 first")
        if not str(fields.get("openapi")).startswith("3"):
            raise Unusable("it is not an OpenAPI 3 document: it has no `openapi: 3...` at the top")
        self.root = self.read(Root, fields)

    def read(self, model: type[_Model], value: Any) -> _Model:
        try:
            return model.model_validate(self.follow(value))
        except ValidationError as error:
            problem = error.errors()[0]
            where = "/".join(map(str, problem["loc"])) or model.__name__.lower()
            cause = "it must be a mapping" if problem["type"] == "model_type" else problem["msg"]
            raise Unusable(f"{where}: {cause}") from None


def _parse(text: str) -> Any:
    try:
        if text.lstrip().startswith("{"):
            return json.loads(text)
        return yamlfile.Document(text, _MAX_VALUES).value
    except yamlfile.YamlError as error:
        raise Unusable(str(error)) from None
    except (ValueError, RecursionError) as error:
        raise Unusable(f"not JSON: {error}") from None
