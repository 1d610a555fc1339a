"""MySQL types in DuckDB's terms, and how each one's text is spelt on the way over."""

from typing import Any

from pymysql.constants import FIELD_TYPE, FLAG

from pz_core import sql
from pz_core.connectors.databases.session import TableColumn
from pz_core.connectors.stage import Stage
from pz_core.connectors.values.fitting import refuse_any, refuse_finer_times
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


def table_column(field: Any) -> TableColumn:
    """From what the server says of a result's column, which serves tables and queries alike."""
    code, unsigned = field.type_code, bool(field.flags & FLAG.UNSIGNED)
    if code in _INTEGERS:
        return TableColumn(field.name, _INTEGERS[code], "U" * unsigned + _INTEGERS[code])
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


def native_type(type_: str, *, is_key: bool) -> str:
    if type_.endswith("]") or type_.startswith(("STRUCT", "MAP")):
        return "JSON"
    if type_ in _NEW or type_.startswith("DECIMAL"):
        return _NEW.get(type_, type_)
    if is_moment(type_):
        return "DATETIME(6)"  # TIMESTAMP ends in 2038.
    if type_ == "BLOB":
        return "VARBINARY(255)" if is_key else "LONGBLOB"
    # The usual collations would take keys that differ in case or accents for one.
    return "VARCHAR(255) COLLATE utf8mb4_bin" if is_key else "LONGTEXT CHARACTER SET utf8mb4"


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


def incoming(staged: sql.Column, target: TableColumn, rows: str, stage: Stage) -> str:
    """DuckDB SQL for each value as a MySQL constant. Refuses what MySQL would change."""
    name, type_ = sql.identifier(staged.name), staged.type
    if type_ in ("DOUBLE", "FLOAT") or is_moment(type_):
        refuse_any(stage, rows, staged.name, "NOT isfinite(v)", "MySQL")
    if target.native.startswith(("DATETIME", "TIME")):
        refuse_finer_times(stage, rows, staged.name, int(target.native[-2]), target.native)
    if type_ == "BLOB":
        constant = f"'X' || {_QUOTE} || hex({name}) || {_QUOTE}"
    elif is_number(type_):
        constant = f"{name}::VARCHAR"
    else:
        text = f"{name}{'::TIMESTAMP' * (type_ == TIMESTAMPTZ)}::VARCHAR"
        constant = f"{_QUOTE} || replace({text}, {_QUOTE}, {_QUOTE} || {_QUOTE}) || {_QUOTE}"
    return f"coalesce({constant}, 'NULL')"
