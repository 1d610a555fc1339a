"""Streams a table into staging."""

from dataclasses import replace
from datetime import datetime, timedelta

import pyarrow as pa
from deltalake import DeltaTable

from pz_core import sql
from pz_core.connectors.api import Bounds, Read, Stage
from pz_core.connectors.delta.options import DeltaReadOptions
from pz_core.connectors.delta.types import column_types, constant
from pz_core.connectors.lakehouse.bounds import has_row, pushable
from pz_core.connectors.values.arrow_batches import as_view, chunks, metered
from pz_core.connectors.values.columns import find_column


def read_table(table: DeltaTable, request: Read[DeltaReadOptions], stage: Stage) -> None:
    types = column_types(stage.db, table)
    names = [find_column(name, list(types)) for name in request.options.columns or types]
    stage.create_empty({name: types[name] for name in names})
    if request.columns_only:
        return
    bounds = pushable(request.bounds, types) if request.bounds else None
    batches = metered(_scan(table, names, bounds), stage)
    for chunk in chunks(batches, stage, at_once=request.any_row):
        with as_view(stage.db, chunk) as view:
            stage.db.execute(f"INSERT INTO {stage.relation} BY NAME FROM {view}")
        if request.any_row and bounds and has_row(bounds, stage):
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
    bounds = pushable(bounds, column_types(stage.db, table)) if bounds else None
    batches = metered(_scan(table, names, bounds), stage)
    for chunk in chunks(batches, stage):
        with as_view(stage.db, chunk) as view:
            stage.db.execute(f"INSERT INTO {relation} BY NAME FROM {view} AS _t WHERE {condition}")


def _scan(table: DeltaTable, names: list[str], bounds: Bounds | None) -> pa.RecordBatchReader:
    predicate = None
    if bounds:
        predicate = _widened(bounds).condition(sql.identifier(bounds.column), constant)
    # Unlike the Arrow dataset, a scan applies deletion vectors and column mapping.
    return pa.RecordBatchReader.from_stream(table.scan(names, predicate))


def _widened(bounds: Bounds) -> Bounds:
    """The bounds, from a whole millisecond on.

    Writers cut a file's latest timestamp to the millisecond, which would hide its last rows.
    """
    lower = bounds.lower
    if not isinstance(lower, datetime):
        return bounds
    start = lower - timedelta(microseconds=lower.microsecond % 1000)
    return replace(bounds, lower=start, includes_lower=True)
