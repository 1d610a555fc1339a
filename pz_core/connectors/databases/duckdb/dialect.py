"""DuckDB's SQL. Its types are those of staging, so no value needs converting or trying."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.connectors.databases.dialect import Dialect
from pz_core.connectors.databases.duckdb import altering
from pz_core.connectors.databases.duckdb.transport import DuckDbTransport, schema_of
from pz_core.connectors.databases.sequences import IdSequence, furthest_id
from pz_core.connectors.databases.tables import Alteration, Marker, SourceQuery, Table, TableColumn
from pz_core.connectors.databases.views import trying_views
from pz_core.connectors.values.differences import rows_differ
from pz_core.connectors.values.nested_types import UNTYPED
from pz_core.errors import Code


class DuckDbDialect(Dialect[DuckDbTransport]):
    def describe(self, table: Table) -> list[TableColumn] | None:
        # Views come second: listing them is slow, since it makes DuckDB define all of its own.
        if not (self._is_listed(table, "table") or self._is_listed(table, "view")):
            return None
        defaults = self._defaults(table)
        return [
            TableColumn(name, type_, type_, has_default=defaults.get(name) is not None)
            for name, type_ in self.transport.columns_of(self.relation(table))
        ]

    def _is_listed(self, table: Table, kind: str) -> bool:
        query = f"SELECT 1 FROM duckdb_{kind}s() WHERE {self.transport.is_about(table, kind)}"
        return bool(self.transport.execute(query))

    def definition(self, table: Table) -> object:
        """A view may read any other, or a macro."""
        if self._is_listed(table, "table"):
            return self.describe(table), self._defaults(table)
        own = f"WHERE database_name = {sql.literal(self.transport.catalog)} AND NOT internal"
        return self.describe(table), self.transport.execute(
            f"SELECT sql FROM duckdb_views() {own} "
            f"UNION ALL SELECT macro_definition FROM duckdb_functions() {own} ORDER BY 1"
        )

    def _defaults(self, table: Table) -> dict[str, str | None]:
        """Each column, with the SQL of its default."""
        described = self.transport.execute(f"DESCRIBE {self.relation(table)}")
        return {name: default for name, _, _, _, default, _ in described}

    def fetch(self, query: SourceQuery, declared: dict[str, str] | None, stage: Stage) -> None:
        names = [self.quote(column.name) for column in query.columns]
        self.transport.copy_out(query.select(names), stage)

    def native_type(self, column: sql.Column, stage: Stage, *, is_key: bool) -> str:
        return "VARCHAR" if column.type == UNTYPED else column.type

    def duckdb_type(self, native: str) -> str:
        return native

    def alter_columns(self, table: Table, alteration: Alteration) -> None:
        altering.alter_columns(self, table, alteration)

    def unique_keys(self, table: Table) -> list[list[str]]:
        return altering.unique_keys(self, table)

    def keeping_views(self, table: Table, alteration: Alteration) -> AbstractContextManager[None]:
        return trying_views(lambda: altering.working_views(self.transport), table)

    def sendable(self, staged: sql.Column, column: TableColumn) -> str:
        return sql.identifier(staged.name)

    def differs(self, columns: Sequence[TableColumn]) -> str:
        return rows_differ([sql.Column(column.name, column.native) for column in columns])

    def take_turn(self, table: Table) -> None:
        """Nothing to wait for: the transport has the whole file to itself."""

    def primary_key(self, table: Table) -> list[str]:
        described = self.transport.execute(f"DESCRIBE {self.relation(table)}")
        return [name for name, _, _, key, _, _ in described if key == "PRI"]

    def exact_text(self, column: TableColumn) -> Marker:
        # By way of its bytes, which leaves any collation behind.
        return Marker(f"decode(encode({self.quote(column.name)}::VARCHAR))", "VARCHAR", "VARCHAR")

    def key_constant(self, column: TableColumn, text: str) -> str:
        return f"{sql.literal(text)}::{column.native}"

    def relation(self, table: Table) -> str:
        return f"{self.transport.catalog}.{self.quote(schema_of(table))}.{self.quote(table.name)}"

    def create(self, table: Table, natives: Mapping[str, str], keys: Sequence[str]) -> None:
        if table.schema:
            schema = f"{self.transport.catalog}.{self.quote(table.schema)}"
            self.transport.execute(f"CREATE SCHEMA IF NOT EXISTS {schema}")
        super().create(table, natives, keys)

    def not_null_columns(self, table: Table) -> list[str]:
        own = self.transport.is_about(table)
        query = f"SELECT column_name FROM duckdb_columns() WHERE {own} AND NOT is_nullable"
        return [name for (name,) in self.transport.execute(query)]

    def advance_sequences(
        self, table: Table, columns: Sequence[TableColumn], rows: str, stage: Stage
    ) -> None:
        for sequence, next_id in self._sequences(table):
            taken = furthest_id(stage, sequence, columns, rows)
            if taken is None:
                continue
            steps = (taken - next_id) // sequence.step
            if steps < 0:  # The sequence is past that id already.
                continue
            if sequence.is_too_far(taken):
                hint = "if it is an ordinary id, move the sequence with setval()"
                stage.warn(Code.REFUSED, sequence.left_behind_message(taken), hint)
                continue
            name = sql.literal(f"{self.transport.catalog}.{sequence.name}")
            self.transport.execute(f"SELECT setval({name}, {next_id + steps * sequence.step})")
            stage.notify(sequence.moved_message(taken))

    def _sequences(self, table: Table) -> Iterator[tuple[IdSequence, int]]:
        """Each that is a column's default, with the id that it would give next."""
        defaults = self._defaults(table)
        sequences = self.transport.execute(
            "SELECT schema_name, sequence_name, increment_by, min_value, max_value, start_value, "
            f"last_value FROM duckdb_sequences() WHERE database_name = '{self.transport.catalog}'"
        )
        for schema, name, step, least, greatest, start, last in sequences:
            spellings = [f"nextval('{schema}.{name}')".lower()]
            if schema.lower() in (schema_of(table).lower(), "main"):
                spellings.append(f"nextval('{name}')".lower())
            full_name = f"{sql.identifier(schema)}.{sql.identifier(name)}"
            next_id = start if last is None else last + step
            for column, default in defaults.items():
                if default and default.replace('"', "").lower() in spellings:
                    yield IdSequence(column, full_name, step, least, greatest), next_id
