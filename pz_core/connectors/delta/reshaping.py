"""Gives a table the columns of the rows, for `schema_policy: follow`.

Delta drops or retypes a column only by an overwrite, so the rows that stay are written again, in
the same commit as the new ones.
"""

from collections.abc import Sequence
from dataclasses import replace

import duckdb
from deltalake import DeltaTable

from pz_core import sql
from pz_core.connectors.api import RowChanges, Stage, Write, strategy_of
from pz_core.connectors.delta.changes import find_changes
from pz_core.connectors.delta.options import DeltaWriteOptions
from pz_core.connectors.delta.read import copy_rows
from pz_core.connectors.delta.rows import FittedRows, fit_rows, generated_columns
from pz_core.connectors.delta.strategies import DELETE, INSERT, OPERATION, UPDATE
from pz_core.connectors.delta.types import column_types, delta_rule
from pz_core.connectors.files.writers.exactness import exact_select
from pz_core.connectors.values.columns import folded
from pz_core.connectors.values.nested_types import with_fields_of
from pz_core.connectors.values.reshape import Reshape, plan_reshape, reshaped, retyped, staying_rows
from pz_core.errors import Code, ConnectorError

_OLD = "__pz_old"
_KEPT = "__pz_kept"


def reshape_of(table: DeltaTable, keys: Sequence[str], stage: Stage) -> Reshape:
    existing = column_types(stage.db, table)
    with exact_select(stage, delta_rule) as query:
        as_written = dict(sql.columns_of(stage.db, f"({query})"))

    def has_type(name: str, staged: sql.Column) -> bool:
        old, new = duckdb.sqltype(existing[name]), duckdb.sqltype(as_written[staged.name])
        only_gains_fields = "MAP" not in str(old) and with_fields_of(old, new) == new
        return old == new or only_gains_fields

    reshape = plan_reshape(stage, list(existing), generated_columns(table), has_type, keys)
    by_folded = {folded(name): type_ for name, type_ in as_written.items()}
    return replace(reshape, retyped={name: by_folded[folded(name)] for name in reshape.retyped})


def all_rows_afterwards(
    table: DeltaTable, reshape: Reshape, request: Write[DeltaWriteOptions], stage: Stage
) -> tuple[FittedRows, RowChanges | None]:
    """What the table is to hold. Raises if a value that stays would be lost."""
    _refuse_what_an_overwrite_loses(table, reshape, request.entity)
    strategy = strategy_of(request.options)
    old_types = column_types(stage.db, table)
    new_types = {name: type_ for name, type_ in old_types.items() if name not in reshape.dropped}
    rows = fit_rows(table, request, stage, types=new_types | reshape.retyped)

    definitions = ", ".join(f"{sql.identifier(name)} {type_}" for name, type_ in old_types.items())
    stage.db.execute(f"CREATE OR REPLACE TEMP TABLE {_OLD} ({definitions})")
    if request.window or not strategy.removes_other_rows:
        copy_rows(table, list(old_types), _OLD, stage)
    kept = reshaped(staying_rows(_OLD, stage, request), reshape, stage, request.entity)
    if not strategy.overwrites_by_key:
        return replace(rows, subquery=f"(FROM {kept} UNION ALL BY NAME FROM {rows.subquery})"), None

    stage.db.execute(f"CREATE OR REPLACE TEMP TABLE {_KEPT} AS FROM {rows.subquery} LIMIT 0")
    stage.db.execute(
        f"INSERT INTO {_KEPT} BY NAME FROM {_comparable(reshape, rows, stage) or kept}"
    )
    changes = find_changes(_KEPT, rows, request, stage)
    is_replaced = [
        f"_t.{key} IS NOT DISTINCT FROM _s.{key}" for key in map(sql.identifier, rows.keys)
    ]
    is_replaced.append(f"_s.{OPERATION} <> '{INSERT}'")
    if strategy.keeps_history:
        is_replaced.append(f"_t.{sql.identifier(changes.end_column)} IS NULL")
    elif request.window:
        within = request.window.condition(
            f"_t.{sql.identifier(request.window.column)}", sql.literal
        )
        is_replaced.append(f"(_s.{OPERATION} = '{UPDATE}' OR {within})")
    untouched = f"{_KEPT} AS _t ANTI JOIN {changes.relation} AS _s ON {' AND '.join(is_replaced)}"
    written = (
        f"SELECT * EXCLUDE {OPERATION} FROM {changes.relation} WHERE {OPERATION} <> '{DELETE}'"
    )
    return replace(rows, subquery=f"(FROM {untouched} UNION ALL {written})"), changes.counts


def _comparable(reshape: Reshape, rows: FittedRows, stage: Stage) -> str | None:
    """Also the rows that go, so that they are counted rightly. None if they do not fit."""
    names = [name for name, _ in sql.columns_of(stage.db, _OLD) if name in rows.names]
    remaining = f"(SELECT {', '.join(map(sql.identifier, names))} FROM {_OLD})"
    try:
        return retyped(remaining, reshape.retyped, stage, table="")
    except ConnectorError:
        return None


def _refuse_what_an_overwrite_loses(table: DeltaTable, reshape: Reshape, entity: str) -> None:
    lost = [f"its generated column '{name}'" for name in generated_columns(table)]
    partitions = table.metadata().partition_columns
    lost += [f"its partitions by '{name}'" for name in partitions if name in reshape.dropped]
    if lost:
        message = f"giving {entity} the columns of the rows would lose {lost[0]}"
        hint = "keep the table's columns and types in the query, or write to a new table"
        raise ConnectorError(Code.SCHEMA_CHANGED, message, hint)
