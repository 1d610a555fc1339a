"""One transaction in a SQLite file."""

import json
import sqlite3
import time
from dataclasses import replace
from datetime import date

from pz_core import sql
from pz_core.connectors.api import Bounds, Stage, Value
from pz_core.connectors.databases.session import Rows, Selection, Session, Table, TableColumn
from pz_core.connectors.databases.spool import BATCH_ROWS, spooled
from pz_core.connectors.databases.sqlite import types
from pz_core.connectors.values.loading import Input, RawColumn, load
from pz_core.connectors.values.wording import counted
from pz_core.errors import Code

_HIDDEN_IN_VIRTUAL_TABLE = 1


def code_of(error: sqlite3.Error) -> int:
    """Its primary result code, without the extension."""
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def is_busy(error: sqlite3.Error) -> bool:
    return code_of(error) in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)


def name_of(table: Table) -> str:
    """SQLite has no schemas, so a dot is part of the name."""
    return str(table).removeprefix("main.")


class SqliteSession(Session):
    def __init__(self, stage: Stage, db: sqlite3.Connection, patience: float) -> None:
        super().__init__(stage)
        self.db = db
        self._patience = patience

    def execute(self, statement: str) -> Rows:
        # SQLite's own wait for a lock cannot be cancelled, so it is short and repeated.
        deadline = time.monotonic() + self._patience
        while True:
            try:
                return self.db.execute(statement).fetchall()
            except sqlite3.Error as error:
                if not is_busy(error) or time.monotonic() > deadline:
                    raise
            self.stage.sleep(0.01)

    def change(self, statement: str) -> int:
        return self.db.execute(statement).rowcount

    def differs(self, one: str, other: str) -> str:
        return f"{one} COLLATE BINARY IS NOT {other}"

    def begin(self, table: Table) -> None:
        self.execute("BEGIN EXCLUSIVE")

    def relation(self, table: Table) -> str:
        return self.quote(name_of(table))

    def describe(self, table: Table) -> list[TableColumn] | None:
        rows = self.execute(f"PRAGMA table_xinfo({self.relation(table)})")
        keys = [native.upper() for _, _, native, _, _, in_key, _ in rows if in_key]
        columns = []
        for _, name, native, _, default, in_key, hidden in rows:
            is_row_id = in_key and keys == ["INTEGER"]
            if hidden != _HIDDEN_IN_VIRTUAL_TABLE:
                has_default = bool(default is not None or hidden or is_row_id)
                columns.append(TableColumn(name, native, types.duckdb_type(native), has_default))
        return columns or None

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
        cursor = self.db.execute(selection.query(names))
        batches = iter(lambda: cursor.fetchmany(BATCH_ROWS), [])
        rows = spooled((json.dumps(b, default=bytes.hex).encode() for b in batches), self.stage)
        raw = [types.raw_column(*each) for each in zip(selection.columns, stored, strict=True)]
        cells = [
            f"{_cell(column, index)} AS {sql.identifier(column.name)}"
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
        message = f"read {counted(count, 'empty text')} in '{name}' as NULL"
        self.stage.warn(Code.INEXACT, message, "declare the column varchar to keep them")


def _cell(column: RawColumn, index: int) -> str:
    return f"unhex(cells[{index}])" if column.type == "BLOB" else f"cells[{index}]"
