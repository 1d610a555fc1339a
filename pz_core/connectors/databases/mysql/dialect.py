"""The SQL of MySQL and MariaDB."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime

from pz_core import sql
from pz_core.connectors.api import Stage, Value
from pz_core.connectors.databases.mysql import catalog, new_tables, read, round_trips, types
from pz_core.connectors.databases.mysql.transport import MySqlTransport
from pz_core.connectors.databases.server import ServerDialect
from pz_core.connectors.databases.tables import (
    INCOMING,
    ForeignKey,
    SourceQuery,
    Table,
    TableColumn,
    where,
)
from pz_core.connectors.values.destination import refuse_any
from pz_core.connectors.values.times import is_moment
from pz_core.errors import Code, ConnectorError


class MySqlDialect(ServerDialect[MySqlTransport]):
    def describe(self, table: Table) -> list[TableColumn] | None:
        return catalog.columns(self, table)

    def fetch(self, query: SourceQuery, declared: dict[str, str] | None, stage: Stage) -> None:
        read.fetch(self, query, declared, stage)

    def native_type(self, column: sql.Column, stage: Stage, *, is_key: bool) -> str:
        key_collation = new_tables.exact_collation(self.transport) if is_key else None
        return types.native_type(column.type, key_collation)

    def sendable(self, staged: sql.Column, column: TableColumn) -> str:
        return types.sendable(sql.identifier(staged.name), staged.type)

    def differs(self, one: str, other: str) -> str:
        return f"NOT (CAST({one} AS BINARY) <=> CAST({other} AS BINARY))"

    def take_turn(self, table: Table) -> None:
        # This lock lasts as long as the connection, and so outlives the commit of a definition.
        acquire = f"SELECT GET_LOCK('{self._lock_name(table)}', 86400)"
        while self.transport.execute(acquire) != [(1,)]:
            self.transport.context.sleep(1)
        catalog.require_transactions(self, table)
        # That took a snapshot, which could not read a table that another sink is about to create.
        self.transport.commit()

    def _lock_name(self, table: Table) -> str:
        """The same for every spelling of the table, and within the limit of 64 characters."""
        settings = self.transport.execute("SELECT @@lower_case_table_names, DATABASE()")
        [(ignores_case, database)] = settings
        place = f"{(table.schema or database).encode()!r} {table.name}"
        if ignores_case:
            place = place.lower()
        return f"pz {hashlib.sha256(place.encode()).hexdigest()[:40]}"

    def describe_result(self, query: str) -> list[TableColumn]:
        return [types.column_of_result(each) for each in self.transport.result_columns(query)]

    def change_counters(self, table: Table) -> object | None:
        return catalog.change_times(self, table)

    def checksum(self, relation: str, columns: Sequence[TableColumn]) -> object:
        totals, warnings = self.transport.execute_with_warnings(
            f"SELECT count(*), sum(crc32({read.row_as_json(self, columns)})) FROM {relation}"
        )
        if any(warning.is_over_a_limit for warning in warnings):
            # A value was too large to be made text, and so counted as NULL.
            sums = ", ".join(f"sum(crc32({self.quote(column.name)}))" for column in columns)
            totals += self.transport.execute(f"SELECT {sums} FROM {relation}")
        return totals

    # Names and constants.

    def quote(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def constant(self, value: Value | str) -> str:
        if isinstance(value, datetime):
            value = value.replace(tzinfo=None)  # It is in UTC, as the connection is.
        if isinstance(value, date | str):
            return self.transport.text_constant(str(value))
        return sql.literal(value)

    # The statements of a write.

    def create(self, table: Table, natives: Mapping[str, str], keys: Sequence[str]) -> None:
        new_tables.create(self, table, natives, keys)

    def create_incoming(self, table: Table, columns: Sequence[TableColumn]) -> None:
        new_tables.create_incoming(self, table, columns)

    def update(self, table: Table, columns: Sequence[TableColumn], matching: str) -> int:
        names = [self.quote(column.name) for column in columns]
        changes = ", ".join(f"t.{name} = s.{name}" for name in names)
        return self.transport.change(
            f"UPDATE {self.relation(table)} AS t JOIN {INCOMING} AS s ON {matching} SET {changes}"
        )

    def delete(self, table: Table, condition: str | None) -> None:
        transport = self.transport
        statement = f"DELETE FROM {self.relation(table)}{where(condition)}"
        if catalog.shows_every_foreign_key(self, table):
            transport.execute(statement)
            return
        # A hidden foreign key could cascade. So delete once on trial, which fails if a key forbids
        # it, and then again with every key turned off.
        transport.execute("SAVEPOINT pz_trial")
        if transport.change(statement) == 0:
            return
        transport.execute("ROLLBACK TO pz_trial")
        transport.execute("SET @pz_checks = @@foreign_key_checks, foreign_key_checks = 0")
        transport.execute(statement)
        transport.execute("SET foreign_key_checks = @pz_checks")
        transport.context.warn(
            Code.ACCESS_DENIED,
            f"this user cannot see which tables reference {table}. Their rows were left "
            "alone, and may refer to rows that are gone",
            "grant it REFERENCES on the whole database, and SHOW VIEW if this is a view",
        )

    # Values that the database could change.

    def refuse_unsendable(
        self, table: Table, staged: sql.Column, column: TableColumn, rows: str, stage: Stage
    ) -> None:
        if staged.type in ("DOUBLE", "FLOAT") or is_moment(staged.type):
            refuse_any(stage, rows, column.name, "NOT isfinite(v)", "MySQL")
        if column.native.startswith("timestamp") and not column.is_nullable:
            nulls = f"FROM {rows} WHERE {sql.identifier(column.name)} IS NULL"
            if sql.fetch_value(stage.db, f"SELECT EXISTS ({nulls})"):
                # Some servers would store the present time.
                message = f"'{column.name}' is NOT NULL in {table}, and a row has no value"
                raise ConnectorError(Code.REFUSED, message, "give it a value, or leave the row out")

    def doubtful_texts(self, staged: sql.Column, column: TableColumn, rows: str) -> str | None:
        return round_trips.doubtful_texts(staged, column, rows)

    def round_trip(
        self, table: Table, column: TableColumn, texts: Sequence[str]
    ) -> Iterable[tuple[str, str]]:
        return round_trips.round_trip(self, table, column, texts)

    def is_same(self, column: TableColumn, sent: str, kept: str) -> bool:
        return round_trips.is_same(column, sent, kept)

    # What else a write can set off.

    latest_rows = " LOCK IN SHARE MODE"

    def foreign_keys_to(self, table: Table) -> Sequence[ForeignKey]:
        return catalog.foreign_keys_to(self, table)

    def bar_new_references(self, table: Table, condition: str | None) -> None:
        self.transport.execute_if_allowed(
            f"SELECT count(*) FROM {self.relation(table)}{where(condition)} FOR UPDATE"
        )
