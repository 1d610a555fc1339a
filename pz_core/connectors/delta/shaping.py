"""Fits staged rows to a table, and refuses what the driver would bend."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from deltalake import DeltaTable

from pz_core import sql
from pz_core.connectors.bounds import Bounds
from pz_core.connectors.delta.options import DeltaWriteOptions
from pz_core.connectors.delta.types import column_types, constant
from pz_core.connectors.protocol import Write
from pz_core.connectors.stage import Stage
from pz_core.connectors.values.binding import find_column, folded
from pz_core.connectors.values.fitting import fitted, new_columns, refuse_any
from pz_core.connectors.values.times import is_moment
from pz_core.errors import Code, ConnectorError, suggest


@dataclass(frozen=True, kw_only=True)
class Shape:
    """Every name is spelt as the table spells it."""

    rows: str
    """A subquery."""
    names: list[str]
    keys: list[str]
    partition_by: list[str]
    adds_columns: bool
    window: str | None
    """A predicate in the driver's SQL."""


def shape_rows(table: DeltaTable | None, request: Write[DeltaWriteOptions], stage: Stage) -> Shape:
    entity, options = request.entity, request.options
    staged = sql.columns_of(stage.db, stage.relation)
    existing = column_types(stage.db, table) if table else {}
    added = new_columns(stage, list(existing), options.schema_policy, entity) if table else staged
    names = [
        column.name if column in added else find_column(column.name, list(existing))
        for column in staged
    ]
    rows = fitted(stage, [(name, existing.get(name)) for name in names], entity)
    keys = [find_column(key, names) for key in options.keys]
    if any(
        name in keys and existing.get(name, column.type) != column.type
        for name, column in zip(names, staged, strict=True)
    ):
        _refuse_equal_keys(rows, keys, stage)
    if table and options.strategy != "merge":
        rows = _with_every_column(rows, names, existing, table)
    types = dict(sql.columns_of(stage.db, rows))
    if table:
        _refuse_nulls(rows, types, table, entity, stage)
    partition_by = _partition_columns(table, request, list(types))
    for name in (name for name in partition_by if name in types):
        _check_partition_values(rows, name, types[name], stage)
    return Shape(
        rows=rows,
        names=names,
        keys=keys,
        partition_by=partition_by,
        adds_columns=bool(added),
        window=_predicate(request.window, types, entity) if request.window else None,
    )


def _with_every_column(
    rows: str, names: Sequence[str], existing: Mapping[str, str], table: DeltaTable
) -> str:
    fields = table.schema().fields
    computed = {field.name for field in fields if "delta.generationExpression" in field.metadata}
    selected = [
        ("" if name in names else f"NULL::{existing[name]} AS ") + sql.identifier(name)
        for name in dict.fromkeys([*existing, *names])
        if name in names or name not in computed
    ]
    return f"(SELECT {', '.join(selected)} FROM {rows})"


def _refuse_equal_keys(rows: str, keys: Sequence[str], stage: Stage) -> None:
    grouped = f"SELECT 1 FROM {rows} GROUP BY {', '.join(map(sql.identifier, keys))}"
    if sql.fetch_value(stage.db, f"SELECT EXISTS ({grouped} HAVING count(*) > 1)"):
        message = "two keys that differ are equal in the table's own type"
        raise ConnectorError(Code.DUPLICATE_KEY, message, "make the keys agree in SQL")


def _refuse_nulls(
    rows: str, types: Mapping[str, str], table: DeltaTable, entity: str, stage: Stage
) -> None:
    """The driver refuses them too, but does not name the column."""
    for name in (field.name for field in table.schema().fields if not field.nullable):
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
    """The log keeps them as text."""
    if type_.endswith("]") or type_.startswith(("BLOB", "STRUCT", "MAP")):
        message = f"the column '{name}' has the type {type_}, which a Delta partition cannot hold"
        raise ConnectorError(Code.INEXACT, message, "partition by a text, a number or a date")
    if type_.startswith(("VARCHAR", "ENUM")):
        place = "a Delta partition, where an empty text means NULL"
        refuse_any(stage, rows, name, "v::VARCHAR = ''", place)


def _predicate(window: Bounds, types: Mapping[str, str], entity: str) -> str:
    name = find_column(window.column, list(types))
    if not is_moment(types[name]) or (types[name] == "DATE" and isinstance(window.lower, datetime)):
        message = f"the window_column '{name}' is {types[name]} in {entity}"
        hint = "make it a date both there and in the query, or a timestamp there"
        raise ConnectorError(Code.BAD_CURSOR, message, hint)
    return window.condition(sql.identifier(name), constant)
