"""MySQL types in DuckDB's terms, and how each one's text is spelt on the way over."""

import re
from typing import NamedTuple

from pymysql.constants import FIELD_TYPE, FLAG

from pz_core import sql
from pz_core.connectors.databases.mysql.driver import ResultColumn
from pz_core.connectors.databases.tables import TableColumn
from pz_core.connectors.values.numbers import is_number
from pz_core.connectors.values.times import TIMESTAMPTZ, is_moment

_BINARY_CHARSET = 63
_QUOTE = sql.literal("'")

# By the type code of a result's column. A pair is a native type and its DuckDB type.
_INTEGERS = {
    FIELD_TYPE.TINY: "TINYINT",
    FIELD_TYPE.SHORT: "SMALLINT",
    FIELD_TYPE.YEAR: "SMALLINT",
    FIELD_TYPE.INT24: "INTEGER",
    FIELD_TYPE.LONG: "INTEGER",
    FIELD_TYPE.LONGLONG: "BIGINT",
}
_CLOCKS = {
    FIELD_TYPE.DATETIME: ("DATETIME", "TIMESTAMP"),
    FIELD_TYPE.TIMESTAMP: ("TIMESTAMP", TIMESTAMPTZ),
    FIELD_TYPE.TIME: ("TIME", None),
}
_OTHERS = {
    FIELD_TYPE.FLOAT: ("FLOAT", "FLOAT"),
    FIELD_TYPE.DOUBLE: ("DOUBLE", "DOUBLE"),
    FIELD_TYPE.DATE: ("DATE", "DATE"),
    FIELD_TYPE.BIT: ("BIT", "UBIGINT"),
    FIELD_TYPE.JSON: ("JSON", "JSON"),
}

# For a new column, by its DuckDB type.
_NATIVE_TYPES = {
    **{name: name for name in (*_INTEGERS.values(), "BOOLEAN", "FLOAT", "DOUBLE", "DATE", "JSON")},
    **{f"U{name}": f"{name} UNSIGNED" for name in _INTEGERS.values()},
    "HUGEINT": "DECIMAL(38,0)",
    "UHUGEINT": "DECIMAL(38,0)",
    "TIME": "TIME(6)",
    "UUID": "CHAR(36)",
}

# By the name of a type in a table's definition.
BINARIES = ("varbinary", "tinyblob", "blob", "mediumblob", "longblob", "vector")
SHAPES = (
    "geometry",
    "point",
    "linestring",
    "polygon",
    "multipoint",
    "multilinestring",
    "multipolygon",
    "geomcollection",
    "geometrycollection",
)
_DEFINED_INTEGERS = {
    "tinyint": "TINYINT",
    "smallint": "SMALLINT",
    "mediumint": "INTEGER",
    "int": "INTEGER",
    "bigint": "BIGINT",
}
_DEFINED = {
    **{name: name.upper() for name in ("float", "double", "date", "json")},
    **dict.fromkeys(("binary", *BINARIES, *SHAPES), "BLOB"),
    "year": "USMALLINT",
    "bit": "UBIGINT",
    "datetime": "TIMESTAMP",
    "timestamp": TIMESTAMPTZ,
    "time": None,
}


class ShownColumn(NamedTuple):
    """A row of SHOW FULL COLUMNS."""

    name: str
    native: str | bytes
    """Some releases of MySQL 8 send it as bytes."""
    collation: str | None
    nullable: str
    key: str
    default: object
    extra: str
    rights: str
    comment: str


def column_of_table(shown: ShownColumn) -> TableColumn:
    """A column as a write finds it."""
    native = shown.native.decode() if isinstance(shown.native, bytes) else shown.native
    is_generated = "auto_increment" in shown.extra or "GENERATED" in shown.extra
    return TableColumn(
        shown.name,
        native,
        duckdb_type(native),
        has_default=shown.default is not None or is_generated,
        is_readable="select" in shown.rights,
        is_nullable=shown.nullable == "YES",
    )


