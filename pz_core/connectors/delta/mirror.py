"""Finds a table's changes by its files, since a file never changes once the log names it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from deltalake import DeltaTable
from deltalake.exceptions import DeltaProtocolError
from pydantic import BaseModel

from pz_core import sql
from pz_core.connectors.api import FILE, Fetched, LoadInFull, Refresh, Stage, digest
from pz_core.connectors.delta.options import DeltaReadOptions
from pz_core.connectors.delta.read import read_table
from pz_core.connectors.delta.types import column_types
from pz_core.connectors.values.arrow_batches import as_view, chunks, metered
from pz_core.connectors.values.columns import find_column, folded


class Ledger(BaseModel):
    table: str
    """A digest of its id and its columns."""
    version: str
    files: list[str] | None
    """None for a table whose files do not tell its rows."""


def fetch_changes(
    table: DeltaTable, version: str, request: Refresh[DeltaReadOptions], stage: Stage
) -> Fetched:
    identity = digest([table.metadata().id, table.schema().to_json()])
    earlier = Ledger.model_validate_json(request.held.position) if request.held else None
    if earlier and earlier.table != identity:
        raise LoadInFull("its columns have changed, or it is another table")
    if earlier and earlier.version == version:
        return Fetched(position=earlier.model_dump_json(), match_by=[FILE], has_rows=False)

    try:
        dataset = table.to_pyarrow_dataset()
    except DeltaProtocolError:
        if earlier:
            raise LoadInFull("it has deletion vectors or mapped columns") from None
        read_table(table, request.read, stage)
        position = Ledger(table=identity, version=version, files=None).model_dump_json()
        return Fetched(position=position, match_by=[], is_everything=True)
    if earlier and earlier.files is None:
        raise LoadInFull("it had deletion vectors or mapped columns")

    fragments = {fragment.path: fragment for fragment in dataset.get_fragments()}
    held = set(earlier.files or ()) if earlier else set()
    types = column_types(stage.db, table)
    names = [find_column(name, list(types)) for name in request.read.options.columns or types]
    stage.create_empty({name: types[name] for name in names} | {FILE: "VARCHAR"})
    for path in sorted(fragments.keys() - held):
        _add_file(fragments[path], dataset.schema, names, table, stage)
    gone = sql.literal(sorted(held - fragments.keys()))
    stage.db.execute(f"CREATE TABLE {request.gone} AS SELECT unnest({gone}::VARCHAR[]) AS {FILE}")
    ledger = Ledger(table=identity, version=version, files=sorted(fragments))
    fetched = Fetched(position=ledger.model_dump_json(), match_by=[FILE], has_gone=True)
    return replace(fetched, is_everything=earlier is None)


def _add_file(
    fragment: ds.ParquetFileFragment,
    schema: pa.Schema,
    names: Sequence[str],
    table: DeltaTable,
    stage: Stage,
) -> None:
    known = ds.get_partition_keys(fragment.partition_expression)
    partitions = [name for name in table.metadata().partition_columns if name in names]
    # The dataset has NULL for an empty text, and a full read does not.
    folders = unquote(fragment.path).split("/")
    for name in partitions:
        if f"{name}=" in folders and pa.types.is_string(schema.field(name).type):
            known[name] = ""
    in_file = set(map(folded, names)) - set(map(folded, partitions))

    def batches() -> Iterator[pa.RecordBatch]:
        # In this thread alone, since Arrow's own would call into Python while it exits.
        with (
            fragment.filesystem.open_input_file(fragment.path) as stream,
            pq.ParquetFile(stream, pre_buffer=False, coerce_int96_timestamp_unit="us") as file,
        ):
            stored = [name for name in file.schema_arrow.names if folded(name) in in_file]
            for batch in file.iter_batches(columns=stored, use_threads=False):
                constants = {FILE: pa.scalar(fragment.path)}
                for name in partitions:
                    constants[name] = pa.scalar(known.get(name), schema.field(name).type)
                for name, value in constants.items():
                    batch = batch.append_column(name, pa.repeat(value, batch.num_rows))
                yield batch

    for chunk in chunks(metered(batches(), stage), stage):
        with as_view(stage.db, chunk) as view:
            stage.db.execute(f"INSERT INTO {stage.relation} BY NAME FROM {view}")
