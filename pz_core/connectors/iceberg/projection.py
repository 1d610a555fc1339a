"""Reads a Parquet file under the table's columns, which it finds by their ids and not their names.

The library's own reader holds whole files, cuts nanoseconds off, and makes an empty list of a NULL
one that is of structs.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, BinaryIO
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.manifest import DataFile, DataFileContent
from pyiceberg.schema import Schema, index_by_id
from pyiceberg.table.name_mapping import MappedField
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import NestedField

from pz_core.connectors.iceberg.failures import damaged, parsing, unsupported
from pz_core.connectors.iceberg.table import Table
from pz_core.connectors.iceberg.types import arrow_field
from pz_core.errors import Code, ConnectorError

_BATCH_ROWS = 16_384
Mapped = Sequence[MappedField]
"""The ids for the names in one struct, of files that were written with none."""


class Projection:
    def __init__(self, fields: Sequence[NestedField], table: Table) -> None:
        self.fields = [arrow_field(field) for field in fields]
        self._table = table
        self._specs = table.metadata.specs()
        self._mapped: Mapped = list(table.name_mapping or ())
        by_id = index_by_id(Schema(*fields))
        self._defaults = {number: field.initial_default for number, field in by_id.items()}

    def read(self, file: DataFile, stream: BinaryIO) -> Iterator[tuple[int, list[pa.Array]]]:
        """Batches of all its rows in order, each as its length and an array for each field."""
        location, rows = file.file_path, 0
        columns = _Columns(self._constants(file), location)
        wanted = {_id_of(field) for field in self.fields}
        # In this thread alone, since Arrow's own would call into Python while it exits.
        with (
            parsing(location),
            pq.ParquetFile(stream, pre_buffer=False, coerce_int96_timestamp_unit="us") as parquet,
        ):
            stored = {field.name: _find(field, self._mapped)[0] for field in parquet.schema_arrow}
            if all(number is None for number in stored.values()) and not self._mapped:
                message = f"{location} has no column ids, and {self._table.name} maps no names"
                raise unsupported(message, "set the table's schema.name-mapping.default")
            if file.content != DataFileContent.DATA and not wanted <= set(stored.values()):
                raise damaged(location, "it lacks a column by which it should delete")
            names = [name for name, number in stored.items() if number in wanted]
            for batch in parquet.iter_batches(_BATCH_ROWS, columns=names, use_threads=False):
                rows += len(batch)
                present = list(zip(batch.schema, batch.columns, strict=True))
                yield len(batch), columns.choose(self.fields, present, len(batch), self._mapped)
        if rows != file.record_count:
            raise damaged(location, f"it has {rows} rows, and should have {file.record_count}")

    def _constants(self, file: DataFile) -> dict[int, Any]:
        """The value of each field in a file that lacks it, as one from Hive lacks its partition."""
        constants = dict(self._defaults)
        for position, field in enumerate(self._specs[file.spec_id].fields):
            if isinstance(field.transform, IdentityTransform):
                constants[field.source_id] = file.partition[position]
        return constants


class _Columns:
    def __init__(self, constants: Mapping[int, Any], location: str) -> None:
        self._constants = constants
        self._location = location

    def choose(
        self,
        wanted: Sequence[pa.Field],
        present: Sequence[tuple[pa.Field, pa.Array]],
        length: int,
        mapped: Mapped,
    ) -> list[pa.Array]:
        by_id = {}
        for field, array in present:
            number, inner = _find(field, mapped)
            by_id[number] = array, inner
        chosen = []
        for field in wanted:
            if found := by_id.get(_id_of(field)):
                chosen.append(self._as(field, *found))
            else:
                chosen.append(self._constant(field, length))
        return chosen

    def _constant(self, field: pa.Field, length: int) -> pa.Array:
        value = self._constants.get(_id_of(field) or 0)
        if value is None:
            return pa.nulls(length, field.type)
        if field.type == pa.uuid():
            content = value.bytes if isinstance(value, UUID) else value
            return pa.repeat(pa.scalar(content, pa.binary(16)), length).cast(field.type)
        return pa.repeat(pa.scalar(value, field.type), length)

    def _as(self, field: pa.Field, array: pa.Array, mapped: Mapped) -> pa.Array:
        type_ = field.type
        if pa.types.is_struct(type_):
            present = [(part, array.field(index)) for index, part in enumerate(array.type)]
            parts = self.choose(list(type_), present, len(array), mapped)
            return pa.StructArray.from_arrays(parts, fields=list(type_), mask=array.is_null())
        if pa.types.is_large_list(type_):
            array = array.cast(pa.large_list(array.type.value_field))
            items = self._as(type_.value_field, array.values, _within("element", mapped))
            return _with_items(array, type_, items)
        if pa.types.is_map(type_):
            keys = self._as(type_.key_field, array.values.field(0), _within("key", mapped))
            values = self._as(type_.item_field, array.values.field(1), _within("value", mapped))
            entry = [type_.key_field, type_.item_field]
            return _with_items(
                array, type_, pa.StructArray.from_arrays([keys, values], fields=entry)
            )
        try:
            return array.cast(type_)
        except pa.ArrowInvalid:
            message = f"'{field.name}' has values in {self._location} that its type does not hold"
            hint = f"the file has {array.type}; write it again with the table's own type"
            raise ConnectorError(Code.INEXACT, message, hint) from None


def _with_items(array: pa.Array, type_: pa.DataType, items: pa.Array) -> pa.Array:
    """A list or a map with the same NULLs and lengths."""
    nulls_and_offsets = array.buffers()[:2]
    return pa.Array.from_buffers(
        type_, len(array), nulls_and_offsets, offset=array.offset, children=[items]
    )


def _id_of(field: pa.Field) -> int | None:
    number = (field.metadata or {}).get(b"PARQUET:field_id")
    return int(number) if number else None


def _find(field: pa.Field, mapped: Mapped) -> tuple[int | None, Mapped]:
    """The id of a file's field, and the mapping for its parts."""
    if (number := _id_of(field)) is not None:
        return number, ()
    named = ((each.field_id, each.fields) for each in mapped if field.name in each.names)
    return next(named, (None, ()))


def _within(part: str, mapped: Mapped) -> Mapped:
    return next((each.fields for each in mapped if part in each.names), ())
