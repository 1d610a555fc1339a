"""SQLite's types, which belong to values and not to columns, in DuckDB's terms."""

import re
from datetime import UTC, datetime
from fractions import Fraction

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.connectors.databases.session import TableColumn
from pz_core.connectors.values.loading import RawColumn
from pz_core.connectors.values.numbers import is_number
from pz_core.connectors.values.times import TIMESTAMPTZ, is_moment
from pz_core.errors import Code, ConnectorError

# In SQLite's own order, after the names that say more than its rules do.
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
    return next((to for sign, to in _DECLARATIONS.items() if re.search(sign, native, re.I)), None)


def stores_numbers(native: str) -> bool:
    """Whether SQLite turns a text that looks like a number into one."""
    return "INT" in native.upper() or not re.search("CHAR|CLOB|TEXT|BLOB|^$", native, re.I)


def is_untyped(native: str) -> bool:
    """Such a column keeps a text as text and a number as a number, and tells 7 from '7'."""
    return native.upper() in ("", "ANY")


def native_type(column: sql.Column, stage: Stage) -> str:
    name, type_ = column
    if type_.endswith("]") or type_.startswith(("STRUCT", "MAP", "JSON")):
        return "JSON_TEXT"
    if type_ in ("DOUBLE", "FLOAT"):
        return "REAL"
    if is_number(type_):
        values = f"(SELECT {sql.identifier(name)} AS v FROM {stage.relation})"
        size = type_.removeprefix("DECIMAL") if "(" in type_ else "(38,0)"
        unfit = _LOSES_DIGITS if "(" in type_ else f"NOT ({_WHOLE})"
        if sql.fetch_value(stage.db, f"SELECT EXISTS (FROM {values} WHERE {unfit})"):
            return f"DECIMAL_TEXT{size}"
        return type_ if "(" in type_ else "INTEGER"
    if type_.startswith("TIMESTAMP") and is_moment(type_):
        return {TIMESTAMPTZ: "TIMESTAMPTZ", "TIMESTAMP_NS": type_}.get(type_, "TIMESTAMP")
    return type_ if type_ in ("BOOLEAN", "BLOB", "DATE", "TIME") else "TEXT"


def storable(value: str, type_: str, target: TableColumn) -> str:
    """SQL for a value of this type as the driver is to be given it."""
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
    """An integer or a float, and text only for a number that neither holds."""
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
    """SQLite's own classes, with the empty text and the two truth values set apart."""
    return (
        f"CASE WHEN {column} = '' THEN 'empty' WHEN typeof({column}) = 'integer' "
        f"AND {column} IN (0, 1) THEN 'bit' ELSE typeof({column}) END"
    )


def raw_column(column: TableColumn, stored: set[str]) -> RawColumn:
    name, type_, kinds = column.name, column.type, stored - {"empty"}
    if "blob" in kinds and stored != {"blob"}:
        message = f"the column '{name}' holds both blobs and other values"
        raise ConnectorError(
            Code.INEXACT, message, "read a view that casts it, or leave it out of `columns`"
        )
    if "blob" in kinds or (type_ == "BLOB" and not stored):
        return RawColumn(name, "BLOB")
    numeric = bool(kinds) and kinds <= {"bit", "integer", "real"}
    if type_ in (None, "BLOB"):
        expected = not kinds and stores_numbers(column.native)
        return RawColumn(name, holds="numbers" if numeric or expected else None)
    # What was declared is only a wish, so numbers that do not keep to it are read as they are.
    strays = {"BOOLEAN": {"integer", "real"}, "BIGINT": {"real"}}.get(type_ or "", set())
    if numeric and (kinds & strays or is_moment(type_ or "")):
        return RawColumn(name, holds="numbers")
    return RawColumn(name, wanted=type_)


def utc_text(value: object) -> str | None:
    """One spelling that sorts as time does, or None for what is no time."""
    try:
        moment = datetime.fromisoformat(value)  # type: ignore[arg-type]
        moment = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (ValueError, TypeError, OverflowError):
        return None
    return moment.isoformat(" ", "microseconds")


def number_text(value: object) -> str | None:
    """One spelling for 7.5 and '7.50', or None for what is no number, such as '007'."""
    if not re.fullmatch(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?(e[-+][0-9]{1,3})?", str(value)):
        return None
    return str(Fraction(str(value)))


def as_text(value: float | str | bytes | None) -> str | bytes | None:
    return str(value) if isinstance(value, int | float) else value
