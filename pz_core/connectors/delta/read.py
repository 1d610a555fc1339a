"""Streams a table into staging."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import date, datetime, timedelta

import pyarrow as pa
from deltalake import DeltaTable

from pz_core import sql
from pz_core.connectors.api import Bounds, Read, Stage
from pz_core.connectors.delta.options import DeltaReadOptions
from pz_core.connectors.delta.types import INTEGERS, as_view, column_types, constant
from pz_core.connectors.values.columns import find_column
from pz_core.connectors.values.times import TIMESTAMPTZ

_CHUNK_BYTES = 32 * 2**20
# The class that a bound must have, by the DuckDB type of its column.
_BOUND_CLASSES = {
    **dict.fromkeys(INTEGERS, int),
    "DATE": date,
    "TIMESTAMP": datetime,
    TIMESTAMPTZ: datetime,
}


def read_table(table: DeltaTable, request: Read[DeltaReadOptions], stage: Stage) -> None:
    types = column_types(stage.db, table)
    names = [find_column(name, list(types)) for name in request.options.columns or types]
    stage.create_empty({name: types[name] for name in names})
    if request.columns_only:
        return
    bounds = _pushable(request.bounds, types) if request.bounds else None
    for chunk in chunks(_scan(table, names, bounds), stage, at_once=request.any_row):
        with as_view(stage.db, chunk) as view:
            stage.db.execute(f"INSERT INTO {stage.relation} BY NAME FROM {view}")
        if request.any_row and bounds and _has_row(bounds, stage):
            return


def copy_rows(
    table: DeltaTable,
    names: list[str],
    relation: str,
    stage: Stage,
    *,
    bounds: Bounds | None = None,
    condition: str = "true",
) -> None:
    """Add the rows `_t` for which the condition holds. Those outside `bounds` may be left out."""
    bounds = _pushable(bounds, column_types(stage.db, table)) if bounds else None
    for chunk in chunks(_scan(table, names, bounds), stage):
        with as_view(stage.db, chunk) as view:
            stage.db.execute(f"INSERT INTO {relation} BY NAME FROM {view} AS _t WHERE {condition}")


def _scan(table: DeltaTable, names: list[str], bounds: Bounds | None) -> pa.RecordBatchReader:
    predicate = None
    if bounds:
        predicate = _widened(bounds).condition(sql.identifier(bounds.column), constant)
    # Unlike the Arrow dataset, a scan applies deletion vectors and column mapping.
    return pa.RecordBatchReader.from_stream(table.scan(names, predicate))


def chunks(
    batches: Iterable[pa.RecordBatch], stage: Stage, *, at_once: bool = False
) -> Iterator[pa.Table]:
    """The batches, gathered into large tables, unless each is wanted `at_once`.

    DuckDB gets finished ones, so that none of its threads ever waits for the driver.
    """
    held = []
    held_bytes = 0
    for batch in batches:
        stage.raise_if_cancelled()
        held.append(batch)
        held_bytes += batch.get_total_buffer_size()
        if at_once or held_bytes >= _CHUNK_BYTES:
            yield pa.Table.from_batches(held)
            held = []
            held_bytes = 0
    if held:
        yield pa.Table.from_batches(held)


def _pushable(bounds: Bounds, types: Mapping[str, str]) -> Bounds | None:
    """The bounds, if the driver can be trusted to skip files by them.

    It cannot if the column is declared as another kind, or is a decimal, which the log rounds.
    """
    name = find_column(bounds.column, list(types))
    ends = [end for end in (bounds.lower, bounds.upper) if end is not None]
    if not ends or any(type(end) is not _BOUND_CLASSES.get(types[name]) for end in ends):
        return None
    return replace(bounds, column=name)


def _widened(bounds: Bounds) -> Bounds:
    """The bounds, from a whole millisecond on.

    Writers cut a file's latest timestamp to the millisecond, which would hide its last rows.
    """
    lower = bounds.lower
    if not isinstance(lower, datetime):
        return bounds
    start = lower - timedelta(microseconds=lower.microsecond % 1000)
    return replace(bounds, lower=start, includes_lower=True)


def _has_row(bounds: Bounds, stage: Stage) -> bool:
    condition = bounds.condition(sql.identifier(bounds.column), sql.literal)
    exists = f"SELECT EXISTS (FROM {stage.relation} WHERE {condition})"
    return bool(sql.fetch_value(stage.db, exists))
