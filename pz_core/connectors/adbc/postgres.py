"""Postgres through its ADBC driver.

That driver turns infinity into a day BC, money into cents, an oid into a negative number and an
array of two dimensions into a flat one. So all but the plainest types travel as text.
"""

from collections.abc import Collection, Sequence

import pyarrow as pa

from pz_core import sql
from pz_core.connectors.adbc import arrow
from pz_core.connectors.adbc.connection import Connection
from pz_core.connectors.adbc.dialect import AdbcDialect, load_numbered
from pz_core.connectors.adbc.failures import DriverError
from pz_core.connectors.adbc.transport import AdbcTransport
from pz_core.connectors.api import Stage, WriteOptions
from pz_core.connectors.databases.postgres import texts, types
from pz_core.connectors.databases.postgres.session import SETTINGS, PostgresSession
from pz_core.connectors.databases.postgres.statements import PostgresSql
from pz_core.connectors.databases.tables import SourceQuery, Table, TableColumn, no_columns
from pz_core.connectors.values.columns import folded
from pz_core.connectors.values.loader import RawColumn
from pz_core.errors import Code, ConnectorError

_PLAIN = ("boolean", "smallint", "integer", "bigint", "real", "double precision", "text")
_TYPE_MODIFIER = b"POSTGRESQL:typmod"


class PostgresTransport(AdbcTransport, PostgresSession):
    small_query_options = {"adbc.postgresql.use_copy": "false"}  # noqa: RUF012

    def begin(self) -> None:
        self.begin_with("READ COMMITTED")

    def begin_with(self, isolation: str) -> None:
        """In SQL, since a transaction of the driver's own cannot go back to a savepoint."""
        self.execute(f"BEGIN ISOLATION LEVEL {isolation}")
        for setting in (*SETTINGS, "SET LOCAL client_encoding = 'UTF8'"):
            self.execute(setting)

    def commit(self) -> None:
        self.execute("COMMIT")

    def diagnose(self, error: Exception) -> tuple[str, str]:
        if isinstance(error, DriverError):
            return error.sqlstate, self.connection.masked(error)
        return "", ""


class PostgresDialect(AdbcDialect[PostgresTransport], PostgresSql[PostgresTransport]):
    def __init__(self, connection: Connection) -> None:
        super().__init__(PostgresTransport(connection))

    def start(self, *, writes: bool) -> None:
        if not writes:
            self.transport.begin_with("REPEATABLE READ READ ONLY")

    def describe(self, table: Table) -> list[TableColumn] | None:
        if "." in table.name:
            message = f"Postgres cannot reach {table} in another database"
            raise ConnectorError(Code.BAD_ENTITY_NAME, message, "write table or schema.table")
        return super().describe(table)

    def describe_source(
        self, table: Table, declared: Collection[str] | None
    ) -> list[TableColumn] | None:
        """From the catalog, since not every release of the driver tells a numeric's size."""
        columns = self.describe(table)
        if columns == []:
            raise no_columns()
        if not (columns and declared):
            return columns
        wanted = set(map(folded, declared))
        return [each for each in columns if each.is_readable or folded(each.name) in wanted]

    def describe_result(self, query: str) -> list[TableColumn]:
        fields = self.transport.schema_of(query)
        names = arrow.numbered(len(fields))
        # COALESCE gives the type under a domain, and the join a row of a query that has none.
        formats = [
            f"format_type(pg_typeof(COALESCE({name}, NULL)), {_modifier(field)})"
            for name, field in zip(names, fields, strict=True)
        ]
        result = f"({query}) AS pz_result({', '.join(names)})"
        [natives] = self.transport.execute(
            f"SELECT {', '.join(formats)} FROM (SELECT) AS pz_one LEFT JOIN {result} ON true"
        )
        return [
            TableColumn(field.name, native, types.duckdb_type(native))
            for field, native in zip(fields, natives, strict=True)
        ]

    def fetch(self, query: SourceQuery, declared: dict[str, str] | None, stage: Stage) -> None:
        values, columns = [], []
        for column in texts.text_columns(query.columns, declared):
            source = column.source
            value = types.readable(source, as_text=column.as_text)
            if source.native in _PLAIN and not column.as_text:
                values.append(value)
                columns.append(RawColumn(source.name, source.type or ""))
            else:
                values.append(texts.printed(value))
                columns.append(texts.raw_column(column, reader_parses=False))
        decoded = [texts.DECODED.get(column.type, "{0}") for column in columns]
        with stage.aside() as raw:
            self.transport.copy_out(query.select(values), raw)
            load_numbered(raw.relation, columns, decoded, declared, stage)

    def refuse_unsupported(self, options: WriteOptions) -> None:
        may_load = "SELECT has_database_privilege(current_database(), 'TEMPORARY')"
        if self.transport.execute(may_load) != [(True,)]:
            message = "this user may not create the temporary table that a write loads first"
            raise ConnectorError(Code.ACCESS_DENIED, message, "grant TEMPORARY on the database")

    # Postgres has been asked about each doubtful value before any is sent, as a text too.

    def carrier(self, staged: sql.Column, column: TableColumn) -> TableColumn:
        return column if column.native in _PLAIN else column._replace(type="VARCHAR")

    def from_carrier(self, value: str, column: TableColumn) -> str:
        return f"{value}::{column.native}"

    def create_loading_table(
        self, name: str, table: Table, carriers: Sequence[TableColumn]
    ) -> Table:
        natives = [each.native if each.native in _PLAIN else "text" for each in carriers]
        columns = self.loading_columns([f"NULL::{native}" for native in natives])
        self.transport.execute(
            f"CREATE TEMPORARY TABLE {name} ON COMMIT DROP AS SELECT {columns} WITH NO DATA"
        )
        return Table(None, name)


def _modifier(field: pa.Field) -> int:
    """The size of a numeric, if the driver tells it. Otherwise -1, which stands for any size."""
    return int((field.metadata or {}).get(_TYPE_MODIFIER, -1))
