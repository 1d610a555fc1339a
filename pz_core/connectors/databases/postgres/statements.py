"""The SQL of Postgres, whichever driver carries it."""

import json
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.connectors.databases.postgres import (
    altering,
    catalog,
    round_trips,
    row_versions,
    sequences,
    types,
)
from pz_core.connectors.databases.postgres.names import LONGEST_NAME_BYTES, as_kept
from pz_core.connectors.databases.postgres.replica_identity import ensure_replica_identity
from pz_core.connectors.databases.postgres.session import PostgresSession
from pz_core.connectors.databases.postgres.texts import printed
from pz_core.connectors.databases.server import ServerDialect
from pz_core.connectors.databases.tables import (
    Alteration,
    ForeignKey,
    Marker,
    RowSums,
    SourceQuery,
    Table,
    TableColumn,
)
from pz_core.connectors.databases.views import refuse_to_break
from pz_core.connectors.values.destination import refuse_any
from pz_core.errors import Code, ConnectorError

S = TypeVar("S", bound=PostgresSession, covariant=True)

_LOCK_SPACE = 0x707A  # "pz"


class PostgresSql(ServerDialect[S]):
    """A subclass supplies `fetch` and `describe_result`."""

    def __init__(self, transport: S) -> None:
        super().__init__(transport)
        self._known_traits: dict[Table, catalog.Traits] = {}

    def _traits(self, table: Table) -> catalog.Traits:
        if table not in self._known_traits:
            self._known_traits[table] = catalog.traits(self, table)
        return self._known_traits[table]

    def describe(self, table: Table) -> list[TableColumn] | None:
        return catalog.columns(self, table)

    def native_type(self, column: sql.Column, stage: Stage, *, is_key: bool) -> str:
        if len(column.name.encode()) > LONGEST_NAME_BYTES:
            message = f"Postgres would cut the name '{column.name}' to {LONGEST_NAME_BYTES} bytes"
            raise ConnectorError(Code.INEXACT, message, "give it a shorter one with AS")
        return types.native_type(column.type)

    def duckdb_type(self, native: str) -> str | None:
        return types.duckdb_type(native)

    def alter_columns(self, table: Table, alteration: Alteration) -> None:
        altering.alter_columns(self, table, alteration)

    def unique_keys(self, table: Table) -> list[list[str]]:
        return altering.unique_keys(self, table)

    def keeping_views(self, table: Table, alteration: Alteration) -> AbstractContextManager[None]:
        refuse_to_break(altering.views_using(self, table, alteration), table)
        return nullcontext()

    def sendable(self, staged: sql.Column, column: TableColumn) -> str:
        return types.sendable(staged, column)

    def differs(self, columns: Sequence[TableColumn]) -> str:
        # It compares the bytes that are stored, so it needs no operator, which json lacks.
        names = [self.quote(column.name) for column in columns]
        held, given = (", ".join(f"{row}.{name}" for name in names) for row in ("_t", "_s"))
        return f"record_image_ne(ROW({held}), ROW({given}))"

    def take_turn(self, table: Table) -> None:
        # Without the schema, which one spelling of the table may give and another leave out.
        self.lock(as_kept(table.name))

    def lock(self, name: str) -> None:
        """Until the transaction ends."""
        key = zlib.crc32(name.encode()) >> 1  # It has to fit a signed integer.
        self.transport.execute(f"SELECT pg_advisory_xact_lock({_LOCK_SPACE}, {key})")

    def change_counters(self, table: Table) -> object | None:
        return catalog.change_counters(self, table)

    def checksum(self, relation: str, columns: Sequence[TableColumn]) -> object:
        rows = f"(SELECT {self.column_list(columns)} FROM {relation}) AS pz_row"
        return self.transport.execute(
            f"SELECT count(*), sum(hashtextextended(pz_row::text, 0)) FROM {rows}"
        )

    def server_version(self) -> int:
        [(number,)] = self.transport.execute("SHOW server_version_num")
        return int(number) // 10_000

    # What a mirror compares.

    def primary_key(self, table: Table) -> list[str]:
        return catalog.primary_key(self, table)

    def exact_text(self, column: TableColumn) -> Marker:
        return Marker(printed(self.quote(column.name)), "text", "VARCHAR")

    def key_constant(self, column: TableColumn, text: str) -> str:
        return f"{sql.literal(text)}::{column.native}"

    def has_key_among(self, keys: Sequence[TableColumn], texts: Sequence[Sequence[str]]) -> str:
        # As one constant for each column, since the parser needs a kilobyte for each constant.
        columns = (json.dumps(column, ensure_ascii=False) for column in zip(*texts, strict=True))
        lists = ", ".join(f"json_array_elements_text({sql.literal(each)})" for each in columns)
        names = [f"pz_key{number}" for number in range(len(keys))]
        values = ", ".join(f"{name}::{key.native}" for name, key in zip(names, keys, strict=True))
        wanted = f"SELECT {values} FROM ROWS FROM ({lists}) AS pz_wanted({', '.join(names)})"
        return f"({self.column_list(keys)}) IN ({wanted})"

    def row_version(self, table: Table) -> Marker | None:
        return row_versions.ROW_VERSION if row_versions.has_row_versions(self, table) else None

    def value_sums(self, query: SourceQuery) -> RowSums:
        row = f"ROW({self.column_list(query.columns)})::text"
        hashes = f'coalesce(sum(hashtextextended({row} COLLATE "C", 0)), 0)'
        [(rows, total)] = self.transport.execute(query.select(["count(*)", hashes]))
        return RowSums(rows, int(total))

    # The statements of a write.

    identity_override = " OVERRIDING SYSTEM VALUE"

    def create(self, table: Table, natives: Mapping[str, str], keys: Sequence[str]) -> None:
        # IF NOT EXISTS fails when two transactions create the same thing at once.
        self.lock("creating")
        if table.schema:
            schema = self.quote(table.schema)
            [(found,)] = self.transport.execute(f"SELECT to_regnamespace({sql.literal(schema)})")
            if not found:  # Asked first, since even IF NOT EXISTS needs the right to create.
                self.transport.execute(f"CREATE SCHEMA {schema}")
        super().create(table, natives, keys)

    def rehearse(self, statement: str) -> None:
        if self.transport.execute("SHOW transaction_read_only") == [("on",)]:
            hint = "connect to the primary, as a user whose transactions may write"
            raise ConnectorError(Code.ACCESS_DENIED, "this connection can only read", hint)
        self.transport.execute(f"EXPLAIN {statement}")

    def may_alter(self, table: Table) -> bool:
        is_owner = "SELECT pg_has_role(relowner, 'USAGE') FROM pg_class"
        name = sql.literal(self.relation(table))
        return self.transport.execute(f"{is_owner} WHERE oid = to_regclass({name})") != [(False,)]

    def not_null_columns(self, table: Table) -> list[str]:
        own = f"attrelid = to_regclass({sql.literal(self.relation(table))}) AND attnum > 0"
        query = f"SELECT attname FROM pg_attribute WHERE {own} AND attnotnull AND NOT attisdropped"
        return [name for (name,) in self.transport.execute(query)]

    def accepts_copy(self, table: Table) -> bool:
        return not self._traits(table).refuses_copy

    def create_temporary(
        self, name: str, table: Table, columns: Sequence[TableColumn], keys: Sequence[TableColumn]
    ) -> None:
        # From the table's row type, which needs no right to read the table.
        row = f"(NULL::{self._traits(table).row_type})"
        fields = ", ".join(f"{row}.{self.quote(column.name)}" for column in columns)
        self.transport.execute(
            f"CREATE TEMPORARY TABLE {name} ON COMMIT DROP AS SELECT {fields} WITH NO DATA"
        )

    def prepare_joins(self, name: str, keys: Sequence[TableColumn]) -> None:
        # The planner needs statistics, and nothing else gathers those of a temporary table.
        self.transport.execute(f"ANALYZE {name} ({self.column_list(keys)})")

    def expect_few_rows(self) -> None:
        # Or the planner would rather scan the table than look up one row in a hundred.
        self.transport.execute("SET LOCAL random_page_cost = 1")

    def allow_updates(self, table: Table) -> None:
        ensure_replica_identity(self, table, self._traits(table), "update")

    def delete(self, table: Table, condition: str | None) -> None:
        ensure_replica_identity(self, table, self._traits(table), "delete")
        super().delete(table, condition)

    # Proof that a table is as it was left.

    def definition(self, table: Table) -> object:
        return row_versions.definition(self, table)

    def row_sums(
        self, table: Table, columns: Sequence[TableColumn], condition: str | None
    ) -> RowSums | None:
        return row_versions.sums(self, table, condition)

    # Values that the database could change.

    def refuse_unsendable(
        self, table: Table, staged: sql.Column, column: TableColumn, rows: str, stage: Stage
    ) -> None:
        refuse_nul(staged, rows, stage)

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


def refuse_nul(staged: sql.Column, rows: str, stage: Stage) -> None:
    if "VARCHAR" in staged.type:
        place = "Postgres, whose text cannot hold a NUL character"
        refuse_any(stage, rows, staged.name, "contains(v::VARCHAR, chr(0))", place)
