"""Fits staged rows to a table's columns."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime

from pz_core import sql
from pz_core.connectors.api import Bounds, Stage, Write, WriteOptions
from pz_core.connectors.values.columns import find_column
from pz_core.connectors.values.destination import Growth, fitted, plan_growth
from pz_core.connectors.values.times import is_moment
from pz_core.errors import Code, ConnectorError
from pz_core.frozen import Frozen


class FittedRows(Frozen, kw_only=True):
    """The staged rows in the table's types. Every name is spelt as the table spells it."""

    subquery: str
    is_empty: bool
    names: list[str]
    """Those of the staged columns. The subquery may have the table's other columns too."""
    keys: list[str]
    growth: Growth

    @property
    def adds_columns(self) -> bool:
        """The table gains a column, or a field in one of its structs."""
        return bool(self.growth.columns or self.growth.widened)


def fit_to_columns(
    types: Mapping[str, str] | None,
    generated: Collection[str],
    request: Write[WriteOptions],
    stage: Stage,
) -> FittedRows:
    """`types` are the table's DuckDB types, or None if there is no table yet."""
    entity, options = request.entity, request.options
    staged = sql.columns_of(stage.db, stage.relation)
    if types is None:
        growth = Growth(columns=list(staged), widened={})
    else:
        growth = plan_growth(stage, types, generated, options.schema_policy, entity)
    existing = {**(types or {}), **growth.widened}
    names = [
        column.name if column in growth.columns else find_column(column.name, list(existing))
        for column in staged
    ]
    rows = fitted(stage, [(name, existing.get(name)) for name in names], entity)
    keys = [find_column(key, names) for key in options.keys]
    converted = {
        name
        for name, column in zip(names, staged, strict=True)
        if name in existing and existing[name] != column.type
    }
    if converted.intersection(keys) and has_a_key_twice(rows, keys, stage):
        message = "two keys that differ are equal in the table's own type"
        raise ConnectorError(Code.DUPLICATE_KEY, message, "make the keys agree in SQL")
    if request.window:
        _require_times(request.window, dict(sql.columns_of(stage.db, rows)), entity)
    return FittedRows(
        subquery=rows,
        is_empty=not sql.fetch_value(stage.db, f"SELECT EXISTS (FROM {stage.relation})"),
        names=names,
        keys=keys,
        growth=growth,
    )


def _require_times(window: Bounds, types: Mapping[str, str], entity: str) -> None:
    name = find_column(window.column, list(types))
    if not is_moment(types[name]) or (types[name] == "DATE" and isinstance(window.lower, datetime)):
        message = f"the window_column '{name}' is {types[name]} in {entity}"
        hint = "make it a date both there and in the query, or a timestamp there"
        raise ConnectorError(Code.BAD_CURSOR, message, hint)


def with_every_column(rows: FittedRows, types: Mapping[str, str]) -> str:
    """A subquery with these columns in order, and then the new ones. What the rows lack is NULL."""
    selected = []
    for name in dict.fromkeys([*types, *rows.names]):
        if name in rows.names:
            selected.append(sql.identifier(name))
        else:
            selected.append(f"NULL::{types[name]} AS {sql.identifier(name)}")
    return f"(SELECT {', '.join(selected)} FROM {rows.subquery})"


def has_a_key_twice(rows: str, keys: Sequence[str], stage: Stage) -> bool:
    grouped = f"SELECT 1 FROM {rows} GROUP BY {listed(keys)}"
    return bool(sql.fetch_value(stage.db, f"SELECT EXISTS ({grouped} HAVING count(*) > 1)"))


def lacks_value(name: str, entity: str) -> ConnectorError:
    message = f"the column '{name}' of {entity} is NOT NULL, and a row has no value for it"
    return ConnectorError(Code.REFUSED, message, "give it a value, or leave the row out")


def within(window: Bounds | None, row: str) -> str:
    """SQL that says whether the row of that name lies in the window, if there is one."""
    if window is None:
        return "true"
    return window.condition(f"{row}.{sql.identifier(window.column)}", sql.literal)


def count(rows: str, stage: Stage) -> int:
    return int(sql.fetch_value(stage.db, f"SELECT count(*) FROM {rows}"))


def listed(names: Iterable[str]) -> str:
    return ", ".join(map(sql.identifier, names))
