"""A connection to a SQLite file, through Python's own driver."""

import json
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import timedelta
from pathlib import Path

from pz_core import disk
from pz_core.connectors.api import Context, Stage
from pz_core.connectors.databases import failures
from pz_core.connectors.databases.options import EmbeddedOptions
from pz_core.connectors.databases.spool import BATCH_ROWS, spooled
from pz_core.connectors.databases.sqlite.functions import add_functions
from pz_core.connectors.databases.sqlite.session import SqliteSession
from pz_core.connectors.databases.transport import Rows
from pz_core.errors import Code, ConnectorError

_STEPS_BETWEEN_CANCEL_CHECKS = 100_000
_BUSY = {sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED}
_STORAGE = {
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_READONLY,
    sqlite3.SQLITE_CANTOPEN,
}


class SqliteTransport(SqliteSession):
    def __init__(self, context: Context, db: sqlite3.Connection, patience: timedelta) -> None:
        super().__init__(context)
        self._db = db
        self._patience = patience

    def execute(self, statement: str) -> Rows:
        # SQLite's own wait for a lock cannot be cancelled, so it is short and repeated.
        deadline = time.monotonic() + self._patience.total_seconds()
        while True:
            try:
                return self._db.execute(statement).fetchall()
            except sqlite3.Error as error:
                if _code_of(error) not in _BUSY or time.monotonic() > deadline:
                    raise
            self.context.sleep(0.01)

    def change(self, statement: str) -> int:
        return self._db.execute(statement).rowcount

    def begin(self) -> None:
        self.execute("BEGIN EXCLUSIVE")

    def copy_out(self, query: str, stage: Stage) -> str:
        """Returns a subquery from `spooled`, in which a blob is in hex."""
        cursor = self._db.execute(query)

        def batches() -> Iterator[bytes]:
            while rows := cursor.fetchmany(BATCH_ROWS):
                batch = json.dumps(rows, default=bytes.hex).encode()
                stage.meter.add(rows=len(rows), size=len(batch))
                yield batch

        return spooled(batches(), stage)

    def copy_in(self, target: str, values: Sequence[str], rows: str, stage: Stage) -> int:
        insert = f"INSERT INTO {target} VALUES ({', '.join('?' for _ in values)})"
        result = stage.db.execute(f"SELECT {', '.join(values)} FROM {rows}")
        taken = 0
        while batch := result.fetchmany(BATCH_ROWS):
            taken += self.change_each(insert, batch)
            stage.meter.add(rows=len(batch))
        return taken

    def change_each(self, statement: str, parameters: Iterable[Sequence[object]]) -> int:
        """As `change`, once for each row of parameters."""
        return self._db.executemany(statement, parameters).rowcount

    def total_changes(self) -> int:
        return self._db.total_changes

    def tables_read_by(self, query: str) -> list[str]:
        """SQLite names them to an authorizer as it plans a query."""
        tables = set()

        def note(action: int, table: str | None, *_: str | None) -> int:
            if action == sqlite3.SQLITE_READ and table:
                tables.add(table)
            return sqlite3.SQLITE_OK

        self._db.set_authorizer(note)
        self.execute(f"EXPLAIN {query}")
        self._db.set_authorizer(None)
        return sorted(tables)

    def can_run(self, query: str) -> bool:
        try:
            self.execute(query)
        except sqlite3.OperationalError:
            return False
        return True


@contextmanager
def open_transport(
    options: EmbeddedOptions, file: Path, context: Context, *, writes: bool
) -> Iterator[SqliteTransport]:
    if writes:
        disk.make_folder(file.parent)
    try:
        # Never read-only: a reader must be able to roll back what a killed writer left.
        with closing(sqlite3.connect(file, timeout=0.2, isolation_level=None)) as db:
            db.set_progress_handler(context.stopping.is_set, _STEPS_BETWEEN_CANCEL_CHECKS)
            add_functions(db)
            transport = SqliteTransport(context, db, options.timeout)
            transport.execute("PRAGMA foreign_keys = ON" if writes else "BEGIN")
            yield transport
    except sqlite3.Error as error:
        raise _explain(error, options) from None


def _code_of(error: sqlite3.Error) -> int:
    """Its primary result code. An error of the driver's own has none, and gives 0."""
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def _explain(error: sqlite3.Error, options: EmbeddedOptions) -> ConnectorError:
    code = _code_of(error)
    if code in _BUSY:
        return failures.still_locked(options)
    if code in _STORAGE:
        return failures.storage_failure(options, str(error))
    # A value of another type, in a row id or in a STRICT table.
    if code == sqlite3.SQLITE_MISMATCH or "cannot store" in str(error):
        hint = "cast it in SQL, or change the column's type"
        return ConnectorError(Code.INEXACT, f"{options.path}: {error}", hint)
    return failures.file_refusal(options, str(error))
