"""Which of DuckDB's types Delta can hold, and how the driver's SQL spells a value."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime

import pyarrow as pa
from deltalake import DeltaTable
from duckdb.sqltypes import DuckDBPyType

from pz_core import sql
from pz_core.connectors.api import Value
from pz_core.connectors.files.writers.exactness import Rule, unless
from pz_core.connectors.files.writers.parquet import parquet_rule

INTEGERS = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT")
_AS_THEY_ARE = {
    *map(str.lower, INTEGERS),
    *("boolean", "float", "double", "decimal", "varchar", "blob"),
    *("list", "array", "map", "struct"),
}
_AS_IN_PARQUET = {"hugeint", "uhugeint", "bignum", "enum", "bit"}

_IN_RANGE = "isfinite({0}) AND year({0}) BETWEEN 1 AND 9999"
_YEARS = "Delta holds the years 1 to 9999"
_MOMENT = Rule(misfit=unless(_IN_RANGE), reason=_YEARS)
_COARSE_MOMENT = Rule(casts=("TIMESTAMP",), misfit=unless(_IN_RANGE), reason=_YEARS)
_TEXT = Rule(casts=("VARCHAR",))
_RULES = {
    "utinyint": Rule(casts=("SMALLINT",)),
    "usmallint": Rule(casts=("INTEGER",)),
    "uinteger": Rule(casts=("BIGINT",)),
    "ubigint": Rule(casts=("DECIMAL(20,0)",)),
    "date": _MOMENT,
    "timestamp": _MOMENT,
    "timestamp with time zone": _MOMENT,
    "timestamp_s": _COARSE_MOMENT,
    "timestamp_ms": _COARSE_MOMENT,
    "timestamp_ns": Rule(
        casts=("TIMESTAMP",),
        misfit=unless("CASE WHEN isfinite({0}) THEN epoch_ns({0}) % 1000 = 0 ELSE false END"),
        reason="a Delta timestamp is finite and has no nanoseconds",
    ),
    "uuid": _TEXT,
    "null": _TEXT,
    '"null"': _TEXT,
}


def delta_rule(type_: DuckDBPyType) -> Rule | None:
    """The rules for `exact_select`. The driver would round or wrap many of these on its own."""
    if str(type_) == "JSON":
        return _TEXT
    if type_.id in _AS_THEY_ARE | _AS_IN_PARQUET:
        return parquet_rule(type_)
    return _RULES.get(type_.id, Rule(reason="Delta has no such type"))


def arrow_schema(table: DeltaTable) -> pa.Schema:
    return pa.schema(table.schema().to_arrow())


def grown_field(own: pa.Field | None, given: pa.Field) -> pa.Field:
    """The table's field, with its NOT NULL at every depth, and with the struct fields it lacks."""
    if own is None:
        return given
    if pa.types.is_struct(own.type):
        known = {field.name: field for field in own.type}
        return own.with_type(pa.struct(grown_field(known.get(f.name), f) for f in given.type))
    if pa.types.is_list(own.type):
        return own.with_type(pa.list_(grown_field(own.type.value_field, given.type.value_field)))
    return own


def column_types(db: sql.Database, table: DeltaTable) -> dict[str, str]:
    """The DuckDB type of each of the table's columns."""
    with as_view(db, pa.Table.from_batches([], arrow_schema(table))) as view:
        return dict(sql.columns_of(db, view))


@contextmanager
def as_view(db: sql.Database, rows: pa.Table) -> Iterator[str]:
    """A name under which `db` can read the rows, for the length of the block."""
    name = f"arrow_{uuid.uuid4().hex}"
    db.register(name, rows)
    try:
        yield name
    finally:
        db.unregister(name)


def constant(value: Value) -> str:
    """The value in the driver's SQL. A time is a text, which takes the type of its column."""
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC).replace(tzinfo=None)
    return f"'{value.isoformat()}'" if isinstance(value, date) else str(value)
