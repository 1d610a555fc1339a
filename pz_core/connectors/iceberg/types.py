"""Iceberg's types as Arrow and DuckDB have them, and the other way round."""

from collections import Counter
from collections.abc import Iterable

import pyarrow as pa
from duckdb.sqltypes import DuckDBPyType
from pyiceberg import types as iceberg
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.types import IcebergType, ListType, MapType, NestedField, StructType

from pz_core import sql
from pz_core.connectors.files.writers.exactness import Rule, unless
from pz_core.connectors.iceberg.failures import unsupported
from pz_core.connectors.iceberg.table import Table
from pz_core.connectors.lakehouse.types import rules_of
from pz_core.connectors.values.arrow_batches import duckdb_types

_INTEGER = Rule(casts=("INTEGER",))
_TIMES = "a time in Iceberg is before 24:00 and has no nanoseconds"
_OWN_RULES = {
    "tinyint": _INTEGER,
    "utinyint": _INTEGER,
    "smallint": _INTEGER,
    "uuid": Rule(),
    "time": Rule(misfit=unless("hour({0}) < 24"), reason=_TIMES),
    "time_ns": Rule(
        casts=("TIME",),
        misfit=unless("hour({0}) < 24 AND nanosecond({0}) % 1000 = 0"),
        reason=_TIMES,
    ),
}
iceberg_rule = rules_of("Iceberg", _OWN_RULES)
arrow_rule = rules_of("Iceberg", _OWN_RULES | {"uuid": Rule(casts=("BLOB",))})
"""The same for rows on their way out. DuckDB would hand a UUID to Arrow as text."""

_PRIMITIVES = {
    "boolean": iceberg.BooleanType(),
    "integer": iceberg.IntegerType(),
    "bigint": iceberg.LongType(),
    "float": iceberg.FloatType(),
    "double": iceberg.DoubleType(),
    "date": iceberg.DateType(),
    "time": iceberg.TimeType(),
    "timestamp": iceberg.TimestampType(),
    "timestamp with time zone": iceberg.TimestamptzType(),
    "varchar": iceberg.StringType(),
    "uuid": iceberg.UUIDType(),
    "blob": iceberg.BinaryType(),
}


def primitive_for(type_: DuckDBPyType) -> IcebergType:
    """For one that `iceberg_rule` gives."""
    if type_.id == "decimal":
        precision, scale = (int(str(number)) for _, number in type_.children)
        return iceberg.DecimalType(precision, scale)
    return _PRIMITIVES[type_.id]


def parts_of(type_: IcebergType) -> tuple[NestedField, ...]:
    if isinstance(type_, StructType):
        return type_.fields
    if isinstance(type_, ListType):
        return (type_.element_field,)
    if isinstance(type_, MapType):
        return (type_.key_field, type_.value_field)
    return ()


def arrow_field(field: NestedField) -> pa.Field:
    """With the id of each part. All may be NULL, which Arrow needs of those in a NULL struct."""
    return schema_to_pyarrow(StructType(_optional(field))).field(0)


def _optional(field: NestedField) -> NestedField:
    type_ = field.field_type
    parts = [_optional(part) for part in parts_of(type_)]
    if isinstance(type_, StructType):
        type_ = StructType(*parts)
    elif isinstance(type_, ListType):
        type_ = ListType(type_.element_id, parts[0].field_type, element_required=False)
    elif isinstance(type_, MapType):
        key, value = (part.field_type for part in parts)
        type_ = MapType(type_.key_id, key, type_.value_id, value, value_required=False)
    return NestedField(field.field_id, field.name, type_, required=False)


def column_types(db: sql.Database, table: Table) -> dict[str, str]:
    """The DuckDB type of each of the table's columns."""
    _refuse_names_that_differ_in_case(table.schema.fields, table)
    return duckdb_types(db, pa.schema(map(arrow_field, table.schema.fields)))


def _refuse_names_that_differ_in_case(fields: Iterable[NestedField], table: Table) -> None:
    counts = Counter(field.name.lower() for field in fields)
    for field in fields:
        if counts[field.name.lower()] > 1:
            message = f"{table.name} has '{field.name}' twice, in another case"
            raise unsupported(message, "rename one, since DuckDB takes the two for the same")
        _refuse_names_that_differ_in_case(parts_of(field.field_type), table)
