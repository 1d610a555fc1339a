"""Keeps the memory of a large COPY from Parquet files to another file level.

To keep the rows in order, DuckDB's parallel writer holds all that it has read and not yet written,
up to a quarter of its memory limit. Reading Parquet is quicker than any writing, so the backlog
grows with the rows. Its serial writer has no backlog, and on two cores takes half as long again.
"""

import json

from pz_core import sql

_MOST_CELLS_IN_PARALLEL = 20_000_000
_ROW_BY_ROW = ("PROJECTION", "FILTER")
_PARQUET_SCANS = ("READ_PARQUET", "PARQUET_SCAN")


def streamed(db: sql.Database, query: str) -> str:
    """A query for COPY, with the same rows in the same order."""
    rows = _rows_passed_on(db, query)
    if not rows or rows * len(db.sql(query).columns) <= _MOST_CELLS_IN_PARALLEL:
        return query
    # COPY has no option for the serial writer, but takes it after this join, which adds no row.
    return f"SELECT __pz_rows.* FROM ({query}) AS __pz_rows POSITIONAL JOIN range(0)"


def _rows_passed_on(db: sql.Database, query: str) -> int:
    """About how many rows it takes from Parquet files, or 0 if it does more than pass them on."""
    _, plan = sql.fetch_row(db, f"EXPLAIN (FORMAT json) {query}")
    step = json.loads(plan)[0]
    while step["name"] in _ROW_BY_ROW:
        step = step["children"][0]
    if step["name"] not in _PARQUET_SCANS:
        return 0
    return int(step["extra_info"].get("Estimated Cardinality", 0))
