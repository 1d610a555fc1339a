"""SQLite's SQL, with what needs Python's own driver: its functions and its parameters."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.connectors.databases.round_trips import values_unless
from pz_core.connectors.databases.sqlite import read, types
from pz_core.connectors.databases.sqlite.key_spellings import respell_incoming_keys
from pz_core.connectors.databases.sqlite.statements import SqliteSql
from pz_core.connectors.databases.sqlite.transport import SqliteTransport
from pz_core.connectors.databases.tables import (
    TRIAL,
    SourceQuery,
    Table,
    TableColumn,
)


class SqliteDialect(SqliteSql[SqliteTransport]):
    def fetch(self, query: SourceQuery, declared: dict[str, str] | None, stage: Stage) -> None:
        names = [self.quote(column.name) for column in query.columns]
        stored = read.storage_classes(self.transport, query)
        rows = self.transport.copy_out(query.select(names), stage)
        texts = [f"cells[{number}]" for number in range(1, len(names) + 1)]
        read.stage_copied(self.transport, query, read.Copied(rows, texts, stored), declared, stage)

    def respell_keys(
        self, table: Table, keys: Sequence[TableColumn], rows: str, stage: Stage
    ) -> None:
        respell_incoming_keys(self, table, keys, dict(sql.columns_of(stage.db, rows)))

    # The times that a history and a soft delete keep.

    def moment(self, value: datetime) -> str:
        return sql.literal(value.isoformat(" "))

    def in_time_order(self, value: str) -> str:
        return f"pz_utc({value})"

    def just_after(self, value: str) -> str:
        return f"pz_just_after({value})"

    # Values that the database could change.

    def doubtful_texts(self, staged: sql.Column, column: TableColumn, rows: str) -> str | None:
        is_safe = types.is_safe(staged.type, column)
        if is_safe is None:
            return None
        return values_unless(is_safe, column.name, rows, types.sendable("v", staged.type, column))

    def round_trip(
        self, table: Table, column: TableColumn, texts: Sequence[str]
    ) -> Iterable[tuple[str, str]]:
        empty = f"SELECT {self.quote(column.name)} FROM {self.relation(table)} LIMIT 0"
        self.transport.execute(f"CREATE TEMPORARY TABLE {TRIAL} AS {empty}")
        self.transport.change_each(f"INSERT INTO {TRIAL} VALUES (?)", [(text,) for text in texts])
        kept = self.transport.execute(f"SELECT * FROM {TRIAL} ORDER BY _rowid_")
        self.transport.execute(f"DROP TABLE {TRIAL}")
        return zip(texts, (str(value) for (value,) in kept), strict=True)
