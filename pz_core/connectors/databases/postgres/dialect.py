"""The SQL of Postgres."""

import re
import zlib
from collections.abc import Iterable, Mapping, Sequence

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.connectors.databases.postgres import catalog, read, round_trips, sequences, types
from pz_core.connectors.databases.postgres.names import LONGEST_NAME_BYTES, as_kept
from pz_core.connectors.databases.postgres.replica_identity import ensure_replica_identity
from pz_core.connectors.databases.postgres.transport import PostgresTransport
from pz_core.connectors.databases.server import ServerDialect
from pz_core.connectors.databases.tables import (
    INCOMING,
    ForeignKey,
    SourceQuery,
    Table,
    TableColumn,
)
from pz_core.connectors.values.destination import refuse_any
from pz_core.errors import Code, ConnectorError

_LOCK_SPACE = 0x707A  # "pz"


class PostgresDialect(ServerDialect[PostgresTransport]):
    def __init__(self, transport: PostgresTransport) -> None:
        super().__init__(transport)
        self._known_traits: dict[Table, catalog.Traits] = {}

    def _traits(self, table: Table) -> catalog.Traits:
        if table not in self._known_traits:
            self._known_traits[table] = catalog.traits(self, table)
        return self._known_traits[table]

    def describe(self, table: Table) -> list[TableColumn] | None:
        return catalog.columns(self, table)

    def fetch(self, query: SourceQuery, declared: dict[str, str] | None, stage: Stage) -> None:
        columns = read.csv_columns(query.columns, declared)
        file = self.transport.copy_out(query.select(read.select_list(columns)), stage)
        read.stage_files([file], columns, declared, stage)

    def native_type(self, column: sql.Column, stage: Stage, *, is_key: bool) -> str:
        if len(column.name.encode()) > LONGEST_NAME_BYTES:
            message = f"Postgres would cut the name '{column.name}' to {LONGEST_NAME_BYTES} bytes"
            raise ConnectorError(Code.INEXACT, message, "give it a shorter one with AS")
        return types.native_type(column.type)

    def sendable(self, staged: sql.Column, column: TableColumn) -> str:
        return types.sendable(staged, column)

    def differs(self, one: str, other: str) -> str:
        # A row prints NULL too, and keeps the trailing spaces that a cast to text may drop.
        return f'ROW({one})::text <> ROW({other})::text COLLATE "C"'

    def take_turn(self, table: Table) -> None:
        # Without the schema, which one spelling of the table may give and another leave out.
        self._lock(as_kept(table.name))

    def _lock(self, name: str) -> None:
        key = zlib.crc32(name.encode()) >> 1  # It has to fit a signed integer.
        self.transport.execute(f"SELECT pg_advisory_xact_lock({_LOCK_SPACE}, {key})")

    def describe_result(self, query: str) -> list[TableColumn]:
        columns = self.transport.result_columns(query)
        if not columns:
            hint = "give it one, or read something else"
            raise ConnectorError(Code.REFUSED, "this table or query has no columns", hint)
        formats = [f"format_type({each.type_oid}, {each.type_modifier})" for each in columns]
        [natives] = self.transport.execute(f"SELECT {', '.join(formats)}")
        return [
            TableColumn(column.name, native, types.duckdb_type(native))
            for column, native in zip(columns, natives, strict=True)
        ]

    def change_counters(self, table: Table) -> object | None:
        return catalog.change_counters(self, table)

    def checksum(self, relation: str, columns: Sequence[TableColumn]) -> object:
        rows = f"(SELECT {self.column_list(columns)} FROM {relation}) AS pz_row"
        return self.transport.execute(
            f"SELECT count(*), sum(hashtextextended(pz_row::text, 0)) FROM {rows}"
        )

    # The statements of a write.

    identity_override = " OVERRIDING SYSTEM VALUE"

    def create(self, table: Table, natives: Mapping[str, str], keys: Sequence[str]) -> None:
        # IF NOT EXISTS fails when two transactions create the same thing at once.
        self._lock("creating")
        if table.schema:
            schema = self.quote(table.schema)
            [(found,)] = self.transport.execute(f"SELECT to_regnamespace({sql.literal(schema)})")
            if not found:  # Asked first, since even IF NOT EXISTS needs the right to create.
                self.transport.execute(f"CREATE SCHEMA {schema}")
        super().create(table, natives, keys)

    def accepts_copy(self, table: Table) -> bool:
        return not self._traits(table).refuses_copy

    def create_incoming(self, table: Table, columns: Sequence[TableColumn]) -> None:
        # From the table's row type, which needs no right to read the table.
        row = f"(NULL::{self._traits(table).row_type})"
        fields = ", ".join(f"{row}.{self.quote(column.name)}" for column in columns)
        self.transport.execute(
            f"CREATE TEMPORARY TABLE {INCOMING} ON COMMIT DROP AS SELECT {fields} WITH NO DATA"
        )

    def prepare_matching(
        self, table: Table, keys: Sequence[TableColumn], rows: str, stage: Stage
    ) -> None:
        # The planner needs statistics, and nothing else gathers those of a temporary table.
        self.transport.execute(f"ANALYZE {INCOMING}")

    def update(self, table: Table, columns: Sequence[TableColumn], matching: str) -> int:
        ensure_replica_identity(self, table, self._traits(table), "update")
        return super().update(table, columns, matching)

    def delete(self, table: Table, condition: str | None) -> None:
        ensure_replica_identity(self, table, self._traits(table), "delete")
        super().delete(table, condition)

    # Values that the database could change.

    def refuse_unsendable(
        self, table: Table, staged: sql.Column, column: TableColumn, rows: str, stage: Stage
    ) -> None:
        if "VARCHAR" in staged.type:
            place = "Postgres, whose text cannot hold a NUL character"
            refuse_any(stage, rows, column.name, "contains(v::VARCHAR, chr(0))", place)

    def doubtful_texts(self, staged: sql.Column, column: TableColumn, rows: str) -> str | None:
        return round_trips.doubtful_texts(staged, column, rows)

    def round_trip(
        self, table: Table, column: TableColumn, texts: Sequence[str]
    ) -> Iterable[tuple[str, str]]:
        return round_trips.round_trip(self.transport, column, texts)

    def is_same(self, column: TableColumn, sent: str, kept: str) -> bool:
        return round_trips.is_same(column, sent, kept)

    def require_distinct_keys(self, keys: Sequence[TableColumn], rows: str, stage: Stage) -> None:
        for key in keys:
            if padded := re.fullmatch(r"character\((\d+)\)", key.native):
                place = f"the key's {key.native}, which cannot tell it from one without the space"
                is_partly_padded = f"ends_with(v, ' ') AND length(v) < {padded[1]}"
                refuse_any(stage, rows, key.name, is_partly_padded, place)

    # What else a write can set off.

    def foreign_keys_to(self, table: Table) -> Sequence[ForeignKey]:
        return catalog.foreign_keys_to(self, table)

    def bar_new_references(self, table: Table, condition: str | None) -> None:
        # This lets readers through, but not the row lock that checks a foreign key.
        self.transport.execute_if_allowed(f"LOCK TABLE {self.relation(table)} IN EXCLUSIVE MODE")

    def may_discard_rows(self, table: Table) -> bool:
        return self._traits(table).may_discard_rows

    def count_redirected(self, table: Table) -> int:
        # An INSERT may report no rows if a trigger routes them to a child table, or below a view.
        family = catalog.family_of(self, table)
        inserted = "sum(pg_stat_get_xact_tuples_inserted(oid))"
        [(count,)] = self.transport.execute(f"{family} SELECT {inserted} FROM family")
        return int(count)

    def advance_sequences(
        self, table: Table, columns: Sequence[TableColumn], rows: str, stage: Stage
    ) -> None:
        sequences.advance_sequences(self, table, columns, rows, stage)
