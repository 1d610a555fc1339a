"""Opens a SQLite file for the length of one read or write."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from pz_core import disk
from pz_core.connectors.api import Stage
from pz_core.connectors.databases.destination import Destination
from pz_core.connectors.databases.embedded import EmbeddedDatabase
from pz_core.connectors.databases.session import Session, Table
from pz_core.connectors.databases.sqlite import types
from pz_core.connectors.databases.sqlite.destination import SqliteDestination
from pz_core.connectors.databases.sqlite.session import SqliteSession, code_of, is_busy
from pz_core.errors import Code, ConnectorError

_STORAGE = {
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_READONLY,
    sqlite3.SQLITE_CANTOPEN,
}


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
                db.create_function("pz_number", 1, types.number_text, deterministic=True)
                db.create_function("pz_text", 1, types.as_text, deterministic=True)
                session = SqliteSession(stage, db, self.options.timeout.total_seconds())
                session.execute("PRAGMA foreign_keys = ON" if writes else "BEGIN")
                yield session
        except sqlite3.Error as error:
            raise self._explain(error) from None

    def _explain(self, error: sqlite3.Error) -> ConnectorError:
        if is_busy(error):
            return self.still_locked()
        if code_of(error) in _STORAGE:
            return self.storage_failure(str(error))
        # A value of another type, in a row id or in a STRICT table.
        if code_of(error) == sqlite3.SQLITE_MISMATCH or "cannot store" in str(error):
            hint = "cast it in SQL, or change the column's type"
            return ConnectorError(Code.INEXACT, f"{self.options.path}: {error}", hint)
        return self.refusal(str(error))

    def destination(self, session: Session, table: Table) -> Destination[Session]:
        assert isinstance(session, SqliteSession)
        return SqliteDestination(session, table)
