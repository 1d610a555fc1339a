"""Which of two types holds the values of the other."""

import re

import duckdb
from duckdb.sqltypes import DuckDBPyType

from pz_core import sql
from pz_core.connectors.values.nested_types import UNTYPED, are_alike, fields_of, item_of
from pz_core.connectors.values.numbers import is_number
from pz_core.connectors.values.times import is_moment

_WIDEST_DECIMAL = re.compile(r"DECIMAL\(38,(\d+)\)")


def common_type(db: sql.Database, one: str, other: str) -> str:
    """The type in which one read would give both."""
    scales = [_WIDEST_DECIMAL.fullmatch(type_) for type_ in (one, other)]
    if scales[0] and scales[1]:  # DuckDB would keep the digits before the point.
        return one if int(scales[0][1]) >= int(scales[1][1]) else other
    if one == other:
        return one
    kinds = {_kind(one), _kind(other)}
    if len(kinds) > 1 and None not in kinds:  # DuckDB would make true 1, and a number a date.
        return "VARCHAR"
    [column] = sql.columns_of(db, f"(SELECT NULL::{one} UNION ALL SELECT NULL::{other})")
    return column.type


def _kind(type_: str) -> str | None:
    """None for a type that is nested, or rare."""
    if is_number(type_):
        return "number"
    if is_moment(type_):
        return "moment"
    return type_ if type_ in ("BOOLEAN", "TIME", "UUID", "VARCHAR") else None


def is_within(db: sql.Database, narrow: str, wide: str) -> bool:
    """Whether they differ at most in narrower numbers, and in fields that `narrow` lacks."""
    return narrow in (wide, UNTYPED) or _is_within(db, duckdb.sqltype(narrow), duckdb.sqltype(wide))


def _is_within(db: sql.Database, narrow: DuckDBPyType, wide: DuckDBPyType) -> bool:
    if str(narrow) in (str(wide), UNTYPED):
        return True
    if not are_alike(narrow, wide):
        if wide.id in ("double", "float") and narrow.id in ("float", "decimal"):
            return False  # By way of its digits, it would become another value than by a cast.
        are_numbers = is_number(str(narrow)) and is_number(str(wide))
        return are_numbers and common_type(db, str(wide), str(narrow)) == str(wide)
    if narrow.id != "struct":
        return _is_within(db, item_of(narrow), item_of(wide))
    known = fields_of(wide)
    return all(
        name in known and _is_within(db, part, known[name])
        for name, part in fields_of(narrow).items()
    )
