"""The bounds by which a table's files can be skipped."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date, datetime

from pz_core import sql
from pz_core.connectors.api import Bounds, Stage
from pz_core.connectors.lakehouse.rows import FittedRows
from pz_core.connectors.lakehouse.types import INTEGERS
from pz_core.connectors.values.columns import find_column
from pz_core.connectors.values.times import TIMESTAMPTZ

# The class that a bound must have, by the DuckDB type of its column.
_BOUND_CLASSES = {
    **dict.fromkeys(INTEGERS, int),
    "DATE": date,
    "TIMESTAMP": datetime,
    TIMESTAMPTZ: datetime,
}


def pushable(bounds: Bounds, types: Mapping[str, str]) -> Bounds | None:
    """The bounds, if a file's statistics can be trusted to tell whether it lies outside them.

    They cannot if the column is declared as another kind. Writers also round a decimal's, and
    leave NaN out of a float's.
    """
    name = find_column(bounds.column, list(types))
    ends = [end for end in (bounds.lower, bounds.upper) if end is not None]
    if not ends or any(type(end) is not _BOUND_CLASSES.get(types[name]) for end in ends):
        return None
    return replace(bounds, column=name)


def key_range(rows: FittedRows, stage: Stage) -> Bounds | None:
    """Of the first key, so that a small increment skips most of a large table's files."""
    name = rows.keys[0]
    if dict(sql.columns_of(stage.db, rows.subquery))[name] not in (*INTEGERS, "DATE"):
        return None
    key = sql.identifier(name)
    lower, upper = sql.fetch_row(stage.db, f"SELECT min({key}), max({key}) FROM {rows.subquery}")
    if not isinstance(lower, int | date) or not isinstance(upper, int | date):
        return None
    return Bounds(column=name, lower=lower, upper=upper)


def has_row(bounds: Bounds, stage: Stage) -> bool:
    condition = bounds.condition(sql.identifier(bounds.column), sql.literal)
    exists = f"SELECT EXISTS (FROM {stage.relation} WHERE {condition})"
    return bool(sql.fetch_value(stage.db, exists))
