"""Makes rows that are in the store stand as a relation in staging."""

import uuid
from collections.abc import Sequence
from pathlib import Path

from pz_core.connectors.api import Context, digest
from pz_core.engine.staging.database import StagingDatabase
from pz_core.errors import Code, ConnectorError
from pz_core.graph import staged
from pz_core.store.results import DataFile, Rows
from pz_core.store.shelf import StoreUnusable
from pz_core.store.store import Store
from pz_core.store.tables import PARQUET, TABLE, read_parquet

_MOST_COPIED_BYTES = 2**22


class StoredRelations:
    def __init__(self, staging: StagingDatabase, store: Store, context: Context) -> None:
        self._staging = staging
        self._store = store
        self._context = context

    def open(self, rows: Rows, catalog: str, name: str, *, with_rowid: bool = False) -> None:
        """As `staging.<name>` in `catalog`, unless that has been done."""
        if self._staging.has_borrowed(catalog, name):
            return
        is_copied = with_rowid
        if rows.file:
            path = self._path_of(rows.file, name)
            if path.suffix == PARQUET:
                # A table is quicker to query, but has to be held in memory.
                is_copied = with_rowid or rows.file.size <= _MOST_COPIED_BYTES
                query = read_parquet(path, rows.columns)
            else:
                query = f"FROM {self._staging.attach(path, catalog)}.{TABLE}"
        else:
            query = self._open_view(rows, f"{catalog}__{digest(name)}", name)
        if rows.where:
            query += f" WHERE {rows.where}"
        self._staging.borrow(catalog, name, "TABLE" if is_copied else "VIEW", query)

    def gather(self, parts: Sequence[Rows], catalog: str, name: str) -> None:
        """Into one table, a part at a time, since a process can have only so many files open."""
        aside = f"part_{uuid.uuid4().hex}"
        shapes = []
        # From the rows themselves, since the name of a type does not show its collation.
        for number, rows in enumerate({rows.columns: rows for rows in parts}.values()):
            self.open(rows, f"{aside}__{number}", name)
            shapes.append(f"(FROM {aside}__{number}.{staged(name)} LIMIT 0)")
        self._staging.borrow(catalog, name, "TABLE", " UNION ALL BY NAME ".join(shapes))
        for rows in parts:
            self.open(rows, aside, name)
            with self._staging.stage(staged(name), catalog) as stage:
                stage.db.execute(f"INSERT INTO {staged(name)} BY NAME FROM {aside}.{staged(name)}")
            self._staging.drop(aside)

    def _open_view(self, rows: Rows, catalog: str, name: str) -> str:
        """In a catalog of its own, where its parents are the ones that it was made over."""
        assert rows.view is not None
        for parent, parent_rows in rows.parents.items():
            self.open(parent_rows, catalog, parent, with_rowid="rowid" in rows.view.lower())
        self._staging.borrow(catalog, name, "VIEW", f"FROM (\n{rows.view}\n)")
        return f"FROM {catalog}.{staged(name)}"

    def _path_of(self, file: DataFile, name: str) -> Path:
        reason = "it is gone or damaged"
        try:
            if path := self._store.path_of(file, self._context):
                return path
        except StoreUnusable as error:
            reason = str(error)
        message = f"cannot open the stored result of {name}: {reason}"
        raise ConnectorError(Code.STORE, message, "run it again, with --fresh if this stays")
