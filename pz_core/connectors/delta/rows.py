"""Fits staged rows to a table, and refuses what the driver would bend."""

from collections.abc import Mapping, Sequence

import duckdb
from deltalake import DeltaTable
from duckdb.sqltypes import DuckDBPyType

from pz_core import sql
from pz_core.connectors.api import Bounds, Stage, Write, strategy_of
from pz_core.connectors.delta.options import DeltaWriteOptions
from pz_core.connectors.delta.types import column_types, constant
from pz_core.connectors.lakehouse.rows import (
    FittedRows,
    fit_to_columns,
    lacks_value,
    with_every_column,
)
from pz_core.connectors.values.columns import find_column, folded
from pz_core.connectors.values.destination import refuse_any
from pz_core.connectors.values.nested_types import are_alike, fields_of
from pz_core.errors import Code, ConnectorError, suggest


class DeltaRows(FittedRows, kw_only=True):
    partition_by: list[str]
    window: str | None
    """A predicate in the driver's SQL."""
    window_of_target: str | None
    """The same, on the row `_t` of a merge."""


def fit_rows(
    table: DeltaTable | None,
    request: Write[DeltaWriteOptions],
    stage: Stage,
    types: Mapping[str, str] | None = None,
) -> DeltaRows:
    """`types` are the columns that the table is about to be given, if not its present ones."""
    entity = request.entity
    existing = dict(types or column_types(stage.db, table)) if table else {}
    generated = generated_columns(table) if table else set()
    fit = fit_to_columns(existing if table else None, generated, request, stage)
    if table:
        for name, type_ in fit.growth.widened.items():
            _refuse_growth_in_maps(name, existing[name], type_, entity)
    rows = fit.subquery
    # A matched row keeps its other columns. Any other write has to give them all.
    if table and not strategy_of(request.options).overwrites_by_key:
        left_out = generated - set(fit.names)
        given = {name: type_ for name, type_ in existing.items() if name not in left_out}
        rows = with_every_column(fit, given)
    fitted_types = dict(sql.columns_of(stage.db, rows))
    if table:
        _refuse_nulls(rows, fitted_types, table, entity, stage)
    partition_by = _partition_columns(table, request, list(fitted_types))
    for name in partition_by:
        if name in fitted_types:
            _check_partition_values(rows, name, fitted_types[name], stage)
    return DeltaRows(
        subquery=rows,
        is_empty=fit.is_empty,
        names=fit.names,
        keys=fit.keys,
        growth=fit.growth,
        partition_by=partition_by,
        window=_predicate(request.window, fit.names),
        window_of_target=_predicate(request.window, fit.names, "_t."),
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


def _refuse_nulls(
    rows: str, types: Mapping[str, str], table: DeltaTable, entity: str, stage: Stage
) -> None:
    """Raise for a NULL in a NOT NULL column. The driver would too, but not name the column."""
    required = [field.name for field in table.schema().fields if not field.nullable]
    for name in required:
        nulls = f"SELECT EXISTS (FROM {rows} WHERE {sql.identifier(name)} IS NULL)"
        if name in types and sql.fetch_value(stage.db, nulls):
            raise lacks_value(name, entity)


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


def _predicate(window: Bounds | None, names: Sequence[str], prefix: str = "") -> str | None:
    if window is None:
        return None
    return window.condition(prefix + sql.identifier(find_column(window.column, names)), constant)
