"""Fits staged rows to a table, and refuses what the driver would bend."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

import duckdb
from deltalake import DeltaTable
from duckdb.sqltypes import DuckDBPyType

from pz_core import sql
from pz_core.connectors.api import Bounds, Stage, Write, strategy_of
from pz_core.connectors.delta.options import DeltaWriteOptions
from pz_core.connectors.delta.types import column_types, constant
from pz_core.connectors.values.columns import find_column, folded
from pz_core.connectors.values.destination import Growth, fitted, plan_growth, refuse_any
from pz_core.connectors.values.nested_types import are_alike, fields_of
from pz_core.connectors.values.times import is_moment
from pz_core.errors import Code, ConnectorError, suggest


@dataclass(frozen=True, kw_only=True)
class FittedRows:
    """The staged rows in the table's types. Every name is spelt as the table spells it."""

    subquery: str
    is_empty: bool
    names: list[str]
    """Those of the staged columns. The subquery may have the table's other columns too."""
    keys: list[str]
    partition_by: list[str]
    adds_columns: bool
    """The table gains a column, or a field in one of its structs."""
    window: str | None
    """A predicate in the driver's SQL."""
    window_of_target: str | None
    """The same, on the row `_t` of a merge."""


def fit_rows(
    table: DeltaTable | None,
    request: Write[DeltaWriteOptions],
    stage: Stage,
    types: Mapping[str, str] | None = None,
) -> FittedRows:
    """`types` are the columns that the table is about to be given, if not its present ones."""
    entity, options = request.entity, request.options
    staged = sql.columns_of(stage.db, stage.relation)
    existing: dict[str, str] = {}
    growth = Growth(columns=list(staged), widened={})
    if table:
        existing = dict(types or column_types(stage.db, table))
        growth = plan_growth(
            stage, existing, generated_columns(table), options.schema_policy, entity
        )
        for name, type_ in growth.widened.items():
            _refuse_growth_in_maps(name, existing[name], type_, entity)
        existing |= growth.widened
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
    if converted.intersection(keys):
        _refuse_equal_keys(rows, keys, stage)
    # A matched row keeps its other columns. Any other write has to give them all.
    if table and not strategy_of(options).overwrites_by_key:
        rows = _with_every_column(rows, names, existing, table)
    fitted_types = dict(sql.columns_of(stage.db, rows))
    if table:
        _refuse_nulls(rows, fitted_types, table, entity, stage)
    partition_by = _partition_columns(table, request, list(fitted_types))
    for name in partition_by:
        if name in fitted_types:
            _check_partition_values(rows, name, fitted_types[name], stage)
    return FittedRows(
        subquery=rows,
        is_empty=not sql.fetch_value(stage.db, f"SELECT EXISTS (FROM {stage.relation})"),
        names=names,
        keys=keys,
        partition_by=partition_by,
        adds_columns=bool(growth.columns or growth.widened),
        window=_predicate(request.window, fitted_types, entity),
        window_of_target=_predicate(request.window, fitted_types, entity, "_t."),
    )


def _refuse_growth_in_maps(name: str, old: str, new: str, entity: str) -> None:
    """Raise for a new field within a map: the driver would add it, and then fail on older files."""
    if _a_map_differs(duckdb.sqltype(old), duckdb.sqltype(new)):
        message = f"'{name}' has new fields within a map, which cannot be added to {entity}"
        hint = "leave them out, or write it as a new column or a new table"
        raise ConnectorError(Code.SCHEMA_CHANGED, message, hint)


def _a_map_differs(old: DuckDBPyType, new: DuckDBPyType) -> bool:
    if old.id == "map":
        return old != new
    if not are_alike(old, new):
        return False
    return any(_a_map_differs(part, fields_of(new)[name]) for name, part in fields_of(old).items())


def generated_columns(table: DeltaTable) -> set[str]:
    fields = table.schema().fields
    return {field.name for field in fields if "delta.generationExpression" in field.metadata}


