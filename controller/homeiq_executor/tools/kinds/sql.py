"""`kind: sql`: the operator's PostgreSQL query. Arguments are bound, never pasted into its text."""

import contextlib
import json
import logging
import math
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from homeiq_executor.tools import answers, extras
from homeiq_executor.tools.call_context import Arguments, CallContext, Unparsed
from homeiq_executor.tools.failures import CallRefused, ToolFailure, Transient, too_large, too_slow
from homeiq_executor.tools.tool import Tool
from homeiq_executor.tools.variables import Filled

if TYPE_CHECKING:
    from psycopg import AsyncConnection

_PERCENT = re.compile(r"%(?:%|\((\w+)\)s)?")
# PostgreSQL encodes each row as JSON, stops one row after `max_rows`, and sends NULL for a row over
# `max_bytes`. As a subquery, the operator's text can only be a single statement that reads.
_WRAPPER = """
SELECT CASE WHEN octet_length(tool_json) <= {max_bytes} THEN tool_json END
FROM (SELECT row_to_json(tool_row.*)::text AS tool_json FROM (
{query}
) AS tool_row LIMIT {rows}) AS tool_rows
"""
# indeterminate_datatype, ambiguous_parameter, ambiguous_function and datatype_mismatch
_NEEDS_TYPED_ARGUMENTS = ("42P18", "42P08", "42725", "42804")


class SqlTool(Tool):
    kind: Literal["sql"]
    effect: Literal["read"] = "read"
    dsn: Filled = Field(repr=False)
    query: str = Field(min_length=1)
    max_rows: int = Field(10_000, gt=0, le=500_000)

    @field_validator("dsn")
    @classmethod
    def _readable(cls, dsn: str) -> str:
        if problem := extras.missing("psycopg", "sql"):
            raise ValueError(problem)
        import psycopg

        # psycopg's warnings quote the database's address.
        logging.getLogger("psycopg").setLevel(logging.ERROR)
        try:
            psycopg.conninfo.conninfo_to_dict(dsn)
        except psycopg.Error:
            raise ValueError("it must be like postgresql://user:password@host/database") from None
        return dsn

    @model_validator(mode="after")
    def _declared_parameters(self) -> Self:
        for found in _PERCENT.finditer(self.query):
            if found[0] == "%":
                raise ValueError("in the query, write an argument as %(name)s, and % as %%")
            if found[1] and found[1] not in self.parameters:
                raise ValueError(f"the query uses {found[0]}, which input.properties lacks")
            if found[1] and f"'{found[0]}'" in self.query:
                raise ValueError(f"write {found[0]} without quotes: it is bound, not pasted")
        return self

    def _connection_field(self, name: str) -> str:
        from psycopg.conninfo import conninfo_to_dict

        return str(conninfo_to_dict(self.dsn).get(name) or "")

    def credentials(self) -> Iterator[str]:
        if password := self._connection_field("password"):
            yield password

    def risks(self) -> Iterator[str]:
        if self._connection_field("user") == "postgres":
            yield "it connects as the superuser; give it a role that can only read"

    async def _connect(self) -> "AsyncConnection":
        from psycopg import AsyncConnection

        return await AsyncConnection.connect(
            self.dsn, client_encoding="utf8", fallback_application_name="homeiq-executor"
        )

    def _statement(self, max_bytes: int) -> str:
        query = self.query.rstrip().rstrip(";")
        return _WRAPPER.format(query=query, rows=self.max_rows + 1, max_bytes=max_bytes)

    async def probe(self, context: CallContext) -> str:
        """Planning the query checks its tables, columns and privileges, and does not run it."""
        import psycopg

        try:
            async with await self._connect() as connection:
                await connection.set_read_only(True)
                plan = "EXPLAIN " + self._statement(context.max_bytes)
                # Prepared, so that the text can be only one statement, as in a call.
                await connection.execute(plan, dict.fromkeys(self.parameters), prepare=True)
        except psycopg.Error as error:
            if error.sqlstate in _NEEDS_TYPED_ARGUMENTS:
                return "the login works; the query cannot be planned without arguments"
            raise ToolFailure("{}", error.diag.message_primary or error) from None
        return "the login works, and the database can plan the query"

    async def call(self, arguments: Arguments, context: CallContext) -> Unparsed:
        import psycopg

        try:
            connection = await self._connect()
        except psycopg.Error:
            raise Transient("the database cannot be reached, or refused the login") from None
        try:
            return await self._rows(connection, arguments, context)
        except psycopg.errors.QueryCanceled:
            raise too_slow(self.timeout) from None
        except psycopg.Error as error:
            if connection.broken:
                raise Transient("the database broke off", unanswered=True) from None
            if not error.sqlstate:
                raise CallRefused("bad arguments: {}", error) from None
            raise ToolFailure("the database said: {}", error.diag.message_primary) from None
        finally:
            await connection.close()  # Without a commit

    async def _rows(
        self, connection: "AsyncConnection", arguments: Arguments, context: CallContext
    ) -> Unparsed:
        from psycopg.types.json import Jsonb

        await connection.set_read_only(True)
        await connection.execute(
            "SELECT set_config('statement_timeout', %s, true)",
            [str(math.ceil(self.timeout * 1000))],
        )
        values = dict.fromkeys(self.parameters) | {
            name: Jsonb(value) if isinstance(value, dict) else value
            for name, value in arguments.items()
        }
        rows: list[str] = []
        size = 0
        stream: Any = connection.cursor().stream(self._statement(context.max_bytes), values)
        async with contextlib.aclosing(stream):
            async for (row,) in stream:
                if len(rows) == self.max_rows:
                    raise ToolFailure(f"the query gave over {self.max_rows} rows; ask for fewer")
                if row is None or (size := size + len(row)) > context.max_bytes:
                    raise too_large(context.max_bytes)
                rows.append(row)
                await context.make_room(size)
        return Unparsed(size, lambda: _parsed(rows))


def _parsed(rows: list[str]) -> list[Any]:
    parsed: list[Any] = answers.parse(f"[{','.join(rows)}]")
    if rows and len(json.loads(rows[0], object_pairs_hook=list)) > len(parsed[0]):
        raise ToolFailure("two of the query's columns have one name; rename one with AS")
    return parsed
