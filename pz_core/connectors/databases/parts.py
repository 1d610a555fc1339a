"""Converts a large read to Parquet a piece at a time, while the next pieces still arrive.

The rows can then stay in those files, under a view. DuckDB keeps as much of a table in memory as
its limit allows, and nothing of a Parquet file.
"""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import duckdb

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.connectors.values.loader import Input

# Both compression and large dictionaries take longer than they save.
_HOW = (
    "FORMAT parquet, COMPRESSION uncompressed, DICTIONARY_SIZE_LIMIT 100, WRITE_BLOOM_FILTER false"
)


class Parts:
    def __init__(self, stage: Stage, pool: ThreadPoolExecutor) -> None:
        self._stage = stage
        self._pool = pool
        self._pieces: list[Input] = []
        self._files: list[Future[Path | None]] = []

    def add(self, piece: Input) -> None:
        self._pieces.append(piece)
        suits_parquet = all(sql.is_kept_by_parquet(column.type) for column in piece.columns)
        # A read of only one piece is small, and quicker to load as it is.
        if suits_parquet and len(self._pieces) > 1:
            for waiting in self._pieces[len(self._files) :]:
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
            for number, column in enumerate(pieces.columns, 1)
        ]
        scan = f"read_parquet({sql.glob_literal(files)}, hive_partitioning = false)"
        query = f"SELECT {', '.join(values)} FROM {scan}"
        return replace(pieces, query=query, stays_in_files=self._stage.row_folder is not None)

    def _convert(self, piece: Input) -> Path | None:
        """None if a value does not fit its type. Loading the pieces then finds and names it."""
        file = self._stage.file_for_rows()
        values = [f"#{number} AS c{number}" for number in range(1, len(piece.columns) + 1)]
        rows = f"SELECT {', '.join(values)} FROM ({piece.query})"
        with closing(self._stage.db.cursor()) as db:
            try:
                db.execute(f"COPY ({rows}) TO {sql.literal(file)} ({_HOW})")
            except duckdb.ConversionException:
                return None
        return file


@contextmanager
def converting(stage: Stage) -> Iterator[Parts]:
    pool = ThreadPoolExecutor(1, "pz-parts")
    try:
        yield Parts(stage, pool)
    finally:
        pool.shutdown(cancel_futures=True)
