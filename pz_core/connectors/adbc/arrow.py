"""Moves Arrow data into DuckDB, and refuses what DuckDB would change on the way."""

from collections.abc import Iterable
from decimal import Decimal

import duckdb
import pyarrow as pa

from pz_core import sql
from pz_core.connectors.adbc.standard_types import has_several_types
from pz_core.connectors.api import Stage
from pz_core.connectors.databases.tables import TableColumn
from pz_core.connectors.values.arrow_batches import chunks, metered
from pz_core.connectors.values.times import TIMESTAMPTZ
from pz_core.errors import Code, ConnectorError

_CAST_IT = "read a `query` that casts it to text, or leave it out of `columns`"


def numbered(count: int) -> list[str]:
    """Names for columns on their way, which every database takes and none confuses."""
    return [f"c{number}" for number in range(1, count + 1)]


def stage_batches(schema: pa.Schema, batches: Iterable[pa.RecordBatch], stage: Stage) -> None:
    """Create `stage.relation`, with `numbered` columns."""
    empty = [_no_values(field) for field in schema]
    types = [_duckdb_type(stage.db, values) for values in empty]
    for field, type_ in zip(schema, types, strict=True):
        if type_ is None or _is_opaque_bytes(field.type) or has_several_types(type_):
            message = f"the driver gives the column '{field.name}' as {field.type}"
            raise ConnectorError(Code.INEXACT, f"{message}, which pz cannot read", _CAST_IT)
    stage.create_empty(dict(zip(numbered(len(schema)), map(str, types), strict=True)))
    for chunk in chunks(metered(batches, stage), stage):
        stage.db.from_arrow(_in_duckdbs_terms(chunk)).insert_into(stage.relation)


def described(schema: pa.Schema) -> list[TableColumn]:
    """The columns, as far as their Arrow types tell."""
    with sql.connect(threads=1) as db:
        return [_column(db, field) for field in schema]


def _column(db: sql.Database, field: pa.Field) -> TableColumn:
    type_ = _duckdb_type(db, _no_values(field))
    native = type_ or str(field.type)
    if _is_long_decimal(field.type):
        native, type_ = "numeric", None
    elif type_ == "TIMESTAMPTZ_NS":  # As Snowflake gives each instant. Only this can be a cursor.
        type_ = TIMESTAMPTZ
    # Arrow does not tell of a default, so none is said to be missing.
    return TableColumn(field.name, native, type_, has_default=True)


def _no_values(field: pa.Field) -> pa.Table:
    if _is_long_decimal(field.type):
        field = field.with_type(pa.string())
    return pa.Table.from_batches([], pa.schema([field]))


def _duckdb_type(db: sql.Database, column: pa.Table) -> str | None:
    try:
        return str(db.from_arrow(column).types[0])
    except duckdb.NotImplementedException:
        return None


def _is_long_decimal(type_: pa.DataType) -> bool:
    """One that DuckDB has no type for, such as BigQuery's BIGNUMERIC. It goes by way of text."""
    if isinstance(type_, pa.OpaqueType):
        return bool(type_.type_name == "numeric" and type_.storage_type == pa.string())
    return bool(pa.types.is_decimal256(type_) or (pa.types.is_decimal(type_) and type_.scale < 0))


def _is_opaque_bytes(type_: pa.DataType) -> bool:
    """Whether it holds a value in the database's own encoding, which would pass for a blob."""
    if isinstance(type_, pa.OpaqueType):
        return type_.vendor_name != "DuckDB" and "binary" in str(type_.storage_type)
    return any(_is_opaque_bytes(type_.field(index).type) for index in range(type_.num_fields))


def _in_duckdbs_terms(chunk: pa.Table) -> pa.Table:
    columns = list(map(_readable, chunk.schema, chunk.columns))
    # A field's metadata may name an extension type that only DuckDB knows.
    fields = [
        field.with_name(name).with_type(column.type)
        for field, name, column in zip(chunk.schema, numbered(len(columns)), columns, strict=True)
    ]
    return pa.Table.from_arrays(columns, schema=pa.schema(fields))


def _readable(field: pa.Field, values: pa.ChunkedArray) -> pa.ChunkedArray:
    if _is_long_decimal(field.type) and pa.types.is_decimal(field.type):
        return pa.chunked_array([list(map(_digits, values.to_pylist()))], pa.string())
    try:
        values.validate(full=True)
    except pa.ArrowInvalid as error:
        message = f"the column '{field.name}' holds a value that is no {field.type}: {error}"
        raise ConnectorError(Code.INEXACT, message, _CAST_IT) from None
    if any(map(_has_nanoseconds, values.chunks)):
        message = f"the column '{field.name}' holds an interval that is finer than a microsecond"
        raise ConnectorError(Code.INEXACT, message, _CAST_IT)
    return values


def _digits(value: Decimal | None) -> str | None:
    if value is None:
        return None
    text = f"{value:f}"
    return text.rstrip("0").removesuffix(".") if "." in text else text


def _has_nanoseconds(values: pa.Array) -> bool:
    """DuckDB would cut them off an interval."""
    type_ = values.type
    if type_ == pa.duration("ns"):
        return any(each % 1000 for each in values.view(pa.int64()).drop_null().to_pylist())
    if type_ == pa.month_day_nano_interval():
        return any(each.nanoseconds % 1000 for each in values.drop_null().to_pylist())
    if pa.types.is_struct(type_):
        return any(map(_has_nanoseconds, values.flatten()))
    return hasattr(type_, "value_field") and _has_nanoseconds(values.values)


def sum_of_hashes(db: sql.Database, chunk: pa.Table) -> int:
    """It changes with any value, and not with the order of the rows."""
    rows = db.from_arrow(_in_duckdbs_terms(chunk)).set_alias("_row")
    [(total,)] = rows.aggregate("coalesce(sum(hash(_row::VARCHAR)), 0)").fetchall()
    return int(total)
