"""SQLite's types, which belong to values and not to columns, in DuckDB's terms."""

import re

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.connectors.databases.tables import TableColumn
from pz_core.connectors.values.loader import RawColumn
from pz_core.connectors.values.numbers import is_number
from pz_core.connectors.values.times import TIMESTAMPTZ, is_moment
from pz_core.errors import Code, ConnectorError

# The first pattern that a declared type contains decides. INT to DOUB are SQLite's own rules, in
# its own order.
_DECLARATIONS = {
    "JSON_TEXT": "JSON",
    "BOOL": "BOOLEAN",
    "INT": "BIGINT",
    "CHAR|CLOB|TEXT": "VARCHAR",
    "BLOB": "BLOB",
    "REAL|FLOA|DOUB": "DOUBLE",
    "TIMESTAMPTZ|WITH TIME ZONE": TIMESTAMPTZ,
    "TIMESTAMP_NS": "TIMESTAMP_NS",
    "DATETIME|TIMESTAMP": "TIMESTAMP",
    "^DATE$": "DATE",
    "^TIME$": "TIME",
}
# A column that stores numbers keeps a 64-bit integer, or 15 digits of anything else.
_TOO_LONG = "length(trim(replace(v::VARCHAR, '.', ''), '-0')) > 15 OR abs(v) >= 1e15"
_WHOLE = "v % 1 = 0 AND TRY_CAST(v AS BIGINT) IS NOT NULL"
_LOSES_DIGITS = f"({_TOO_LONG}) AND NOT ({_WHOLE})"
# The driver is given values of any other type as text.
_NOT_TEXT = {"BIGINT", "INTEGER", "SMALLINT", "TINYINT", "BOOLEAN", "BLOB", "DOUBLE", "FLOAT"}


def duckdb_type(native: str) -> str | None:
    sized = re.fullmatch(r"(?:DECIMAL|NUMERIC)(?:_TEXT)? ?\((\d+), ?(\d+)\)", native, re.I)
    if sized and int(sized[2]) <= int(sized[1]) <= 38:
        return f"DECIMAL({sized[1]},{sized[2]})"
    for pattern, type_ in _DECLARATIONS.items():
        if re.search(pattern, native, re.I):
            return type_
    return None


def stores_numbers(native: str) -> bool:
    """Whether SQLite turns a text that looks like a number into one."""
    return "INT" in native.upper() or not re.search("CHAR|CLOB|TEXT|BLOB|^$", native, re.I)


def is_untyped(native: str) -> bool:
    """Whether the column keeps a text as text and a number as a number, and tells 7 from '7'."""
    return native.upper() in ("", "ANY")


def native_type(column: sql.Column, stage: Stage) -> str:
    type_ = column.type
    if type_.endswith("]") or type_.startswith(("STRUCT", "MAP", "JSON")):
        return "JSON_TEXT"
    if type_ in ("DOUBLE", "FLOAT"):
        return "REAL"
    if is_number(type_):
        return _number_type(column, stage)
    if type_ == TIMESTAMPTZ:
        return "TIMESTAMPTZ"
    if type_ in ("BOOLEAN", "BLOB", "DATE", "TIME", "TIMESTAMP_NS"):
        return type_
    if type_.startswith("TIMESTAMP") and is_moment(type_):
        return "TIMESTAMP"
    return "TEXT"


def _number_type(column: sql.Column, stage: Stage) -> str:
    """DECIMAL_TEXT, which SQLite keeps as text, if it would round any of the staged values."""

    def any_value(condition: str) -> bool:
        values = f"(SELECT {sql.identifier(column.name)} AS v FROM {stage.relation})"
        found = f"FROM {values} WHERE v IS NOT NULL AND {condition}"
        return bool(sql.fetch_value(stage.db, f"SELECT EXISTS ({found})"))

    if not column.type.startswith("DECIMAL("):
        return "DECIMAL_TEXT(38,0)" if any_value(f"NOT ({_WHOLE})") else "INTEGER"
    if any_value(_LOSES_DIGITS):
        return column.type.replace("DECIMAL", "DECIMAL_TEXT")
    return column.type


