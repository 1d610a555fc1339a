"""Hands Arrow's rows to DuckDB, in bounded memory."""

import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import pyarrow as pa

from pz_core import sql
from pz_core.connectors.api import Context

_CHUNK_BYTES = 32 * 2**20


def chunks(
    batches: Iterable[pa.RecordBatch], context: Context, *, at_once: bool = False
) -> Iterator[pa.Table]:
    """The batches, gathered into large tables, unless each is wanted `at_once`.

    Each costs a statement, and in a warehouse a job. DuckDB gets finished ones, so that none of its
    threads ever waits for the driver.
    """
    held = []
    held_bytes = 0
    for batch in batches:
        context.raise_if_cancelled()
        held.append(batch)
        held_bytes += batch.get_total_buffer_size()
        if at_once or held_bytes >= _CHUNK_BYTES:
            yield pa.Table.from_batches(held)
            held = []
            held_bytes = 0
    if held:
        yield pa.Table.from_batches(held)


def metered(batches: Iterable[pa.RecordBatch], context: Context) -> Iterator[pa.RecordBatch]:
    """The same batches, which count toward the task's progress."""
    for batch in batches:
        context.meter.add(rows=batch.num_rows, size=batch.get_total_buffer_size())
        yield batch


@contextmanager
def as_view(db: sql.Database, rows: pa.Table) -> Iterator[str]:
    """A name under which `db` can read the rows, for the length of the block."""
    name = f"arrow_{uuid.uuid4().hex}"
    db.register(name, rows)
    try:
        yield name
    finally:
        db.unregister(name)


def duckdb_types(db: sql.Database, schema: pa.Schema) -> dict[str, str]:
    with as_view(db, pa.Table.from_batches([], schema)) as view:
        return dict(sql.columns_of(db, view))
