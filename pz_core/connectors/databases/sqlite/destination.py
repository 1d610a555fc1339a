"""A SQLite table that is being written."""

import re
import sqlite3
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import groupby

from pz_core import sql
from pz_core.connectors.databases.destination import INCOMING, Destination, Reference
from pz_core.connectors.databases.round_trips import same_number, values_unless
from pz_core.connectors.databases.session import Table, TableColumn
from pz_core.connectors.databases.spool import BATCH_ROWS
from pz_core.connectors.databases.sqlite import types
from pz_core.connectors.databases.sqlite.session import SqliteSession, name_of
from pz_core.connectors.values.fitting import refuse_any
from pz_core.connectors.values.numbers import is_number
from pz_core.connectors.values.times import is_moment
from pz_core.errors import Code

_TRIAL = "_pz_trial"
_SPELLINGS = "_pz_spellings"
# A key that names no columns refers to the primary key.
_REFERENCES = """
    SELECT m.name, k.id, k.on_delete, k.on_update, k."from",
           coalesce(k."to", (SELECT name FROM pragma_table_info(k."table") WHERE pk = k.seq + 1))
    FROM sqlite_master AS m, pragma_foreign_key_list(m.name) AS k
    WHERE m.type = 'table' AND k."table" = {parent} COLLATE NOCASE ORDER BY 1, 2, k.seq"""


