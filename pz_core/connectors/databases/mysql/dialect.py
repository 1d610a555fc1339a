"""The SQL of MySQL and MariaDB."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import date, datetime

from pz_core import sql
from pz_core.connectors.api import Descriptions, Stage, Value
from pz_core.connectors.databases.mysql import (
    altering,
    catalog,
    new_tables,
    read,
    round_trips,
    types,
)
from pz_core.connectors.databases.mysql.transport import MySqlTransport
from pz_core.connectors.databases.server import ServerDialect
from pz_core.connectors.databases.tables import (
    Alteration,
    ForeignKey,
    Marker,
    RowSums,
    SourceQuery,
    Table,
    TableColumn,
    where,
)
from pz_core.connectors.databases.views import refuse_to_break
from pz_core.connectors.values.destination import refuse_any
from pz_core.connectors.values.numbers import is_number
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

    def duckdb_type(self, native: str) -> str | None:
        return types.duckdb_type(types.as_shown(native))

    def alter_columns(self, table: Table, alteration: Alteration) -> None:
        altering.alter_columns(self, table, alteration)

    def definition(self, table: Table) -> object:
        return self.describe(table), catalog.expressions(self, table)

    def unique_keys(self, table: Table) -> list[list[str]]:
        return altering.unique_keys(self, table)

    def keeping_views(self, table: Table, alteration: Alteration) -> AbstractContextManager[None]:
        refuse_to_break(altering.views_using(self, table, alteration), table)
        return nullcontext()

    def sendable(self, staged: sql.Column, column: TableColumn) -> str:
        return types.sendable(sql.identifier(staged.name), staged.type)

    def differs(self, columns: Sequence[TableColumn]) -> str:
        same = []
        for column in columns:
            name = self.quote(column.name)
            same.append(f"_t.{name} <=> _s.{name}")
            if column.type in ("VARCHAR", "JSON"):  # A collation may ignore case and spaces.
                same.append(f"CAST(_t.{name} AS BINARY) <=> CAST(_s.{name} AS BINARY)")
        return f"NOT ({' AND '.join(same)})"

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

    # What a mirror compares.

    def primary_key(self, table: Table) -> list[str]:
        return catalog.primary_key(self, table)

    def exact_text(self, column: TableColumn) -> Marker:
        return Marker(types.readable(column, self.quote(column.name)), "TEXT", "VARCHAR")

    def key_constant(self, column: TableColumn, text: str) -> str:
        if column.type == "BLOB":
            return f"X'{text}'"
        # As a text, a long number would be compared as a float.
        return text if is_number(column.type or "") else self.constant(text)

    def has_key_among(self, keys: Sequence[TableColumn], texts: Sequence[Sequence[str]]) -> str:
        rows = (", ".join(map(self.key_constant, keys, row)) for row in texts)
        return f"({self.column_list(keys)}) IN (({'), ('.join(rows)}))"

    def longest_condition(self) -> int:
        [(longest_statement,)] = self.transport.execute("SELECT @@max_allowed_packet")
        return int(longest_statement) // 2

    # Names and constants.

    def quote(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def constant(self, value: Value | str) -> str:
        if isinstance(value, datetime):
            value = value.replace(tzinfo=None)  # It is in UTC, as the connection is.
        if isinstance(value, date | str):
            return self.transport.text_constant(str(value))
        return sql.literal(value)

    def as_text(self, value: str) -> str:
        return f"CAST({value} AS CHAR)"

    # The statements of a write.

    def create(self, table: Table, natives: Mapping[str, str], keys: Sequence[str]) -> None:
        self.create_described(table, natives, keys, Descriptions())

    def create_described(
        self, table: Table, natives: Mapping[str, str], keys: Sequence[str], texts: Descriptions
    ) -> None:
        self.transport.execute(new_tables.create_statement(self, table, natives, keys, texts))

    def add_column(self, table: Table, name: str, native: str, texts: Descriptions) -> None:
        definition = new_tables.column_definition(self, name, native, texts)
        self.transport.execute(f"ALTER TABLE {self.relation(table)} ADD COLUMN {definition}")

    def not_null_columns(self, table: Table) -> list[str]:
        strict = [column for column in self.describe(table) or () if not column.is_nullable]
        # An enum gets its first value.
        return [column.name for column in strict if not column.native.startswith("enum")]

    def rehearse(self, statement: str) -> None:
        self.transport.execute(f"PREPARE pz_rehearsal FROM {self.constant(statement)}")

    def rehearse_create(
        self, table: Table, natives: Mapping[str, str], keys: Sequence[str]
    ) -> None:
        self.rehearse(new_tables.create_statement(self, table, natives, keys, Descriptions()))

    def create_temporary(
        self, name: str, table: Table, columns: Sequence[TableColumn], keys: Sequence[TableColumn]
    ) -> None:
        new_tables.create_temporary(self, name, table, columns, keys)

    def update_from(
        self, target: str, source: str, values: Mapping[str, str], matching: str
    ) -> int:
        changes = ", ".join(f"_t.{self.quote(name)} = {value}" for name, value in values.items())
        return self.transport.change(
            f"UPDATE {target} AS _t JOIN {source} AS _s ON {matching} SET {changes}"
        )

    def delete_temporary(self, name: str, condition: str) -> None:
        self.transport.execute(f"DELETE _s FROM {name} AS _s WHERE {condition}")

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

    # Definitions, each of which commits.

    can_undo_definitions = False

    def trial_copy(self, table: Table, columns: Sequence[TableColumn]) -> Table:
        return altering.trial_copy(self, table, columns)

    def empty_successor(self, table: Table) -> Table:
        return altering.empty_successor(self, table)

    # The times that a history and a soft delete keep.

    def just_after(self, value: str) -> str:
        return f"({value} + INTERVAL 1 MICROSECOND)"

    def keeps_microseconds(self, column: TableColumn) -> bool:
        return column.native in ("datetime(6)", "timestamp(6)")

    # Proof that a table is as it was left.

    def row_sums(
        self, table: Table, columns: Sequence[TableColumn], condition: str | None
    ) -> RowSums | None:
        relation = self.relation(table)
        as_read = self.describe_result(
            f"SELECT {self.column_list(columns)} FROM {relation} LIMIT 0"
        )
        return self.value_sums(SourceQuery(relation=relation, columns=as_read, condition=condition))

    def value_sums(self, query: SourceQuery) -> RowSums | None:
        digest = f"SHA2({read.row_as_json(self, query.columns)}, 256)"
        number = f"CAST(CONV(LEFT({digest}, 16), 16, 10) AS UNSIGNED)"
        [(rows, hashes)], warnings = self.transport.execute_with_warnings(
            query.select(["count(*)", f"coalesce(sum({number}), 0)"])
        )
        return None if warnings else RowSums(int(rows), int(hashes))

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
