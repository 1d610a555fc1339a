"""Writes a query's rows as new data files. The library's own writer would hold them all at once."""

import uuid
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.io.pyarrow import (
    compute_statistics_plan,
    data_file_statistics_from_parquet_metadata,
    parquet_path_to_id_mapping,
)
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.schema import Schema, index_by_id, sanitize_column_names
from pyiceberg.table.locations import load_location_provider
from pyiceberg.typedef import Record
from pyiceberg.types import NestedField, StructType

from pz_core.connectors.api import Stage
from pz_core.connectors.files.writers.exactness import exact_select
from pz_core.connectors.iceberg.partitions import by_partition
from pz_core.connectors.iceberg.properties import target_file_bytes
from pz_core.connectors.iceberg.table import Table
from pz_core.connectors.iceberg.types import arrow_field, arrow_rule, parts_of
from pz_core.connectors.lakehouse.rows import lacks_value, listed
from pz_core.connectors.values.arrow_batches import chunks, metered
from pz_core.errors import Code, ConnectorError

_BATCH_ROWS = 16_384
_BEFORE_SURROGATES = "\ud7ff"
_CODECS = {"uncompressed": "none", "gzip": "gzip", "snappy": "snappy", "brotli": "brotli"}


def write_data_files(rows: str, schema: Schema, table: Table, stage: Stage) -> list[DataFile]:
    """`rows` has the columns of `schema`, which is the one that the table is to have."""
    writer = _Writer(schema, table, stage)
    names = listed(field.name for field in schema.fields)
    files: list[DataFile] = []
    stage.meter.rewind()  # A merge has read the table's rows.
    with (
        exact_select(replace(stage, relation=f"(SELECT {names} FROM {rows})"), arrow_rule) as query,
        closing(stage.db.sql(query).to_arrow_reader(_BATCH_ROWS)) as result,
    ):
        batches = map(writer.fitted, result)
        for partition, own in by_partition(batches, table.metadata.spec(), schema, stage):
            files += writer.write(partition, own)
    return files


class _Writer:
    def __init__(self, schema: Schema, table: Table, stage: Stage) -> None:
        self._table = table
        self._stage = stage
        self._fields = [(field, arrow_field(field).type) for field in schema.fields]
        # Readers go by ids, and some fail on a name with a dot or a space in it.
        self._in_file = sanitize_column_names(schema)
        self._arrow = pa.schema(
            arrow_field(field).with_nullable(field.optional) for field in self._in_file.fields
        )
        properties = table.metadata.properties
        self._locations = load_location_provider(table.metadata.location, properties)
        self._most_bytes = target_file_bytes(table)
        self._statistics_plan = compute_statistics_plan(schema, properties)
        codec = properties.get("write.parquet.compression-codec", "")
        self._codec = _CODECS.get(codec.lower(), "zstd")

    def fitted(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """With the ids and the layout that its file is to have."""
        columns = []
        for (field, type_), column, in_file in zip(
            self._fields, batch.columns, self._arrow, strict=True
        ):
            self._refuse_nulls(column, field, field.name)
            try:
                columns.append(column.cast(type_).view(in_file.type))
            except pa.ArrowInvalid:
                what = f"its {field.field_type} in {self._table.name}"
                message = f"a value in the column '{field.name}' does not fit {what}"
                raise ConnectorError(Code.INEXACT, message, "give it that length") from None
        return pa.RecordBatch.from_arrays(columns, schema=self._arrow)

    def _refuse_nulls(self, values: pa.Array, field: NestedField, path: str) -> None:
        if field.required and values.null_count:
            raise lacks_value(path, self._table.name)
        if not any(part.required for part in index_by_id(field.field_type).values()):
            return
        present = values.drop_null()
        if isinstance(field.field_type, StructType):
            inner = present.flatten()
        elif pa.types.is_map(values.type):
            inner = present.values.flatten()
        else:
            inner = [present.flatten()]
        for part, array in zip(parts_of(field.field_type), inner, strict=True):
            self._refuse_nulls(array, part, f"{path}.{part.name}")

    def write(self, partition: Record, batches: Iterable[pa.RecordBatch]) -> Iterator[DataFile]:
        row_groups = chunks(metered(batches, self._stage), self._stage)
        while (first := next(row_groups, None)) is not None:
            draft = self._stage.scratch_file()
            self._fill(draft, chain([first], row_groups))
            location = self._locations.new_data_location(f"{uuid.uuid4()}.parquet")
            file = DataFile.from_args(
                content=DataFileContent.DATA,
                file_path=location,
                file_format=FileFormat.PARQUET,
                partition=partition,
                file_size_in_bytes=draft.stat().st_size,
                **self._statistics(pq.read_metadata(draft)),
            )
            self._table.storage.move_in(draft, location)
            yield file

    def _fill(self, draft: Path, row_groups: Iterable[pa.Table]) -> None:
        """With as many of them as one file takes."""
        with pq.ParquetWriter(
            draft, self._arrow, compression=self._codec, store_decimal_as_integer=True
        ) as file:
            for rows in row_groups:
                file.write_table(rows)
                if draft.stat().st_size >= self._most_bytes:
                    return

    def _statistics(self, parquet: pq.FileMetaData) -> dict[str, Any]:
        """Readers skip files by these, so a bound is left out unless it is surely right."""
        ids = parquet_path_to_id_mapping(self._in_file)
        statistics = data_file_statistics_from_parquet_metadata(parquet, self._statistics_plan, ids)
        for group in map(parquet.row_group, range(parquet.num_row_groups)):
            for column in map(group.column, range(group.num_columns)):
                # Parquet keeps no bounds of very long texts, and the library passes over that.
                own = column.statistics
                if own is None or (own.num_values and not own.has_min_max):
                    statistics.column_aggregates.pop(ids[column.path_in_schema], None)
        for number, bounds in list(statistics.column_aggregates.items()):
            # The library would round such a text up to one that UTF-8 cannot hold.
            if isinstance(bounds.current_max, str) and _BEFORE_SURROGATES in bounds.current_max:
                del statistics.column_aggregates[number]
        return statistics.to_serialized_dict()
