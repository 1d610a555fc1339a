"""A DuckDB file, attached to staging for the length of one read or write."""

import os
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb

from pz_core import disk, sql
from pz_core.connectors.databases.embedded import EmbeddedDatabase
from pz_core.connectors.databases.session import Selection, Session, Table, TableColumn
from pz_core.connectors.stage import Stage
from pz_core.connectors.values.fitting import UNTYPED

# The operating system's lock on the file does not keep out threads of the same process.
_TURNS: defaultdict[Path, threading.Lock] = defaultdict(threading.Lock)
_POLL_SECONDS = 0.05


class DuckDb(EmbeddedDatabase):
    log_suffix = ".wal"

    @contextmanager
    def connect(self, stage: Stage, *, writes: bool) -> Iterator[Session]:
        catalog, turn = f"file_{uuid.uuid4().hex}", _TURNS[self.file]
        with ExitStack() as cleanup:
            while not turn.acquire(timeout=_POLL_SECONDS):
                stage.raise_if_cancelled()
            cleanup.callback(turn.release)
            try:
                if writes and not self.file.exists():
                    self._create()
                if writes:  # Staging has turned it off, and the setting is the whole instance's.
                    stage.db.execute("RESET GLOBAL force_compression")
                self._attach(catalog, stage, writes)
                cleanup.callback(_detach, stage.db, catalog)
                yield _Session(stage, catalog)
            except duckdb.Error as error:
                raise self.refusal(sql.explain_error(error).message) from None

    def _create(self) -> None:
        """In one step, since DuckDB cannot open a file whose creation was cut short."""
        with disk.draft_folder(self.file.parent, uuid.uuid4().hex) as folder:
            duckdb.connect(folder / "new.duckdb").close()
            with suppress(FileExistsError):  # Unlike a rename, this never replaces another's file.
                os.link(folder / "new.duckdb", self.file)

    def _attach(self, catalog: str, stage: Stage, writes: bool) -> None:
        how = "TYPE duckdb" + ", READ_ONLY" * (not writes)
        deadline = time.monotonic() + self.options.timeout.total_seconds()
        while True:
            try:
                stage.db.execute(f"ATTACH {sql.literal(self.file)} AS {catalog} ({how})")
                return
            except duckdb.Error as error:
                if not any(sign in str(error) for sign in _LOCKED):
                    raise
            if time.monotonic() > deadline:
                raise self.still_locked()
            stage.sleep(_POLL_SECONDS)


_LOCKED = ("Could not set lock", "file handle conflict", "used by another process")


def _detach(db: sql.Database, catalog: str) -> None:
    for statement in ("ROLLBACK", "DROP TABLE IF EXISTS _pz_incoming", f"DETACH {catalog}"):
        with suppress(duckdb.Error):  # What was committed stands, whatever happens here.
            db.execute(statement)


class _Session(Session):
    def __init__(self, stage: Stage, catalog: str) -> None:
        super().__init__(stage)
        self._catalog = catalog

    def execute(self, statement: str) -> list[tuple[Any, ...]]:
        return self.stage.db.execute(statement).fetchall()

    def relation(self, table: Table) -> str:
        return f"{self._catalog}.{self.quote(table.schema or 'main')}.{self.quote(table.name)}"

    def describe(self, table: Table) -> list[TableColumn] | None:
        name = sql.literal([self._catalog, (table.schema or "main").lower(), table.name.lower()])
        known = "duckdb_columns() WHERE [database_name, lower(schema_name), lower(table_name)]"
        if not self.execute(f"SELECT 1 FROM {known} = {name}"):
            return None
        columns = sql.columns_of(self.stage.db, self.relation(table))
        return [TableColumn(name, type_, type_) for name, type_ in columns]

    def native_type(self, column: sql.Column, *, is_key: bool) -> str:
        return "VARCHAR" if column.type == UNTYPED else column.type

    def create(self, table: Table, definitions: Sequence[str]) -> None:
        if table.schema:
            self.execute(f"CREATE SCHEMA IF NOT EXISTS {self._catalog}.{self.quote(table.schema)}")
        super().create(table, definitions)

    def fetch(self, selection: Selection, declared: dict[str, str] | None) -> None:
        query = selection.query([self.quote(column.name) for column in selection.columns])
        self.execute(f"CREATE TABLE {self.stage.relation} AS {query}")

    def insert(self, relation: str, columns: Sequence[TableColumn], rows: str) -> None:
        self.execute(f"INSERT INTO {relation} BY NAME FROM {rows}")