class SqliteDestination(Destination[SqliteSession]):
    @cached_property
    def _definitions(self) -> dict[str, str]:
        """The SQL of the table or view, and of one of its triggers, by the kind of each."""
        name = sql.literal(name_of(self.table))
        query = f"SELECT type, sql FROM sqlite_master WHERE tbl_name = {name} COLLATE NOCASE"
        return dict(self.session.execute(query))

    def _settles_conflicts_by(self, action: str) -> bool:
        clause = rf"(?i)\bON\s+CONFLICT\s+{action}\b"
        return re.search(clause, self._definitions.get("table", "")) is not None

    def warn_of_overwriting(self) -> None:
        if self._settles_conflicts_by("REPLACE"):
            message = f"{self.table} has ON CONFLICT REPLACE, so a row may take another's place"
            hint = "remove the clause, and write strategy: 'merge' with `keys`"
            self.stage.warn(Code.REFUSED, message, hint)

    def native_type(self, column: sql.Column, *, is_key: bool) -> str:
        return types.native_type(column, self.stage)

    def refuse_unsendable(self, staged: sql.Column, column: TableColumn, rows: str) -> None:
        if staged.type in ("DOUBLE", "FLOAT"):
            refuse_any(self.stage, rows, column.name, "isnan(v)", "SQLite, which would store NULL")

    def doubtful_texts(self, staged: sql.Column, column: TableColumn, rows: str) -> str | None:
        if (is_safe := types.is_safe(staged.type, column)) is None:
            return None
        return values_unless(is_safe, column.name, rows, types.storable("v", staged.type, column))

    def round_trip(self, column: TableColumn, texts: Sequence[str]) -> Iterable[tuple[str, str]]:
        empty = f"SELECT {self.session.quote(column.name)} FROM {self.relation} LIMIT 0"
        self.session.execute(f"CREATE TEMPORARY TABLE {_TRIAL} AS {empty}")
        self.session.db.executemany(f"INSERT INTO {_TRIAL} VALUES (?)", zip(texts))
        kept = self.session.execute(f"SELECT * FROM {_TRIAL} ORDER BY _rowid_")
        self.session.execute(f"DROP TABLE {_TRIAL}")
        return zip(texts, (str(value) for (value,) in kept), strict=True)

    def is_same(self, column: TableColumn, sent: str, kept: str) -> bool:
        return same_number(sent, kept)

    def may_conflate(self, key: TableColumn) -> bool:
        return key.type is None or super().may_conflate(key)

    def load(self, relation: str, columns: Sequence[TableColumn], rows: str) -> int:
        staged = sql.columns_of(self.stage.db, rows)
        values = ", ".join(
            types.storable(sql.identifier(name), type_, column)
            for (name, type_), column in zip(staged, columns, strict=True)
        )
        places = ", ".join("?" for _ in columns)
        statement = f"INSERT INTO {relation} ({self.listed(columns)}) VALUES ({places})"
        result = self.stage.db.execute(f"SELECT {values} FROM {rows}")
        taken = 0
        while batch := result.fetchmany(BATCH_ROWS):
            taken += self.session.db.executemany(statement, batch).rowcount
        return taken

    def respell_incoming(self, keys: Sequence[TableColumn], rows: str) -> None:
        """Other programs write 2024-03-01T10:00:00 for the same time, or '7' for the key 7."""
        staged = dict(sql.columns_of(self.stage.db, rows))
        readers = {key: _reader_of(key, staged[key.name]) for key in keys}
        if not any(readers.values()):
            return

        def meant(table: str) -> str:
            quote = self.session.quote
            return ", ".join(f"{readers[key]}({table}.{quote(key.name)})" for key in keys)

        meanings = ", ".join(f"m{number}" for number in range(len(keys)))
        spellings = ", ".join(f"s{number}" for number in range(len(keys)))
        self.session.execute(f"CREATE TEMPORARY TABLE {_SPELLINGS} ({meanings}, {spellings})")
        self.session.execute(
            f"INSERT INTO {_SPELLINGS} SELECT {meant('t')}, {self.listed(keys)} "
            f"FROM {self.relation} AS t "
            f"WHERE ({meant('t')}) IN (SELECT {meant('s')} FROM {INCOMING} AS s)"
        )
        self.session.execute(f"CREATE INDEX _pz_meanings ON {_SPELLINGS} ({meanings})")
        stored = f"FROM {_SPELLINGS} WHERE ({meanings}) = ({meant(INCOMING)})"
        self.session.execute(
            f"UPDATE {INCOMING} SET ({self.listed(keys)}) = (SELECT {spellings} {stored}) "
            f"WHERE EXISTS (SELECT 1 {stored}) AND ({self.listed(keys)}) NOT IN "
            f"(SELECT {spellings} FROM {_SPELLINGS})"
        )

    def references(self) -> Sequence[Reference]:
        is_view = "view" in self._definitions
        found = []
        for parent in self._tables_read() if is_view else [name_of(self.table)]:
            rows = self.session.execute(_REFERENCES.format(parent=sql.literal(parent)))
            for (child, _, on_delete, on_update), columns in groupby(rows, lambda row: row[:4]):
                pairs = [row[4:] for row in columns]
                found.append(
                    Reference(
                        child=Table(None, child),
                        child_columns=[own for own, _ in pairs],
                        parent=Table(None, parent),
                        parent_columns=[referenced or "rowid" for _, referenced in pairs],
                        on_delete=on_delete,
                        on_update=on_update,
                        is_own=child.lower() == parent.lower() and not is_view,
                        is_below_view=is_view,
                    )
                )
        return found

    def _tables_read(self) -> list[str]:
        """SQLite names the tables below a view to an authorizer, as it prepares a query."""
        tables = set()

        def note(action: int, table: str | None, *_: str | None) -> int:
            if action == sqlite3.SQLITE_READ and table:
                tables.add(table)
            return sqlite3.SQLITE_OK

        self.session.db.set_authorizer(note)
        self.session.execute(f"EXPLAIN SELECT * FROM {self.relation}")
        self.session.db.set_authorizer(None)
        return sorted(tables)

    def may_discard_rows(self) -> bool:
        return "trigger" in self._definitions or self._settles_conflicts_by("IGNORE")

    def count_redirected(self) -> int:
        """An INSERT into a view reports no rows, whatever its trigger stores."""
        return self.session.db.total_changes if "view" in self._definitions else 0


def _reader_of(key: TableColumn, staged: str) -> str:
    """The function that gives one result for every spelling of a key, or "" if there is one."""
    if is_moment(staged) and staged != "TIMESTAMP_NS":  # pz_utc drops nanoseconds.
        return "pz_utc"
    if not types.is_untyped(key.native):
        return ""
    return "pz_number" if is_number(staged) else "pz_text"
