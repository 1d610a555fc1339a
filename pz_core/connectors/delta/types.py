"""Which of DuckDB's types Delta can hold, and how the driver's SQL spells a value."""

from datetime import UTC, date, datetime

import pyarrow as pa
from deltalake import DeltaTable

from pz_core import sql
from pz_core.connectors.api import Value
from pz_core.connectors.lakehouse.types import AS_TEXT, rules_of
from pz_core.connectors.values.arrow_batches import duckdb_types

delta_rule = rules_of("Delta", {"uuid": AS_TEXT})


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
    return duckdb_types(db, arrow_schema(table))


def constant(value: Value) -> str:
    """The value in the driver's SQL. A time is a text, which takes the type of its column."""
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC).replace(tzinfo=None)
    return f"'{value.isoformat()}'" if isinstance(value, date) else str(value)
