"""Opens a SQLite file for the length of one read or write."""

import json
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import date
from typing import Any

from pz_core import disk, sql
from pz_core.connectors.bounds import Bounds, Value
from pz_core.connectors.databases.embedded import EmbeddedDatabase
from pz_core.connectors.databases.session import Selection, Session, Table, TableColumn
from pz_core.connectors.databases.spool import BATCH_ROWS, spooled
from pz_core.connectors.sqlite import types
from pz_core.connectors.stage import Stage
from pz_core.connectors.values.loading import Input, load
from pz_core.errors import Code

_BUSY = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)


class Sqlite(EmbeddedDatabase):
    log_suffix = "-wal"

    @contextmanager
    def connect(self, stage: Stage, *, writes: bool) -> Iterator[Session]:
        if writes:
            disk.make_folder(self.file.parent)
        try:
            # Never read-only: a reader must be able to roll back what a killed writer left.
            with closing(sqlite3.connect(self.file, timeout=0.2, isolation_level=None)) as db:
                db.set_progress_handler(stage.stopping.is_set, 100_000)
                db.create_function("pz_utc", 1, types.utc_text, deterministic=True)
                session = _Session(stage, db, self.options.timeout.total_seconds())
                session.execute("PRAGMA foreign_keys = ON" if writes else "BEGIN")
                yield session
        except sqlite3.Error as error:
            raise self.still_locked() if _is_busy(error) else self.refusal(str(error)) from None


def _is_busy(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in _BUSY


class _Session(Session):
    def __init__(self, stage: Stage, db: sqlite3.Connection, patience: float) -> None:
        super().__init__(stage)
        self._db = db
        self._patience = patience

    def execute(self, statement: str) -> list[tuple[Any, ...]]:
        # SQLite's own wait for a lock cannot be cancelled, so it is short and repeated.
        deadline = time.monotonic() + self._patience
        while True:
            try:
                return self._db.execute(statement).fetchall()
            except sqlite3.Error as error:
                if not _is_busy(error) or time.monotonic() > deadline:
                    raise
            self.stage.sleep(0.01)

    def begin(self, table: Table) -> None:
        self.execute("BEGIN EXCLUSIVE")

    def relation(self, table: Table) -> str:
        """SQLite has no schemas, so a dot is part of the name."""
        return self.quote(str(table).removeprefix("main."))

    def describe(self, table: Table) -> list[TableColumn] | None:
        rows = self.execute(f"PRAGMA table_xinfo({self.relation(table)})")
        columns = [
            TableColumn(row[1], row[2], types.duckdb_type(row[2])) for row in rows if row[6] != 1
        ]
        return columns or None

    def native_type(self, column: sql.Column, *, is_key: bool) -> str:
        return types.native_type(column, self.stage)

    def constant(self, value: Value | str) -> str:
        return sql.literal(types.utc_text(str(value)) if isinstance(value, date) else value)

    def condition(self, bounds: Bounds, column: TableColumn) -> str | None:
        name = self.quote(column.name)
        if isinstance(bounds.lower or bounds.upper, date):
            # Times are text here, in spellings that do not sort alike.
            return bounds.condition(f"pz_utc({name})", self.constant)
        if not types.stores_numbers(column.native) or column.type != "BIGINT":
            return None
        return f"({bounds.condition(name, self.constant)} OR typeof({name}) = 'text')"

    def fetch(self, selection: Selection, declared: dict[str, str] | None) -> None:
        names = [self.quote(column.name) for column in selection.columns]
        # Values, and not declarations, decide some types, so a few are needed even for none.
        whole = replace(selection, limit=1000) if selection.limit == 0 else selection
        classes = [f"group_concat(DISTINCT {types.storage_class(name)})" for name in names]
        [found] = self.execute(f"SELECT {', '.join(classes)} FROM ({whole.query(names)})")
        stored = [set(text.split(",")) - {"null"} if text else set() for text in found]
        cursor = self._db.execute(selection.query(names))
        batches = iter(lambda: cursor.fetchmany(BATCH_ROWS), [])
        rows = spooled((json.dumps(b, default=bytes.hex).encode() for b in batches), self.stage)
        raw = [types.raw_column(*each) for each in zip(selection.columns, stored, strict=True)]
        cells = [
            f"{'unhex' * (column.type == 'BLOB')}(cells[{index}]) AS {sql.identifier(column.name)}"
            for index, column in enumerate(raw, 1)
        ]
        load(
            Input(query=f"SELECT {', '.join(cells)} FROM {rows}", columns=raw), declared, self.stage
        )
        staged = {
            name.lower(): type_
            for name, type_ in sql.columns_of(self.stage.db, self.stage.relation)
        }
        for column, kinds in zip(raw, stored, strict=True):
            if "empty" in kinds and staged.get(column.name.lower(), "VARCHAR") != "VARCHAR":
                self._report_empty(selection, column.name)

    def _report_empty(self, selection: Selection, name: str) -> None:
        [(count,)] = self.execute(selection.query(["count(*)"], f"{self.quote(name)} = ''"))
        message = f"read {count:,} empty text{'s' * (count != 1)} in '{name}' as NULL"
        self.stage.warn(Code.INEXACT, message, "declare the column varchar to keep them")

    def insert(self, relation: str, columns: Sequence[TableColumn], rows: str) -> None:
        staged = sql.columns_of(self.stage.db, rows)
        values = [
            types.storable(*each, rows, self.stage) for each in zip(staged, columns, strict=True)
        ]
        names = ", ".join(self.quote(column.name) for column in columns)
        statement = f"INSERT INTO {relation} ({names}) VALUES ({', '.join('?' * len(columns))})"
        result = self.stage.db.execute(f"SELECT {', '.join(values)} FROM {rows}")
        while batch := result.fetchmany(BATCH_ROWS):
            self._db.executemany(statement, batch)
