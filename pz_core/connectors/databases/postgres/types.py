"""Postgres types in DuckDB's terms, and how each one's text is spelt on the way over."""

import re

from pz_core import sql
from pz_core.connectors.databases.tables import TableColumn
from pz_core.connectors.values.times import TIMESTAMPTZ

# Types whose text both databases read alike.
_SAME = {
    "boolean": "BOOLEAN",
    "smallint": "SMALLINT",
    "integer": "INTEGER",
    "bigint": "BIGINT",
    "real": "FLOAT",
    "double precision": "DOUBLE",
    "text": "VARCHAR",
    "uuid": "UUID",
    "date": "DATE",
    "timestamp without time zone": "TIMESTAMP",
    "timestamp with time zone": TIMESTAMPTZ,
    "time without time zone": "TIME",
    "time with time zone": "TIME WITH TIME ZONE",
    "jsonb": "JSON",
}
# Types whose text has to be changed on its way to DuckDB.
_RESPELT = {"bytea": "BLOB", "interval": "INTERVAL", "money": "DECIMAL(19,2)"}
_DUCKDB_TYPES = {**_SAME, **_RESPELT, "json": "JSON", "timestamp": "TIMESTAMP"}
# For a new column, by its DuckDB type.
_NATIVE_TYPES = {
    **{type_: native for native, type_ in _SAME.items()},
    "BLOB": "bytea",
    "INTERVAL": "interval",
    "TINYINT": "smallint",
    "UTINYINT": "smallint",
    "USMALLINT": "integer",
    "UINTEGER": "bigint",
    "UBIGINT": "numeric(20,0)",
    "HUGEINT": "numeric(38,0)",
    "UHUGEINT": "numeric(38,0)",
    "BIGNUM": "numeric",
    "TIMESTAMP_S": "timestamp",
    "TIMESTAMP_MS": "timestamp",
    "TIMESTAMP_NS": "timestamp",
}


def duckdb_type(native: str) -> str | None:
    """None for a numeric that no DECIMAL covers. What DuckDB has no type for is text."""
    if native.endswith("[]"):
        item = native.removesuffix("[]")
        item_type = None if item in _RESPELT else duckdb_type(item)
        return f"{item_type or 'VARCHAR'}[]"
    unsized = re.sub(r"\(.*\)", "", native)
    if unsized != "numeric":
        return _DUCKDB_TYPES.get(unsized, "VARCHAR")
    sized = re.fullmatch(r"numeric\((\d+),(\d+)\)", native)
    if sized and int(sized[2]) <= int(sized[1]) <= 38:
        return f"DECIMAL({sized[1]},{sized[2]})"
    return None


def native_type(type_: str) -> str:
    item = type_.removesuffix("[]")
    if item.endswith("]") or item.startswith(("STRUCT", "MAP", "UNION")):
        return "jsonb"
    if item.startswith("DECIMAL"):
        native = item.replace("DECIMAL", "numeric")
    else:
        native = _NATIVE_TYPES.get(item, "text")
    if not type_.endswith("[]"):
        return native
    return "jsonb" if native in _RESPELT else f"{native}[]"


def readable(column: TableColumn, *, as_text: bool) -> str:
    """Postgres SQL for a column, in a spelling that DuckDB reads exactly."""
    name = sql.identifier(column.name)
    if as_text:
        return name
    if column.native.endswith("[]"):
        # A list has one dimension and starts at 1. Any other array is left to be refused.
        odd = f"array_ndims({name}) > 1 OR array_lower({name}, 1) <> 1"
        return f"CASE WHEN {odd} THEN {name}::text ELSE to_json({name}::text[])::text END"
    if column.type == "INTERVAL":
        year, month, day, hour, minute, micros = (
            f"extract({part} FROM {name})::bigint"
            for part in ("year", "month", "day", "hour", "minute", "microseconds")
        )
        clock = f"({hour} * 60 + {minute}) * 60000000 + {micros}"
        return f"({year} * 12 + {month}) || ' months ' || {day} || ' days ' || ({clock}) || ' us'"
    if column.native == "bytea":
        return f"encode({name}, 'hex')"
    if column.native == "money":
        return f"{name}::numeric"
    return name


def sendable(staged: sql.Column, target: TableColumn) -> str:
    """DuckDB SQL for a column as Postgres reads it."""
    name = sql.identifier(staged.name)
    if staged.type == "BLOB":
        return rf"'\x' || hex({name})"
    if target.native.endswith("[]"):
        escaped = r"""replace(replace(item::VARCHAR, '\', '\\'), '"', '\"')"""
        quoted = f"""coalesce('"' || {escaped} || '"', 'NULL')"""
        items = f"list_transform({name}, lambda item: {quoted})"
        return f"'{{' || array_to_string({items}, ',') || '}}'"
    return name
