"""MySQL types in DuckDB's terms, and how each one's text is spelt on the way over."""

import re
from collections.abc import Sequence
from typing import Any

from pymysql.constants import FIELD_TYPE, FLAG

from pz_core import sql
from pz_core.connectors.databases.session import TableColumn
from pz_core.connectors.values.loading import RawColumn
from pz_core.connectors.values.numbers import is_number
from pz_core.connectors.values.times import TIMESTAMPTZ, is_moment

ZERO_DATE = "0000-00-00"
_BINARY_CHARSET = 63
_QUOTE = sql.literal("'")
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
_NEW = {
    **{name: name for name in (*_INTEGERS.values(), "BOOLEAN", "FLOAT", "DOUBLE", "DATE", "JSON")},
    **{f"U{name}": f"{name} UNSIGNED" for name in _INTEGERS.values()},
    "HUGEINT": "DECIMAL(38,0)",
    "UHUGEINT": "DECIMAL(38,0)",
    "TIME": "TIME(6)",
    "UUID": "CHAR(36)",
}
_DEFINED_INTEGERS = {"tinyint": "TINYINT", "smallint": "SMALLINT", "bigint": "BIGINT"}
_DEFINED_INTEGERS |= {"mediumint": "INTEGER", "int": "INTEGER"}
BINARIES = ("varbinary", "tinyblob", "blob", "mediumblob", "longblob", "vector")
SHAPES = {"geometry", "point", "linestring", "polygon", "multipoint", "multilinestring"}
SHAPES |= {"multipolygon", "geomcollection", "geometrycollection"}
_DEFINED = {
    **{name: name.upper() for name in ("float", "double", "date", "json")},
    **dict.fromkeys(("binary", *BINARIES, *SHAPES), "BLOB"),
    "year": "USMALLINT",
    "bit": "UBIGINT",
    "datetime": "TIMESTAMP",
    "timestamp": TIMESTAMPTZ,
    "time": None,
}


def defined_column(row: Sequence[Any]) -> TableColumn:
    """From a row of SHOW FULL COLUMNS."""
    name, native, _, nullable, _, default, extra, rights, _ = row
    if isinstance(native, bytes):  # As some releases of MySQL 8 send it.
        native = native.decode()
    kind, sizes = split_native(native)
    type_ = _DEFINED.get(kind, "VARCHAR")
    if kind in _DEFINED_INTEGERS:
        type_ = f"U{_DEFINED_INTEGERS[kind]}" if "unsigned" in native else _DEFINED_INTEGERS[kind]
    elif kind == "decimal":
        type_ = f"DECIMAL({sizes[0]},{sizes[1]})" if sizes[0] <= 38 else None
    return TableColumn(
        name,
        native,
        type_,
        has_default=default is not None or "auto_increment" in extra or "GENERATED" in extra,
        is_readable="select" in rights,
        is_nullable=nullable == "YES",
    )


def split_native(native: str) -> tuple[str, list[int]]:
    """From `double(10,2) unsigned` to `double` and the sizes 10 and 2."""
    found = re.match(r"(\w*)(?:\(([\d,]+)\))?", native)
    assert found is not None
    return found[1], list(map(int, found[2].split(","))) if found[2] else []


def table_column(field: Any) -> TableColumn:
    """From what the server says of a result's column, which serves tables and queries alike."""
    code, unsigned = field.type_code, bool(field.flags & FLAG.UNSIGNED)
    if code in _INTEGERS:
        native = _INTEGERS[code]
        return TableColumn(field.name, native, f"U{native}" if unsigned else native)
    if code in (FIELD_TYPE.DECIMAL, FIELD_TYPE.NEWDECIMAL):
        digits = field.length - bool(field.scale) - (not unsigned)
        native = f"DECIMAL({digits},{field.scale})"
        return TableColumn(field.name, native, native if field.scale <= digits <= 38 else None)
    if code in _CLOCKS:
        return TableColumn(
            field.name, f"{_CLOCKS[code][0]}({min(field.scale, 6)})", _CLOCKS[code][1]
        )
    is_binary = field.charsetnr == _BINARY_CHARSET and code != FIELD_TYPE.NULL
    return TableColumn(
        field.name, *_OTHERS.get(code, ("BLOB", "BLOB") if is_binary else ("TEXT", "VARCHAR"))
    )


def native_type(type_: str, key_collation: str | None) -> str:
    """`key_collation` is given for a column that is part of the key."""
    if type_.endswith("]") or type_.startswith(("STRUCT", "MAP")):
        return "JSON"
    if type_ in _NEW or type_.startswith("DECIMAL"):
        return _NEW.get(type_, type_)
    if is_moment(type_):
        return "DATETIME(6)"  # TIMESTAMP ends in 2038.
    if type_ == "BLOB":
        return "VARBINARY(255)" if key_collation else "LONGBLOB"
    if key_collation:
        return f"VARCHAR(255) COLLATE {key_collation}"
    return "LONGTEXT CHARACTER SET utf8mb4"


def outgoing(column: TableColumn, name: str) -> str:
    """MySQL SQL for the column as text. A FLOAT's own text has only six digits."""
    value = {"BLOB": f"HEX({name})", "BIT": f"{name} + 0", "FLOAT": f"{name} + 0e0"}
    return f"CAST({value.get(column.native, name)} AS CHAR)"


def raw_column(column: TableColumn, cell: str) -> tuple[RawColumn, str]:
    """How it is staged, with the DuckDB SQL for its cell."""
    name, type_ = column.name, column.type
    if type_ is None:
        return RawColumn(
            name, holds="strings" if column.native.startswith("TIME") else "decimals"
        ), cell
    if is_moment(type_):
        return RawColumn(
            name, wanted=type_
        ), f"if(starts_with({cell}, '{ZERO_DATE}'), NULL, {cell})"
    return RawColumn(name, type_), f"unhex({cell})" if type_ == "BLOB" else f"{cell}::{type_}"


def incoming(value: str, type_: str) -> str:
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
