"""Streams the rows of data files into DuckDB, less those that were deleted."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.types import NestedField

from pz_core import sql
from pz_core.connectors.api import FILE, Stage
from pz_core.connectors.iceberg.deletes import Deletes, column_of, stage_batches
from pz_core.connectors.iceberg.manifests import LiveFile, partition_of
from pz_core.connectors.iceberg.projection import Projection
from pz_core.connectors.iceberg.streams import streams_of
from pz_core.connectors.iceberg.table import Table
from pz_core.connectors.values.arrow_batches import as_view, chunks, metered


def copy_rows(
    table: Table,
    files: Sequence[LiveFile],
    names: Sequence[str],
    relation: str,
    stage: Stage,
    *,
    is_enough: Callable[[], bool] | None = None,
) -> None:
    """Add these columns of the files' rows to the relation. FILE is the label of a row's file.

    With `is_enough`, it stops as soon as that holds.
    """
    fields = [field for field in table.schema.fields if field.name in names]
    selected = [f"_t.{column_of(field)} AS {sql.identifier(field.name)}" for field in fields]
    if FILE in names:
        selected.append(f"_t.label AS {FILE}")
    insert = f"INSERT INTO {relation} BY NAME SELECT {', '.join(selected)}"

    whole = [file for file in files if not file.deletes]
    batches = _batches(table, whole, fields, labelled=FILE in names)
    for chunk in chunks(metered(batches, stage), stage, at_once=is_enough is not None):
        with as_view(stage.db, chunk) as view:
            stage.db.execute(f"{insert} FROM {view} AS _t")
        if is_enough and is_enough():
            return
    if with_deletes := [file for file in files if file.deletes]:
        _copy_survivors(table, with_deletes, fields, insert, stage)


def _copy_survivors(
    table: Table, files: Sequence[LiveFile], fields: list[NestedField], insert: str, stage: Stage
) -> None:
    """In one join, which DuckDB can spill to the disk however many deletes there are."""
    deletes = Deletes((delete for file in files for delete in file.deletes), table)
    needed = list({field.field_id: field for field in (*fields, *deletes.compared)}.values())
    distinct = {each.label: each for each in files}.values()  # A table may name a file twice.
    described = pa.table(
        {
            "label": [each.label for each in distinct],
            "path": [each.file.file_path for each in distinct],
            "sequence": [each.sequence for each in distinct],
            "part": [partition_of(each.file) for each in distinct],
        }
    )
    with stage.aside() as aside, as_view(stage.db, described) as known, ExitStack() as cleanup:
        if rows := stage_batches(_batches(table, files, needed, labelled=True), aside):
            survives = deletes.survival(stage, cleanup)
            joined = f"{rows} AS _t JOIN {known} AS _f USING (label)"
            stage.db.execute(f"{insert} FROM {joined} WHERE {survives}")


def _batches(
    table: Table, files: Sequence[LiveFile], fields: Sequence[NestedField], *, labelled: bool
) -> Iterator[pa.RecordBatch]:
    """A row that is `labelled` has the `label` of its file, and its `position` there."""
    projection = Projection(fields, table)
    streams = streams_of([each.file for each in files], table.storage)
    for file, stream in zip(files, streams, strict=True):
        first = 0
        for length, columns in projection.read(file.file, stream):
            named = dict(zip(map(column_of, fields), columns, strict=True))
            if labelled:
                named["label"] = pa.repeat(file.label, length)
                named["position"] = pc.cumulative_sum(pa.repeat(1, length), start=first - 1)
                first += length
            yield pa.RecordBatch.from_pydict(named)
