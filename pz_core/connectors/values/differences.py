"""Compares rows in DuckDB, exactly.

The aliases have an underscore, since within a subquery a struct column `s` would hide a row `s`.
"""

import re
from collections.abc import Sequence

from pz_core import sql

# Two equal values of any other type may still differ, as 0.0 and -0.0 do, a month and 30 days, and
# two texts under a collation.
_SAME_IF_EQUAL = re.compile(
    r"BOOLEAN|U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|DECIMAL\(\d+,\d+\)|BLOB|UUID|DATE|TIME"
    r"|TIMESTAMP.*"
)


def rows_differ(columns: Sequence[sql.Column]) -> str:
    """SQL that says whether the rows `_t` and `_s` differ in any of these. It is never NULL."""
    return " OR ".join(map(_differs, columns)) or "false"


def comparable(value: str, type_: str) -> str:
    """SQL that is equal for two values of the type only if they are the same, for a GROUP BY."""
    if _SAME_IF_EQUAL.fullmatch(type_):
        return value
    if re.search(r"VARIANT|UNION\(", type_):  # Their text does not tell 1 from '1'.
        value = f"{value}::JSON"
    return f"encode({value}::VARCHAR)"


def same_key(keys: Sequence[str]) -> str:
    """SQL that joins the rows `_t` and `_s`."""
    return " AND ".join(f"_t.{name} = _s.{name}" for name in map(sql.identifier, keys))


def _differs(column: sql.Column) -> str:
    name = sql.identifier(column.name)
    as_values = f"_t.{name} IS DISTINCT FROM _s.{name}"
    as_texts = f"encode(_t.{name}::VARCHAR) IS DISTINCT FROM encode(_s.{name}::VARCHAR)"
    if _SAME_IF_EQUAL.fullmatch(column.type):
        return as_values
    return as_texts if column.type == "VARCHAR" else f"{as_values} OR {as_texts}"