def _with_every_column(
    rows: str, names: Sequence[str], existing: Mapping[str, str], table: DeltaTable
) -> str:
    """The rows, with NULL in each column of the table that they lack, unless it is generated."""
    generated = generated_columns(table)
    selected = []
    for name in dict.fromkeys([*existing, *names]):
        if name in names:
            selected.append(sql.identifier(name))
        elif name not in generated:
            selected.append(f"NULL::{existing[name]} AS {sql.identifier(name)}")
    return f"(SELECT {', '.join(selected)} FROM {rows})"


def _refuse_equal_keys(rows: str, keys: Sequence[str], stage: Stage) -> None:
    grouped = f"SELECT 1 FROM {rows} GROUP BY {', '.join(map(sql.identifier, keys))}"
    if sql.fetch_value(stage.db, f"SELECT EXISTS ({grouped} HAVING count(*) > 1)"):
        message = "two keys that differ are equal in the table's own type"
        raise ConnectorError(Code.DUPLICATE_KEY, message, "make the keys agree in SQL")


def _refuse_nulls(
    rows: str, types: Mapping[str, str], table: DeltaTable, entity: str, stage: Stage
) -> None:
    """Raise for a NULL in a NOT NULL column. The driver would too, but not name the column."""
    required = [field.name for field in table.schema().fields if not field.nullable]
    for name in required:
        nulls = f"SELECT EXISTS (FROM {rows} WHERE {sql.identifier(name)} IS NULL)"
        if name in types and sql.fetch_value(stage.db, nulls):
            message = f"the column '{name}' of {entity} is NOT NULL, and a row has no value for it"
            raise ConnectorError(Code.REFUSED, message, "give it a value, or leave the row out")


def _partition_columns(
    table: DeltaTable | None, request: Write[DeltaWriteOptions], names: Sequence[str]
) -> list[str]:
    wanted = request.options.partition_by
    if table:
        own = table.metadata().partition_columns
        if wanted and list(map(folded, wanted)) != list(map(folded, own)):
            message = f"{request.entity} is partitioned by {', '.join(own) or 'nothing'}"
            hint = "make `partition_by` agree or remove it, or write to a new table"
            raise ConnectorError(Code.SCHEMA_CHANGED, message, hint)
        return own
    for name in wanted:
        if folded(name) not in map(folded, names):
            message = f"partition_by names '{name}', which is not a column"
            raise ConnectorError(Code.MISSING_COLUMN, message, suggest(name, names))
    if len(wanted) == len(names):
        message = "partition_by names every column, which leaves nothing for the files"
        raise ConnectorError(Code.BAD_OPTION, message, "partition by fewer columns")
    return [find_column(name, names) for name in wanted]


def _check_partition_values(rows: str, name: str, type_: str, stage: Stage) -> None:
    """Raise for a value that would not survive as text, which is how the log keeps it."""
    if type_.endswith("]") or type_.startswith(("BLOB", "STRUCT", "MAP")):
        message = f"the column '{name}' has the type {type_}, which a Delta partition cannot hold"
        raise ConnectorError(Code.INEXACT, message, "partition by a text, a number or a date")
    if type_.startswith(("VARCHAR", "ENUM")):
        means_null = "v::VARCHAR IN ('', '__HIVE_DEFAULT_PARTITION__')"
        refuse_any(stage, rows, name, means_null, "a Delta partition, where it means NULL")


def _predicate(
    window: Bounds | None, types: Mapping[str, str], entity: str, prefix: str = ""
) -> str | None:
    if window is None:
        return None
    name = find_column(window.column, list(types))
    if not is_moment(types[name]) or (types[name] == "DATE" and isinstance(window.lower, datetime)):
        message = f"the window_column '{name}' is {types[name]} in {entity}"
        hint = "make it a date both there and in the query, or a timestamp there"
        raise ConnectorError(Code.BAD_CURSOR, message, hint)
    return window.condition(prefix + sql.identifier(name), constant)