def sendable(value: str, type_: str, target: TableColumn) -> str:
    """DuckDB SQL for a value of this type as the driver is to be given it."""
    if type_ == "FLOAT":
        return f"{value}::VARCHAR::DOUBLE"
    if type_ in _NOT_TEXT:
        return value
    if is_number(type_) and is_untyped(target.native):
        return _as_number(value)
    if not stores_numbers(target.native):
        return f"{value}::VARCHAR"
    if is_number(type_):
        whole = f"coalesce(TRY_CAST({value} AS BIGINT)::VARCHAR, {value}::VARCHAR)"
        return f"if({value} % 1 = 0, {whole}, {value}::VARCHAR)"
    if type_ == TIMESTAMPTZ:  # SQLite's date functions need an offset's minutes.
        return f"{value}::VARCHAR || if(isfinite({value}), ':00', '')"
    return f"{value}::VARCHAR"


def _as_number(value: str) -> str:
    """DuckDB SQL for an integer or a float, and for text only for a number that neither holds."""
    either = "UNION(whole BIGINT, fraction DOUBLE, long VARCHAR)"
    chosen = (
        f"CASE WHEN {_WHOLE} THEN v::BIGINT::{either} WHEN {_TOO_LONG} THEN v::VARCHAR::{either} "
        f"ELSE v::VARCHAR::DOUBLE::{either} END"
    )
    return f"list_transform([{value}], lambda v: {chosen})[1]"


def is_safe(type_: str, target: TableColumn) -> str | None:
    """SQL that says whether SQLite is known to keep the value `v`. None if it keeps them all."""
    if type_ in _NOT_TEXT or is_moment(type_) or not stores_numbers(target.native):
        return None
    if is_number(type_):
        return f"NOT ({_LOSES_DIGITS})"
    return r"NOT regexp_full_match(v::VARCHAR, '[\s\v]*[-+.\d][-+.\deE]*[\s\v]*')"


def storage_class(column: str) -> str:
    """SQL for a value's `typeof`, except that '' is 'empty', and 0 and 1 are 'bit'."""
    return (
        f"CASE WHEN {column} = '' THEN 'empty' WHEN typeof({column}) = 'integer' "
        f"AND {column} IN (0, 1) THEN 'bit' ELSE typeof({column}) END"
    )


def raw_column(column: TableColumn, stored: set[str]) -> RawColumn:
    """How a column is staged, given the storage classes of its values."""
    name, type_ = column.name, column.type
    kinds = stored - {"empty"}
    if "blob" in kinds and stored != {"blob"}:
        message = f"the column '{name}' holds both blobs and other values"
        hint = "read a view that casts it, or leave it out of `columns`"
        raise ConnectorError(Code.INEXACT, message, hint)
    if "blob" in kinds or (type_ == "BLOB" and not stored):
        return RawColumn(name, "BLOB")
    has_only_numbers = bool(kinds) and kinds <= {"bit", "integer", "real"}
    if type_ is None or type_ == "BLOB":
        expects_numbers = not kinds and stores_numbers(column.native)
        return RawColumn(name, holds="numbers" if has_only_numbers or expects_numbers else None)
    # SQLite does not enforce a declared type, so numbers that break it are read as they are.
    if has_only_numbers and not _admits_numbers(type_, kinds):
        return RawColumn(name, holds="numbers")
    return RawColumn(name, wanted=type_)


def _admits_numbers(type_: str, kinds: set[str]) -> bool:
    """Whether numbers of these storage classes can be read as the declared type."""
    if type_ == "BOOLEAN":
        return kinds == {"bit"}
    if type_ == "BIGINT":
        return "real" not in kinds
    return not is_moment(type_)
