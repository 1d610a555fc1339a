"""Converts a large read to Parquet a piece at a time, while the next pieces still arrive.

The rows can then stay in those files, under a view. DuckDB keeps as much of a table in memory as
its limit allows, and nothing of a Parquet file.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import duckdb

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.connectors.values.loader import Input, RawColumn

PIECE_BYTES = 2**24
# Both compression and large dictionaries take longer than they save.
_HOW = (
    "FORMAT parquet, COMPRESSION uncompressed, DICTIONARY_SIZE_LIMIT 100, WRITE_BLOOM_FILTER false"
)


class Parts:
    def __init__(self, columns: Sequence[RawColumn], stage: Stage, pool: ThreadPoolExecutor):
        self._columns = columns
        self._stage = stage
        self._pool = pool
        self._suits_parquet = all(_is_kept_by_parquet(column.type) for column in columns)
        self._queries: list[str] = []
        self._files: list[Future[Path | None]] = []

    def add(self, query: str) -> None:
        """`query` gives the rows of the next piece, with the columns under their types."""
        self._queries.append(query)
        # A read of only one piece is small, and quicker to load as it is.
        if self._suits_parquet and len(self._queries) > 1:
            for waiting in self._queries[len(self._files) :]:
                self._files.append(self._pool.submit(self._convert, waiting))

    def in_place_of(self, pieces: Input) -> Input:
        """The same rows from the Parquet files, or `pieces` itself if any is not converted."""
        files = []
        for conversion in self._files:
            self._stage.raise_if_cancelled()
            file = conversion.result()
            if file is None:
                return pieces
            files.append(file)
        if not files:
            return pieces
        values = [
            f"c{number} AS {sql.identifier(column.name)}"
            for number, column in enumerate(self._columns, 1)
        ]
        scan = f"read_parquet({sql.glob_literal(files)}, hive_partitioning = false)"
        query = f"SELECT {', '.join(values)} FROM {scan}"
        return replace(pieces, query=query, stays_in_files=self._stage.row_folder is not None)

    def _convert(self, query: str) -> Path | None:
        """None if a value does not fit its type. Loading the pieces then finds and names it."""
        file = self._stage.file_for_rows()
        values = [f"#{number} AS c{number}" for number in range(1, len(self._columns) + 1)]
        rows = f"SELECT {', '.join(values)} FROM ({query})"
        with closing(self._stage.db.cursor()) as db:
            try:
                db.execute(f"COPY ({rows}) TO {sql.literal(file)} ({_HOW})")
            except duckdb.ConversionException:
                return None
        return file


@contextmanager
def converting(columns: Sequence[RawColumn], stage: Stage) -> Iterator[Parts]:
    pool = ThreadPoolExecutor(1, "pz-parts")
    try:
        yield Parts(columns, stage, pool)
    finally:
        pool.shutdown(cancel_futures=True)


def _is_kept_by_parquet(type_: str) -> bool:
    return type_ in ("JSON", "VARCHAR[]") or sql.KEPT_BY_PARQUET.fullmatch(type_) is not None
