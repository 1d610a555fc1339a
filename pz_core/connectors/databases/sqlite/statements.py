"""SQLite's SQL, whichever driver carries it."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from datetime import date
from typing import TypeVar

from pz_core import sql
from pz_core.connectors.api import Bounds, Stage, Value
from pz_core.connectors.databases.dialect import Dialect, are_times
from pz_core.connectors.databases.round_trips import same_number
from pz_core.connectors.databases.sqlite import altering, catalog, types
from pz_core.connectors.databases.sqlite.functions import utc_text
from pz_core.connectors.databases.sqlite.session import SqliteSession
from pz_core.connectors.databases.tables import (
    Alteration,
    ForeignKey,
    Marker,
    Table,
    TableColumn,
)
from pz_core.connectors.databases.views import refuse_to_break, trying_views
from pz_core.connectors.values.destination import refuse_any
from pz_core.errors import Code, counted

S = TypeVar("S", bound=SqliteSession, covariant=True)


class SqliteSql(Dialect[S]):
    """A subclass supplies `fetch` and `in_time_order`, and sees that no value is changed."""

    def __init__(self, transport: S) -> None:
        super().__init__(transport)
        self._known_traits: dict[Table, catalog.Traits] = {}

    def _traits(self, table: Table) -> catalog.Traits:
        if table not in self._known_traits:
            self._known_traits[table] = catalog.traits(self.transport, table)
        return self._known_traits[table]

    keeps_comments = False

    def not_null_columns(self, table: Table) -> list[str]:
        query = f'SELECT name FROM pragma_table_info({sql.literal(table.name)}) WHERE "notnull"'
        return [name for (name,) in self.transport.execute(query)]

    def describe(self, table: Table) -> list[TableColumn] | None:
        return catalog.columns(self.transport, table)

    def native_type(self, column: sql.Column, stage: Stage, *, is_key: bool) -> str:
        return types.native_type(column, stage)

    def duckdb_type(self, native: str) -> str | None:
        return types.duckdb_type(native)

    def alter_columns(self, table: Table, alteration: Alteration) -> None:
        altering.alter_columns(self, table, alteration)

    def definition(self, table: Table) -> object:
        """A view may read any other."""
        wanted = f"name = {sql.literal(catalog.name_of(table))} COLLATE NOCASE"
        if self._traits(table).is_view:
            wanted = "type = 'view'"
        query = f"SELECT sql FROM sqlite_master WHERE {wanted} ORDER BY 1"
        return self.describe(table), self.transport.execute(query)

    def unique_keys(self, table: Table) -> list[list[str]]:
        return altering.unique_keys(self, table)

    def keeping_views(self, table: Table, alteration: Alteration) -> AbstractContextManager[None]:
        refuse_to_break(altering.views_quoting(self.transport, table, alteration), table)
        return trying_views(lambda: altering.working_views(self.transport), table)

    def sendable(self, staged: sql.Column, column: TableColumn) -> str:
        return types.sendable(sql.identifier(staged.name), staged.type, column)

    def differs(self, columns: Sequence[TableColumn]) -> str:
        names = [self.quote(column.name) for column in columns]
        return " OR ".join(f"_t.{name} COLLATE BINARY IS NOT _s.{name}" for name in names)

    def take_turn(self, table: Table) -> None:
        """Nothing to wait for: the transaction has the whole file to itself."""

    def primary_key(self, table: Table) -> list[str]:
        name = sql.literal(catalog.name_of(table))
        query = f"SELECT name FROM pragma_table_info({name}) WHERE pk > 0 ORDER BY pk"
        return [name for (name,) in self.transport.execute(query)]

    def exact_text(self, column: TableColumn) -> Marker:
        name = self.quote(column.name)
        return Marker(f"CASE WHEN {name} IS NOT NULL THEN quote({name}) END", "TEXT", "VARCHAR")

    def key_constant(self, column: TableColumn, text: str) -> str:
        """SQLite has written the text as a constant."""
        return text

    def marker(self, column: TableColumn) -> Marker:
        """A column of integers may hold any value."""
        return self.exact_text(column)

    # Names, constants and reads.

    def relation(self, table: Table) -> str:
        return self.quote(catalog.name_of(table))

    def constant(self, value: Value | str) -> str:
        if isinstance(value, date):
            return sql.literal(utc_text(str(value)))
        return sql.literal(value)

    def condition(self, bounds: Bounds, column: TableColumn) -> str | None:
        name = self.quote(column.name)
        if are_times(bounds):
            # Times are text here, in spellings that do not sort alike.
            return bounds.condition(self.in_time_order(name), self.constant)
        if not types.stores_numbers(column.native) or column.type != "BIGINT":
            return None
        return f"({bounds.condition(name, self.constant)} OR typeof({name}) = 'text')"

    # The statements of a write.

    def prepare_joins(self, name: str, keys: Sequence[TableColumn]) -> None:
        listed = self.column_list(keys)
        self.transport.execute(f"CREATE INDEX IF NOT EXISTS {name}_keys ON {name} ({listed})")

    # Values that the database could change.

    def refuse_unsendable(
        self, table: Table, staged: sql.Column, column: TableColumn, rows: str, stage: Stage
    ) -> None:
        if staged.type in ("DOUBLE", "FLOAT"):
            refuse_any(stage, rows, column.name, "isnan(v)", "SQLite, which would store NULL")

    def is_same(self, column: TableColumn, sent: str, kept: str) -> bool:
        return same_number(sent, kept)

    def may_conflate(self, key: TableColumn) -> bool:
        return key.type is None or super().may_conflate(key)

    # What else a write can set off.

    def foreign_keys_to(self, table: Table) -> Sequence[ForeignKey]:
        return catalog.foreign_keys_to(self.transport, table, is_view=self._traits(table).is_view)

    def may_discard_rows(self, table: Table) -> bool:
        traits = self._traits(table)
        return traits.has_trigger or traits.ignores_conflicts

    def count_redirected(self, table: Table) -> int:
        # An INSERT into a view reports no rows, whatever its trigger stores.
        return self.transport.total_changes() if self._traits(table).is_view else 0

    def warn_of_overwriting(self, table: Table) -> None:
        if self._traits(table).replaces_on_conflict:
            message = f"{table} has ON CONFLICT REPLACE, so a row may take another's place"
            hint = "remove the clause, and write strategy: 'merge' with `keys`"
            self.transport.context.warn(Code.REFUSED, message, hint)

    def warn_of_rows_in_no_window(self, table: Table, column: TableColumn) -> None:
        name = self.quote(column.name)
        [(count, example)] = self.transport.execute(
            f"SELECT count(*), min(quote({name})) FROM {self.relation(table)} "
            f"WHERE {name} NOT IN ('', 'infinity', '-infinity') "
            f"AND {self.in_time_order(name)} IS NULL"
        )
        if count:
            message = (
                f"{table} keeps {counted(count, 'row')} whose '{column.name}' is no ISO time, "
                f"such as {example}, so a row of this window may now be there twice"
            )
            hint = "respell those times as in 2026-01-02 10:00:00, and run their windows again"
            self.transport.context.warn(Code.BAD_CURSOR, message, hint)
