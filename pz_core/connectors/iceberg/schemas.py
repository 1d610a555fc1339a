"""Gives DuckDB's columns an Iceberg schema, in which those that the table has keep their ids."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count

import duckdb
from duckdb.sqltypes import DuckDBPyType
from pyiceberg import types as iceberg
from pyiceberg.schema import Schema, index_by_id, sanitize_column_names
from pyiceberg.table.name_mapping import update_mapping
from pyiceberg.types import IcebergType, ListType, MapType, NestedField, StructType

from pz_core.connectors.iceberg.failures import reason_of, unsupported
from pz_core.connectors.iceberg.table import Table
from pz_core.connectors.iceberg.types import parts_of, primitive_for
from pz_core.connectors.lakehouse.reshaping import would_lose
from pz_core.connectors.values.nested_types import LISTS, NESTED, fields_of, item_of
from pz_core.errors import Code, ConnectorError

_TOP = -1
"""The id that the library gives the parent of a column."""
_WIDENINGS = {
    (iceberg.IntegerType(), iceberg.LongType()),
    (iceberg.FloatType(), iceberg.DoubleType()),
}


def new_schema(types: Mapping[str, str], docs: Mapping[str, str]) -> Schema:
    """Each of the DuckDB types is one that `iceberg_rule` gives."""
    builder = _Builder(ids=count(1))
    fields = [builder.field(None, name, duckdb.sqltype(type_)) for name, type_ in types.items()]
    _refuse_names_that_clash(fields)
    return Schema(*(field.model_copy(update={"doc": docs.get(field.name)}) for field in fields))


def evolved_schema(table: Table, types: Mapping[str, str], *, rewrites_all: bool) -> Schema | None:
    """None if the table's own has these columns.

    A column whose type Iceberg cannot widen gets a new id, so no file that stays has its values.
    """
    builder = _Builder(ids=count(table.metadata.last_column_id + 1))
    own = {field.name: field for field in table.schema.fields}
    fields = [
        builder.field(own.get(name), name, duckdb.sqltype(type_)) for name, type_ in types.items()
    ]
    _refuse_names_that_clash(fields)
    if tuple(fields) == table.schema.fields:
        return None
    lost = index_by_id(table.schema).keys() - index_by_id(Schema(*fields)).keys()
    for number in sorted(lost):
        name = table.schema.find_column_name(number)
        if not rewrites_all:
            message = f"'{name}' cannot gain fields in {table.name}, since it has a map's keys"
            hint = "leave them out, or write it as a new column"
            raise ConnectorError(Code.SCHEMA_CHANGED, message, hint)
        if use := _use_of(number, table):
            raise would_lose(f"its {use} '{name}'", table.name)
    return Schema(
        *fields,
        schema_id=max(schema.schema_id for schema in table.metadata.schemas) + 1,
        identifier_field_ids=table.schema.identifier_field_ids,
    )


def _refuse_names_that_clash(fields: Sequence[NestedField]) -> None:
    """As `a.b` does with the field b of a struct a, and `1` with `_1`, its name in a file."""
    try:
        sanitize_column_names(Schema(*fields))
    except ValueError as error:
        message = f"Iceberg takes two of the columns for the same: {reason_of(error)}"
        hint = "name them with letters, digits and underscores, and begin with no digit"
        raise unsupported(message, hint) from None


def name_mapping_for(schema: Schema, table: Table) -> str | None:
    """The table's, with the schema's new fields. Files that are added with no ids go by it."""
    mapping = table.name_mapping
    if mapping is None:
        return None
    by_parent = {_TOP: schema.fields}
    by_parent |= {number: parts_of(own.field_type) for number, own in index_by_id(schema).items()}
    last_id = table.metadata.last_column_id
    added = {
        parent: [field for field in fields if field.field_id > last_id]
        for parent, fields in by_parent.items()
    }
    return update_mapping(mapping, {}, added).model_dump_json()


def _use_of(field_id: int, table: Table) -> str | None:
    """Of past ones too, without which other engines cannot load the table."""
    metadata = table.metadata
    if any(spec.fields_by_source_id(field_id) for spec in metadata.partition_specs):
        return "partitions by"
    if any(key.source_id == field_id for order in metadata.sort_orders for key in order.fields):
        return "sort order by"
    return "identifier field" if field_id in table.schema.identifier_field_ids else None


class _Builder:
    def __init__(self, ids: Iterator[int]) -> None:
        self._ids = ids

    def field(self, own: NestedField | None, name: str, type_: DuckDBPyType) -> NestedField:
        if own and (kept := self._kept(own.field_type, type_)) is not None:
            return own.model_copy(update={"field_type": kept})
        number = next(self._ids)
        if own:
            return NestedField(number, name, self._new(type_), own.required, own.doc)
        return NestedField(number, name, self._new(type_), required=False)

    def _new(self, type_: DuckDBPyType) -> IcebergType:
        if type_.id not in NESTED:
            return primitive_for(type_)
        parts = [self.field(None, name, part) for name, part in fields_of(type_).items()]
        if type_.id == "struct":
            return StructType(*parts)
        if type_.id == "map":
            key, value = parts
            return MapType(key.field_id, key.field_type, value.field_id, value.field_type, False)
        return ListType(parts[0].field_id, parts[0].field_type, element_required=False)

    def _kept(self, own: IcebergType, type_: DuckDBPyType) -> IcebergType | None:
        """`own`, changed as far as Iceberg allows. None if that does not make it `type_`."""
        if isinstance(own, StructType) and type_.id == "struct":
            known = {field.name: field for field in own.fields}
            parts = fields_of(type_).items()
            return StructType(*(self.field(known.get(name), name, part) for name, part in parts))
        if isinstance(own, ListType) and type_.id in LISTS:
            item = self._kept(own.element_type, item_of(type_))
            return None if item is None else ListType(own.element_id, item, own.element_required)
        if isinstance(own, MapType) and type_.id == "map":
            key = self._kept(own.key_type, fields_of(type_)["key"])
            value = self._kept(own.value_type, fields_of(type_)["value"])
            if key != own.key_type or value is None:
                return None
            return MapType(own.key_id, key, own.value_id, value, own.value_required)
        return None if type_.id in NESTED else _widened(own, primitive_for(type_))


def _widened(own: IcebergType, new: IcebergType) -> IcebergType | None:
    if own == new or (isinstance(own, iceberg.FixedType) and new == iceberg.BinaryType()):
        return own
    if isinstance(own, iceberg.DecimalType) and isinstance(new, iceberg.DecimalType):
        return new if new.scale == own.scale and new.precision > own.precision else None
    return new if (own, new) in _WIDENINGS else None
