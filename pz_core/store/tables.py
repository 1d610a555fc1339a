"""Rows as files, exact for every type and in their order.

A DuckDB file holds anything, but takes long to create and is never small. So small results of plain
types, which most results are, go in Parquet. So do large ones that have not been a table, since
DuckDB streams Parquet and keeps a table in memory. Neither kind has its usual extension, so that
no glob over a lake takes the store for data.
"""

import hashlib
import re
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import duckdb

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.connectors.values.streaming import streamed

DUCKDB, PARQUET = ".pzd", ".pzp"
TABLE = "stored"
"""The one table in a DuckDB file."""
SMALL_BLOCKS = "BLOCK_SIZE 16384"
_MOST_SMALL_CELLS = 200_000
_BATCH_ROWS = 2048
_POLL_SECONDS = 0.02

# A sum of integers has this type, which Parquet would make a DOUBLE.
_KEPT_AS_TEXT = "HUGEINT"
_FREE_TEXT = re.compile(r"VARCHAR|BLOB|JSON|\]")
# Two different values of these can have one text.
_BLURRED_BY_TEXT = re.compile(r"\b(VARIANT|UNION|AGGREGATE_STATE|GEOMETRY)\b")


def is_small(count: int, columns: Sequence[sql.Column]) -> bool:
    return count * len(columns) <= _MOST_SMALL_CELLS


def attach_new_file(db: sql.Database, folder: Path, *, small: bool = False) -> Path:
    """A DuckDB file, attached under the name that `catalog_of` gives."""
    path = folder / f"{uuid.uuid4().hex}.draft"
    how = "TYPE duckdb, RECOVERY_MODE no_wal_writes" + (f", {SMALL_BLOCKS}" if small else "")
    db.execute(f"ATTACH {sql.literal(path)} AS {catalog_of(path)} ({how})")
    return path


def catalog_of(path: Path) -> str:
    return f"draft_{path.stem}"


def finish_file(path: Path, stage: Stage) -> Path:
    """Write out all that an attached file holds, and detach it. Returns its new path.

    A transaction that has listed the catalogs, as a DuckDB sink's does, keeps the file open past
    its DETACH. So the rows are written out first, which has to wait for that transaction, and the
    file gets another name, under which it can be attached again at once.
    """
    while True:
        try:
            stage.db.execute(f"CHECKPOINT {catalog_of(path)}")
            break
        except duckdb.TransactionException as error:
            if "transactions active" not in str(error):
                raise
            stage.sleep(_POLL_SECONDS)
    stage.db.execute(f"DETACH {catalog_of(path)}")
    return path.rename(path.with_suffix(DUCKDB))


class DraftFile:
    """A new DuckDB file, in which a table is built as it would be in staging."""

    def __init__(self, db: sql.Database, folder: Path) -> None:
        self._db = db
        self._path = attach_new_file(db, folder)
        self._is_finished = False
        self.catalog = catalog_of(self._path)
        self.relation = f"{self.catalog}.{TABLE}"

    def finish(self, stage: Stage) -> Path:
        finished = finish_file(self._path, stage)
        self._is_finished = True
        return finished

    def close(self) -> None:
        """Throw it away, unless it is finished."""
        if self._is_finished:
            return
        # Detaching would first write the rows out.
        for statement in (f"DROP TABLE IF EXISTS {self.relation}", f"DETACH {self.catalog}"):
            with suppress(duckdb.Error):
                self._db.execute(statement)
        with suppress(OSError):
            self._path.unlink()


def copy_to_file(stage: Stage, columns: Sequence[sql.Column], folder: Path, *, small: bool) -> Path:
    if small and suits_parquet(columns) and not _has_collation(stage, columns):
        return copy_to_parquet(stage, columns, folder, small=True)
    path = attach_new_file(stage.db, folder, small=small)
    stage.db.execute(f"CREATE TABLE {catalog_of(path)}.{TABLE} AS FROM {stage.relation}")
    return finish_file(path, stage)


def copy_to_parquet(
    stage: Stage, columns: Sequence[sql.Column], folder: Path, *, small: bool
) -> Path:
    path = folder / f"{uuid.uuid4().hex}{PARQUET}"
    values = [
        f"#{number}{'::VARCHAR' if column.type == _KEPT_AS_TEXT else ''} AS c{number}"
        for number, column in enumerate(columns, 1)
    ]
    query = f"SELECT {', '.join(values)} FROM {stage.relation}"
    if not small:
        query = streamed(stage.db, query)
    stage.db.execute(f"COPY ({query}) TO {sql.literal(path)} (FORMAT parquet)")
    return path


def read_parquet(path: Path, columns: Sequence[sql.Column]) -> str:
    """A query that a WHERE can be added to."""
    values = [
        f"c{number}::{column.type} AS {sql.identifier(column.name)}"
        for number, column in enumerate(columns, 1)
    ]
    scan = f"read_parquet({sql.glob_literal([path])}, hive_partitioning = false)"
    return f"FROM (SELECT {', '.join(values)} FROM {scan})"


def digest_rows(db: sql.Database, relation: str) -> str | None:
    """The same for the same columns and rows in the same order. None if that cannot be told."""
    columns = sql.columns_of(db, relation)
    if any(_BLURRED_BY_TEXT.search(column.type) for column in columns):
        return None
    digest = hashlib.sha256(ascii([columns, _collations(db, relation)]).encode())
    cells = [_cell(f"#{number}", column.type) for number, column in enumerate(columns, 1)]
    result = db.execute(f"SELECT concat({', '.join(cells)}) FROM {relation}")
    while batch := result.fetchmany(_BATCH_ROWS):
        digest.update("".join([text for (text,) in batch]).encode())
    return digest.hexdigest()[:32]


def _cell(value: str, type_: str) -> str:
    """Arguments of `concat`, which writes nothing for a NULL. Any free text follows its length."""
    if sql.is_kept_by_parquet(type_) and not _FREE_TEXT.search(type_):
        return f"{value}, ';'"
    return f"strlen({value}::VARCHAR), ':', {value}::VARCHAR, ';'"


def suits_parquet(columns: Sequence[sql.Column]) -> bool:
    """Whether it keeps their types exactly. It keeps no collation."""
    types = {column.type for column in columns} - {_KEPT_AS_TEXT}
    return all(map(sql.is_kept_by_parquet, types))


def _has_collation(stage: Stage, columns: Sequence[sql.Column]) -> bool:
    has_text = any("VARCHAR" in column.type or "JSON" in column.type for column in columns)
    return has_text and any(_collations(stage.db, stage.relation))


def _collations(db: sql.Database, relation: str) -> list[str]:
    """They change how text compares, and a type's name does not show them. A plan does."""
    plan = sql.fetch_value(db, f"SELECT json_serialize_plan({sql.literal(f'FROM {relation}')})")
    if plan.startswith('{"error":true'):
        return ["unknown"]
    return re.findall(r'"collation":"([^"]*)"', plan)
