"""Splits a stream of rows by the table's partitions, in bounded memory."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.transforms import TruncateTransform, UnknownTransform, VoidTransform
from pyiceberg.typedef import Record
from pyiceberg.types import NestedField, StructType

from pz_core.connectors.api import Stage
from pz_core.connectors.iceberg.failures import unsupported
from pz_core.connectors.iceberg.table import Table
from pz_core.connectors.values.arrow_batches import chunks
from pz_core.errors import Code, ConnectorError


def require_known_transforms(table: Table) -> None:
    for field in table.metadata.spec().fields:
        if isinstance(field.transform, UnknownTransform):
            message = f"{table.name} is partitioned in a way that pyiceberg does not know"
            raise unsupported(f"{message}: {field.name}", "write it with another engine")


def by_partition(
    batches: Iterable[pa.RecordBatch], spec: PartitionSpec, schema: Schema, stage: Stage
) -> Iterator[tuple[Record, Iterable[pa.RecordBatch]]]:
    """Each partition with all its rows, which have the columns of `schema` in order."""
    if not spec.fields:
        yield Record(), batches
        return

    # Rows come in any order, so they wait in a file, as one batch for each chunk and partition.
    spill = stage.scratch_file()
    partitions: dict[str, Record] = {}
    batch_numbers: dict[str, list[int]] = defaultdict(list)
    writer = None
    with pa.OSFile(str(spill), "wb") as sink:
        for chunk in chunks(batches, stage):
            writer = writer or pa.ipc.new_file(sink, chunk.schema)
            for partition, rows in _split(chunk.combine_chunks(), spec, schema):
                key = repr(partition)  # Unlike the value, it tells -0.0 from 0.0, and equals NaN.
                partitions[key] = partition
                for batch in rows.to_batches():
                    batch_numbers[key].append(writer.stats.num_record_batches)
                    writer.write_batch(batch)
        if writer is None:
            return
        writer.close()
    with pa.OSFile(str(spill)) as source:
        reader = pa.ipc.open_file(source, options=pa.ipc.IpcReadOptions(use_threads=False))
        for key, numbers in batch_numbers.items():
            yield partitions[key], map(reader.get_batch, numbers)
    spill.unlink()


def _split(
    rows: pa.Table, spec: PartitionSpec, schema: Schema
) -> Iterator[tuple[Record, pa.Table]]:
    keys, values = {}, {}
    for field in spec.fields:
        keys[str(field.field_id)], values[str(field.field_id)] = _transformed(rows, field, schema)
    numbers = pc.cumulative_sum(pa.repeat(1, len(rows)), start=-1)
    keyed = pa.table({**keys, "row": numbers})
    groups = keyed.group_by(list(keys), use_threads=False).aggregate([("row", "list")])
    for number, key in enumerate(groups.select(list(keys)).to_pylist()):
        partition = Record(*(values[name][text] for name, text in key.items()))
        yield partition, rows.take(groups["row_list"][number].values)


def _transformed(
    rows: pa.Table, field: PartitionField, schema: Schema
) -> tuple[pa.Array, dict[str, Any]]:
    """For each row a text, and for each text the value in this field of the partition."""
    if isinstance(field.transform, VoidTransform):
        return pa.repeat("", len(rows)), {"": None}
    transform = field.transform.transform(schema.find_type(field.source_id))
    source = _column(field.source_id, schema.fields, rows.columns)
    assert source is not None
    distinct = _as_stored(source.combine_chunks()).dictionary_encode(null_encoding="encode")
    values = [transform(value) for value in distinct.dictionary.to_pylist()]
    if isinstance(field.transform, TruncateTransform):
        _require_within(source.type, values, schema.find_column_name(field.source_id))
    texts = list(map(repr, values))
    return pa.array(texts).take(distinct.indices), dict(zip(texts, values, strict=True))


def _require_within(type_: pa.DataType, truncated: list[Any], name: str | None) -> None:
    """A negative number is truncated downwards, which can take it past the least of its type."""
    try:
        pa.array(truncated, type_)
    except (pa.ArrowInvalid, OverflowError):
        message = f"a value in the column '{name}' is too low to have a partition of its type"
        raise ConnectorError(Code.INEXACT, message, "widen the column, or write NULL") from None


def _column(
    field_id: int, fields: Iterable[NestedField], columns: Iterable[pa.ChunkedArray]
) -> pa.ChunkedArray | None:
    """That of the field with this id, which may be within structs."""
    for field, column in zip(fields, columns, strict=True):
        if field.field_id == field_id:
            return column
        if isinstance(field.field_type, StructType):
            inner = _column(field_id, field.field_type.fields, column.flatten())
            if inner is not None:
                return inner
    return None


def _as_stored(values: pa.Array) -> pa.Array:
    """A partition has numbers for dates and times, and bytes for a UUID."""
    if values.type == pa.uuid():
        return values.storage
    if pa.types.is_temporal(values.type):
        return values.view(pa.int32() if pa.types.is_date(values.type) else pa.int64())
    return values
