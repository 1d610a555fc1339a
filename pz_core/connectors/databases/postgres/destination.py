"""A Postgres table that is being written."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property

import psycopg

from pz_core import sql
from pz_core.connectors.databases.destination import INCOMING, Destination, Reference
from pz_core.connectors.databases.postgres import catalog, round_trips, sequences, types
from pz_core.connectors.databases.postgres.connector import LONGEST_NAME_BYTES
from pz_core.connectors.databases.postgres.session import PostgresSession
from pz_core.connectors.databases.session import TableColumn
from pz_core.connectors.values.fitting import refuse_any
from pz_core.errors import Code, ConnectorError


class PostgresDestination(Destination[PostgresSession]):
    overriding = " OVERRIDING SYSTEM VALUE"

    @cached_property
    def _traits(self) -> catalog.Traits:
        return catalog.traits(self.session, self.table)

    def native_type(self, column: sql.Column, *, is_key: bool) -> str:
        if len(column.name.encode()) > LONGEST_NAME_BYTES:
            message = f"Postgres would cut the name '{column.name}' to {LONGEST_NAME_BYTES} bytes"
            raise ConnectorError(Code.INEXACT, message, "give it a shorter one with AS")
        return types.native_type(column.type)

    def create(self, columns: Sequence[tuple[str, str]], keys: Sequence[str]) -> None:
        # IF NOT EXISTS fails when two transactions create the same thing at once.
        self.session.lock("creating")
        if schema := self.table.schema and self.session.quote(self.table.schema):
            [(found,)] = self.session.execute(f"SELECT to_regnamespace({sql.literal(schema)})")
            if not found:  # Asked first, since even IF NOT EXISTS needs the right to create.
                self.session.execute(f"CREATE SCHEMA {schema}")
        super().create(columns, keys)

    def refuse_unsendable(self, staged: sql.Column, column: TableColumn, rows: str) -> None:
        if "VARCHAR" in staged.type:
            place = "Postgres, whose text cannot hold a NUL character"
            refuse_any(self.stage, rows, column.name, "contains(v::VARCHAR, chr(0))", place)

    def doubtful_texts(self, staged: sql.Column, column: TableColumn, rows: str) -> str | None:
        return round_trips.doubtful_texts(staged, column, rows)

    def round_trip(self, column: TableColumn, texts: Sequence[str]) -> Iterable[tuple[str, str]]:
        return round_trips.round_trip(self.session, column, texts)

    def is_same(self, column: TableColumn, sent: str, kept: str) -> bool:
        return round_trips.is_same(column, sent, kept)

    def require_distinct_keys(self, keys: Sequence[TableColumn], rows: str) -> None:
        for key in keys:
            if padded := re.fullmatch(r"character\((\d+)\)", key.native):
                place = f"the key's {key.native}, which cannot tell it from one without the space"
                is_partly_padded = f"ends_with(v, ' ') AND length(v) < {padded[1]}"
                refuse_any(self.stage, rows, key.name, is_partly_padded, place)

    def insert(self, columns: Sequence[TableColumn], rows: str) -> int:
        if not self._traits.refuses_copy:
            return super().insert(columns, rows)
        self.create_incoming(columns)
        self.load(INCOMING, columns, rows)
        return self.insert_selected(columns, f"SELECT * FROM {INCOMING}")

    def load(self, relation: str, columns: Sequence[TableColumn], rows: str) -> int:
        stage, file = self.stage, self.stage.scratch_file()
        staged = sql.columns_of(stage.db, rows)
        values = ", ".join(types.incoming(*each) for each in zip(staged, columns, strict=True))
        how = "FORMAT csv, HEADER false"
        if len(columns) == 1:  # Unquoted and alone on its line, the text \. would end the data.
            how += ", FORCE_QUOTE *"
        stage.db.execute(f"COPY (SELECT {values} FROM {rows}) TO {sql.literal(file)} ({how})")
        return self.session.copy_in(f"{relation} ({self.listed(columns)})", file)

    def create_incoming(self, columns: Sequence[TableColumn]) -> None:
        # From the table's row type, which needs no right to read the table.
        row = f"(NULL::{self._traits.row_type})"
        fields = ", ".join(f"{row}.{self.session.quote(column.name)}" for column in columns)
        self.session.execute(
            f"CREATE TEMPORARY TABLE {INCOMING} ON COMMIT DROP AS SELECT {fields} WITH NO DATA"
        )

    def analyze_incoming(self) -> None:
        # Nothing else gathers a temporary table's statistics.
        self.session.execute(f"ANALYZE {INCOMING}")

    def update(self, matching: str, names: Sequence[str]) -> int:
        self._give_replica_identity("update")
        return super().update(matching, names)

    def delete(self, condition: str | None) -> None:
        self._give_replica_identity("delete")
        super().delete(condition)

    def _give_replica_identity(self, event: str) -> None:
        """Postgres refuses to update or delete in a published table that has none."""
        for part in catalog.lacking_replica_identity(self.session, self.table, event):
            mend = f"ALTER TABLE {part} REPLICA IDENTITY FULL"
            if not self._has_comparable_rows() or self.session.execute_if_allowed(mend) is None:
                message = (
                    f"{part} is in a publication and has no key, so Postgres allows no {event}"
                )
                hint = f"have its owner add a primary key, or run {mend}"
                raise ConnectorError(Code.REFUSED, message, hint)
            self.stage.notify(f"set REPLICA IDENTITY FULL on {part}, which is in a publication")

    def _has_comparable_rows(self) -> bool:
        """A subscriber finds a row by all its columns, and stops at one such as json."""
        query = f"SELECT DISTINCT * FROM (SELECT (NULL::{self._traits.row_type}).* LIMIT 0) AS t"
        return self.session.execute_unless(psycopg.errors.UndefinedFunction, query) is not None

    def references(self) -> Sequence[Reference]:
        return catalog.references(self.session, self.table)

    def bar_new_references(self, condition: str | None) -> None:
        # This lets readers through, but not the row lock that checks a foreign key.
        self.session.execute_if_allowed(f"LOCK TABLE {self.relation} IN EXCLUSIVE MODE")

    def may_discard_rows(self) -> bool:
        return self._traits.may_discard_rows

    def count_redirected(self) -> int:
        """A trigger that routes a row to a child table, or below a view, may report none."""
        family = catalog.family_of(self.session, self.table)
        inserted = "sum(pg_stat_get_xact_tuples_inserted(oid))"
        [(count,)] = self.session.execute(f"{family} SELECT {inserted} FROM family")
        return int(count)

    def advance_sequences(self, columns: Sequence[TableColumn], rows: str) -> None:
        sequences.advance_sequences(self.session, self.table, columns, rows)
