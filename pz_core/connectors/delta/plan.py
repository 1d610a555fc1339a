"""Decides what one commit is to hold."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial

import pyarrow as pa
from deltalake import DeltaTable, Field
from deltalake.schema import PrimitiveType

from pz_core import sql
from pz_core.connectors.api import APPEND, Bounds, RowChanges, Stage, Write, strategy_of
from pz_core.connectors.delta.changes import find_changes
from pz_core.connectors.delta.options import DeltaWriteOptions
from pz_core.connectors.delta.read import copy_rows
from pz_core.connectors.delta.reshaping import all_rows_afterwards, reshape_of
from pz_core.connectors.delta.rows import FittedRows, fit_rows
from pz_core.connectors.delta.strategies import WRITERS, Changes, Commit, overwrite_with_new_columns
from pz_core.connectors.delta.types import INTEGERS, arrow_schema, column_types
from pz_core.connectors.values.columns import find_column
from pz_core.connectors.values.differences import same_key
from pz_core.connectors.values.history_faults import refuse_other_kind_of_table
from pz_core.connectors.values.kept_times import with_kept_times
from pz_core.connectors.values.reshape import lacks_key

_HELD = "__pz_held"


@dataclass(frozen=True, kw_only=True)
class CommitPlan:
    rows: FittedRows
    relation: str
    """What the driver is given."""
    write: Callable[[Commit], None]
    changes_nothing: bool = False
    changes: Changes | None = None
    counts: RowChanges | None = None
    own_fields: Mapping[str, pa.Field] = field(default_factory=dict)
    """The driver drops the NOT NULL of a column that arrives as nullable, if it changes any."""


def plan_commit(
    table: DeltaTable | None, request: Write[DeltaWriteOptions], stage: Stage
) -> CommitPlan:
    names = list(column_types(stage.db, table)) if table else []
    stage = with_kept_times(stage, request, names)
    if table:
        has_a_key_twice = partial(_has_a_key_twice, table, request.options.keys, stage)
        refuse_other_kind_of_table(stage, request, names, has_a_key_twice)
    follows = request.options.schema_policy == "follow"
    if follows and table and (plan := _for_new_columns(table, request, stage)):
        return plan

    strategy = strategy_of(request.options)
    rows = fit_rows(table, request, stage)
    plan = CommitPlan(
        rows=rows,
        relation=rows.subquery,
        write=WRITERS[strategy],
        changes_nothing=rows.is_empty and not rows.adds_columns and not strategy.removes_other_rows,
        own_fields=_fields_of(table) if table and rows.adds_columns else {},
    )
    if not strategy.overwrites_by_key:
        return plan
    if table is None:
        count = _count(rows.subquery, stage)
        total = count if request.is_whole else None
        return replace(plan, counts=RowChanges(inserted=count, total=total))
    return _for_differences(table, plan, request, stage)


def _has_a_key_twice(table: DeltaTable, keys: Sequence[str], stage: Stage) -> bool:
    types = column_types(stage.db, table)
    names = [find_column(key, list(types)) for key in keys]
    with stage.aside() as held:
        held.create_empty({name: types[name] for name in names})
        copy_rows(table, names, held.relation, stage)
        return _count(f"(SELECT DISTINCT * FROM {held.relation})", stage) < _count(
            held.relation, stage
        )


def _for_new_columns(
    table: DeltaTable, request: Write[DeltaWriteOptions], stage: Stage
) -> CommitPlan | None:
    reshape = reshape_of(table, request.options.keys, stage)
    if not reshape.names:
        return None
    rows, counts = all_rows_afterwards(table, reshape, request, stage)
    if counts and request.is_whole:
        counts = replace(counts, total=_count(rows.subquery, stage))
    reshape.announce(stage, request.entity)
    fields = {name: own for name, own in _fields_of(table).items() if name not in reshape.names}
    return CommitPlan(
        rows=rows,
        relation=rows.subquery,
        write=overwrite_with_new_columns,
        counts=counts,
        own_fields=fields,
    )


def _for_differences(
    table: DeltaTable, plan: CommitPlan, request: Write[DeltaWriteOptions], stage: Stage
) -> CommitPlan:
    rows, existing = plan.rows, column_types(stage.db, table)
    for key in rows.keys:
        if key not in existing and not rows.is_empty:
            raise lacks_key(key)
    stage.db.execute(f"CREATE OR REPLACE TEMP TABLE {_HELD} AS FROM {rows.subquery} LIMIT 0")
    names = [name for name in rows.names if name in existing]
    if request.is_whole or request.on_delete != "ignore":
        copy_rows(table, names, _HELD, stage)
    elif not rows.is_empty:
        is_given = f"EXISTS (FROM {rows.subquery} AS _s WHERE {same_key(rows.keys)})"
        copy_rows(table, names, _HELD, stage, bounds=_key_range(rows, stage), condition=is_given)

    changes = find_changes(_HELD, rows, request, stage)
    counts = changes.counts
    if request.is_whole:
        counts = replace(counts, total=_count(_HELD, stage) + _growth(counts, request))
    plan = replace(plan, relation=changes.relation, changes=changes, counts=counts)
    if not counts.is_nothing:
        if changes.end_column and changes.end_column not in existing:
            # The merge has to compare it. A column with no values changes no row.
            table.alter.add_columns(Field(changes.end_column, PrimitiveType("timestamp")))
        return replace(plan, changes_nothing=False)
    # The driver's merge of no rows would not add their columns.
    no_rows = f"(FROM {rows.subquery} LIMIT 0)"
    return replace(
        plan, relation=no_rows, write=WRITERS[APPEND], changes_nothing=not rows.adds_columns
    )


def _growth(counts: RowChanges, request: Write[DeltaWriteOptions]) -> int:
    if strategy_of(request.options).keeps_history:
        return counts.inserted + counts.updated
    return counts.inserted - counts.deleted if request.on_delete == "delete" else counts.inserted


def _key_range(rows: FittedRows, stage: Stage) -> Bounds | None:
    """Of the first key, so that a small increment skips most of a large table's files."""
    name = rows.keys[0]
    if dict(sql.columns_of(stage.db, rows.subquery))[name] not in (*INTEGERS, "DATE"):
        return None
    key = sql.identifier(name)
    lower, upper = sql.fetch_row(stage.db, f"SELECT min({key}), max({key}) FROM {rows.subquery}")
    if not isinstance(lower, int | date) or not isinstance(upper, int | date):
        return None
    return Bounds(column=name, lower=lower, upper=upper)


def _fields_of(table: DeltaTable) -> dict[str, pa.Field]:
    return {each.name: each for each in arrow_schema(table)}


def _count(relation: str, stage: Stage) -> int:
    return int(sql.fetch_value(stage.db, f"SELECT count(*) FROM {relation}"))