def duckdb_type(native: str) -> str | None:
    """For a type as the server shows it."""
    kind, sizes = split_native(native)
    if kind in _DEFINED_INTEGERS:
        return f"U{_DEFINED_INTEGERS[kind]}" if "unsigned" in native else _DEFINED_INTEGERS[kind]
    if kind == "decimal":
        return f"DECIMAL({sizes[0]},{sizes[1]})" if sizes[0] <= 38 else None
    return _DEFINED.get(kind, "VARCHAR")


def as_shown(native: str) -> str:
    """For a type from `native_type`."""
    return native.lower().replace("boolean", "tinyint(1)").replace("integer", "int")


def split_native(native: str) -> tuple[str, list[int]]:
    """From `double(10,2) unsigned` to `double` and the sizes 10 and 2."""
    found = re.match(r"(\w*)(?:\(([\d,]+)\))?", native)
    assert found is not None
    kind, sizes = found.groups()
    if not sizes:
        return kind, []
    return kind, [int(size) for size in sizes.split(",")]


def column_of_result(column: ResultColumn) -> TableColumn:
    """A column as a read finds it, in a table and in a query alike."""
    native, type_ = _types_of(column)
    return TableColumn(column.name, native, type_)


def _types_of(column: ResultColumn) -> tuple[str, str | None]:
    """Its native type and its DuckDB type."""
    code = column.type_code
    is_unsigned = bool(column.flags & FLAG.UNSIGNED)
    if code in _INTEGERS:
        native = _INTEGERS[code]
        return native, f"U{native}" if is_unsigned else native
    if code in (FIELD_TYPE.DECIMAL, FIELD_TYPE.NEWDECIMAL):
        digits = column.length  # It counts the point and the sign too.
        if column.scale:
            digits -= 1
        if not is_unsigned:
            digits -= 1
        native = f"DECIMAL({digits},{column.scale})"
        return native, native if column.scale <= digits <= 38 else None
    if code in _CLOCKS:
        kind, type_ = _CLOCKS[code]
        return f"{kind}({min(column.scale, 6)})", type_
    if code in _OTHERS:
        return _OTHERS[code]
    if column.charset == _BINARY_CHARSET and code != FIELD_TYPE.NULL:
        return "BLOB", "BLOB"
    return "TEXT", "VARCHAR"


def native_type(type_: str, key_collation: str | None) -> str:
    """`key_collation` is given for a column that is part of the key."""
    if type_.endswith("]") or type_.startswith(("STRUCT", "MAP")):
        return "JSON"
    if type_ in _NATIVE_TYPES or type_.startswith("DECIMAL"):
        return _NATIVE_TYPES.get(type_, type_)
    if is_moment(type_):
        return "DATETIME(6)"  # TIMESTAMP ends in 2038.
    if type_ == "BLOB":
        return "VARBINARY(255)" if key_collation else "LONGBLOB"
    if key_collation:
        return f"VARCHAR(255) COLLATE {key_collation}"
    return "LONGTEXT CHARACTER SET utf8mb4"


def readable(column: TableColumn, name: str) -> str:
    """MySQL SQL for a result's column as a text that DuckDB reads exactly."""
    value = name
    if column.native == "BLOB":
        value = f"HEX({name})"
    elif column.native == "BIT":
        value = f"{name} + 0"
    elif column.native == "FLOAT":  # Its own text has only six digits.
        value = f"{name} + 0e0"
    return f"CAST({value} AS CHAR)"


def sendable(value: str, type_: str) -> str:
    """DuckDB SQL for a value of this type as a MySQL constant."""
    if type_ == "BLOB":
        constant = f"'X' || {_QUOTE} || hex({value}) || {_QUOTE}"
    elif is_number(type_):
        constant = as_text(value, type_)
    else:
        escaped = f"replace({as_text(value, type_)}, {_QUOTE}, {_QUOTE} || {_QUOTE})"
        constant = f"{_QUOTE} || {escaped} || {_QUOTE}"
    return f"coalesce({constant}, 'NULL')"


def as_text(value: str, type_: str) -> str:
    """DuckDB SQL for a value as MySQL spells it, with bytes in hex."""
    if type_ == "BLOB":
        return f"hex({value})"
    return f"{value}::TIMESTAMP::VARCHAR" if type_ == TIMESTAMPTZ else f"{value}::VARCHAR"
